"""PyKEEN's binary cross-entropy and cross-entropy, which leave their gradients in place of the scores."""

from typing import Any, NamedTuple

import numpy as np
from numba import float32
from numpy import ndarray

from pykeen_mixed.kernels import helper, kernel
from pykeen_mixed.kernels.elementary import ONE, ZERO, exp, log1p


class Terms(NamedTuple):
    """How scores become a loss."""

    softmax: bool
    scale: float
    """One over the number of terms, for a mean."""
    true: float
    """The label of an answer, after smoothing."""
    false: float
    true_weight: float


@kernel
def logistic(scores: ndarray, label: float, terms: Terms) -> Any:
    """The binary cross-entropy of scores with one label."""
    pull, push = float32(terms.scale * terms.true_weight * label), float32(terms.scale * (1 - label))
    total = ZERO
    for j in range(len(scores)):
        x = scores[j]
        small = exp(-abs(x))
        total += (pull + push) * log1p(small) + (-pull * x if x < ZERO else push * x)
        tail = (pull + push) * small / (ONE + small)
        scores[j] = tail - pull if x < ZERO else push - tail
    return total


@helper
def _highest(scores: ndarray, top: Any) -> Any:
    for start in range(0, len(scores), 64):  # counting is vector code, and a maximum with NaN is not
        block, higher = scores[start : start + 64], np.int32(0)
        for j in range(len(block)):
            higher = np.int32(higher + (block[j] > top))
        for j in range(len(block) if higher else 0):
            top = max(top, block[j])
    return top


@helper
def _exponentiate(scores: ndarray, top: Any) -> tuple[Any, Any]:
    plain, total = ZERO, ZERO
    for j in range(len(scores)):
        plain += scores[j] - top
        scores[j] = exp(scores[j] - top)
        total += scores[j]
    return plain, total


@helper
def _softmax(shared: ndarray, own: ndarray, holder: ndarray, place: int, terms: Terms) -> float:
    top = _highest(own, _highest(shared, holder[place]))
    true = holder[place] - top
    (plain, total), (more_plain, more) = _exponentiate(shared, top), _exponentiate(own, top)
    factor, floor = float32(terms.scale / (total + more)), float32(terms.scale * terms.false)
    for scores in (shared, own):
        for j in range(len(scores)):
            scores[j] = factor * scores[j] - floor
    holder[place] -= terms.scale * (terms.true - terms.false)
    return terms.scale * (np.log(total + more) - (terms.true - terms.false) * true - terms.false * (plain + more_plain))


@kernel
def ranking_loss(
    shared: ndarray, own: ndarray, ids: ndarray, triples: ndarray, loops: ndarray, for_loops: ndarray, width: int,
    terms: Terms,
) -> float:  # fmt: skip
    """The loss of :class:`~pykeen_mixed.training.objective.Objective`, with the self-loop bias ``loops`` ``(b,)``.

    :param shared: the scores ``(b, n)`` of the candidates ``ids``.
    :param own: those ``(b, 2)`` of each query's tail and head, of which the first ``width`` count.
    """
    total = 0.0
    for i in range(len(shared)):
        row, pair, head, tail, bias = shared[i], own[i], triples[i, 0], triples[i, 2], loops[i]
        for j in range(len(row)):
            row[j] += bias if ids[j] == head else ZERO
        pair[0], pair[1] = (pair[0] + bias, row[0]) if head == tail else (pair[0], pair[1] + bias)
        if terms.softmax:
            total += _softmax(row, pair[:width], pair if width else row, 0 if width else tail, terms)
        else:
            total += logistic(pair[:1], terms.true, terms) + logistic(pair[1:width], terms.false, terms)
            total += logistic(row, terms.false, terms)
        pair[0], pair[1] = pair[0] if width else ZERO, pair[1] if width == 2 and head != tail else ZERO
        looped = pair[0] if head == tail else pair[1]
        for j in range(len(row)):
            looped += row[j] if ids[j] == head else ZERO
        for_loops[i] = looped
    return total
