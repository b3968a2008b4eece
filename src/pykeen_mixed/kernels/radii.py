"""What depends on the length of a tangent vector alone. :mod:`pykeen_mixed.geometry.stereographic` has the formulas."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float32
from numpy import ndarray

from pykeen_mixed.geometry.numerics import EXACT_HALF_ANGLE
from pykeen_mixed.kernels import helper, kernel
from pykeen_mixed.kernels.elementary import ONE
from pykeen_mixed.kernels.vectors import add, assign, dot, fetch

HEIGHT, VECTOR, CHORD, ORIGIN = range(4)
"""The height; the factor from a tangent vector to the ambient one; the square of that to the chord; d(0, x)²."""


class Part(NamedTuple):
    """One component of a product space."""

    start: int
    stop: int
    pairs: int
    """How many pairs of coordinates a relation rotates."""
    sign: int
    magnitude: float
    weight: float
    moves_tail: bool
    forwards: float
    """-1 if the head is translated the other way, in place of the tail."""


class Radii(NamedTuple):
    """Those four values for ``n`` vectors."""

    values: ndarray
    """``(4, n)``."""
    grads: ndarray
    slopes: ndarray
    """``(n, 2, 4)``: the derivatives in the squared length and in the curvature's magnitude."""

    @classmethod
    def blank(cls, size: int) -> "Radii":
        return cls(np.empty((4, size), np.float32), np.zeros((4, size), np.float32), np.empty((size, 2, 4)))


@helper
def _radial(squared: float, part: Part) -> tuple[Any, ...]:
    """Height ÷ ‖v‖², the vector's factor and d(0, x)² ÷ ‖v‖², each with its derivative in |K|·‖v‖²."""
    half = math.sqrt(part.magnitude * squared)
    if half < 1e-4:  # the flat limit, and the first terms of the series
        return 2.0, -2 / 3 * part.sign, 2.0, -4 / 3 * part.sign, 4.0, 0.0
    angle, bend = half, 1.0
    if part.sign > 0:
        sin, cos = math.sin(half), math.cos(half)
        angle -= math.pi * np.rint(half / math.pi)
    else:
        if half > EXACT_HALF_ANGLE:
            tanh = math.tanh(2 * (half - EXACT_HALF_ANGLE))
            angle, bend = EXACT_HALF_ANGLE + 0.5 * tanh, 1 - tanh * tanh
        grown = math.exp(angle)
        sin, cos = 0.5 * (grown - 1 / grown), 0.5 * (grown + 1 / grown)
    chord, ratio, per = 2 * sin / half, angle / half, 0.5 / (half * half)
    slope = (2 * cos * bend - chord) * per
    turning = slope * cos - 0.25 * part.sign * chord * chord * bend
    return 0.5 * chord * chord, chord * slope, chord * cos, turning, 4 * ratio * ratio, 8 * ratio * (bend - ratio) * per


@helper
def measure(x: ndarray, part: Part, radii: Radii, i: int) -> None:
    """Fill in the radii of vector ``i``."""
    squared = np.float64(dot(x, x))
    height, of_height, vector, of_vector, origin, of_origin = _radial(squared, part)
    values = height * squared, vector, 2 * height, origin * squared
    slopes = of_height * squared, of_vector, 2 * of_height, of_origin * squared
    for k in range(4):
        radii.values[k, i] = values[k]
        radii.slopes[i, 0, k] = slopes[k] * part.magnitude + (height, 0.0, 0.0, origin)[k]
        radii.slopes[i, 1, k] = slopes[k] * squared


@helper
def measure_back(x: ndarray, grad: ndarray, radii: Radii, i: int) -> float:
    """Add the gradient of vector ``i``, and return that of the curvature's magnitude."""
    of_squared = of_magnitude = 0.0
    for k in range(4):
        of_squared += radii.grads[k, i] * radii.slopes[i, 0, k]
        of_magnitude += radii.grads[k, i] * radii.slopes[i, 1, k]
    add(grad, float32(2 * of_squared), x)
    return of_magnitude


@kernel
def take(rows: ndarray, out: ndarray, part: Part, radii: Radii, start: int, stop: int) -> None:
    """Copy one component of a range of rows, and measure it."""
    for i in range(start, stop):
        fetch(rows, i + 4, slice(part.start, part.stop))
        assign(out[i], ONE, rows[i, part.start : part.stop])
        measure(out[i], part, radii, i)


@kernel
def take_back(
    grads: ndarray, taken: ndarray, transposed: ndarray, part: Part, radii: Radii, start: int, stop: int
) -> float:
    """Fill in the gradients of those rows from that of the copy, ``(d, n)``, and return that of the magnitude."""
    total = 0.0
    for i in range(start, stop):
        grad = grads[i, part.start : part.stop]
        for k in range(len(grad)):
            grad[k] = transposed[k, i]
        total += measure_back(taken[i], grad, radii, i)
    return total
