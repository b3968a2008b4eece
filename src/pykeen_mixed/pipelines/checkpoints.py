"""Checkpoints of a run through all its stages, and what a command must share with one to resume from it."""

import hashlib
import json
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.splitting import SPLITS
from pykeen_mixed.pipelines.inputs import Inputs
from pykeen_mixed.pipelines.trainer import Trainer
from pykeen_mixed.recipes.layers import Settings, flattened, merge
from pykeen_mixed.recipes.names import class_of, display_name
from pykeen_mixed.recipes.recipe import Recipe
from pykeen_mixed.recipes.resolving import normalized
from pykeen_mixed.runs.blueprint import weights_of
from pykeen_mixed.runs.checkpoint import write_checkpoint

logger = logging.getLogger(__name__)

SPACING = 30
"""Training goes on for this many times as long as the last checkpoint took, before the next is written."""


def _digest(*parts: np.ndarray) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(json.dumps(part.tolist()).encode() if part.dtype == object else np.ascontiguousarray(part).data)
    return digest.hexdigest()[:12]


def fingerprint(inputs: Inputs, negatives: np.ndarray | None) -> Settings:
    """Digests of what a run reads beside its recipe, by name."""
    titles = {name: name for name in ("entities", "relations")} | {split: f"{split} triples" for split in SPLITS}
    return {
        "warm start": inputs.warm and _digest(*(x.cpu().numpy() for x in weights_of(inputs.warm.run.model).values())),
        **{title: f"{len(x := getattr(inputs.graph, name)):,} (digest {_digest(x)})" for name, title in titles.items()},
        "negatives": None if negatives is None else _digest(negatives),
    }


def require_same(theirs: Mapping[str, Any], ours: Mapping[str, Any], whose: str, advice: str) -> None:
    """Refuse the first of our settings that they do not share."""
    theirs = flattened(theirs)
    for name, value in flattened(ours).items():
        if theirs.get(name) != value:
            name_shown = name.removeprefix("random_")
            raise InputError(f"{whose} has {name_shown} = {theirs.get(name)}, and this one has {value}; {advice}")


def require_agreement(recipe: Recipe, arguments: Settings, first_stage: Settings, whose: str, advice: str) -> None:
    """Refuse arguments that contradict a stored recipe. Those that are left out come from it."""

    def named(settings: Settings) -> Settings:
        return settings | ({"model": display_name(class_of("model", settings["model"]))} if "model" in settings else {})

    given = {name: x for name, x in named(normalized(arguments)).items() if name not in ("device", "use_tqdm")}
    stored = {**recipe.stored(), **recipe.stages[0].arguments()}
    require_same(named(stored), merge(given, first_stage), whose, advice)


@dataclass
class Checkpoints:
    """Saves the trainers of one run after their epochs, and puts back what an earlier attempt saved.

    :param folder: a claimed folder, which only the first process of a team has.
    :param identity: the run's ``recipe`` and the digests of its ``inputs``.
    :param every: the least seconds between checkpoints; by default :data:`SPACING` times what one takes.
    """

    folder: Path | None = None
    identity: Settings = field(default_factory=dict)
    saved: list[Settings] = field(default_factory=list)
    every: float | None = None
    _trainers: list[Trainer] = field(default_factory=list)
    _due: float = 0.0

    def train(self, trainer: Trainer) -> None:
        """Run the next trainer of the run, from where it was saved."""
        self._trainers.append(trainer)
        trainer.on_progress = self._save_if_due
        if self.saved:
            trainer.load_state_dict(self.saved.pop(0))
        was_trained = trainer.is_trained
        trainer.train()
        if not was_trained:
            self._save()

    def _save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self._save()

    def _save(self) -> None:
        if self.folder is None:
            return
        start = time.monotonic()
        try:
            write_checkpoint(self.folder, {**self.identity, "trainers": [x.state_dict() for x in self._trainers]})
        except OSError as error:  # stopping would lose more, and there may be room by the end
            logger.warning("Training goes on without a new checkpoint: %s", error)
        end = time.monotonic()
        self._due = end + (SPACING * (end - start) if self.every is None else self.every)
