"""Inner products that never broadcast to ``queries × candidates × dimension``."""

import torch
from torch import Tensor

from pykeen_mixed.adapters import onednn
from pykeen_mixed.geometry.stereographic import dot


def linear(x: Tensor, y: Tensor) -> Tensor:
    """All inner products of the rows of ``x``, ``(..., d)``, with those of ``y``, ``(n, d)``; shape ``(..., n)``.

    Under autocast, only the product itself has the lower precision.
    """
    dtype = x.dtype
    if torch.is_autocast_enabled(x.device.type):
        x, y = (z.to(torch.get_autocast_dtype(x.device.type)) for z in (x, y))
    if x.is_cpu and x.numel() * len(y) >= onednn.WORTH_FROM:
        return onednn.linear(x.reshape(-1, x.shape[-1]), y).view(*x.shape[:-1], -1).to(dtype)
    return (x @ y.T).to(dtype)


def inner(x: Tensor, y: Tensor) -> Tensor:
    """Inner products along the last axis, broadcasting the others."""
    if x.shape == y.shape:
        return dot(x, y)
    if x.ndim == y.ndim == 3 and x.shape[1] == y.shape[0] == 1:
        return linear(x.squeeze(1), y.squeeze(0))
    return torch.einsum("...d,...d->...", x, y)
