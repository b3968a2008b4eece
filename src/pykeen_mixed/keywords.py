"""Refusing a keyword that nothing would read."""

import inspect
from collections.abc import Collection, Iterable
from typing import Any

from pykeen_mixed.errors import InputError
from pykeen_mixed.wording import nearest

_FORWARDING = ("pykeen", "pykeen_mixed", "torch", "builtins", "abc", "typing")
"""Packages whose classes pass ``**kwargs`` on to their base class. Those of others may read them."""


def require_known(given: Iterable[str], known: Collection[str], owner: str, noun: str = "argument") -> None:
    """Refuse the first name that is not known, with the nearest that are."""
    for name in given:
        if name not in known:
            advice = f"the nearest are {nearest(str(name), known)}" if known else "it has none"
            raise InputError(f"{owner} has no {noun} {name!r}; {advice}")


def require_keywords(given: Iterable[str], target: Any, owner: str) -> None:
    """Refuse a keyword that a function, or the constructor of a class, does not take."""
    known: list[str] = []
    chain = (
        [vars(x)["__init__"] for x in target.__mro__ if "__init__" in vars(x)] if isinstance(target, type) else [target]
    )
    for function in chain:
        parameters = inspect.signature(function).parameters.values()
        known += [x.name for x in parameters if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)]
        if all(x.kind != x.VAR_KEYWORD for x in parameters):
            break
        if getattr(function, "__module__", "builtins").partition(".")[0] not in _FORWARDING:
            return
    require_known(given, [name for name in known if name != "self"], owner)
