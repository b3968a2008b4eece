import dataclasses
import json

import numpy as np
import pytest
from pykeen.datasets import Nations

from pykeen_mixed import M2GNN, InputError, MuRP, load_graph
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.pipelines.inputs import read_inputs
from pykeen_mixed.recipes.layers import merge
from pykeen_mixed.recipes.recipe import Recipe
from pykeen_mixed.recipes.recommended import Size, recommended
from tests.pipelines.helpers import recipe_of

NATIONS = load_graph("nations")


def recipe(**arguments):
    return recipe_of(**{"dataset": NATIONS, **arguments})


def first(**arguments):
    return recipe(**arguments).stages[0]


def test_another_optimiser_drops_the_recommended_rate_and_the_same_one_keeps_it():
    assert not first(optimizer="sgd").optimizer.options
    assert first(optimizer="Adagrad").optimizer.options == first().optimizer.options != {}
    assert merge({"optimizer": "adam", "optimizer_kwargs": {"lr": 1}}, {"optimizer": "adamw"}) == {"optimizer": "adamw"}


def test_a_stage_overrides_the_caller_who_overrides_the_recommendation():
    stages = recipe(epochs=7, training_kwargs={"batch_size": 11}, stages={"updater": {"epochs": 2}}).stages
    assert [dict(x.training_kwargs) for x in stages] == [{"batch_size": 11, "num_epochs": n} for n in (7, 2)]


@pytest.mark.parametrize("given", [{"loss": "marginranking"}, {"negative_sampler_kwargs": {"num_negs_per_pos": 5}}])
def test_what_needs_negatives_gets_them(given):
    assert first().training_loop.options["candidates"] == "all"
    assert first(**given).training_loop.options["candidates"] == "sampled"


def test_a_stock_loop_gets_no_option_of_the_fused_one():
    stage = first(training_loop="lcwa")
    assert not stage.training_loop.options and stage.optimizer.hint is None


def test_the_rule_reads_nothing_but_the_size():
    rng = np.random.default_rng(0)
    labels = [np.array([f"x{i}" for i in range(len(x))], dtype=object) for x in (NATIONS.entities, NATIONS.relations)]
    other = Graph(*labels, rng.integers(14, size=NATIONS.train.shape), NATIONS.valid[:5], NATIONS.test[:5])
    assert recipe(dataset=other) == recipe()


def test_a_preset_takes_overrides_and_no_recommended_extension():
    found = recipe(preset="paper-m2gnn-wn18rr", model_kwargs={"num_heads": 1})
    assert found.model.options == {"embedding_dim": 200, "num_heads": 1}
    assert found.stages[0].optimizer.options == {"lr": 0.001} and found.stages[0].lr_scheduler.hint is None


def test_a_recipe_is_frozen_and_survives_json():
    found = recipe(model="MixedSum", refit=True)
    assert Recipe.from_stored(json.loads(json.dumps(found.stored()))) == found
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.random_seed = 1
    with pytest.raises(TypeError):
        found.model.options["curved_kwargs"]["rotations"] = False


def test_factories_keep_their_ids():
    data = Nations()
    graph = read_inputs({"training": data.training, "testing": data.testing}).graph
    assert np.array_equal(graph.train, data.training.mapped_triples.numpy())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "M2GN"}, "M2GNN"),
        ({"preset": "best-wn18"}, "best-wn18rr"),
        ({"epoch": 3}, "no argument 'epoch'; the nearest are 'epochs'"),
        ({"stages": {"first": {}}}, "no stage 'first'"),
        ({"stages": {"updater": {"epoch": 1}}}, "'updater' has no argument 'epoch'; the nearest are 'epochs'"),
        ({"stages": {"updater": {"optimiser": "sgd"}}}, "'optimiser'; the nearest are 'optimizer'"),
        ({"stages": {"updater": {"model_kwargs": {"num_heads": 1}}}}, "no argument 'model_kwargs'"),
        ({"stages": {"updater": {"optimizer_kwargs": {"lrr": 1}}}}, "'lrr'; the nearest are 'lr'"),
        ({"model": "MuRP", "stages": {"updater": {}}}, "MuRP has no stage 'updater'; the nearest are 'model'"),
        ({"second_stage": "poster"}, "M2GNN has no second_stage 'poster'"),
        ({"model_kwargs": {"embeding_dim": 4}}, "'embeding_dim'; the nearest are 'embedding_dim'"),
        ({"model": "TPTF", "model_kwargs": {"num_heads": 4}}, "for TPTF, has no argument 'num_heads'"),
        ({"model": "MixedSum", "model_kwargs": {"curved_kwargs": {"rotation": 1}}}, "the nearest are 'rotations'"),
        ({"training_kwargs": {"batchsize": 4}}, "the nearest are 'batch_size'"),
        ({"training_loop_kwargs": {"n4": 4}}, "no argument 'n4'"),
        ({"loss_kwargs": {"margin": 1}}, "CrossEntropyLoss, has no argument 'margin'"),
        ({"stopper_kwargs": {"patients": 1}}, "the nearest are 'patience'"),
        ({"evaluation_kwargs": {"target": ()}}, "the nearest are 'targets'"),
        ({"dataset_kwargs": {"column": ""}}, "the nearest are 'columns'"),
        ({"regularizer_kwargs": {"weight": 1}}, "no regularizer to apply to"),
        ({"training_loop": "lcwa", "negative_sampler": "basic"}, "samples no negatives"),
        ({"dimensions": {"d": 4}}, "interaction and dimensions"),
        ({"model": MuRP(triples_factory=Nations().training, random_seed=0), "loss": "nssa"}, "loss cannot change"),
        ({"dataset": None}, "either dataset"),
        ({"random_seed": -1}, "seed"),
        ({"epochs": 0}, "epochs"),
    ],
)
def test_mistakes_name_what_to_change(arguments, message):
    with pytest.raises(InputError, match=message):
        recipe(**arguments)


def test_shorter_vectors_get_a_higher_rate_on_a_large_graph():
    def rate(**options):
        return recommended(M2GNN.family(options), Size(50_000, 100_000), options)["optimizer_kwargs"]["lr"]

    assert rate() == pytest.approx(0.07)
    assert rate(embedding_dim=50) == rate(signature="H100 E50") == pytest.approx(0.07 * 2**0.5)


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ({}, "ramp"),
        ({"optimizer": "adam"}, "cosineannealing"),
        ({"lr_scheduler_kwargs": {"eta_min": 0}}, "cosineannealing"),
    ],
)
def test_the_ramp_is_recommended_for_adagrad_alone(given, name):
    assert recipe(quick=True, **given).stages[0].lr_scheduler.hint == name
