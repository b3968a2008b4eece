"""Finished runs, one small JSON file each."""

import functools
import hashlib
import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pykeen_mixed.errors import InputError
from pykeen_mixed.recipes.layers import Settings, merge
from pykeen_mixed.recipes.presets import find_preset, presets, published

_SUMMARY = Path(__file__).with_name("measured.json")
"""The figures of our own runs, which ``python -m benchmarks.summary`` writes."""


@dataclass(frozen=True)
class Experiment:
    """A preset with overrides on its data set; without a preset, the recommended settings."""

    dataset: str
    preset: str | None = None
    overrides: Settings = field(default_factory=dict)

    @classmethod
    def of(cls, preset: str, **overrides: Any) -> "Experiment":
        return cls(find_preset(preset).dataset, preset, overrides)

    @property
    def settings(self) -> Settings:
        return merge(find_preset(self.preset).settings if self.preset else {}, self.overrides)

    @property
    def base(self) -> "Experiment | None":
        """The experiment whose model of seed 0 is the first stage of every seed of this one."""
        follows = self.preset and find_preset(self.preset).follows
        return Experiment.of(follows) if follows else None

    @property
    def is_base(self) -> bool:
        return not self.overrides and any(self.preset and x.follows == self.preset for x in presets().values())

    @property
    def reranks(self) -> bool:
        """The papers' tables compare vectors, so only our own settings are re-ranked too."""
        return self.preset is None or find_preset(self.preset).kind == "best"

    @property
    def key(self) -> str:
        """A file name that changes with the settings, so that an old run never stands for new ones."""
        parts = [self.dataset, self.settings if self.preset else _recommended(self.dataset)]
        parts += [self.base.key] if self.base else []
        digest = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
        return f"{self.preset or 'default-' + self.dataset.lower()}-{digest[:8]}"

    def path(self, folder: Path, seed: int) -> Path:
        return folder / f"{self.key}-seed{seed}.json"

    def records(self, folder: Path | None = None) -> list[dict[str, Any]]:
        """The finished runs in a folder, or our own, by seed."""
        if folder is None:
            return _ours().get(self.key, [])
        records = sorted(map(_read, folder.glob(f"{self.key}-seed*.json")), key=lambda record: record["seed"])
        return [{"vectors": record, **record} for record in records]  # release 0.2.0 recorded the vectors alone


@functools.cache
def _ours() -> dict[str, Any]:
    return _read(_SUMMARY)


def _recommended(dataset: str) -> Settings:
    from pykeen_mixed.models import M2GNN
    from pykeen_mixed.recipes.recommended import Size, recommended

    entities, _, triples = published()["sizes"][dataset]
    return recommended(M2GNN.family({}), Size(entities, triples), {})


def _read(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_text("utf-8"))
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}); delete it to have the run repeated") from None


def mean_of(records: list[dict[str, Any]], name: str) -> float | None:
    """The mean of a figure over runs, if there are any and each has it."""
    return statistics.fmean(x[name] for x in records) if records and all(name in x for x in records) else None
