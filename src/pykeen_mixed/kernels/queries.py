"""The queries of :class:`~pykeen_mixed.scoring.product.ProductManifoldInteraction`, in one component.

With u the transformed head and r the translation, a query is αu + βr, or αu and βr apart if the tail is moved.
"""

from typing import Any, NamedTuple

from numba import float32
from numpy import ndarray

from pykeen_mixed.kernels import helper, kernel
from pykeen_mixed.kernels.elementary import ONE
from pykeen_mixed.kernels.radii import CHORD, HEIGHT, VECTOR, Part, Radii, measure, measure_back
from pykeen_mixed.kernels.vectors import add, add_product, assign, clear, dot, fetch

GAP, RISE, HEAD_COS, SHIFT_COS = range(4)
"""A query's scalars: its gap to the origin, the factor of a candidate's height, and two cosines."""


class Queries(NamedTuple):
    """``b`` prepared queries, or their gradients."""

    vectors: ndarray
    """``(b, d)``, or ``(2b, d)`` with the translations after the heads."""
    scalars: ndarray
    """``(b, 4)``."""
    own: ndarray
    """``(b, 2)`` or ``(2b, 2)``: the inner products with a query's own head and tail."""


class Inputs(NamedTuple):
    """What ``b`` queries are made of, or its gradients. The rows hold all components."""

    own: ndarray
    """``(2b, ·)``: each query's tail and head."""
    stretches: ndarray
    shifts: ndarray


class Measured(NamedTuple):
    """The radii of the transformed heads, of the translations, and of the tails and heads."""

    heads: Radii
    shifts: Radii
    own: Radii


@helper
def _terms(of_head: Radii, of_shift: Radii, i: int, kind: int, part: Part) -> tuple[Any, ...]:
    curvature, head, shift = part.sign * part.magnitude, of_head.values, of_shift.values
    low, high = 1.0 * head[HEIGHT, i], 1.0 * shift[HEIGHT, kind]
    factors = 1.0 * head[VECTOR, i], part.forwards * shift[VECTOR, kind], 0.0 if part.moves_tail else shift[CHORD, kind]
    return curvature, low, high, 1 - curvature * low, 1 - curvature * high, factors[0], factors[1], factors[2]


@kernel
def prepare(inputs: Inputs, kinds: ndarray, radii: Measured, part: Part, out: Queries, u: ndarray) -> None:
    """Fill in the queries of these relations, and all radii but the translations'. It works in ``u``."""
    span, size, side = slice(part.start, part.stop), len(kinds), -1.0 if part.moves_tail else 1.0
    own, of_head, of_shift = inputs.own, radii.heads, radii.shifts
    for i in range(size):
        r = inputs.shifts[kinds[i], span]
        fetch(own, 2 * i + 4, span), fetch(own, 2 * i + 5, span)
        clear(u)
        add_product(u, inputs.stretches[kinds[i], span], own[2 * i + 1, span], part.pairs, ONE)
        measure(u, part, of_head, i)
        curvature, low, high, head_cos, shift_cos, alpha, factor, chord = _terms(of_head, of_shift, i, kinds[i], part)
        along = alpha * dot(u, r)
        gap = high + shift_cos * low + side * factor * along
        beta = factor if part.moves_tail else factor * head_cos - 0.5 * curvature * chord * along
        out.scalars[i, GAP], out.scalars[i, HEAD_COS], out.scalars[i, SHIFT_COS] = gap, head_cos, shift_cos
        out.scalars[i, RISE] = head_cos * shift_cos if part.moves_tail else 1 - curvature * gap
        clear(out.vectors[i])
        assign(out.vectors[i + size * part.moves_tail], float32(beta), r)
        add(out.vectors[i], float32(alpha), u)
        for k in range(2):
            measure(own[2 * i + k, span], part, radii.own, 2 * i + k)
            for row in range(i, len(out.vectors), size):
                out.own[row, k] = dot(out.vectors[row], own[2 * i + k, span])


@kernel
def prepare_back(
    inputs: Inputs, kinds: ndarray, radii: Measured, part: Part, out: Queries, u: ndarray, grads: Queries,
    totals: Inputs, for_u: ndarray,
) -> float:  # fmt: skip
    """Fill in the gradients of the tails and heads, add those of the relations, and return that of the magnitude."""
    span, size, side = slice(part.start, part.stop), len(kinds), -1.0 if part.moves_tail else 1.0
    of_head, of_shift, total, of_lengths = radii.heads, radii.shifts, 0.0, 0.0
    for i in range(size):
        for k in range(2):
            x, for_x = inputs.own[2 * i + k, span], totals.own[2 * i + k, span]
            fetch(inputs.own, 2 * i + k + 4, span), fetch(totals.own, 2 * i + k + 4, span)
            clear(for_x)
            of_lengths += measure_back(x, for_x, radii.own, 2 * i + k)
            for row in range(i, len(out.vectors), size):
                add(grads.vectors[row], grads.own[row, k], x)
                add(for_x, grads.own[row, k], out.vectors[row])
        kind, first, second = kinds[i], grads.vectors[i], grads.vectors[i + size * part.moves_tail]
        head, stretch = inputs.own[2 * i + 1, span], inputs.stretches[kind, span]
        r, for_r = inputs.shifts[kind, span], totals.shifts[kind, span]
        clear(u)
        add_product(u, stretch, head, part.pairs, ONE)
        curvature, low, high, head_cos, shift_cos, alpha, factor, chord = _terms(of_head, of_shift, i, kind, part)
        product, d_beta = dot(u, r), dot(second, r)
        along, d_gap, d_rise = alpha * product, 1.0 * grads.scalars[i, GAP], grads.scalars[i, RISE]
        if part.moves_tail:
            beta, d_factor = factor, 1.0 * d_beta
            d_head_cos = grads.scalars[i, HEAD_COS] + d_rise * shift_cos
            d_shift_cos = grads.scalars[i, SHIFT_COS] + d_rise * head_cos
        else:
            beta, d_factor = factor * head_cos - 0.5 * curvature * chord * along, d_beta * head_cos
            d_head_cos, d_shift_cos, d_gap = d_beta * factor, 0.0, d_gap - curvature * d_rise
            total -= d_rise * out.scalars[i, GAP] + 0.5 * d_beta * chord * along
            of_shift.grads[CHORD, kind] -= 0.5 * curvature * d_beta * along
        d_shift_cos += d_gap * low
        d_along = side * factor * d_gap - 0.5 * curvature * chord * d_beta
        total -= d_head_cos * low + d_shift_cos * high
        of_head.grads[HEIGHT, i] += d_gap * shift_cos - curvature * d_head_cos
        of_head.grads[VECTOR, i] += dot(first, u) + d_along * product
        of_shift.grads[HEIGHT, kind] += d_gap - curvature * d_shift_cos
        of_shift.grads[VECTOR, kind] += part.forwards * (d_factor + side * along * d_gap)
        assign(for_u, float32(alpha), first)
        add(for_r, float32(beta), second)
        add(for_u, float32(d_along * alpha), r)
        add(for_r, float32(d_along * alpha), u)
        of_lengths += measure_back(u, for_u, of_head, i)
        add_product(totals.own[2 * i + 1, span], stretch, for_u, part.pairs, -ONE)
        add_product(totals.stretches[kind, span], head, for_u, part.pairs, -ONE)
    return part.sign * total + of_lengths
