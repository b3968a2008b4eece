"""``torch.compile`` for functions that take gradients themselves."""

import functools
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from pykeen_mixed.memory import is_out_of_memory

logger = logging.getLogger(__name__)

_VARIANTS = 64
"""Compiled shapes and models that one process keeps, as in a search."""


@functools.cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    options: dict[str, Any] = {"size_asserts": False}
    with suppress(ImportError):  # the pass is only a speed-up
        from pykeen_mixed.adapters.hoisting import Hoisting

        options["post_grad_custom_post_pass"] = Hoisting()
    compiled = torch.compile(function, dynamic=False, fullgraph=True, options=options)
    return torch._dynamo.config.patch(trace_autograd_ops=True, recompile_limit=_VARIANTS)(compiled)


class Compiled:
    """A function through the compiler. Where that fails, as without a C++ compiler, it says so and runs eagerly."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.failed = function, False

    def __call__(self, *arguments: Any) -> Any:
        if not self.failed:
            try:
                return _compiled(self.function)(*arguments)
            except Exception as error:
                if is_out_of_memory(error):
                    raise
                result = self.function(*arguments)  # raises if the fault is not the compiler's
                self.failed = True
                logger.warning("Training without torch.compile, which is slower: %s", str(error).partition("\n")[0])
                return result
        return self.function(*arguments)
