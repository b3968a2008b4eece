import numpy as np
import pytest
from pykeen.datasets import Nations
from pykeen.pipeline import api

from pykeen_mixed import M2GNN, InputError, load_graph
from pykeen_mixed.data.graph import Graph
from pykeen_mixed.experiments.plan import Inherited, Plan
from pykeen_mixed.experiments.recommended import Size, recommended
from pykeen_mixed.presets.settings import merge

NATIONS = load_graph("nations")


def plan(**arguments):
    return Plan({"dataset": NATIONS, **arguments}, api.pipeline)


def test_another_optimiser_drops_the_recommended_rate_and_the_same_one_keeps_it():
    assert "optimizer_kwargs" not in plan(optimizer="sgd").settings()
    assert plan(optimizer="Adagrad").settings()["optimizer_kwargs"] == plan().settings()["optimizer_kwargs"]
    assert merge({"optimizer": "adam", "optimizer_kwargs": {"lr": 1}}, {"optimizer": "adamw"}) == {"optimizer": "adamw"}


def test_a_stage_overrides_the_caller_who_overrides_the_recommendation():
    both = plan(epochs=7, training_kwargs={"batch_size": 11}, stages={"updater": {"epochs": 2}})
    assert both.settings("embeddings")["training_kwargs"] == {"batch_size": 11, "num_epochs": 7}
    assert both.settings("updater")["training_kwargs"] == {"batch_size": 11, "num_epochs": 2}


@pytest.mark.parametrize("given", [{"loss": "marginranking"}, {"negative_sampler_kwargs": {"num_negs_per_pos": 5}}])
def test_what_needs_negatives_gets_them(given):
    assert plan().settings()["training_loop_kwargs"]["candidates"] == "all"
    assert plan(**given).settings()["training_loop_kwargs"]["candidates"] == "sampled"


def test_a_stock_loop_gets_no_option_of_the_fused_one():
    settings = plan(training_loop="lcwa").settings()
    assert not settings.get("training_loop_kwargs") and "optimizer" not in settings


def test_the_rule_reads_nothing_but_the_size():
    rng = np.random.default_rng(0)
    labels = [np.array([f"x{i}" for i in range(len(x))], dtype=object) for x in (NATIONS.entities, NATIONS.relations)]
    other = Graph(*labels, rng.integers(14, size=NATIONS.train.shape), NATIONS.valid[:5], NATIONS.test[:5])
    assert plan(dataset=other).settings() == plan().settings()


def test_a_preset_takes_overrides_and_no_recommended_extension():
    settings = plan(preset="paper-m2gnn-wn18rr", model_kwargs={"num_heads": 1}).settings()
    assert settings["model_kwargs"] == {"embedding_dim": 200, "num_heads": 1}
    assert settings["optimizer_kwargs"] == {"lr": 0.001} and "lr_scheduler" not in settings


def test_a_preset_that_has_changed_its_model_resumes_with_the_one_that_it_had():
    earlier = Inherited("0.1.0", "MixedSum", "best-wn18rr", {"loss": "nssa", "training_kwargs": {"num_epochs": 3}})
    resumed = Plan({"dataset": NATIONS, "preset": "best-wn18rr"}, api.pipeline, earlier)
    assert (resumed.model.__name__, resumed.settings()["loss"]) == ("MixedSum", "nssa")


def test_factories_keep_their_ids():
    data = Nations()
    graph = plan(dataset=None, training=data.training, testing=data.testing).graph
    assert np.array_equal(graph.train, data.training.mapped_triples.numpy())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "M2GN"}, "M2GNN"),
        ({"preset": "best-wn18"}, "best-wn18rr"),
        ({"epoch": 3}, "no argument 'epoch'"),
        ({"stages": {"first": {}}}, "no stage 'first'"),
        ({"dataset": None}, "either dataset"),
        ({"random_seed": -1}, "seed"),
        ({"epochs": 0}, "epochs"),
    ],
)
def test_mistakes_name_what_to_change(arguments, message):
    with pytest.raises(InputError, match=message):
        plan(**arguments).settings()


def test_shorter_vectors_get_a_higher_rate_on_a_large_graph():
    def rate(**options):
        return recommended(M2GNN, Size(50_000, 100_000), options)["optimizer_kwargs"]["lr"]

    assert rate() == 0.07
    assert rate(embedding_dim=50) == rate(signature="H100 E50") == pytest.approx(0.14)
