"""A whole training step of the default model, over the time of its matrix products alone.

``python -m benchmarks.steps DATA...``
"""

import itertools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import torch
from pykeen.training.callbacks import MultiTrainingCallback

import benchmarks.workloads  # noqa: F401  (quiets PyKEEN)
from benchmarks.timing import machine
from pykeen_mixed.adapters.onednn import product
from pykeen_mixed.cli.printing import print_table
from pykeen_mixed.pipelines.experiment import Experiment
from pykeen_mixed.pipelines.inputs import read_inputs, recipe_for
from pykeen_mixed.pipelines.stages import loop_for
from pykeen_mixed.training.updates import sparse_gradients

_STEPS, _ROUNDS = 30, 7


def _milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000 / _STEPS


def _measure(data: str) -> dict[str, Any]:
    inputs = read_inputs({"dataset": data})
    experiment = Experiment(recipe_for(inputs, {}), inputs)
    recipe = experiment.recipe.stages[0].scheduled()
    model, size = experiment.stages[recipe.name].model, recipe.training_kwargs["batch_size"]
    loop, callbacks = loop_for(experiment, recipe, model), MultiTrainingCallback()
    batches = loop.batches_of(experiment.training, batch_size=size)
    steps, width = list(itertools.islice(itertools.cycle(batches), _STEPS)), batches.scores_per_query
    # The scores, and the gradients of both factors, with each operand laid out as the product likes it best.
    sizes = [(size, width, x["dimension"]) for x in model.geometry()]
    shapes = [shape for b, n, d in sizes for shape in ((b, n, d), (b, d, n), (n, d, b))]
    operands = [(torch.randn(rows, inner), torch.randn(columns, inner)) for rows, columns, inner in shapes]

    def multiply() -> None:
        for pair in operands * _STEPS:
            product(*pair)

    options = {**recipe.training_kwargs, "continue_training": True}
    with loop._prepared(experiment.training, callbacks, options), sparse_gradients(model):
        works = (lambda: loop.train_epoch(steps, callbacks, 1), multiply)
        _, *rounds = ([_milliseconds(x) for x in works] for _ in range(_ROUNDS + 1))
    step, products = map(statistics.median, zip(*rounds, strict=True))
    shape = {"batch": size, "candidates": width, "dimension": sizes[0][2]}
    return {"data": Path(data).name, **shape, "step_ms": step, "products_ms": products, "ratio": step / products}


@click.command()
@click.argument("data", nargs=-1, required=True)
def main(data: tuple[str, ...]) -> None:
    """Time both in turns on each DATA, and print the medians."""
    print_table([_measure(x) for x in data], digits=2)
    click.echo(machine("cpu", "numba"))


if __name__ == "__main__":
    main()
