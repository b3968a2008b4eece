"""Further epochs for a finished run. They train in a folder within its own, and replace it only when complete."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from pykeen_mixed.errors import InputError
from pykeen_mixed.recipes.recipe import Recipe
from pykeen_mixed.runs.folder import CONTENTS, MANIFEST, read_manifest, replace_manifest, replacing

FURTHER = "further"
_RATE = 0.3
"""Of the first rate. The optimiser starts afresh, and its whole first steps would undo much."""


def lengthened(recipe: Recipe, epochs: int) -> Recipe:
    """The recipe as if it had been given so many epochs."""
    return replace(recipe, stages=tuple(stage.lasting(epochs) for stage in recipe.stages))


def remainder(recipe: Recipe, epochs: int) -> Recipe:
    """The epochs that a run of this recipe lacks."""
    if recipe.refit:
        raise InputError("a refitted run has no held-out triples to go on with; train anew in a new folder")
    stages = [stage.lasting(max(1, epochs - stage.epochs)) for stage in recipe.stages]
    rates = [{"lr": _RATE * x.optimizer.options["lr"]} if "lr" in x.optimizer.options else {} for x in stages]
    return replace(recipe, stages=tuple(x.changed(optimizer_kwargs=y) for x, y in zip(stages, rates, strict=True)))


def _joined(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """The manifest of the further epochs, with the history of the first in front."""
    history, summary = dict(second["history"]), second["summary"]
    for stage in summary["stages"]:
        if not (rows := first["history"].get(name := stage["name"])):
            continue
        shifts = {key: rows[-1][key] for key in ("epoch", "seconds")}
        history[name] = rows + [row | {key: row[key] + x for key, x in shifts.items()} for row in history[name]]
        earlier = next(x["best_epoch"] for x in first["summary"]["stages"] if x["name"] == name)
        best = earlier if stage["best_epoch"] == 0 else stage["best_epoch"] and stage["best_epoch"] + len(rows)
        stage.update(epochs=len(history[name]), seconds=history[name][-1]["seconds"], best_epoch=best)
    summary["train_seconds"] += first["summary"]["train_seconds"]
    return second | {"history": history}


def take_over(folder: Path) -> dict[str, Any]:
    """Replace a run by the complete one within it, and return its summary. After a crash, this can be repeated."""
    source, first = folder / FURTHER, read_manifest(folder)
    second = read_manifest(source)
    manifest = (
        first
        if first["sha256"] == second["sha256"] and first.get("recipe") == second["recipe"]
        else _joined(first, second)
    )
    for name in CONTENTS:
        if name in manifest["sha256"]:
            with replacing(folder / name) as draft:
                shutil.copy(source / name, draft)
        else:
            (folder / name).unlink(missing_ok=True)
    replace_manifest(folder, manifest)
    (source / MANIFEST).unlink()
    shutil.rmtree(source)
    return manifest["summary"]
