"""Ranks counted tile by tile, against a scan of the oracle's scores."""

import pytest
import torch

from pykeen_mixed.graph.edges import EdgeIndex, both_ways
from pykeen_mixed.ranking.ranker import Ranker
from pykeen_mixed.ranking.ranks import rank_split
from tests.models.cases import CASES, make, random_model
from tests.oracle.models import triple_scores
from tests.oracle.training import rank_bounds
from tests.ranking.test_evaluator import LARGE, crowded, with_ties


def assert_ranks(model, triples, **tiles):
    known, test = triples.mapped_triples, triples.mapped_triples[::6]
    (h, r, t), every = test.T[:, :, None], torch.arange(model.num_entities)
    for target, column in (("head", 0), ("tail", 2)):
        ids = (h, r, every) if target == "tail" else (every, r, t)
        if model.use_inverse_triples:
            ids = (h, 2 * r, every) if target == "tail" else (t, 2 * r + 1, every)
        with torch.no_grad():
            rows = triple_scores(model, *ids, known.tolist())
        answers = [
            {y[column] for y in known.tolist() if (y[1], y[2 - column]) == (x[1], x[2 - column])} for x in test.tolist()
        ]
        expected = [rank_bounds(*arguments) for arguments in zip(rows, test[:, column].tolist(), answers, strict=True)]
        ranks = rank_split(
            Ranker(model, **tiles), test, EdgeIndex(known, model.num_entities, model.num_real_relations)
        )[target]
        assert list(zip(ranks.optimistic.tolist(), ranks.pessimistic.tolist(), strict=True)) == expected
        assert ranks.realistic.tolist() == [sum(pair) / 2 for pair in expected]
        assert ranks.number_of_options.tolist() == [model.num_entities + 1 - len(x) for x in answers]


@pytest.mark.parametrize("case", CASES)
def test_uneven_tiles_give_the_oracles_ranks(case):
    triples = crowded(LARGE, inverse=case in ("MuRS", "AttH", "MixedSum"))
    assert_ranks(random_model(case, triples).double(), triples, rows=5, columns=200)


@pytest.mark.parametrize("seed", range(12))
def test_ties_in_tiles_of_any_size(seed):
    torch.manual_seed(seed)
    rows, columns, extra = (int(torch.randint(low, high, ())) for low, high in ((1, 20), (9, 700), (0, 99)))
    triples = crowded(513 + extra, inverse=seed % 2 == 0)
    assert_ranks(with_ties(make("DistMult", triples, seed)), triples, rows=rows, columns=columns)


@pytest.mark.parametrize("tiles", [{}, {"rows": 7, "columns": 256}, {"rows": 7, "columns": 101}])
@pytest.mark.parametrize("case", ["paper", "rotations", "TPTF", "MIG-TF"])
def test_identical_entities_tie_in_float32_wherever_they_stand(case, tiles):
    triples = crowded(LARGE)
    model = random_model(case, triples, embedding_dim=20)
    with torch.no_grad():
        for x in model.entity_representations.parameters():
            x.copy_(x[torch.arange(LARGE) % 9])
    for target in ("head", "tail"):
        ranks = rank_split(Ranker(model, **tiles), triples.mapped_triples, None, [target])[target]
        assert set((ranks.pessimistic - ranks.optimistic + 1).tolist()) == {LARGE // 9}


@pytest.mark.parametrize("keeps", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_whole_rows_of_mixed_sides_are_the_models_own(case, keeps):
    triples = crowded(LARGE, inverse=case in ("MuRS", "AttH", "MixedSum"))
    model, some = random_model(case, triples).double(), triples.mapped_triples[::9]
    expected = torch.cat([model.predict(some.clone(), side) for side in ("tail", "head")])
    order = torch.randperm(len(expected))
    torch.testing.assert_close(Ranker(model, 3, 200, keeps=keeps).scores(both_ways(some)[order]), expected[order])
