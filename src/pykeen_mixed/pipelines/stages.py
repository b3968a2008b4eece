"""The loop, stopper and callback of one stage."""

import math
import time
from collections.abc import Callable
from typing import Any

from pykeen.models import Model
from pykeen.stoppers import EarlyStopper, Stopper
from pykeen.trackers import ResultTracker
from pykeen.training.callbacks import TrainingCallback

from pykeen_mixed.models.declarations import Stage, declared
from pykeen_mixed.pipelines.experiment import Experiment, make
from pykeen_mixed.pipelines.result import StageResult
from pykeen_mixed.recipes.names import class_of
from pykeen_mixed.recipes.recipe import Choice, StageRecipe
from pykeen_mixed.recipes.resolving import is_fused
from pykeen_mixed.training.epochs import EpochLoop
from pykeen_mixed.training.stock import with_our_epochs
from pykeen_mixed.training.stopper import ValidationStopper

_TRIAL, _FEWEST_STEPS = 0.1, 3
_TRIFLE = 3e7
"""Scores that take about half a second."""
_LEAST_GAIN = 0.003
"""Of the validation MRR so far."""


class _Named(ResultTracker):
    """Puts a stage's name before its metrics, since every stage counts its epochs from 1."""

    def __init__(self, tracker: ResultTracker, name: str) -> None:
        self.tracker, self.name = tracker, name

    def log_metrics(self, metrics: Any, step: int | None = None, prefix: str | None = None) -> None:
        self.tracker.log_metrics(metrics, step, ".".join(filter(None, (self.name, prefix))))


def _tracker_for(experiment: Experiment, stage: StageRecipe) -> ResultTracker:
    return experiment.tracker if len(experiment.recipe.stages) == 1 else _Named(experiment.tracker, stage.name)


def loop_for(experiment: Experiment, stage: StageRecipe, model: Model, training: Any = None, rate: float = 1.0) -> Any:
    """A loop with a new optimiser and schedule. One for other ``training`` triples reports to no tracker."""
    optimizer = make("optimizer", stage.optimizer, params=model.get_grad_params())
    for group in optimizer.param_groups:
        group["lr"] *= rate
    schedule = stage.lr_scheduler.hint and make("lr_scheduler", stage.lr_scheduler, optimizer=optimizer)
    sampling = {
        "negative_sampler": stage.negative_sampler.hint,
        "negative_sampler_kwargs": stage.negative_sampler.kwargs,
    }
    return with_our_epochs(class_of("training_loop", stage.training_loop.hint))(
        model=model,
        triples_factory=experiment.training if training is None else training,
        optimizer=optimizer,
        lr_scheduler=schedule,
        result_tracker=_tracker_for(experiment, stage) if training is None else None,
        **stage.training_loop.kwargs | {name: x for name, x in sampling.items() if x},
    )


def on_trial(experiment: Experiment, recipe: StageRecipe, stage: Stage, first: StageRecipe) -> StageRecipe:
    """A costly second stage gets a tenth of the first one's work, and another for each gain on validation."""
    training, candidates = experiment.training, stage.model.num_entities
    if first.training_loop.options.get("candidates") != "all":
        candidates = first.negative_sampler.options.get("num_negs_per_pos", 500)
    queries = training.num_triples * (1 + training.create_inverse_triples)
    size = min(queries, recipe.training_kwargs.get("batch_size") or 256)
    if (cost := stage.step_cost(size, candidates)) is None or not is_fused(recipe.training_loop.hint):
        return recipe
    whole = math.ceil(queries / size)
    if not experiment.recipe.trial:  # as much work as the first stage, and one epoch if that is short
        return recipe.lasting(min(recipe.epochs, max(int(whole <= 100), int(first.epochs * size * candidates / cost))))
    steps = max(int(_TRIAL * first.epochs * queries * candidates / cost), min(whole, int(_TRIFLE / cost)))
    if steps < min(whole, _FEWEST_STEPS) or experiment.recipe.quick:
        return recipe.lasting(0)
    each = max(1, steps // whole)
    checks = {"frequency": each, "patience": 1, "relative_delta": _LEAST_GAIN, **recipe.stopper.options}
    return recipe.lasting(min(recipe.epochs, each * (round(1 / _TRIAL) if experiment.decides else 1))).changed(
        training_loop_kwargs={"most_steps": steps, **recipe.training_loop.options} if steps < whole else {},
        stopper_kwargs=checks if experiment.decides and recipe.stopper.hint is None else recipe.stopper.options,
    )


def stopper_for(experiment: Experiment, stage: StageRecipe, loop: Any) -> Stopper:
    """The recipe's stopper, or else one that checks the validation MRR ten times, or in a quick run once."""
    hint, options = stage.stopper
    if hint is None and experiment.decides:
        hint = ValidationStopper if isinstance(loop, EpochLoop) else EarlyStopper
        # A warm start gains most as its rate decays, so it is not cut short.
        patience = 6 if stage.lr_scheduler.hint == "ramp" else 4
        patience = 2 if stage.refines else patience if experiment.inputs.warm is None else stage.epochs
        every = max(1, stage.epochs // (1 if experiment.recipe.quick else 10))
        checks = {"frequency": every, "patience": patience, "relative_delta": 0}
        own = {"last_epoch": stage.epochs, "sides": experiment.sides}
        if hint is not ValidationStopper:
            own = {"metric": "mrr" if len(experiment.sides) > 1 else f"{experiment.sides[0]}.realistic.mrr"}
        options = {**checks, **own, **options}
    return make(
        "stopper",
        Choice(hint, options),
        model=loop.model,
        evaluator=experiment.evaluator,
        result_tracker=_tracker_for(experiment, stage),
        training_triples_factory=experiment.training,
        evaluation_triples_factory=experiment.validation,
    )


class History(TrainingCallback):
    """Adds a row to a stage's history after each epoch, and reports it."""

    def __init__(self, result: StageResult, stopper: Stopper, report: Callable[[StageResult], None]) -> None:
        super().__init__()
        self.result, self.stopper, self.report = result, stopper, report
        self.start = time.perf_counter() - result.summary()["seconds"]

    def post_epoch(self, epoch: int, epoch_loss: float, **kwargs: Any) -> None:
        row: dict[str, Any] = {"epoch": epoch, "loss": epoch_loss, "seconds": time.perf_counter() - self.start}
        if (model := declared(self.model)).geometry():
            row.update(curvatures=model.curvatures, weights=model.weights)
        if isinstance(self.stopper, ValidationStopper) and self.stopper.should_evaluate(epoch):
            row["validation_mrr"] = self.stopper.results[-1]
        self.result.history.append(row)
        self.report(self.result)
