"""Bringing the run in a folder to its end, from wherever it stands."""

import json
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pykeen_mixed.errors import InputError, MixedError
from pykeen_mixed.memory import is_out_of_memory
from pykeen_mixed.pipelines.checkpoints import Checkpoints, fingerprint, require_agreement, require_same
from pykeen_mixed.pipelines.driver import carry_out
from pykeen_mixed.pipelines.experiment import Experiment
from pykeen_mixed.pipelines.extending import FURTHER, lengthened, remainder, take_over
from pykeen_mixed.pipelines.inputs import Inputs, read_inputs, recipe_for
from pykeen_mixed.pipelines.result import StageResult
from pykeen_mixed.pipelines.trainer import Trainer
from pykeen_mixed.pipelines.warm_start import WarmStart
from pykeen_mixed.recipes.layers import Settings
from pykeen_mixed.recipes.recipe import Recipe
from pykeen_mixed.runs.checkpoint import read_checkpoint
from pykeen_mixed.runs.folder import MANIFEST, claimed, is_unfinished, read_manifest, verify
from pykeen_mixed.runs.migrations import upgraded
from pykeen_mixed.runs.run import Run, readable
from pykeen_mixed.team import team
from pykeen_mixed.training.epochs import DivergedError
from pykeen_mixed.wording import count

logger = logging.getLogger(__name__)


def _of_the_leader(value: Any) -> Any:
    return json.loads(team().first_of(json.dumps(value)))


def train_in(
    folder: Path | None,
    arguments: Settings,
    *,
    first_stage: Settings,
    negatives: Any = None,
    every: float | None = None,
    on_epoch: Callable[[StageResult], None] = lambda _: None,
) -> dict[str, Any] | None:
    """Train with checkpoints in a claimed folder, and return the summary. A run that has begun keeps its own recipe.

    More ``epochs`` than that has go on from its end. Of a team, only the first process passes
    the folder and gets the summary.

    :param arguments: those of the pipeline, as plain values beside the data.
    """
    inputs, rest = read_inputs(arguments), None
    if folder is not None and (folder / FURTHER / MANIFEST).exists() and not is_unfinished(folder / FURTHER):
        take_over(folder)
    if folder is not None and (folder / MANIFEST).exists():
        verify(folder)
    digests, checkpoint = fingerprint(inputs, negatives), read_checkpoint(folder)
    manifest = _of_the_leader(read_manifest(folder) if folder is not None and (folder / MANIFEST).exists() else None)
    given = {name: x for name, x in arguments.items() if name not in ("dataset", "warm_start")}
    if stored := upgraded(checkpoint or manifest or {}, arguments.get("epochs")):
        if "recipe" not in stored:
            raise InputError(f"{folder} already holds a run; choose a new folder")
        recipe = replace(Recipe.from_stored(stored["recipe"]), device=given["device"], use_tqdm=given["use_tqdm"])
        refusal, epochs = ("the run to resume", "repeat its command, or choose a new folder"), given.get("epochs") or 0
        further = epochs > recipe.stages[0].epochs
        require_agreement(lengthened(recipe, epochs) if further else recipe, given, first_stage, *refusal)
        require_same(stored["inputs"], digests, *refusal)
        if further and team().size > 1:
            raise InputError("further epochs train in one process; leave out torchrun, or train anew")
        rest = remainder(recipe, epochs) if further else None
    else:
        recipe = recipe_for(inputs, arguments, first_stage)
    identity = readable({"recipe": recipe.stored(), "inputs": digests})
    ours = {**identity["recipe"], **digests}
    require_same(_of_the_leader(ours), ours, "the first process", "give every machine the same data and command")

    def train(
        recipe: Recipe, inputs: Inputs, place: Path | None, identity: Settings, saved: list[Settings]
    ) -> Settings:
        try:
            trainer = Trainer(Experiment(recipe, inputs), on_epoch)
            for note in inputs.graph.notes:
                logger.info("%s", note)
            return carry_out(trainer, Checkpoints(place, identity, saved, every), negatives).summary
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise MixedError(
                "the device ran out of memory; free some, or use a smaller --dim or --batch-size"
            ) from error

    if manifest is None or checkpoint is not None:
        summary = train(recipe, inputs, folder, identity, stored.get("trainers", []))
    elif "diverged" in manifest:
        raise DivergedError(f"the run in {folder} cannot go on, as {manifest['diverged']}")
    elif "mrr" not in (summary := manifest["summary"]):
        raise InputError(f"the run in {folder} is saved and lacks only its metrics, which the evaluate command gives")
    elif rest is None:
        logger.info("The run is finished, so there is nothing to resume.")
    if folder is None or rest is None:
        return None if folder is None else summary
    logger.info("Going on for %s.", count(rest.stages[0].epochs, "further epoch"))
    inputs = Inputs(inputs.graph, warm=WarmStart(Run.read(folder, "cpu"), inputs.graph, continues=True))
    identity = readable({"recipe": lengthened(recipe, epochs).stored(), "inputs": digests})
    with claimed(folder / FURTHER, resume=True) as place:
        begun = read_checkpoint(place) or identity
        require_same(begun["recipe"], identity["recipe"], *refusal)
        train(rest, inputs, place, identity, begun.get("trainers", []))
    return take_over(folder)
