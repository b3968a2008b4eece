"""Refusing a job that memory or disk cannot hold, before it starts."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

import torch
from pykeen.models import Model
from torch import nn
from torch.optim import SGD, Adagrad, Adam, AdamW, RMSprop

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.memory import capacity, in_units
from pykeen_mixed.models.declarations import declared
from pykeen_mixed.models.scorer import scorer_of
from pykeen_mixed.recipes.names import class_of
from pykeen_mixed.recipes.recipe import Recipe, StageRecipe
from pykeen_mixed.runs.folder import CHECKPOINT

_STATES: dict[type, int] = {SGD: 0, Adagrad: 1, RMSprop: 1}
"""Numbers that an optimiser keeps for each weight. Adam and most others keep two."""
_TEMPORARIES: dict[type, int] = {SGD: 0, Adam: 0, AdamW: 0, Adagrad: 2}
"""Copies of the gradients that a step makes on a GPU, where only Adam is fused. Most others make one."""
_ENCODING = 4
"""Copies of the entity table that the updater holds at least, while it encodes the whole graph."""


class Need(NamedTuple):
    """The bytes that a stage needs. Those of a step and of the graph come on top."""

    weights: int
    optimizer: int
    scratch: int
    """Dense gradients and their copies, or else the updater's encoding of the whole graph."""
    best: int


def _bytes(model: nn.Module) -> int:
    return sum(x.nbytes for x in model.parameters())


def needs(recipe: Recipe, model: Model, graph: Graph, device: torch.device) -> list[Need]:
    """What each stage needs."""
    parts = {stage.name: stage.model for stage in declared(model).stages(recipe.second_stage)}

    def need(stage: StageRecipe) -> Need:
        trained, scorer = _bytes(parts[stage.name]), scorer_of(parts[stage.name])
        kind = class_of("optimizer", stage.optimizer.hint)
        sampled = stage.training_loop.options.get("candidates") == "sampled"
        gradients = 0 if kind in (SGD, Adagrad) and sampled and scorer else trained
        gradients *= 1 + _TEMPORARIES.get(kind, 1) * (device.type == "cuda")
        encoding = sum(_ENCODING * _bytes(updater.base) for updater in scorer.updaters) if scorer else 0
        best = trained if len(graph.valid) else 0
        return Need(_bytes(model), _STATES.get(kind, 2) * trained, max(gradients, encoding), best)

    return [need(stage) for stage in recipe.stages]


def require_memory(stages: list[Need], device: torch.device) -> None:
    """Refuse a model whose training cannot fit. The best weights lie in main memory."""
    cpu, copies = torch.device("cpu"), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    need = max(stages, key=sum)
    places = [(cpu, sum(need) * copies)]
    if device.type != "cpu":
        places = [(device, sum(need) - need.best), (cpu, max(need.weights, need.best) * copies)]
    for place, size in places:
        if size > (there := capacity(place)):
            fewer = f", or fewer than {copies} processes" * (copies > 1 and place == cpu)
            raise InputError(
                f"training needs at least {in_units(size)} on {place}, which has {in_units(there)}: the weights take "
                f"{in_units(need.weights)}, and the optimiser, best weights and working space the rest; "
                f"use a dimension (--dim) below {there / size:.0%} of this one{fewer}"
            )


def require_disk(stages: list[Need], folder: Path, graph: Graph) -> None:
    """Refuse a folder without room for a checkpoint beside the last one, or beside the finished run."""
    graph_bytes = graph.train.nbytes + graph.valid.nbytes + graph.test.nbytes + sum(map(len, graph.entities))
    checkpoint = max(need.weights + need.optimizer + need.best for need in stages)
    size = max(2 * checkpoint, 2 * stages[0].weights + graph_bytes)
    size -= (folder / CHECKPOINT).stat().st_size if (folder / CHECKPOINT).exists() else 0
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"the run and its checkpoints need {in_units(size)} in {folder}, where {in_units(free)} are free; "
            "make room, or choose a folder on another disk"
        )
