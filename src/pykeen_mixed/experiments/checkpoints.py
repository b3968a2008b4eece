"""Checkpoints of a run through all its stages, and what a run must share with one to resume from it."""

import hashlib
import json
import logging
import time
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from pykeen_mixed.data.graph import Graph
from pykeen_mixed.data.splitting import SPLITS
from pykeen_mixed.errors import InputError
from pykeen_mixed.experiments.job import Job
from pykeen_mixed.experiments.plan import Inherited
from pykeen_mixed.experiments.settings import display_name, flattened, unflattened
from pykeen_mixed.store.blueprint import weights_of
from pykeen_mixed.store.checkpoint import read_checkpoint, read_outline, write_checkpoint
from pykeen_mixed.store.folder import FORMAT, MANIFEST, read_manifest
from pykeen_mixed.store.runs import readable
from pykeen_mixed.team import team

logger = logging.getLogger(__name__)

SPACING = 30
"""Training goes on for this many times as long as the last checkpoint took, before the next is written."""
_NO_SETTINGS = ("format", "release", "seed", "warm start", "model", "preset", "refit", "negatives")
_OF_THE_GRAPH = {name: name for name in ("entities", "relations")} | {split: f"{split} triples" for split in SPLITS}


def _digest(*parts: np.ndarray) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(json.dumps(part.tolist()).encode() if part.dtype == object else np.ascontiguousarray(part).data)
    return digest.hexdigest()[:12]


def _of_graph(graph: Graph) -> dict[str, str]:
    return {title: f"{len(x := getattr(graph, name)):,} (digest {_digest(x)})" for name, title in _OF_THE_GRAPH.items()}


def fingerprint(job: Job, refit: bool, negatives: np.ndarray | None) -> dict[str, Any]:
    """All that decides a run's outcome, by name. A cause comes before what follows from it."""
    earlier = None if job.warm is None else [x.numpy() for x in weights_of(job.warm.run.model).values()]
    stages = {f"{stage.name} stage": job.planned(stage) for stage in job.stages}
    return readable(
        {
            "format": FORMAT,
            "release": metadata.version("pykeen-mixed") if job.inherited is None else job.inherited.release,
            "seed": job.plan.seed,
            "warm start": earlier and _digest(*earlier),
            **_of_graph(job.graph),
            "model": display_name(type(job.model)),
            "preset": job.arguments.get("preset"),
            "refit": refit,
            "negatives": None if negatives is None else _digest(negatives),
            **flattened(job.plan.settings()),
            **flattened(stages),
        }
    )


def inherited_from(folder: Path | None) -> Inherited | None:
    """The settings of the run in a folder, which only a team's first process has, if another release began it."""
    record = read_outline(folder) or (read_manifest(folder) if folder and (folder / MANIFEST).exists() else {})
    theirs = json.loads(team().first_of(json.dumps(record.get("fingerprint"))))
    if theirs is None or theirs.get("release") == metadata.version("pykeen-mixed"):
        return None
    settings = unflattened({k: x for k, x in theirs.items() if k not in (*_NO_SETTINGS, *_OF_THE_GRAPH.values())})
    stages = {name.removesuffix(" stage"): settings.pop(name) for name in list(settings) if name.endswith(" stage")}
    stages.pop("model", None)  # the only stage has the settings of the whole
    return Inherited(theirs.get("release"), theirs["model"], theirs["preset"], {**settings, "stages": stages})


def require_same(theirs: Mapping[str, Any], ours: Mapping[str, Any], whose: str, advice: str) -> None:
    """Refuse two fingerprints that differ, by the first difference."""
    for name in {**ours, **theirs}:
        if theirs.get(name) != ours.get(name):
            raise InputError(f"{whose} has {name} = {theirs.get(name)}, and this one has {ours.get(name)}; {advice}")


class Checkpoints:
    """Saves the jobs of one run after their epochs, and puts back what an earlier attempt saved.

    :param folder: a claimed folder, which only the first process of a team has.
    :param every: the least seconds between checkpoints; by default :data:`SPACING` times what one takes.
    """

    def __init__(self, folder: Path | None, fingerprint: dict[str, Any], every: float | None = None) -> None:
        self.folder, self.fingerprint, self.every = folder, fingerprint, every
        first = json.loads(team().first_of(json.dumps(fingerprint)))
        require_same(first, fingerprint, "the first process", "give every machine the same data and command")
        saved = read_checkpoint(folder)
        if saved is not None:
            advice = "repeat its command, or choose a new folder"
            require_same(saved["fingerprint"], fingerprint, "the run to resume", advice)
        self._saved: list[dict[str, Any]] = [] if saved is None else saved["jobs"]
        self._jobs: list[Job] = []
        self._due = 0.0

    def train(self, job: Job) -> None:
        """Train the next job of the run, from where it was saved."""
        self._jobs.append(job)
        job.on_progress = self._save_if_due
        if self._saved:
            job.load_state_dict(self._saved.pop(0))
        was_trained = job.is_trained
        job.train()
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
            state = {"fingerprint": self.fingerprint, "jobs": [job.state_dict() for job in self._jobs]}
            write_checkpoint(self.folder, state)
        except OSError as error:  # stopping would lose more, and there may be room by the end
            logger.warning("Training goes on without a new checkpoint: %s", error)
        end = time.monotonic()
        self._due = end + (SPACING * (end - start) if self.every is None else self.every)
