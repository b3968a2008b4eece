"""When to compile, and replaying a step as a CUDA graph."""

import logging
import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim import Optimizer

from pykeen_mixed.training.batches import Batch

logger = logging.getLogger(__name__)

_SCORES_TO_COMPILE = 1.5e9
_STEPS_TO_COMPILE = {"cpu": 20_000, "cuda": 5_000}
_SCORES_FOR_KERNELS, _STEPS_FOR_KERNELS = 5e7, 700
_WARM_UP_STEPS = 3


def worth_kernels(steps: int, scores: int) -> bool:
    """Whether a job on a CPU would take longer than numba does to compile the kernels, which it does only once."""
    return steps >= _STEPS_FOR_KERNELS or scores >= _SCORES_FOR_KERNELS


def worth_compiling(device: torch.device, steps: int, scores: int) -> bool:
    """Whether a job would take about half a minute or more without the compiler.

    This counts work and reads no clock, so that a seed always gives the same result.
    """
    return device.type in _STEPS_TO_COMPILE and (
        steps >= _STEPS_TO_COMPILE[device.type] or scores >= _SCORES_TO_COMPILE
    )


class ReplayedStep:
    """A step recorded as a CUDA graph, after a few ordinary ones that let torch compile and allocate.

    It is recorded again only if the parameters move. A step that waits for the host cannot be, and stays ordinary.
    """

    def __init__(self, step: Callable[[Batch], Tensor], optimizer: Optimizer) -> None:
        self.step = step
        self.parameters = [x for group in optimizer.param_groups for x in group["params"]]
        self.stream = torch.cuda.Stream(self.parameters[0].device)
        self.warm_up, self.waits = _WARM_UP_STEPS, False
        self.recorded_for: object = None

    def __call__(self, batch: Batch) -> Tensor:
        if self.waits:
            return self.step(batch)
        with torch.cuda.device(self.stream.device):
            if self.warm_up:
                self.warm_up -= 1
                self.stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self.stream):
                    loss = self.step(batch) if self.warm_up else self._watched(batch)
                torch.cuda.synchronize()
                return loss
            if (addresses := [x.data_ptr() for x in self.parameters]) != self.recorded_for:
                self._record(batch)
                self.recorded_for = addresses
            for static, new in zip(self.batch, batch, strict=True):
                if static is not None and new is not None:
                    static.copy_(new)
            self.graph.replay()
        for parameter, grad in zip(self.parameters, self.grads, strict=True):
            parameter.grad = grad
        return self.loss

    def _watched(self, batch: Batch) -> Tensor:
        """A step that notes whether it waits. Finding that out in a capture would leave CUDA's state spoiled."""
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                loss = self.step(batch)
            finally:
                torch.cuda.set_sync_debug_mode(before)
        if any("called a synchronizing CUDA operation" in str(x.message) for x in caught):
            self.waits = True
            logger.info("This step waits for the GPU, so it is not replayed as a CUDA graph.")
        return loss

    def _record(self, batch: Batch) -> None:
        self.grads: list[Tensor | None] = []  # frees those of an earlier graph
        self.batch = Batch._make(None if x is None else x.clone() for x in batch)
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=self.stream):
            self.loss = self.step(self.batch)
        self.grads = [x.grad for x in self.parameters]
