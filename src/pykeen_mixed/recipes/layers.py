"""Layers of pipeline settings."""

from collections.abc import Mapping
from typing import Any

Settings = dict[str, Any]
"""Arguments of :func:`pykeen.pipeline.pipeline`."""

_COMPONENTS = ("loss", "optimizer", "lr_scheduler", "training_loop", "stopper", "evaluator", "regularizer")


def _same(old: Any, new: Any) -> bool:
    names = [getattr(x, "__name__", str(x)).lower() for x in (old, new)]
    return names[1].removesuffix("loss").removesuffix("trainingloop") == names[0]


def merge(*layers: Mapping[str, Any]) -> Settings:
    """Later layers win, key by key within mappings. A new loss, optimiser or the like drops the old one's arguments."""
    merged: Settings = {}
    for layer in layers:
        for name in _COMPONENTS:
            if name in layer and name in merged and not _same(merged[name], layer[name]):
                merged.pop(f"{name}_kwargs", None)
        for name, value in layer.items():
            old = merged.get(name)
            merged[name] = (
                merge(old if isinstance(old, Mapping) else {}, value) if isinstance(value, Mapping) else value
            )
    return merged


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Settings:
    """Each setting under its dotted name."""
    flat = {}
    for name, x in settings.items():
        flat.update(flattened(x, f"{prefix}{name}.") if isinstance(x, Mapping) else {f"{prefix}{name}": x})
    return flat
