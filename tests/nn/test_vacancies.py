"""The vacancy bias reaches every path that scores, and none that trains."""

import itertools

import pytest
import torch
from pykeen.triples import KGInfo
from torch.testing import assert_close

from pykeen_mixed import InputError
from pykeen_mixed.graph.edges import EdgeIndex, as_edges
from pykeen_mixed.ranking.ranker import Ranker
from pykeen_mixed.ranking.ranks import rank_split
from tests.models.cases import factory, graph, make, random_model
from tests.oracle.models import all_scores
from tests.oracle.vacancies import bias_of
from tests.ranking.test_evaluator import LARGE, crowded

both_ways = pytest.mark.parametrize("inverse", [False, True])


def biased(case, triples):
    model = random_model(case, triples, vacancy_bias=True).double()
    model.vacancies.bias.normal_()
    return model


@both_ways
@pytest.mark.parametrize("case", ["extensions", "AttH", "M2GNN", "MixedSum"])
@torch.no_grad()
def test_every_way_to_score_adds_it(case, inverse):
    triples = graph(inverse=inverse)
    model, edges = biased(case, triples), triples.mapped_triples.tolist()
    plain = all_scores(model, edges)
    ids = torch.tensor(list(itertools.product(*map(range, plain.shape))))
    expected = plain + torch.tensor([bias_of(model, edges, *x) for x in ids.tolist()], dtype=float).view_as(plain)
    h, r, t = ids.T
    assert_close(model.score_hrt(ids)[:, 0], expected.flatten())
    assert_close(model.score_t(ids[:, :2]), expected[h, r])
    assert_close(model.score_t(ids[:, :2], tails=t[:, None])[:, 0], expected.flatten())
    assert_close(model.score_h(ids[:, 1:], slice_size=3), expected[:, r, t].T)
    assert_close(model.score_r(ids[:, ::2]), expected[h, :, t])
    assert_close(sum(model.scorer.shares(ids).values()), expected.flatten())
    assert model.extensions()[-1] == "vacancy_bias"


@both_ways
def test_tiles_and_the_ranker_agree_with_the_model(inverse):
    triples = crowded(LARGE, inverse=inverse)
    model, known = biased("rotations", triples), triples.mapped_triples
    index = EdgeIndex(known, LARGE, triples.real_num_relations)
    tiled = rank_split(Ranker(model, 5, 200), known, index)
    for target, column in (("head", 0), ("tail", 2)):
        scores = model.predict(known.clone(), target=target)
        true = scores.gather(1, known[:, column, None])
        scores[index.answers(as_edges(known, column))] = -torch.inf
        assert torch.equal(tiled[target].optimistic, (scores > true).sum(dim=1) + 1)
        assert_close(
            Ranker(model, keeps=True).scores(as_edges(known, column)), model.predict(known.clone(), target=target)
        )


def test_a_triple_has_the_same_bias_whether_or_not_it_was_trained_on():
    edges = graph().mapped_triples
    whole = biased("MuRP", factory(edges, 7, 3))
    for index, triple in enumerate(edges):
        other = make("MuRP", factory(edges[torch.arange(len(edges)) != index], 7, 3), vacancy_bias=True).double()
        other.load_state_dict(whole.state_dict())
        assert_close(other.predict_hrt(triple[None]), whole.predict_hrt(triple[None]))


def test_training_does_not_see_it_and_a_reset_clears_it():
    model, batch = biased("MuRP", graph()), graph().mapped_triples
    training = model.train().score_hrt(batch)
    assert_close(training[:, 0], all_scores(model)[tuple(batch.T)])
    assert not torch.allclose(training, model.eval().score_hrt(batch))
    assert model.reset_parameters_().extensions() == []


def test_it_needs_the_triples():
    with pytest.raises(InputError, match="training triples"):
        make("MuRP", KGInfo(7, 3, False), vacancy_bias=True)
