"""The inner loops of training and ranking on a CPU, in numba. Tests hold them to torch's values and gradients.

What the plug-in imports takes these modules only where it calls them, so that no user of PyKEEN waits for numba.
"""

from collections.abc import Callable
from typing import Any

import numba

Decorator = Callable[[Callable[..., Any]], Any]


def _compiler(**options: Any) -> Decorator:
    options |= {
        "fastmath": {"reassoc", "contract", "nsz"},  # NaN and infinity still spread, so that a divergence is seen
        "_nrt": False,  # nothing here allocates, and counting references to slices would cost more than arithmetic
        "no_cfunc_wrapper": True,
    }
    return numba.njit(nogil=True, error_model="numpy", **options)


kernel = _compiler(cache=True)
"""For a function that Python calls."""
helper = _compiler(no_cpython_wrapper=True)
"""For a function that only kernels call. It compiles sooner."""
formula = _compiler(no_cpython_wrapper=True, forceinline=True)
"""For a helper on numbers, which becomes part of its caller's vector loop."""
instruction: Decorator = numba.extending.intrinsic
"""For a function that gives a signature and the code that LLVM is to run."""
