"""Matrix products through oneDNN. torch sends float32 to MKL, which has no AVX-512 on AMD processors."""

import functools

import torch
from torch import Tensor

WORTH_FROM = 2**21
"""Multiplications from which oneDNN repays its cost per call."""


@functools.cache
def _types() -> tuple[torch.dtype, ...]:
    """What oneDNN multiplies here: nothing if torch lacks it, and no float32 where MKL is quicker."""
    ops = torch.ops.mkldnn
    if not (hasattr(ops, "_linear_pointwise") and hasattr(ops, "_is_mkldnn_bf16_supported")):
        return ()
    is_wide = torch.backends.cpu.get_cpu_capability() != "AVX2"
    return (torch.float32,) * is_wide + (torch.bfloat16,) * ops._is_mkldnn_bf16_supported()


def product(x: Tensor, y: Tensor) -> Tensor:
    """``x @ y.T`` for two matrices on the CPU, without a gradient."""
    if x.numel() * len(y) < WORTH_FROM or x.dtype != y.dtype or x.dtype not in _types():
        return x @ y.T
    # oneDNN has fast kernels only for dense operands, either way round.
    y = y if y.T.is_contiguous() else y.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x.contiguous(), y, None, "none", [], "")


linear = torch.library.custom_op("pykeen_mixed::linear", product, mutates_args=(), device_types="cpu")
"""The same, with a gradient."""


def _backward(context: torch.autograd.function.FunctionCtx, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, y = context.saved_tensors  # type: ignore[attr-defined]
    for_x, for_y = context.needs_input_grad  # type: ignore[attr-defined]
    first = linear(grad, y.T) if for_x else None
    if not for_y:
        return first, None
    # The first operand is copied, so it is the smaller one.
    return first, linear(grad.T, x.T) if len(y) < x.shape[1] else linear(x.T, grad.T).T.contiguous()


linear.register_fake(lambda x, y: x.new_empty(x.shape[0], y.shape[0]))
linear.register_autograd(_backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs))
