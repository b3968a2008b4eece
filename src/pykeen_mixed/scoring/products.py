"""Inner products that never broadcast to ``queries × candidates × dimension``."""

import torch
from torch import Tensor

from pykeen_mixed.geometry.stereographic import dot

_ONEDNN = torch.backends.mkldnn.is_available()
_ONEDNN_TYPES = (torch.float32, *[torch.bfloat16] * (_ONEDNN and torch.ops.mkldnn._is_mkldnn_bf16_supported()))
_ONEDNN_FROM = 2**21
"""Multiplications from which oneDNN repays its cost per call."""


@torch.library.custom_op("pykeen_mixed::linear", mutates_args=(), device_types="cpu")
def _linear(x: Tensor, y: Tensor) -> Tensor:
    # torch sends float32 products to MKL, which runs at half of oneDNN's speed on AMD processors.
    # oneDNN has fast kernels only for dense operands, either way round.
    y = y if y.T.is_contiguous() else y.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x.contiguous(), y, None, "none", [], "")


def _linear_backward(context: torch.autograd.function.FunctionCtx, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, y = context.saved_tensors  # type: ignore[attr-defined]
    for_x, for_y = context.needs_input_grad  # type: ignore[attr-defined]
    return _linear(grad, y.T) if for_x else None, _linear(x.T, grad.T).T.contiguous() if for_y else None


_linear.register_fake(lambda x, y: x.new_empty(x.shape[0], y.shape[0]))
_linear.register_autograd(_linear_backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs))


def linear(x: Tensor, y: Tensor) -> Tensor:
    """All inner products of the rows of ``x``, ``(..., d)``, with those of ``y``, ``(n, d)``; shape ``(..., n)``.

    Under autocast, only the product itself has the lower precision.
    """
    dtype = x.dtype
    if torch.is_autocast_enabled(x.device.type):
        x, y = (z.to(torch.get_autocast_dtype(x.device.type)) for z in (x, y))
    if _ONEDNN and x.is_cpu and x.dtype == y.dtype and x.dtype in _ONEDNN_TYPES and x.numel() * len(y) >= _ONEDNN_FROM:
        return _linear(x.reshape(-1, x.shape[-1]), y).view(*x.shape[:-1], -1).to(dtype)
    return (x @ y.T).to(dtype)


def inner(x: Tensor, y: Tensor) -> Tensor:
    """Inner products along the last axis, broadcasting the others."""
    if x.shape == y.shape:
        return dot(x, y)
    if x.ndim == y.ndim == 3 and x.shape[1] == y.shape[0] == 1:
        return linear(x.squeeze(1), y.squeeze(0))
    return torch.einsum("...d,...d->...", x, y)
