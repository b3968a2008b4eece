"""Arithmetic on one vector. Pairs of coordinates are those of :mod:`pykeen_mixed.scoring.transforms`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import float32, uintp, void
from numpy import ndarray

from pykeen_mixed.kernels import helper, instruction
from pykeen_mixed.kernels.elementary import ZERO


@instruction
def _prefetch(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(given[0], pointer), number(0), number(2), number(1)])

    return void(uintp), build


@helper
def fetch(rows: ndarray, i: int, span: slice) -> None:
    """Ask the memory for a part of a row that is needed soon. The processor cannot foresee such jumps."""
    if i < len(rows):
        x = rows[i, span]
        for place in range(0, len(x) + 15, 16):
            _prefetch(x.ctypes.data + 4 * place)


@helper
def dot(x: ndarray, y: ndarray) -> Any:
    """The inner product."""
    total = ZERO
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@helper
def add(total: ndarray, factor: Any, x: ndarray) -> None:
    """Add a multiple of ``x``."""
    for i in range(len(x)):
        total[i] += factor * x[i]


@helper
def assign(out: ndarray, factor: Any, x: ndarray) -> None:
    """Overwrite with a multiple of ``x``."""
    for i in range(len(x)):
        out[i] = factor * x[i]


@helper
def clear(out: ndarray) -> None:
    """Overwrite with zeros."""
    for i in range(len(out)):
        out[i] = ZERO


@helper
def add_product(total: ndarray, r: ndarray, x: ndarray, pairs: int, turn: Any) -> None:
    """Add the product of ``r`` and ``x``: complex in so many pairs, with r conjugate if ``turn`` is -1."""
    for place, (first, second, sign) in enumerate(((0, pairs, -turn), (pairs, 0, turn))):
        out, a, b, same, other = total[place * pairs :], r, r[pairs:], x[first:], x[second:]
        for i in range(pairs):
            out[i] += a[i] * same[i] + sign * b[i] * other[i]
    out, a, same = total[2 * pairs :], r[2 * pairs :], x[2 * pairs :]
    for i in range(len(same)):
        out[i] += a[i] * same[i]


@helper
def cubes(x: ndarray, grad: ndarray, pairs: int, weight: Any) -> Any:
    """The weighted sum of the cubed moduli, which is the N3 penalty. Its gradient is added."""
    total, slope, imaginary, other = ZERO, float32(3) * weight, x[pairs:], grad[pairs:]
    for i in range(pairs):
        modulus = np.sqrt(x[i] * x[i] + imaginary[i] * imaginary[i])
        total += modulus * modulus * modulus
        grad[i] += slope * modulus * x[i]
        other[i] += slope * modulus * imaginary[i]
    rest, other = x[2 * pairs :], grad[2 * pairs :]
    for i in range(len(rest)):
        total += abs(rest[i]) * rest[i] * rest[i]
        other[i] += slope * abs(rest[i]) * rest[i]
    return weight * total
