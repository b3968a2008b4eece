import numpy as np
import pytest
import torch
from pykeen.evaluation import RankBasedEvaluator

from pykeen_mixed.errors import InputError, NonFiniteError
from pykeen_mixed.ranking.evaluator import FusedEvaluator
from tests.models.cases import factory, graph, make, random_model

LARGE = 531


def crowded(entities, inverse=False):
    """Queries with many answers, spread over all ids."""
    triples = graph(entities=9, triples=90).mapped_triples
    triples[:, ::2] = triples[:, ::2] * (entities - 1) // 7
    return factory(triples, entities, 3, inverse)


@torch.no_grad()
def with_ties(model):
    """Whole numbers make products exact, so that ties are many and do not depend on the order of a sum."""
    for x in model.parameters():
        x.copy_(torch.randint(-1, 2, x.shape))
    return model


def evaluate(evaluator, model, triples, **options):
    options = {"additional_filter_triples": [triples.mapped_triples[::2], triples.mapped_triples[:9]], **options}
    return evaluator.evaluate(model, triples.mapped_triples[::3], use_tqdm=False, **options).to_flat_dict()


def assert_same_metrics(model, triples, **options):
    ours, stock = (evaluate(cls(), model, triples, **options) for cls in (FusedEvaluator, RankBasedEvaluator))
    assert len(stock) > 100
    np.testing.assert_equal(ours, stock)
    return ours


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("entities", [12, LARGE])
@pytest.mark.parametrize("case", ["MuRS", "AttH", "M2GNN", "MixedSum", "TuckER", "HolE"])
def test_all_metrics_equal_the_stock_ones(case, entities, inverse):
    triples = crowded(entities, inverse)
    assert_same_metrics(random_model(case, triples).double(), triples)


@pytest.mark.parametrize("options", [{}, {"batch_size": 4, "slice_size": 100}])
@pytest.mark.parametrize("entities", [12, LARGE])
@pytest.mark.parametrize("case", ["DistMult", "TransE-squared"])
def test_ties(case, entities, options):
    triples = crowded(entities)
    metrics = assert_same_metrics(with_ties(make(case, triples)), triples, **options)
    assert metrics["both.optimistic.arithmetic_mean_rank"] < metrics["both.pessimistic.arithmetic_mean_rank"]


@pytest.mark.parametrize("entities", [12, LARGE])
@pytest.mark.parametrize(
    "options", [{"targets": ["head"]}, {"additional_filter_triples": None}, {"restrict_relations_to": [1]}]
)
def test_pykeens_options(options, entities):
    triples = crowded(entities)
    assert_same_metrics(with_ties(make("DistMult", triples)), triples, pre_filtered_triples=False, **options)


@pytest.mark.parametrize("entities", [12, LARGE])
def test_restricted_entities(entities):
    triples = crowded(entities)
    chosen = triples.mapped_triples[:, 0].unique().tolist()[2:]
    model = with_ties(make("DistMult", triples))
    assert_same_metrics(model, triples, restrict_entities_to=chosen, pre_filtered_triples=False)


def test_a_saturated_sigmoid_ties_as_it_does_in_pykeen():
    triples = crowded(LARGE)
    model = with_ties(make("RESCAL", triples, embedding_dim=30, predict_with_sigmoid=True))
    assert_same_metrics(model, triples)


@pytest.mark.parametrize("entities", [12, LARGE])
def test_unfiltered(entities):
    triples = crowded(entities)
    model, stock, test = with_ties(make("DistMult", triples)), RankBasedEvaluator(), triples.mapped_triples[::3]
    for target, column in (("head", 0), ("tail", 2)):
        scores = model.predict(test, target=target).detach()
        stock.process_scores_(test, target, scores, true_scores=scores.gather(1, test[:, column, None]))
    np.testing.assert_equal(evaluate(FusedEvaluator(filtered=False), model, triples), stock.finalize().to_flat_dict())


def test_a_second_run_keeps_nothing_of_the_first():
    triples, evaluator = crowded(12), FusedEvaluator(clear_on_finalize=False)
    model = random_model("MuRP", triples)
    evaluate(evaluator, model, triples)
    second, fresh = (evaluate(x, model, triples, additional_filter_triples=[]) for x in (evaluator, FusedEvaluator()))
    np.testing.assert_equal(second, fresh)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("entities", [12, LARGE])
@pytest.mark.parametrize(
    ("evaluator", "case"),
    [
        *((FusedEvaluator, case) for case in ("MuRP", "DistMult", "HolE")),
        *((RankBasedEvaluator, case) for case in ("MuRP", "MuRS", "M2GNN", "TPTF", "RotH", "MIG-TF")),
    ],
)
def test_a_non_finite_score_is_an_error_that_names_the_weights(evaluator, case, entities, value):
    triples = crowded(entities)
    model = random_model(case, triples)
    with torch.no_grad():
        next(model.entity_representations.parameters())[2, 0] = value
    with pytest.raises(NonFiniteError, match="entity_representations"):
        evaluate(evaluator(), model, triples)


@pytest.mark.parametrize("entities", [12, LARGE])
def test_huge_scores_are_an_error_only_if_they_overflow(entities):
    triples = crowded(entities)
    model = make("DistMult", triples)
    with torch.no_grad():
        for x in model.parameters():
            x.fill_(2.0**41)
        assert_same_metrics(model, triples)
        next(model.parameters()).fill_(2.0**90)
    with pytest.raises(NonFiniteError, match="overflow"):
        evaluate(FusedEvaluator(), model, triples)


def test_no_triples_are_refused():
    with pytest.raises(InputError, match="no triples"):
        FusedEvaluator().evaluate(make("MuRP", graph()), torch.zeros(0, 3, dtype=torch.long))
