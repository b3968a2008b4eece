"""How much memory there is, and what running out of it looks like."""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

_REFUSALS = ("DefaultCPUAllocator", "bad_alloc", "could not create a primitive", "could not execute a primitive")
_CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed. On a CPU torch and oneDNN raise a plain ``RuntimeError``."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(x in str(error) for x in _REFUSALS)


@dataclass
class Chunks:
    """Divides work into parts of at most ``size`` items, which is halved for good whenever memory runs out."""

    size: int

    def map(self, work: Callable[[slice], Result], stop: int, start: int = 0) -> Iterator[Result]:
        """The result of each part of a range, in order."""
        while start < stop:
            size = min(self.size, stop - start)
            try:
                result = work(slice(start, start + size))
            except (MemoryError, RuntimeError) as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
                self.size = -(-size // 2)
                logger.warning("Memory ran out; going on with %d queries at a time.", self.size)
                continue
            start += size
            yield result


def capacity(device: torch.device) -> float:
    """The bytes of a GPU, or of the machine or its container; infinite where that is not known."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    if device.type != "cpu" or not hasattr(os, "sysconf"):
        return float("inf")
    limits = [path.read_text().strip() for path in _CGROUP_LIMITS if path.is_file()]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *map(int, filter(str.isdigit, limits))])


def in_units(size: float) -> str:
    """A number of bytes for a message."""
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:.1f} MiB"
