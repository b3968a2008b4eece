"""Our settings as a configuration for PyKEEN's own pipeline."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pykeen_mixed.drafts import drafted
from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.datasets import from_factories, is_dataset_name
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.pipelines.experiment import Experiment
from pykeen_mixed.pipelines.inputs import Inputs, read_inputs, recipe_for
from pykeen_mixed.pipelines.trainer import Trainer
from pykeen_mixed.recipes.layers import Settings, merge
from pykeen_mixed.recipes.presets import find_preset, published
from pykeen_mixed.recipes.recipe import Choice, Recipe
from pykeen_mixed.recipes.resolving import is_fused, resolve
from pykeen_mixed.runs.folder import free_folder
from pykeen_mixed.training.staged import StagedTrainingLoop

SPLITS = {"training": "train", "validation": "valid", "testing": "test"}
_OF_THE_CALLER = ("use_tqdm", "use_testing_data")
FILE = "configuration.json"


def write_splits(graph: Graph, folder: Path, home: Path | None = None) -> dict[str, str]:
    """Write the splits as PyKEEN reads them, and return its arguments for when they lie in ``home``."""
    if not len(graph.valid) or not len(graph.test):
        raise InputError("PyKEEN reads files of three splits, and this graph is too small to give them")
    for split in SPLITS.values():
        rows = pd.DataFrame(graph.labelled(getattr(graph, split)))
        rows.to_csv(folder / f"{split}.tsv", sep="\t", header=False, index=False)
    return {name: str((home or folder).resolve() / f"{split}.tsv") for name, split in SPLITS.items()}


def _settings(recipe: Recipe) -> Settings:
    """One stage of the fused loop is plain arguments; anything else goes through the staged loop."""
    first = recipe.stages[0].scheduled()
    settings = {name: x for name, x in recipe.settings(first).items() if name not in _OF_THE_CALLER}
    settings["dataset_kwargs"] = {"create_inverse_triples": recipe.inverse_triples}
    if not is_fused(first.training_loop.hint):
        return settings
    checks = {"frequency": max(1, first.epochs // 10), "patience": 4, "last_epoch": first.epochs}
    if first.stopper.hint is None:
        settings = merge({"stopper": "validation", "stopper_kwargs": checks}, settings)
    if sampling := settings.pop("negative_sampler_kwargs", None):  # PyKEEN would drop them for any loop but its own
        settings["training_loop_kwargs"]["negative_sampler_kwargs"] = sampling
    if len(recipe.stages) == 1 and not recipe.model.options.get("vacancy_bias"):
        return settings
    staged = {"training_loop": "staged", "training_loop_kwargs": {"recipe": recipe.stored()}, "stopper": "validation"}
    return {name: x for name, x in settings.items() if not name.startswith(("lr_", "stopper"))} | staged


def configuration(directory: str | os.PathLike | None = None, **arguments: Any) -> dict[str, Any]:
    """What :func:`pykeen_mixed.pipeline` would train with, as a configuration for ``pykeen experiments run``.

    Its ``"pipeline"`` holds the arguments of :func:`pykeen.pipeline.pipeline`. It trains the vectors alone.

    :param directory: a new or empty folder for ``configuration.json``, and for the splits unless the data is one of
        PyKEEN's data sets. Without it, such a configuration names no data.
    """
    if own := {"warm_start", "pretrained", "refit"} & {name for name, x in arguments.items() if x}:
        raise InputError(f"PyKEEN's pipeline has no {min(own)}; leave it out")
    folder, data, graph = None if directory is None else free_folder(directory), arguments.get("dataset"), None
    if arguments.get("preset") and data is None and "training" not in arguments:  # a preset needs no download
        data = find_preset(arguments["preset"]).dataset
        recipe = resolve(arguments, Graph.sized(*published()["sizes"][data][:2]))
    else:
        recipe = recipe_for(inputs := read_inputs(arguments), arguments)
        graph = inputs.graph
    settings = _settings(recipe)
    if is_dataset_name(data) and (
        graph is None or (not graph.carved and not graph.symmetric and not Path(str(data)).exists())
    ):
        settings["dataset"], graph = data, None
    result = {"metadata": {"title": recipe.preset or "The recommended settings of pykeen-mixed"}, "pipeline": settings}
    if folder is not None:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with drafted(folder) as draft:
            draft.mkdir()
            settings |= {} if graph is None else write_splits(graph, draft, folder)
            try:
                (draft / FILE).write_text(json.dumps(result, indent=2) + "\n", "utf-8")
            except TypeError as error:
                raise InputError(f"a configuration file holds names and numbers alone ({error})") from None
    return result


def train_stages(loop: StagedTrainingLoop, training: Any, validation: Any, use_tqdm: bool) -> list[float]:
    """Train the loop's model by its recipe, and return the losses of all stages."""
    recipe = Recipe.from_stored(loop.recipe)
    own = {"model": Choice(loop.model), "result_tracker": Choice(loop.result_tracker), "regularizer": Choice()}
    recipe = replace(recipe, **own, device=loop.model.device, use_tqdm=use_tqdm)  # type: ignore[arg-type]
    trainer = Trainer(Experiment(recipe, Inputs(from_factories(training, validation)), is_tracked=True))
    trainer.train()
    return [row["loss"] for stage in trainer.results for row in stage.history]
