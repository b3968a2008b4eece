import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from pykeen.models import DistMult, TransE
from pykeen.pipeline import pipeline as stock_pipeline
from pykeen.triples import TriplesFactory

import pykeen_mixed
from pykeen_mixed import InputError, load, save
from pykeen_mixed.plugin import MODELS
from pykeen_mixed.runs import folder
from pykeen_mixed.runs import run as runs
from tests.pipelines.helpers import untrained

FIXTURES = Path(__file__).parent / "fixtures"
CLEAN = Path(__file__).parents[1] / "graph/inputs/clean.tsv"
STOCK = ["ComplEx", "DistMult", "RESCAL", "TuckER", "MuRE", "RotatE", "TransE", "TransH"]


def scores(model, graph):
    return model.predict(torch.tensor(graph.train), target="head").detach()


@pytest.fixture
def saved(tmp_path):
    return Path(shutil.copytree(FIXTURES / "format-1/M2GNN", tmp_path / "run"))


def edit(directory, change):
    manifest = json.loads((directory / "run.json").read_text())
    change(manifest)
    (directory / "run.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("model", [*(cls.__name__ for cls in MODELS), *STOCK])
def test_every_weight_and_label_comes_back(model, tmp_path):
    result = untrained(dataset=CLEAN, model=model, model_kwargs={"embedding_dim": 4})
    for x in result.model.state_dict().values():
        if x.is_floating_point():
            x.add_(0.1 * torch.rand_like(x))
    run = load(save(result, tmp_path / "run"))
    assert type(run.model) is type(result.model)
    assert torch.equal(scores(run.model, run.graph), scores(result.model, result.graph))
    for part in ("entities", "relations", "train", "valid", "test"):
        assert np.array_equal(getattr(run.graph, part), getattr(result.graph, part))
    assert {"007", "7", "NA", "null"} <= set(run.training.entity_to_id)
    assert "feeds_inverse" in run.training.relation_to_id


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("format-*/*/")), ids=lambda path: f"{path.parent.name}-{path.name}"
)
def test_old_runs_open_without_pickle_and_score_as_they_did(path, monkeypatch):
    for module, name in ((pickle, "load"), (pickle, "loads"), (pickle, "Unpickler"), (torch, "load")):
        monkeypatch.setattr(module, name, None)
    state = torch.get_rng_state()
    run = load(path)
    assert torch.equal(state, torch.get_rng_state())
    expected = json.loads((path.parent / "scores.json").read_text())[path.name]
    found = run.model.predict_hrt(torch.tensor(run.graph.train[:6]))[:, 0].tolist()
    assert found == pytest.approx(expected, rel=1e-4, abs=1e-6)
    assert [row["epoch"] for row in run.history["model"]] == [1, 2, 3]


def stock(model, **arguments):
    triples = TriplesFactory.from_labeled_triples(pykeen_mixed.read_triples(CLEAN))
    quick = {"training_loop_kwargs": {"automatic_memory_optimization": False}, "evaluation_kwargs": {"batch_size": 32}}
    model = model(triples) if callable(model) else model
    return stock_pipeline(
        training=triples, testing=triples, model=model, epochs=1, random_seed=0, use_tqdm=False, **quick, **arguments
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
class TestResultsOfPykeen:
    @pytest.mark.parametrize(("model", "options"), [("TransE", {"scoring_fct_norm": 2}), ("M2GNN", {})])
    def test_keep_their_options(self, model, options, tmp_path):
        result = stock(model, model_kwargs={"embedding_dim": 4, **options}, regularizer="lp")
        run = load(save(result, tmp_path))
        assert torch.equal(scores(run.model, run.graph), scores(result.model, run.graph))
        assert (len(run.graph.train), len(run.graph.test)) == (result.training.num_triples, 0)
        assert run.summary["mrr"] == result.get_metric("mrr")

    def test_an_instance_whose_options_are_lost_is_refused(self, tmp_path):
        result = stock(lambda triples: TransE(triples_factory=triples, scoring_fct_norm=2, random_seed=0))
        with pytest.raises(InputError, match="cannot be built again"):
            save(result, tmp_path / "run")
        assert not (tmp_path / "run").exists()


def test_a_class_that_pykeen_does_not_know_is_refused(tmp_path):
    class Own(DistMult):
        pass

    with pytest.raises(InputError, match="Own cannot be saved"):
        save(untrained(dataset=CLEAN, model=Own), tmp_path)


@pytest.mark.parametrize("model", ["M2GNN", "MIG-TF"])
@pytest.mark.cpu
def test_pykeens_own_saving_works(model, tmp_path):
    result = pykeen_mixed.pipeline(dataset=CLEAN, model=model, model_kwargs={"embedding_dim": 4}, epochs=1)
    result.save_to_directory(tmp_path)
    again = torch.load(tmp_path / "trained_model.pkl", weights_only=False)
    assert torch.equal(scores(again, result.graph), scores(result.model, result.graph))


@pytest.mark.parametrize("name", [*folder.CONTENTS[:3], folder.MANIFEST])
def test_a_cut_or_missing_file_is_named(saved, name):
    (saved / name).write_bytes((saved / name).read_bytes()[:-5])
    with pytest.raises(InputError, match=f"damaged: {name}"):
        load(saved)
    (saved / name).unlink()
    with pytest.raises(InputError, match=name):
        load(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format=3), "format 3.*upgrade"),
        (lambda manifest: manifest.pop("model"), "damaged"),
        (lambda manifest: manifest["model"].update({"class": "os.system"}), "needs the class"),
        (lambda manifest: manifest["model"]["options"].update(embedding_dim=6), "do not fit"),
        (lambda manifest: manifest["model"]["options"].update(tokenizers="precomputedpool"), "cannot have the option"),
    ],
)
def test_a_changed_manifest_is_refused(saved, change, message):
    edit(saved, change)
    with pytest.raises(InputError, match=message):
        load(saved)


def test_nothing_is_overwritten(saved):
    before = {path: path.read_bytes() for path in saved.iterdir()}
    for target, message in ((saved, "already holds a run"), (saved.parent, "not empty"), (saved / "run.json", "file")):
        with pytest.raises(InputError, match=message):
            save(load(saved), target)
    assert before == {path: path.read_bytes() for path in saved.iterdir()}


def test_a_claimed_folder_is_neither_loaded_nor_taken(saved, tmp_path):
    with folder.claimed(tmp_path / "new") as claimed:
        with pytest.raises(InputError, match="unfinished"):
            load(claimed)
        with pytest.raises(InputError, match="in progress"):
            save(load(saved), claimed)
    assert not claimed.exists()


def test_a_failed_save_leaves_nothing(saved, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(runs, "complete", fail)
    with pytest.raises(OSError, match="No space"):
        save(load(saved), tmp_path / "new")
    assert not (tmp_path / "new").exists()
