"""Memory that one step hands on to the next. Fresh pages from the system would take a third of a step's time."""

import math
from collections.abc import Hashable

import numpy as np
from numpy import ndarray


class Workspace:
    """Arrays of float32 by name."""

    def __init__(self) -> None:
        self._arrays: dict[Hashable, ndarray] = {}

    def __call__(self, name: Hashable, *shape: int) -> ndarray:
        """An array that holds whatever its last user left."""
        size = math.prod(shape)
        if name not in self._arrays or len(self._arrays[name]) < size:
            memory = np.empty(size + 16, np.float32)
            self._arrays[name] = memory[-memory.ctypes.data % 64 // 4 :]  # from the start of a cache line
        return self._arrays[name][:size].reshape(shape)
