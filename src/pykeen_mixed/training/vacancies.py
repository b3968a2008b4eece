"""Fitting the vacancy bias of a trained model, on its training triples alone.

The model has learned those triples, so their scores say little. The fit therefore leaves them out: a kind's bias v
is such that a softmax over the *unknown* answers puts as much on vacant candidates as the true answers do. With z the
log-odds of vacant candidates in one query's softmax, it minimises

    triples · mean of softplus(z + v)  −  vacant answers · v  +  v²
"""

import torch
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.edges import EdgeIndex, as_edges
from pykeen_mixed.models.declarations import declared
from pykeen_mixed.nn.vacancies import Vacancies
from pykeen_mixed.ranking.ranker import Ranker

_SCORES = 2 * 10**8
_QUERIES_OF_A_KIND = (8, 200)
_LIMIT = 32.0
"""Of the bias and of log-odds."""


def _sample(triples: Tensor, size: int) -> Tensor:
    """At most this many random triples of each relation, ordered by relation."""
    triples = triples[torch.randperm(len(triples), generator=torch.Generator().manual_seed(0)).to(triples.device)]
    relations, order = triples[:, 1].sort(stable=True)
    places = torch.arange(len(triples), device=triples.device) - torch.searchsorted(relations, relations)
    return triples[order[places < size]]


def _log_odds(ranker: Ranker, vacancies: Vacancies, index: EdgeIndex, queries: Tensor) -> Tensor:
    """z for some queries."""
    every = torch.arange(ranker.num_entities, device=ranker.device).unsqueeze(0)

    def odds(part: slice) -> Tensor:
        scores = ranker.scores(queries[part]).index_put(
            index.answers(queries[part]), vacancies.bias.new_tensor(-torch.inf)
        )
        is_vacant = vacancies.is_vacant(queries[part, :1], queries[part, 1:2], every)
        vacant, other = (scores.where(mask, -torch.inf).logsumexp(dim=1) for mask in (is_vacant, ~is_vacant))
        return (vacant - other).nan_to_num(0).clamp(-_LIMIT, _LIMIT)

    return torch.cat(list(ranker.chunks.map(odds, len(queries))))


@torch.no_grad()
def fit_vacancy_bias(model: Model, training: CoreTriplesFactory) -> Tensor:
    """Fit the bias of a model that was built with ``vacancy_bias=True`` and trained on these triples.

    :returns: the model's own tensor, with a number for the tails and one for the heads of each relation in turn.
    """
    if (vacancies := declared(model).vacancies) is None:
        raise InputError(f"this {type(model).__name__} has no vacancy bias; build one of ours with vacancy_bias=True")
    vacancies.reset_parameters()
    triples, num_relations = training.mapped_triples.to(model.device), training.real_num_relations
    fewest, most = _QUERIES_OF_A_KIND
    sample = _sample(triples, max(fewest, min(most, _SCORES // (2 * num_relations * model.num_entities))))
    relations = sample[:, 1]
    counts = torch.bincount(triples[:, 1], minlength=num_relations)
    weights = (counts / torch.bincount(relations, minlength=num_relations))[relations]
    ranker, index, biases = Ranker(model), EdgeIndex(triples, model.num_entities, num_relations), []
    for column in (2, 0):
        odds = _log_odds(ranker, vacancies, index, as_edges(sample, column))
        is_vacant = vacancies.is_vacant(*as_edges(triples, column).T)
        found = torch.bincount(triples[is_vacant, 1], minlength=num_relations)
        bias = odds.new_zeros(num_relations)
        for halving in range(1, 25):  # a bisection, as the slope only rises
            expected = torch.zeros_like(bias).index_add_(0, relations, weights * (odds + bias[relations]).sigmoid())
            bias -= (expected - found + 2 * bias).sign() * _LIMIT / 2**halving
        biases.append(bias)
    return vacancies.bias.copy_(torch.stack(biases, dim=1).flatten())
