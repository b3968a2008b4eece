"""N3 and relation prediction for a product-space score, in one component."""

from numba import float32
from numpy import ndarray

from pykeen_mixed.kernels import kernel
from pykeen_mixed.kernels.elementary import ONE
from pykeen_mixed.kernels.radii import Part
from pykeen_mixed.kernels.vectors import add_product, clear, cubes


@kernel
def n3(rows: ndarray, grads: ndarray, counts: ndarray, part: Part, weight: float) -> float:
    """The penalty of rows that each count so many times. Its gradient is added."""
    total, span = 0.0, slice(part.start, part.stop)
    for i in range(len(rows)):
        total += cubes(rows[i, span], grads[i, span], part.pairs, float32(weight * counts[i]))
    return total


@kernel
def relation_queries(out: ndarray, own: ndarray, part: Part) -> None:
    """Fill in a vector for each tail and head, whose product with a relation's stretch predicts that relation."""
    span = slice(part.start, part.stop)
    for i in range(len(out)):
        clear(out[i, span])
        add_product(out[i, span], own[2 * i + 1, span], own[2 * i, span], part.pairs, -ONE)


@kernel
def relation_queries_back(grads: ndarray, own: ndarray, for_own: ndarray, part: Part) -> None:
    """Add the gradients of the tails and heads."""
    span = slice(part.start, part.stop)
    for i in range(len(grads)):
        add_product(for_own[2 * i, span], own[2 * i + 1, span], grads[i, span], part.pairs, ONE)
        add_product(for_own[2 * i + 1, span], grads[i, span], own[2 * i, span], part.pairs, -ONE)
