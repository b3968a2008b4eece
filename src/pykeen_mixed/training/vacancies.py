"""Fitting the vacancy bias of a trained model, on its training triples alone.

The model has learned those triples, so their scores say little. The fit therefore leaves them out: a kind's bias v
is such that a softmax over the *unknown* answers puts as much on vacant candidates as the true answers do. With z the
log-odds of vacant candidates in one query's softmax, it minimises

    triples · mean of softplus(z + v)  −  vacant answers · v  +  v²
"""

import torch
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from pykeen.typing import LABEL_HEAD, LABEL_TAIL
from torch import Tensor

from pykeen_mixed.data.answers import AnswerIndex
from pykeen_mixed.errors import InputError
from pykeen_mixed.evaluation.ranks import TILES
from pykeen_mixed.models.base import ScoreModel
from pykeen_mixed.models.scorer import as_queries, require_finite
from pykeen_mixed.nn.vacancies import Vacancies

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


def _log_odds(model: ScoreModel, vacancies: Vacancies, triples: Tensor, answers: AnswerIndex) -> Tensor:
    """z for the queries of some triples."""
    target = LABEL_TAIL if answers.column == 2 else LABEL_HEAD
    side, known, relations = as_queries(model, triples, target)
    kinds = 2 * triples[:, 1:2] + (target == LABEL_HEAD)
    rows, entities = answers.pairs(triples)
    masses = vacancies.bias.new_full((2, len(triples)), -torch.inf)
    width = TILES.get(model.device.type, TILES["cuda"])[1]
    for tile, ids in enumerate(torch.arange(model.num_entities, device=model.device).split(width)):
        scores = require_finite(model.scorer.rank_side(side, known, relations, ids), model)
        inside = entities // width == tile
        scores[rows[inside], entities[inside] % width] = -torch.inf
        is_vacant = vacancies.is_vacant(known.unsqueeze(1), kinds, ids.unsqueeze(0))
        parts = [scores.where(mask, -torch.inf).logsumexp(dim=1) for mask in (is_vacant, ~is_vacant)]
        masses = masses.logaddexp(torch.stack(parts))
    return (masses[0] - masses[1]).nan_to_num(0).clamp(-_LIMIT, _LIMIT)


@torch.no_grad()
def fit_vacancy_bias(model: Model, training: CoreTriplesFactory) -> Tensor:
    """Fit the bias of a model that was built with ``vacancy_bias=True`` and trained on these triples.

    :returns: the model's own tensor, with a number for the tails and one for the heads of each relation in turn.
    """
    if not isinstance(model, ScoreModel) or (vacancies := model.vacancies) is None:
        raise InputError(f"this {type(model).__name__} has no vacancy bias; build one of ours with vacancy_bias=True")
    model.eval()
    vacancies.reset_parameters()
    triples, num_relations = training.mapped_triples.to(model.device), training.real_num_relations
    fewest, most = _QUERIES_OF_A_KIND
    sample = _sample(triples, max(fewest, min(most, _SCORES // (2 * num_relations * model.num_entities))))
    relations = sample[:, 1]
    counts = torch.bincount(triples[:, 1], minlength=num_relations)
    weights = (counts / torch.bincount(relations, minlength=num_relations))[relations]
    biases = []
    for column in (2, 0):
        answers = AnswerIndex(triples, column)
        odds = torch.cat([_log_odds(model, vacancies, part, answers) for part in sample.split(1024)])
        is_vacant = vacancies.is_vacant(triples[:, 2 - column], 2 * triples[:, 1] + (column == 0), triples[:, column])
        found = torch.bincount(triples[is_vacant, 1], minlength=num_relations)
        bias = odds.new_zeros(num_relations)
        for halving in range(1, 25):  # a bisection, as the slope only rises
            expected = torch.zeros_like(bias).index_add_(0, relations, weights * (odds + bias[relations]).sigmoid())
            bias -= (expected - found + 2 * bias).sign() * _LIMIT / 2**halving
        biases.append(bias)
    return vacancies.bias.copy_(torch.stack(biases, dim=1).flatten())
