"""One component's squared distances between queries and candidates, from their inner products.

Query i meets the candidates from ``i · stride`` on: all share them at the stride 0, and each has its own at 2.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32
from numpy import ndarray

from pykeen_mixed.geometry.numerics import TINY
from pykeen_mixed.kernels import formula, helper, kernel
from pykeen_mixed.kernels.elementary import HALF, ONE, TWO, ZERO, arcsin_of_root, log1p
from pykeen_mixed.kernels.queries import GAP, HEAD_COS, RISE, SHIFT_COS
from pykeen_mixed.kernels.radii import CHORD, HEIGHT, VECTOR, Part, Radii
from pykeen_mixed.kernels.vectors import add, dot

_TINY, _BEFORE_ANTIPODE = np.float32(TINY), ONE - 4 * np.finfo(np.float32).eps


class Pairs(NamedTuple):
    """What the backward pass needs again."""

    products: ndarray
    """``(b, n)``, or ``(2b, n)`` if the tail is moved. The backward pass leaves their gradients here."""
    slopes: ndarray
    """``(b, n)``: the derivatives of the squared distances in the gaps. A flat component has none, and ranking
    overwrites one row."""
    row: ndarray
    """``(n,)``, to work in."""
    stride: int


@formula
def _haversine(gap: Any, magnitude: Any, sign: Any) -> tuple[Any, Any]:
    """sin²(θ/2) for the angle θ between two points, and sin²(θ)/4."""
    x, most = gap * (HALF * magnitude), _BEFORE_ANTIPODE if sign > ZERO else float32(np.inf)
    x = _TINY if x < _TINY else most if x > most else x
    return x, x * (ONE - sign * x)


@helper
def _gaps(gaps: ndarray, pairs: Pairs, i: int, scalars: ndarray, radii: Radii, part: Part) -> None:
    first, p = i * pairs.stride, pairs.products[i]
    gap, rise, head_cos, shift_cos = scalars[i, GAP], scalars[i, RISE], scalars[i, HEAD_COS], scalars[i, SHIFT_COS]
    height, vector, chord = radii.values[HEIGHT, first:], radii.values[VECTOR, first:], radii.values[CHORD, first:]
    if not part.moves_tail:
        for j in range(len(p)):
            gaps[j] = gap + rise * height[j] - vector[j] * p[j]
        return
    q, half = pairs.products[len(scalars) + i], float32(0.5 * part.sign * part.magnitude)
    for j in range(len(p)):
        turned = vector[j] * (head_cos * q[j] - shift_cos * p[j])
        gaps[j] = gap + rise * height[j] + turned + half * chord[j] * p[j] * q[j]


@kernel
def subtract_distances(scores: ndarray, pairs: Pairs, scalars: ndarray, radii: Radii, part: Part) -> None:
    """Take the weighted squared distances from the scores ``(b, n)``."""
    magnitude, gaps = float32(part.magnitude), pairs.row
    factor = float32(part.weight) / magnitude
    for i in range(len(scores)):
        row = scores[i]
        _gaps(gaps, pairs, i, scalars, radii, part)
        if not part.sign:
            add(row, float32(-2 * part.weight), gaps)
            continue
        slopes = pairs.slopes[i % len(pairs.slopes)]
        if part.sign < 0:
            for j in range(len(row)):
                haversine, squared = _haversine(gaps[j], magnitude, -ONE)
                angle = log1p(TWO * (haversine + np.sqrt(squared)))
                slopes[j], row[j] = angle / np.sqrt(squared), row[j] - factor * angle * angle
        else:
            for j in range(len(row)):
                haversine, squared = _haversine(gaps[j], magnitude, ONE)
                angle = TWO * arcsin_of_root(haversine)
                slopes[j], row[j] = angle / np.sqrt(squared), row[j] - factor * angle * angle


@helper
def _tail_back(grad: ndarray, pairs: Pairs, i: int, scalars: ndarray, out: ndarray, radii: Radii, half: Any) -> Any:
    """The terms with products, if the tail is moved. It returns the gradient of half the curvature."""
    first, p, q = i * pairs.stride, pairs.products[i], pairs.products[len(scalars) + i]
    vector, chord = radii.values[VECTOR, first:], radii.values[CHORD, first:]
    for_vector, for_chord = radii.grads[VECTOR, first:], radii.grads[CHORD, first:]
    head_cos, shift_cos, for_head, for_shift, for_half = scalars[i, HEAD_COS], scalars[i, SHIFT_COS], ZERO, ZERO, ZERO
    for j in range(len(p)):
        for_vector[j] += grad[j] * (head_cos * q[j] - shift_cos * p[j])
        for_chord[j] += grad[j] * half * p[j] * q[j]
    for j in range(len(p)):
        along, across = grad[j] * vector[j], grad[j] * chord[j]
        for_head += along * q[j]
        for_shift -= along * p[j]
        for_half += across * p[j] * q[j]
        p[j], q[j] = half * across * q[j] - shift_cos * along, half * across * p[j] + head_cos * along
    out[i, HEAD_COS] += for_head
    out[i, SHIFT_COS] += for_shift
    return for_half


@kernel
def distances_back(
    grads: ndarray, pairs: Pairs, scalars: ndarray, out: ndarray, radii: Radii, part: Part
) -> tuple[float, float]:
    """From the scores' gradients, add those of the scalars to ``out`` and those of the radii.

    It returns those of the curvature's magnitude and of the weight.
    """
    for_magnitude, for_weight, weight = 0.0, 0.0, float32(-part.weight)
    row, magnitude, sign = pairs.row, float32(part.magnitude), float32(part.sign)
    for i in range(len(grads)):
        grad, p, first, total = grads[i], pairs.products[i], i * pairs.stride, ZERO
        _gaps(row, pairs, i, scalars, radii, part)
        if part.sign:
            slopes, inverse, bent, far = pairs.slopes[i], ONE / magnitude, ZERO, ZERO
            for j in range(len(p)):
                distance = slopes[j] * slopes[j] * _haversine(row[j], magnitude, sign)[1] * inverse
                bent += grad[j] * (row[j] * slopes[j] - distance)
                far += grad[j] * distance
                row[j] = weight * grad[j] * slopes[j]
                total += row[j]
            for_magnitude += float(weight * bent * inverse)
            for_weight -= float(far)
        else:
            for_weight -= TWO * dot(grad, row)
            for j in range(len(p)):
                row[j] = TWO * weight * grad[j]
                total += row[j]
        out[i, GAP] += total
        out[i, RISE] += dot(row, radii.values[HEIGHT, first:])
        add(radii.grads[HEIGHT, first:], scalars[i, RISE], row)
        if part.moves_tail:
            half = 0.5 * part.sign
            for_magnitude += half * _tail_back(row, pairs, i, scalars, out, radii, float32(half * part.magnitude))
        else:
            vector, for_vector = radii.values[VECTOR, first:], radii.grads[VECTOR, first:]
            for j in range(len(p)):
                for_vector[j] -= row[j] * p[j]
                p[j] = -row[j] * vector[j]
    return for_magnitude, for_weight
