"""Matrix products through oneDNN. torch sends float32 to MKL, which is half as fast on recent AMD processors."""

import functools

import torch
from torch import Tensor


@functools.cache
def _types() -> tuple[torch.dtype, ...]:
    """What oneDNN multiplies here: nothing, if this build of torch lacks it."""
    ops = torch.ops.mkldnn
    if not (hasattr(ops, "_linear_pointwise") and hasattr(ops, "_is_mkldnn_bf16_supported")):
        return ()
    return (torch.float32, torch.bfloat16) if ops._is_mkldnn_bf16_supported() else (torch.float32,)


@torch.library.custom_op("pykeen_mixed::linear", mutates_args=(), device_types="cpu")
def linear(x: Tensor, y: Tensor) -> Tensor:
    """``x @ y.T`` for two matrices on the CPU."""
    if x.dtype != y.dtype or x.dtype not in _types():
        return x @ y.T
    # oneDNN has fast kernels only for dense operands, either way round.
    y = y if y.T.is_contiguous() else y.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x.contiguous(), y, None, "none", [], "")


def _backward(context: torch.autograd.function.FunctionCtx, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, y = context.saved_tensors  # type: ignore[attr-defined]
    for_x, for_y = context.needs_input_grad  # type: ignore[attr-defined]
    return linear(grad, y.T) if for_x else None, linear(x.T, grad.T).T.contiguous() if for_y else None


linear.register_fake(lambda x, y: x.new_empty(x.shape[0], y.shape[0]))
linear.register_autograd(_backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs))
