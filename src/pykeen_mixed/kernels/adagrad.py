"""Adagrad's step for the rows that have a gradient."""

import numpy as np
from numba import float32
from numpy import ndarray

from pykeen_mixed.kernels import kernel
from pykeen_mixed.kernels.elementary import ONE
from pykeen_mixed.kernels.vectors import add, fetch


@kernel
def update_rows(
    weights: ndarray, sums: ndarray, ids: ndarray, grads: ndarray, slots: ndarray, step: float, eps: float, rank: int,
    size: int,
) -> None:  # fmt: skip
    """Update the rows whose id leaves this ``rank`` when divided by ``size``. Repeated ids are summed in ``grads``."""
    rate, floor, first = float32(step), float32(eps), slice(0, 128)
    for i in range(len(ids)):
        if ids[i] % size == rank:
            slots[ids[i]] = i
    for i in range(len(ids)):
        if i + 4 < len(ids) and ids[i + 4] % size == rank:
            fetch(weights, ids[i + 4], first), fetch(sums, ids[i + 4], first), fetch(grads, i + 4, first)
        if ids[i] % size != rank:
            continue
        if slots[ids[i]] != i:  # the last copy collects the others
            add(grads[slots[ids[i]]], ONE, grads[i])
            continue
        row, total, grad = weights[ids[i]], sums[ids[i]], grads[i]
        for j in range(len(grad)):
            total[j] += grad[j] * grad[j]
            row[j] += rate * grad[j] / (np.sqrt(total[j]) + floor)
