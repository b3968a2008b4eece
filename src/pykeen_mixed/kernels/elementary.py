"""Elementary functions as float32 polynomials. A loop over them becomes vector code; one that calls libm does not."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float32, int32
from numpy.polynomial import Chebyshev, Polynomial

from pykeen_mixed.kernels import formula, instruction

ZERO, HALF, ONE, TWO = map(np.float32, (0, 0.5, 1, 2))
_LOG_2, _LOWEST = np.float32(np.log(2)), np.float32(-50)
_ROOT_OF_HALF = np.float32(0.5**0.5).view(np.int32)


def _fitted(function: Callable[[np.ndarray], np.ndarray], degree: int, low: float, high: float) -> tuple[Any, ...]:
    """The coefficients of a polynomial near the function, the highest first."""
    series = Chebyshev.interpolate(function, degree, (low, high))
    return tuple(series.convert(kind=Polynomial).coef[::-1].astype(np.float32))


_EXP = _fitted(np.exp, 6, -0.35, 0.35)
_ARTANH = _fitted(lambda x: np.arctanh(x**0.5) / x**0.5, 3, 0, 0.03)
_TANH = _fitted(lambda x: np.tanh(x**0.5) / x**0.5, 4, 0, 0.25)
_ARCSIN = _fitted(lambda x: np.arcsin(x**0.5) / x**0.5, 8, 0, 0.5)


@instruction
def _other_type(_: Any, x: Any) -> Any:
    """The bits of a float32 as an int32, or the reverse."""
    result = int32 if x == float32 else float32
    return result(x), lambda context, builder, _, given: builder.bitcast(given[0], context.get_value_type(result))


@formula
def _polynomial(coefficients: tuple[Any, ...], x: Any) -> Any:
    total = coefficients[0]
    for index in range(1, len(coefficients)):
        total = total * x + coefficients[index]
    return total


@formula
def exp(x: Any) -> Any:
    """eˣ for x ≤ 0. It stops falling at e⁻⁵⁰, as the denormal numbers that smaller ones lead to are very slow."""
    x = _LOWEST if x < _LOWEST else x
    power = np.rint(x * (ONE / _LOG_2))
    return _polynomial(_EXP, x - power * _LOG_2) * _other_type(int32((int32(power) + 127) << 23))


@formula
def tanh(x: Any) -> Any:
    """tanh x."""
    small = exp(-TWO * abs(x))
    return x * _polynomial(_TANH, x * x) if abs(x) < HALF else np.copysign((ONE - small) / (ONE + small), x)


@formula
def log1p(x: Any) -> Any:
    """log(1 + x) for x ≥ 0."""
    bits = _other_type(ONE + x)
    power = int32(int32(bits - _ROOT_OF_HALF) >> 23)
    rest = x if power == 0 else _other_type(int32(bits - (power << 23))) - ONE
    ratio = rest / (TWO + rest)
    result = float32(power) * _LOG_2 + TWO * ratio * _polynomial(_ARTANH, ratio * ratio)
    return result if x < float32(np.inf) else x  # the bits of a NaN would pass for a number


@formula
def arcsin_of_root(x: Any) -> Any:
    """arcsin √x for x in [0, 1]."""
    near = x if x < HALF else ONE - x
    angle = np.sqrt(near) * _polynomial(_ARCSIN, near)
    return angle if x < HALF else float32(np.pi / 2) - angle
