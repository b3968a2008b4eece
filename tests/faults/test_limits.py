"""Divergence, memory and odd graphs."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from pykeen.training.callbacks import TrainingCallback
from torch.testing import assert_close

from pykeen_mixed import InputError, load, memory, pipeline
from pykeen_mixed.cli import train
from pykeen_mixed.graph.edges import EdgeIndex
from pykeen_mixed.pipelines import resources
from pykeen_mixed.ranking import ranks
from pykeen_mixed.ranking.ranker import Ranker
from pykeen_mixed.runs.blueprint import weights_of
from pykeen_mixed.training.epochs import DivergedError
from pykeen_mixed.training.objective import Objective
from pykeen_mixed.training.stopper import Validation
from tests.faults.processes import CLEAN, TRAIN, names
from tests.models.cases import factory, graph, make, random_model
from tests.pipelines.helpers import experiment_of, recipe_of, trainer_of

QUICK = {"dataset": CLEAN, "model_kwargs": {"embedding_dim": 4}, "epochs": 2, "use_tqdm": False}


@pytest.mark.parametrize("model", ["M2GNN", "MIG-TF", "MixedSum", "RotH", "TPTF"])
def test_a_hundred_times_the_learning_rate_stays_finite(cli, model):
    rate = 100 * recipe_of(**QUICK, model=model).stages[0].optimizer.options["lr"]
    cli(*TRAIN, "--model", model, "--learning-rate", rate)
    run = load("run-1")
    assert next(iter(run.settings.values()))["optimizer_kwargs"]["lr"] == rate
    assert all(x.isfinite().all() for x in run.model.parameters())


@pytest.mark.parametrize(
    ("model", "name", "kept"),
    [
        ("M2GNN", "embeddings", "of the embeddings stage"),
        ("HolE", "model", "of the model stage"),
        ("MixedSum", "base", "of the base stage"),
        ("MixedSum", "curved", "of the base are"),
    ],
)
def test_a_diverged_run_keeps_its_best_weights(refusal, monkeypatch, model, name, kept):
    best = []

    def poison(stage):
        if stage.name == name:
            best.append(stage.history[-1]["validation_mrr"])
            if len(best) == 2:
                next(stage.model.entity_representations.parameters()).detach().fill_(torch.nan)

    monkeypatch.setattr(train, "_print_epoch", poison)
    message = refusal(*TRAIN, "--model", model, "--out", "run")
    assert re.search(f"not finite in epoch 3: .*lower learning rate.*{kept}", message)
    run = load("run")
    assert all(x.isfinite().all() for x in run.model.parameters())
    stages = {stage["name"]: stage["validation_mrr"] for stage in run.summary["stages"]}
    validation = experiment_of(**QUICK, model=model).validate
    assert validation(run.model) == pytest.approx(stages["base"] if name == "curved" else max(best))
    assert "cannot go on" in refusal(*TRAIN, "--model", model, "--out", "run", "--resume")


def test_a_run_that_diverges_at_once_leaves_nothing(refusal):
    assert "none are kept" in refusal(*TRAIN, "--model", "ComplEx", "--learning-rate", 1e30)
    assert not names()


def test_weights_that_the_last_step_spoils_are_an_error():
    class Poison(TrainingCallback):
        def post_epoch(self, epoch, epoch_loss, **kwargs):
            next(self.model.parameters()).detach().fill_(torch.inf)

    with pytest.raises(DivergedError, match="last step"):
        trainer_of(dataset=CLEAN, model="MuRP", epochs=1, stopper="nop", training_kwargs={"callbacks": Poison}).train()


@pytest.mark.parametrize(
    ("model", "dim"), [("M2GNN", 10**6), ("MixedSum", 10**10), ("TuckER", 10**6), ("HolE", 10**11)]
)
@pytest.mark.cpu
def test_a_model_that_cannot_fit_is_refused_before_it_is_allocated(refusal, model, dim):
    assert re.search(r"needs at least [\d,.]+ GiB on cpu.*--dim", refusal(*TRAIN, "--model", model, "--dim", dim))
    assert not names()


def test_so_is_one_whose_size_overflows(refusal):
    assert "does not fit" in refusal(*TRAIN, "--model", "TuckER", "--dim", 10**10)


@pytest.mark.cpu
def test_the_need_counts_what_training_holds_and_honours_a_container(tmp_path, monkeypatch):
    seen = []

    def measure():
        held = trainer.loop.state_dict(trainer.stopper)
        states = [x for state in held["optimizer"]["state"].values() for x in state.values() if x.ndim]
        seen.append([sum(x.nbytes for x in part) for part in (weights_of(trainer.experiment.model).values(), states)])

    options = {**QUICK, "model": "MuRP", "optimizer": "adam", "model_kwargs": {"embedding_dim": 512}}
    trainer = trainer_of(**options)
    trainer.on_progress = measure
    trainer.train()
    (need,) = resources.needs(
        trainer.experiment.recipe, trainer.experiment.model, trainer.experiment.graph, torch.device("cpu")
    )
    assert seen[-1] == pytest.approx(need[:2], rel=0.01)
    monkeypatch.setattr(memory, "_CGROUP_LIMITS", [limit := tmp_path / "memory.max"])
    for text in ("max\n", f"{5 * need.weights}\n"):
        limit.write_text(text)
        experiment_of(**options)
    limit.write_text(f"{5 * need.weights - 1}\n")
    with pytest.raises(InputError, match="needs at least"):
        experiment_of(**options)


def allocate_too_much():
    torch.empty(2**60, dtype=torch.uint8)


def test_training_shrinks_its_chunk_when_memory_runs_out(monkeypatch, refusal):
    options = {**QUICK, "model": "MuRP", "optimizer": "sgd", "stopper": "nop"}
    whole, objective, sizes, most = pipeline(**options), Objective.__call__, [], 7

    def limited(self, queries, shared):
        sizes.append(len(queries.triples))
        return objective(self, queries, shared) if sizes[-1] <= most else allocate_too_much()

    monkeypatch.setattr(Objective, "__call__", limited)
    assert_close(pipeline(**options).model.state_dict(), whole.model.state_dict())
    assert [size for size in sizes if size > most] == [32, 16, 8] * 2  # and again with the held-out triples
    most = 0
    assert "ran out of memory" in refusal(*TRAIN)


@pytest.mark.parametrize("entities", [12, 700])
def test_ranking_shrinks_its_chunk_when_memory_runs_out(monkeypatch, entities):
    triples, tiles, most = graph(entities, triples=60), Ranker.tiles, 9
    model, known = random_model("MuRP", triples).double(), EdgeIndex(triples.mapped_triples, entities, 3)

    def ranked():
        return vars(ranks.rank_split(Ranker(model), triples.mapped_triples, known)["tail"])

    whole = ranked()
    monkeypatch.setattr(Ranker, "tiles", lambda self, x: tiles(self, x) if len(x) <= most else allocate_too_much())
    assert_close(ranked(), whole, rtol=0, atol=0)
    most = 0
    with pytest.raises(RuntimeError, match="allocate"):
        ranked()


ODD = {
    "one triple": [("a", "r", "b")],
    "one loop": [("a", "r", "a")],
    "one relation": [(i, "r", (3 * i + j) % 20) for i in range(20) for j in range(3)],
    "only loops": [(i, r, i) for i in range(20) for r in "rs"],
    "a tree": [(i, "parent", i // 2) for i in range(2, 64)],
}


def write(path, triples):
    Path(path).write_text("".join(f"e{h}\t{r}\te{t}\n" for h, r, t in triples))


@pytest.mark.parametrize("model", ["M2GNN", "MIG-TF"])
@pytest.mark.parametrize("case", ODD)
def test_an_odd_graph_trains(cli, case, model):
    write("odd.tsv", ODD[case])
    summary = json.loads(cli("train", "odd.tsv", "--model", model, "--dim", 4, "--epochs", 1, "--json").out)
    run = load("run-1")
    assert len(run.graph.train) + len(run.graph.valid) + summary["test_triples"] == len(ODD[case])
    assert 0 < summary["mrr"] <= 1 if summary["test_triples"] else summary["mrr"] is None
    assert run.model.predict_hrt(torch.tensor(run.graph.train)).isfinite().all()


def test_entities_and_a_relation_that_only_the_test_split_has_are_ranked_and_named(cli):
    Path("data").mkdir()
    write("data/train.tsv", ODD["one relation"])
    write("data/valid.tsv", [(0, "r", 9)])
    write("data/test.tsv", [(0, "new", 1), ("isolated", "r", 2), ("far", "r", "away")])
    result = cli("train", "data", "--dim", 4, "--epochs", 1, "--json")
    assert json.loads(result.out)["test_triples"] == 3
    assert re.search("3 .*test triples.* training", result.err)


def test_a_hub_with_a_million_edges_costs_a_step_its_sample_only():
    size = 10**6
    leaves = torch.arange(1, size + 1)
    triples = factory(torch.stack([leaves, 0 * leaves, 0 * leaves], dim=1), size + 1, 1)
    model = make("M2GNN", triples, embedding_dim=2, num_heads=1, max_neighbours=16)
    model.score_hrt(triples.mapped_triples[:8]).sum().backward()
    assert 0 < model.updater.base._embeddings.weight.grad.any(dim=1).sum() <= 9 + 2 * 16
    hub = ranks.rank_split(Ranker(model), triples.mapped_triples[:300], model.updater.edges, ["head"])["head"]
    assert hub.number_of_options.tolist() == [2] * 300


def test_a_large_graph_is_validated_on_fewer_triples():
    held_out = np.stack([np.arange(1000), np.zeros(1000, int), np.arange(1000)], axis=1)
    triples = factory(torch.tensor(held_out), 10**6, 1)
    assert len(Validation(triples, triples, "cpu", 3000).triples) == 500
