"""Settings of the command's own process. They reach everything in it, so the library makes none of them."""

import atexit
import ctypes
import gc
import os
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
"""Parameters of glibc's ``mallopt``."""


def tune_process() -> None:
    """Call this before torch is imported."""
    # OpenMP's threads otherwise spin so long that, on a busy machine, they starve the one that they wait for.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # Arrow's own allocator reserves a gibibyte at once, which counts against a limit on the process's memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Imports and compilers make millions of lasting objects, which the collector would visit again and again.
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)
    # The allocator keeps what a step frees, or the next step would wait for fresh pages.
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "mallopt"):
        library.mallopt(_MMAP_THRESHOLD, 2**25)
        library.mallopt(_TRIM_THRESHOLD, 2**28)
