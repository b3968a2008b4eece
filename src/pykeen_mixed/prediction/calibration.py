"""Log-odds that can be compared across queries, as a logistic regression fitted on validation triples.

A raw score ranks the answers of one query only. So a triple is described, as an answer for its tail and as one for
its head, by its log-probability among all entities, the number of training answers, whether there are none, and the
raw score. Weights list these four for the tail, the same for the head, one for a loop (a triple whose head is its
tail) in a relation that has none in training, one for each side's logarithm of how many answers the query is likely
to lack, and a constant.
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
_PRIOR = np.array([0.5, 0.0, 0.0, 0.0] * 2 + [-5.0, 0.5, 0.5, 0.0])
"""An answer's probability times the number of missing answers, on both sides. Few examples leave weights near these."""
_MOST_TRUE = 2000
_QUERIES, _DRAWS = 1500, 3
_IN_A_SEARCH = (
    "The probability assumes that the graph lacks {}, and that every other unknown triple is false. "
    "If it lacks more, the probability is too low."
)

UNFITTED = {"ranking": _PRIOR.tolist()}
"""What ranks across queries where too little was held out. It gives no probability."""


def weights_of(calibration: dict[str, Any], name: str) -> np.ndarray:
    """The weights of all features. A run of format 1 has none for the missing answers."""
    weights = calibration[name]
    return np.insert(weights, -1, np.zeros(len(_PRIOR) - len(weights)))


@torch.inference_mode()
def _side_features(ranker: Ranker, facts: Facts, edges: Tensor) -> np.ndarray:
    def read(scores: Tensor, rows: Tensor, answers: Tensor, _: Tensor) -> Tensor:
        own = scores[rows, answers]
        return torch.stack([own - ranker.normalisers(scores)[rows, 0], own], dim=1)

    share, own = ranker.by_query(edges, read).cpu().numpy().T
    counts, lacking = facts.trained.ranges(edges)[1].cpu().numpy(), facts.habits.lacking_of(edges.cpu().numpy())
    return np.column_stack([share, np.log1p(counts), counts == 0, own, np.log(lacking)])


def features(ranker: Ranker, facts: Facts, triples: np.ndarray) -> np.ndarray:
    """The features ``(m, 12)`` of triples ``(m, 3)``."""
    if not len(triples):
        return np.empty((0, len(_PRIOR)))
    tail, head = (_side_features(ranker, facts, facts.edges(triples, column)) for column in (2, 0))
    odd_loops = (triples[:, 0] == triples[:, 2]) & ~facts.has_loops[triples[:, 1]]
    return np.column_stack([tail[:, :4], head[:, :4], odd_loops, tail[:, 4], head[:, 4], np.ones(len(triples))])


def fit_logistic(x: np.ndarray, is_true: np.ndarray, counts: np.ndarray, prior: np.ndarray) -> list[float]:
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

    Nearly all are far from true, so most queries are likely to lack an answer, and most answers come from the model.
    """
    graph, entities = facts.graph, ranker.num_entities
    relations, sizes = np.unique(graph.valid[:, 1], return_counts=True)
    size = _QUERIES
    shares, parts = 0.8 * sizes / sizes.sum() + 0.2 / len(sizes), []
    for relation, share, number in zip(relations, shares, rng.multinomial(size, shares), strict=True):
        weights = facts.habits.lacking(2 * relation)
        weights = 0.7 * weights / weights.sum() + 0.3 / entities
        heads = rng.choice(entities, number, p=weights)
        parts.append((np.column_stack([heads, np.full(number, relation), heads]), share * weights[heads]))
    queries, chance = map(np.concatenate, zip(*parts, strict=True))
    edges, points = facts.edges(queries), rng.random((size, _DRAWS))

    def draw(part: slice) -> tuple[np.ndarray, np.ndarray]:
        scores = ranker.scores(edges[part])
        scores[facts.known.answers(edges[part])] = scores[facts.twins(edges[part])] = torch.finfo(scores.dtype).min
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

    ``ranking`` serves a search. ``probability`` serves a list of triples, and comes with what it ``assumes``.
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
    ranking = fit_logistic(x, is_true, counts, _PRIOR)
    return {
        "ranking": ranking,
        "probability": ranking,
        "assumes": _IN_A_SEARCH.format(f"{len(valid):,} facts like its validation triples"),
    }


def assumption(calibration: dict[str, Any], is_search: bool) -> str | None:
    """What the probability of a search's answer, or of a listed triple, assumes; ``None`` if there is none."""
    if not is_search or calibration.get("probability") in (None, calibration["ranking"]):
        return calibration.get("assumes")
    return _IN_A_SEARCH.format("as many facts as it has validation triples")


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
        "probability": fit_logistic(x, is_true, np.ones(len(x)), _PRIOR),
        "assumes": f"The probability assumes that a triple is drawn like the {len(true):,} validation triples and the "
        f"{len(false):,} given negatives together, of which {is_true.mean():.0%} are true.",
    }
