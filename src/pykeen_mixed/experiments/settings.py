"""The names in pipeline settings, and the settings as a flat list."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from class_resolver.utils import normalize_string

from pykeen_mixed.data.wording import nearest
from pykeen_mixed.errors import InputError
from pykeen_mixed.presets.settings import Settings

_IGNORED = ("use_tqdm", "device")


def look_up(resolver: Any, kind: str, hint: Any) -> Any:
    """The class that a resolver has for a name; a wrong name is an error with the nearest ones."""
    try:
        return resolver.lookup(hint)
    except (KeyError, ValueError, TypeError):
        names = [display_name(cls) for cls in resolver]
        raise InputError(f"there is no {kind} {hint!r}; the nearest names are {nearest(str(hint), names)}") from None


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Each setting that decides a run's outcome, under its dotted name."""
    flat = {}
    for name, x in settings.items():
        if name not in _IGNORED:
            flat.update(flattened(x, f"{prefix}{name}.") if isinstance(x, Mapping) else {f"{prefix}{name}": x})
    return flat


def unflattened(flat: Mapping[str, Any]) -> Settings:
    """Nested settings from dotted names."""
    settings: Settings = {}
    for name, x in flat.items():
        *path, last = name.split(".")
        reduce(lambda level, key: level.setdefault(key, {}), path, settings)[last] = x
    return settings


def display_name(cls: type) -> str:
    """The name as its paper writes it, where PyKEEN resolves that."""
    name = (getattr(cls, "__docdata__", None) or {}).get("name", "")
    return name if normalize_string(name) == normalize_string(cls.__name__) else cls.__name__
