"""Log-odds that can be compared across queries, as a logistic regression fitted on validation triples.

A raw score ranks the answers of one query only. So a triple is described, as an answer for its tail and as one for
its head, by its log-probability among all entities, the number of training answers, whether there are none, and the
raw score. Weights list these four for the tail, the same for the head, one for a loop (a triple whose head is its
tail) in a relation that has none in training, and a constant.
"""

from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from torch import Tensor

from pykeen_mixed.errors import InputError
from pykeen_mixed.prediction.labels import UNKNOWN
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.ranking.ranker import Ranker
from pykeen_mixed.wording import count

FEWEST = 20
"""The fewest true and false examples from which weights are fitted."""
_PRIOR = np.array([1.0, 1.0, 0.0, 0.0] * 2 + [-5.0, 0.0])
"""An answer's probability times the number of answers, on both sides. Few examples leave the weights near these."""
_TAIL_ONLY = [0, 1, 2, -1]
_MOST_TRUE = 2000
_DRAWS = 3

UNFITTED = {"ranking": _PRIOR.tolist(), "shortlist": _PRIOR[_TAIL_ONLY].tolist()}
"""What ranks across queries where too little was held out. It gives no probability."""


def answer_counts(facts: Facts, queries: Tensor) -> Tensor:
    """The two features ``(m, 2)`` that a query's training answers give."""
    counts = facts.trained.ranges(queries)[1]
    return torch.stack([counts.log1p(), counts == 0], dim=1)


@torch.inference_mode()
def _side_features(ranker: Ranker, facts: Facts, edges: Tensor) -> Tensor:
    keys, order = (edges[:, 1] * ranker.num_entities + edges[:, 0]).sort()
    _, query, sizes = keys.unique_consecutive(return_inverse=True, return_counts=True)
    bounds, ordered = [0, *sizes.cumsum(0).tolist()], edges[order]

    def scored(part: slice) -> Tensor:  # each distinct query once
        scores, members = ranker.scores(ordered[bounds[part]]), slice(bounds[part.start], bounds[part.stop])
        rows = query[members] - part.start
        own = scores[rows, ordered[members, 2]]
        return torch.stack([own - scores.logsumexp(dim=1)[rows], own], dim=1)

    found = torch.cat(list(ranker.chunks.map(scored, len(sizes))))[order.argsort()]
    return torch.cat([found[:, :1], answer_counts(facts, edges), found[:, 1:]], dim=1)


def features(ranker: Ranker, facts: Facts, triples: np.ndarray) -> np.ndarray:
    """The features ``(m, 10)`` of triples ``(m, 3)``."""
    if not len(triples):
        return np.empty((0, len(_PRIOR)))
    sides = [_side_features(ranker, facts, facts.edges(triples, column)).cpu().numpy() for column in (2, 0)]
    odd_loops = (triples[:, 0] == triples[:, 2]) & ~facts.has_loops[triples[:, 1]]
    return np.column_stack([*sides, odd_loops, np.ones(len(triples))])


def _fit(x: np.ndarray, is_true: np.ndarray, counts: np.ndarray, prior: np.ndarray) -> list[float]:
    """Logistic regression on rows that each stand for ``counts`` examples. The constant comes last, unpenalised."""
    centre = np.append(x[is_true, :-1].mean(axis=0), 0)
    x, penalty = x - centre, np.append(np.ones(len(prior) - 1), 1e-6)

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        odds, pull = x @ w, penalty * (w - prior)
        value = counts @ (np.logaddexp(0, odds) - is_true * odds) + 0.5 * pull @ (w - prior)
        return value, x.T @ (counts * (expit(odds) - is_true)) + pull

    def hessian(w: np.ndarray) -> np.ndarray:
        p = expit(x @ w)
        return (x.T * (counts * p * (1 - p))) @ x + np.diag(penalty)

    weights = minimize(loss, np.zeros_like(prior), jac=True, hess=hessian, method="trust-exact").x
    weights[-1] -= weights @ centre
    return weights.tolist()


@torch.inference_mode()
def _unknown_triples(ranker: Ranker, facts: Facts, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An importance sample of the triples in no split, and how many of them each stands for.

    Nearly all are far from true, so half of the queries come from training and most answers from the model.
    """
    graph, entities = facts.graph, ranker.num_entities
    relations = np.unique(graph.valid[:, 1])
    size = int(np.clip(2**26 // entities, 2000, 20_000))
    queries = np.stack([rng.integers(entities, size=size), rng.choice(relations, size), np.zeros(size, int)], axis=1)
    train = graph.train[np.isin(graph.train[:, 1], relations)]
    share = 0.5 if len(train) else 0.0
    queries[: int(share * size)] = train[rng.integers(max(1, len(train)), size=int(share * size))]
    edges, points = facts.edges(queries), rng.random((size, _DRAWS))
    answers = facts.trained.ranges(edges)[1].cpu().numpy()
    chance = (1 - share) / (entities * len(relations)) + share * answers / max(1, len(train))

    def draw(part: slice) -> tuple[np.ndarray, np.ndarray]:
        scores = ranker.scores(edges[part])
        scores[facts.known.answers(edges[part])] = torch.finfo(scores.dtype).min
        proposal = scores.softmax(dim=1).mul_(0.75).add_(0.25 / entities)
        tails = torch.searchsorted(proposal.cumsum(dim=1), torch.tensor(points[part]).to(proposal)).clamp_max(
            entities - 1
        )
        return tails.cpu().numpy(), proposal.gather(1, tails).cpu().numpy()

    drawn, chances = zip(*ranker.chunks.map(draw, size), strict=True)
    triples = np.repeat(queries, _DRAWS, axis=0)
    triples[:, 2] = np.concatenate(drawn).ravel()
    counts = 1 / (len(triples) * np.repeat(chance, _DRAWS) * np.concatenate(chances).ravel())
    is_unknown = facts.splits(triples) == ""
    return triples[is_unknown], counts[is_unknown]


def _held_out(facts: Facts) -> np.ndarray:
    return facts.graph.valid[facts.splits(facts.graph.valid) == "valid"]


def fit(ranker: Ranker, facts: Facts) -> dict[str, Any]:
    """Weights that tell validation triples from all triples in no split.

    ``ranking`` uses both sides. ``shortlist`` uses the first three features and a constant, and so needs only one
    pass over the graph. ``probability`` comes with what it ``assumes``.
    """
    valid, rng = _held_out(facts), np.random.default_rng(0)
    if len(valid) < FEWEST:
        return dict(UNFITTED)
    true = rng.permutation(valid)[:_MOST_TRUE]
    false, counts = _unknown_triples(ranker, facts, rng)
    if len(false) < FEWEST:
        return dict(UNFITTED)
    x, is_true = features(ranker, facts, np.concatenate([true, false])), np.arange(len(true) + len(false)) < len(true)
    counts = np.concatenate([np.full(len(true), len(valid) / len(true)), counts])
    ranking = _fit(x, is_true, counts, _PRIOR)
    return {
        "ranking": ranking,
        "shortlist": _fit(x[:, _TAIL_ONLY], is_true, counts, _PRIOR[_TAIL_ONLY]),
        "probability": ranking,
        "assumes": f"The probability assumes that the graph lacks {len(valid):,} facts like its validation triples, "
        "and that every other unknown triple is false. If it lacks more, the probability is too low.",
    }


def usable_negatives(facts: Facts, negatives: np.ndarray) -> np.ndarray:
    """The distinct false triples that have ids and are in no split, if they and the validation triples suffice."""
    if len(_held_out(facts)) < FEWEST:
        raise InputError(
            f"negatives are weighed against at least {FEWEST} validation triples, which this run lacks; "
            "with --refit, give them to train"
        )
    false = negatives[(negatives != UNKNOWN).all(axis=1)]
    false = np.unique(false[facts.splits(false) == ""], axis=0)
    if len(false) < FEWEST:
        raise InputError(
            f"only {len(false)} of {count(len(negatives), 'negative')} have known labels and are no known facts; "
            f"give at least {FEWEST}"
        )
    return false


def fit_to_negatives(ranker: Ranker, facts: Facts, false: np.ndarray) -> dict[str, Any]:
    """The ``probability`` that tells validation triples from triples known to be false, and what it ``assumes``."""
    true = _held_out(facts)
    x, is_true = features(ranker, facts, np.concatenate([true, false])), np.arange(len(true) + len(false)) < len(true)
    return {
        "probability": _fit(x, is_true, np.ones(len(x)), _PRIOR),
        "assumes": f"The probability assumes that a triple is drawn like the {len(true):,} validation triples and the "
        f"{len(false):,} given negatives together, of which {is_true.mean():.0%} are true.",
    }
