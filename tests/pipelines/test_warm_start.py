import numpy as np
import pytest
import torch

from pykeen_mixed import InputError, Predictor, load_graph, pipeline
from pykeen_mixed.pipelines.driver import result_of
from pykeen_mixed.pipelines.warm_start import place
from tests.pipelines.helpers import experiment_of, recipe_of, trainer_of


def labels(graph, *splits):
    ids = np.concatenate([getattr(graph, split) for split in splits])
    return {(graph.entities[h], graph.relations[r], graph.entities[t]) for h, r, t in ids}


ALL = sorted(labels(load_graph("nations"), "train", "valid", "test"))
OLD = [row for row in ALL if not {"brazil", "aidenemy"} & set(row)]  # both sort first, so every id shifts


def earlier(model, **arguments):
    return pipeline(dataset=OLD, model=model, model_kwargs={"embedding_dim": 4}, epochs=1, **arguments)


@pytest.mark.parametrize("model", ["MuRMP-autoKT", "MIG-TF", "ComplEx", "AttH"])
def test_old_triples_score_as_before_until_the_whole_graph_trains(model):
    old = earlier(model)
    trainer = trainer_of(dataset=ALL, warm_start=old)
    expected = Predictor(old.model, old.graph).score(OLD[::20]).score.tolist()
    assert Predictor.of(result_of(trainer)).score(OLD[::20]).score.tolist() == pytest.approx(expected, abs=1e-5)
    if model != "MIG-TF":  # its batch statistics follow the new triples
        table = trainer.experiment.model.entity_representations[0]
        placed = table()[0].clone()
        trainer._settle(trainer.experiment.stages["model"], trainer.experiment.inputs.warm)
        assert not torch.equal(table()[0], placed)
        assert Predictor.of(result_of(trainer)).score(OLD[::20]).score.tolist() == pytest.approx(expected, abs=1e-5)


def test_old_triples_keep_their_split_and_epochs_are_a_quarter():
    old = earlier("M2GNN")
    new = pipeline(dataset=ALL, warm_start=old, random_seed=5)
    for split in ("train", "valid", "test"):
        assert labels(new.graph, split) & set(OLD) == labels(old.graph, split)
    assert labels(new.graph, "test") - set(OLD)
    assert len(new.stages[0].history) == recipe_of(dataset=ALL).stages[0].epochs // 4
    assert new.summary["validation_mrr"] >= new.stages[0].mrr_before


def test_after_a_refit_only_new_triples_are_held_out(monkeypatch):
    monkeypatch.setattr("pykeen_mixed.graph.splitting.ENOUGH", 10)
    new = pipeline(dataset=ALL, warm_start=earlier("MuRP", refit=True), epochs=1)
    assert len(new.graph.test)
    assert not labels(new.graph, "valid", "test") & set(OLD)


def test_a_leak_or_another_model_is_refused():
    old = earlier("MuRP")
    with pytest.raises(InputError, match=r"trained on .* held out here"):
        experiment_of(dataset=load_graph(ALL, seed=3), warm_start=old)
    with pytest.raises(InputError, match="keeps the model"):
        experiment_of(dataset=ALL, warm_start=old, model="TPTF")
    with pytest.raises(InputError, match="shares no entity"):
        experiment_of(dataset=[["a", "r", "b"]], warm_start=old)


def test_a_new_entity_starts_among_its_siblings_or_else_at_its_neighbours():
    table = torch.tensor([[100.0], [1.0], [3.0], [0.0], [0.0], [0.0]])
    triples = torch.tensor([[1, 0, 0], [2, 0, 0], [3, 0, 0], [4, 1, 0], [5, 1, 3]])
    place(table, torch.arange(6) < 3, triples)
    assert table[:, 0].tolist() == [100, 1, 3, 2, 100, 2]
