from dataclasses import replace

import numpy as np
import pytest
import torch
from pykeen.datasets import Nations
from pykeen.pipeline import pipeline as stock_pipeline

from pykeen_mixed import FusedEvaluator, InputError, fit_vacancy_bias, load_graph, pipeline
from pykeen_mixed.graph.datasets import to_dataset
from pykeen_mixed.plugin import MODELS
from pykeen_mixed.recipes.names import display_name
from tests.pipelines.helpers import experiment_of

NATIONS = load_graph("nations")
STOCK = ["TuckER", "ComplEx", "DistMult", "RESCAL", "RotatE", "MuRE", "TransE"]


def run(**arguments):
    defaults = {"dataset": NATIONS, "epochs": 2, "model_kwargs": {"embedding_dim": 8}, "use_tqdm": False}
    return pipeline(**{**defaults, **arguments})


@pytest.fixture(scope="module")
def tucker():
    options = {"embedding_dim": 8, "relation_dim": 5}
    return stock_pipeline(dataset=Nations(), model="TuckER", model_kwargs=options, epochs=1, random_seed=0)


@pytest.mark.parametrize("model", [*map(display_name, MODELS), *STOCK, "HolE"])
def test_every_model_learns_with_the_recommended_settings(model):
    result = run(model=model, epochs=3, stopper="nop", stages={"updater": {"epochs": 3}} if "M2G" in model else None)
    assert result.summary["model"] == model and result.summary["test_triples"] == 201
    assert all(stage.history[-1]["loss"] < stage.history[0]["loss"] for stage in result.stages)


@pytest.mark.parametrize("second_stage", ["apart", "poster"])
def test_a_pretrained_base_stays_as_it_is(tucker, second_stage):
    result = run(model="MIG-TF", model_kwargs=None, pretrained=tucker, second_stage=second_stage)
    assert [stage.name for stage in result.stages] == ["curved"]
    before, after = tucker.model.state_dict(), result.model.base.state_dict()
    assert all(torch.equal(before[name], after[name]) for name in after)
    assert result.losses[-1] < result.losses[0]


def test_a_pretrained_base_must_have_the_labels_and_not_the_held_out_triples(tucker):
    with pytest.raises(InputError, match="labels differ"):
        run(model="MIG-TF", dataset="kinships", pretrained=tucker)
    with pytest.raises(InputError, match="held out here"):
        run(
            model="MIG-TF", dataset=replace(NATIONS, train=NATIONS.train[9:], test=NATIONS.train[:9]), pretrained=tucker
        )


@pytest.mark.parametrize("base", ["TuckER", "ComplEx"])
@pytest.mark.parametrize("curved", ["TPTF", "product"])
def test_the_sum_is_no_worse_on_validation_than_its_base(base, curved):
    options = {"embedding_dim": 8, "curved_dim": 4, "base": base, "curved": curved, "vacancy_bias": False}
    result = run(model="MixedSum", model_kwargs=options, use_testing_data=False)
    assert result.get_metric("mrr") == pytest.approx(result.summary["validation_mrr"])
    assert result.summary["validation_mrr"] - result.summary["curved_gain"] == pytest.approx(
        result.stages[0].validation_mrr
    )
    chosen, validate = result.model.curved_weight, experiment_of(dataset=NATIONS).validate
    for weight in (0, 0.25, 1, 4):
        result.model.curved_weight = weight
        assert validate(result.model) <= result.summary["validation_mrr"] + 1e-9, (weight, chosen)


def test_the_updater_starts_from_the_embeddings_and_the_control_never_opens_it():
    updated, control = (run(second_stage=stage, stages={"updater": {"epochs": 2}}) for stage in ("apart", "control"))
    assert updated.stages[1].mrr_before == pytest.approx(updated.stages[0].validation_mrr)
    assert len(control.stages[1].history) == 2
    assert all(part.gate == 0 for part in control.model.updater.components)


@pytest.mark.parametrize("model", ["M2GNN", "MixedSum"])
def test_held_out_triples_cannot_reach_the_weights(model):
    rng = np.random.default_rng(0)
    other_test = replace(NATIONS, test=rng.integers(14, size=(50, 3)))
    other_both = replace(other_test, valid=rng.integers(14, size=(50, 3)))
    # Validation may choose an epoch and a weight; with that switched off, it must have no effect either.
    for other, options in ((other_test, {}), (other_both, {"stopper": "nop", "second_stage": "together"})):
        options["model_kwargs"] = {"embedding_dim": 4, "vacancy_bias": True}
        results = [run(model=model, dataset=graph, **options) for graph in (NATIONS, other)]
        for result in results * ("stopper" in options):
            fit_vacancy_bias(result.model, result.training)
        first, second = (result.model.state_dict() for result in results)
        assert all(torch.equal(first[name], second[name]) for name in first)


def test_reordering_the_entities_changes_no_metric():
    result = run(second_stage="together")
    order = np.random.default_rng(0).permutation(14)
    new_id = order.argsort()
    splits = [np.c_[new_id[x[:, 0]], x[:, 1], new_id[x[:, 2]]] for x in (NATIONS.train, NATIONS.valid, NATIONS.test)]
    data = to_dataset(replace(NATIONS, entities=NATIONS.entities[order], train=splits[0]), True)
    model = type(result.model)(triples_factory=data.training, random_seed=0, **result.model.options)
    model.load_state_dict({k: x[order] if x.shape[:1] == (14,) else x for k, x in result.model.state_dict().items()})
    train, valid, test = map(torch.as_tensor, splits)
    metrics = FusedEvaluator().evaluate(model, test, additional_filter_triples=[train, valid], use_tqdm=False)
    assert metrics.to_flat_dict() == result.metric_results.to_flat_dict()


@pytest.mark.parametrize("interaction", ["ProductManifold", "TPTF", "RotH", "RefH", "AttH"])
@pytest.mark.cpu
def test_an_interaction_and_a_dimension_make_a_model_in_both_pipelines(interaction):
    options = {"interaction": interaction, "dimensions": {"d": 6}, "epochs": 10, "use_tqdm": False}
    ours = pipeline(dataset=NATIONS, stopper="nop", **options)
    stock = stock_pipeline(dataset=Nations(), training_loop="fused", evaluator="fused", random_seed=0, **options)
    assert ours.losses[-1] < ours.losses[0] and stock.losses[-1] < stock.losses[0]


@pytest.mark.parametrize("chart", ["tangent", "polar"])
def test_pretrained_embeddings_take_the_place_of_the_first_stage(chart):
    first = run(model="MuRMP-autoKT", model_kwargs={"embedding_dim": 6, "chart": chart}, rerank=False)
    second = run(model="M2GNN", model_kwargs=None, pretrained=first, rerank=False)
    (stage,) = second.stages
    assert stage.name == "updater" and stage.mrr_before == pytest.approx(first.summary["validation_mrr"])
    with pytest.raises(InputError, match="must be MuRMP"):
        run(model="M2GNN", pretrained=second)


@pytest.mark.parametrize(("gain", "trials"), [(0.0, 1), (0.001, 1), (0.1, 10)])
def test_the_updater_gets_a_tenth_of_the_work_for_each_gain(monkeypatch, gain, trials):
    def validate(self, model, testing=None):
        self.each, self.mrr = torch.zeros(2), getattr(self, "mrr", 0.1) * (1 + gain)
        return self.mrr

    monkeypatch.setattr("pykeen_mixed.training.stopper.Validation.__call__", validate)
    monkeypatch.setattr("pykeen_mixed.pipelines.stages._TRIFLE", 0)
    # The first stage scores 14 entities for 3,184 queries in each of 12 epochs.
    monkeypatch.setattr("pykeen_mixed.models.graph._UpdaterStage.step_cost", lambda *_: 12 * 3184 * 14 / 45)
    updater = run(epochs=12, stages={"embeddings": {"stopper": "nop"}}, rerank=False).stages[1]
    assert updater.settings["training_loop_kwargs"]["most_steps"] == 4
    assert (len(updater.history), updater.best_epoch) == (trials, trials * (gain > 0.01))


def test_a_quick_run_is_smaller_and_has_no_updater_stage():
    quick = run(quick=True, epochs=None, model_kwargs=None)
    assert [len(stage.history) for stage in quick.stages] == [13, 0] and quick.summary["mrr"] > 0.6
    assert [part["dimension"] for part in quick.summary["geometry"]] == [32] * 3
    with pytest.raises(InputError, match="leave out one"):
        run(quick=True, preset="tuned-murp-wn18rr")
