import json

import numpy as np
import pytest
import torch
from pykeen.evaluation import RankBasedEvaluator

from pykeen_mixed import InputError, MuRP, load, pipeline, save
from pykeen_mixed.pipelines.checkpoints import Checkpoints
from pykeen_mixed.pipelines.driver import carry_out
from pykeen_mixed.pipelines.experiment import Experiment
from pykeen_mixed.pipelines.trainer import Trainer
from pykeen_mixed.runs.folder import claimed
from tests.pipelines.helpers import experiment_of, trainer_of

QUICK = {"dataset": "nations", "model_kwargs": {"embedding_dim": 4}, "epochs": 2, "use_tqdm": False}


def test_the_summary_has_pykeens_metrics_and_each_stage():
    result = pipeline(**QUICK)
    train, valid, test = (torch.tensor(getattr(result.graph, split)) for split in ("train", "valid", "test"))
    options = {"additional_filter_triples": [train, valid], "batch_size": 256, "use_tqdm": False}
    expected = RankBasedEvaluator().evaluate(result.model, test, **options).get_metric("mrr")
    assert result.summary["vectors"]["mrr"] == pytest.approx(expected)
    assert [stage["name"] for stage in result.summary["stages"]] == ["embeddings", "updater"]
    before, after = (stage.validation_mrr for stage in result.stages)
    assert result.summary["updater_gain"] in (0, pytest.approx(after - before))
    assert json.loads(json.dumps(result.summary)) == result.summary


def test_a_path_may_be_a_string(tmp_path):
    (tmp_path / "a.tsv").write_text("a\tr\tb\nb\tr\tc\n")
    assert len(pipeline(**QUICK | {"dataset": str(tmp_path / "a.tsv")}).graph.train) == 2


def test_the_seed_decides_the_run():
    first, again, other = (pipeline(**QUICK, model="MuRP", random_seed=seed).losses for seed in (1, 1, 2))
    assert first == again != other


def test_a_saved_run_can_be_the_base_of_a_sum(tmp_path):
    base = load(save(pipeline(**QUICK, model="ComplEx"), tmp_path))
    result = pipeline(dataset="nations", model="MixedSum", model_kwargs={"curved_dim": 2}, pretrained=base, epochs=1)
    assert torch.equal(result.model.base.entity_representations[0](), base.model.entity_representations[0]())


@pytest.mark.parametrize("device", ["abacus", "meta", "cuda:99"])
@pytest.mark.cpu
def test_a_device_that_is_not_there_is_refused(device):
    with pytest.raises(InputError, match="not available"):
        pipeline(**QUICK, device=device)


def test_the_run_is_saved_before_the_test_split_is_ranked(tmp_path, monkeypatch):
    monkeypatch.setattr(Experiment, "evaluate", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError), claimed(tmp_path / "run") as folder:
        carry_out(trainer_of(**QUICK, model="MuRP"), Checkpoints(folder))
    run = load(folder)
    assert "mrr" not in run.summary
    assert run.evaluate().overall["triples"] == 201


def test_what_cannot_be_saved_is_refused_before_training(tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "train", None)
    trainer = trainer_of(dataset="nations", model="TransE", model_kwargs={"scoring_fct_norm": torch.tensor(2)})
    with pytest.raises(InputError, match="scoring_fct_norm is an object"):
        carry_out(trainer, Checkpoints(tmp_path))


@pytest.mark.parametrize("model", ["M2GNN", "MixedSum"])
def test_a_refit_takes_everything_from_validation_and_holds_nothing_out(model, tmp_path):
    arguments = {
        **QUICK,
        "model": model,
        "model_kwargs": {"embedding_dim": 4, **({"curved_dim": 2} if model != "M2GNN" else {})},
    }
    first, result = pipeline(**arguments), pipeline(**arguments, refit=True)
    run = load(save(result, tmp_path))
    assert run.summary["mrr"] == first.summary["mrr"]
    assert run.summary["refit"]["epochs"] == {x.name: x.best_epoch for x in first.stages if x.best_epoch}
    assert getattr(run.model, "curved_weight", None) == getattr(first.model, "curved_weight", None)
    everything = np.concatenate([first.graph.train, first.graph.valid, first.graph.test])
    assert sorted(run.graph.train.tolist()) == sorted(everything.tolist())
    assert run.predict("usa", "ngo", probability=True).probability.between(0, 1).all()
    for data in (None, "nations"):
        with pytest.raises(InputError, match=r"no test split|trained on every one"):
            run.evaluate(data)


def test_an_instance_cannot_be_refitted():
    model = MuRP(triples_factory=experiment_of(**QUICK).training, embedding_dim=4, random_seed=0)
    with pytest.raises(InputError, match="instead of an instance"):
        pipeline(dataset="nations", model=model, refit=True)
