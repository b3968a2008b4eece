"""From an experiment to a finished run: training, refitting, saving, evaluation and calibration, in the safe order."""

import logging
from functools import cache
from typing import Any

from pykeen.models import Model

from pykeen_mixed.errors import InputError, NonFiniteError
from pykeen_mixed.graph.readers.reading import read_rows
from pykeen_mixed.pipelines.checkpoints import Checkpoints
from pykeen_mixed.pipelines.refit import refit_of, with_refit
from pykeen_mixed.pipelines.resources import needs, require_disk
from pykeen_mixed.pipelines.result import MixedResult
from pykeen_mixed.pipelines.trainer import Trainer
from pykeen_mixed.prediction.calibration import usable_negatives
from pykeen_mixed.prediction.predictor import Predictor
from pykeen_mixed.runs.blueprint import blueprint_of
from pykeen_mixed.runs.folder import CHECKPOINT, MANIFEST, amend
from pykeen_mixed.runs.run import Run, metrics_of
from pykeen_mixed.team import team
from pykeen_mixed.training.epochs import DivergedError
from pykeen_mixed.wording import count

logger = logging.getLogger(__name__)

CALIBRATED_UP_TO = 250_000
"""Entities. Calibration scores thousands of queries against all, so beyond this it waits until a question needs it."""


def result_of(trainer: Trainer, evaluate: bool = False) -> MixedResult:
    """What has been trained, with or without the metrics of the test split."""
    experiment, summary = trainer.experiment, trainer.summary()
    metrics, seconds = experiment.evaluate() if evaluate else (experiment.evaluator.metric_result_cls({}), 0.0)
    if evaluate:
        experiment.tracker.end_run()
        counted = "test_triples" if experiment.recipe.use_testing_data else "validation_triples"
        summary = {**metrics_of(metrics), counted: experiment.ranked.num_triples, **summary}
    return MixedResult(
        random_seed=experiment.recipe.random_seed,
        model=experiment.model,
        training=experiment.training,
        training_loop=trainer.loop,
        losses=[row["loss"] for stage in trainer.results for row in stage.history],
        metric_results=metrics,
        train_seconds=trainer.seconds,
        evaluate_seconds=seconds,
        stopper=trainer.stopper,
        configuration=experiment.configuration,
        metadata=dict(experiment.recipe.metadata or {}),
        graph=experiment.graph,
        stages=trainer.results,
        summary=summary,
    )


def carry_out(trainer: Trainer, checkpoints: Checkpoints, negatives: Any = None) -> MixedResult:
    """Train, write the run to the checkpoints' folder if there is one, and only then rank the test split."""
    experiment, folder = trainer.experiment, checkpoints.folder
    recipe, graph, run = experiment.recipe, experiment.graph, Predictor(experiment.model, experiment.graph, {})
    if folder is not None:
        blueprint_of(experiment.model, experiment.training, experiment.configuration)
        require_disk(needs(recipe, experiment.model, graph, experiment.device), folder, graph)
    if recipe.refit and isinstance(recipe.model.hint, Model):
        raise InputError("refit builds the model again; pass its name and model_kwargs instead of an instance")
    if negatives is not None:
        negatives = read_rows(negatives)
        usable_negatives(run.facts, run.vocabulary.ids(negatives))
    try:
        checkpoints.train(trainer)
        refit = refit_of(trainer) if recipe.refit and len(graph.valid) + len(graph.test) else None
        if refit is not None:
            logger.info("Refitting on all %s.", count(refit.experiment.training.num_triples, "triple"))
            checkpoints.train(refit)
    except (DivergedError, NonFiniteError) as error:
        if folder is None:
            raise
        if kept := trainer.fall_back():
            Run.of(result_of(trainer)).write(folder, diverged=str(error), **checkpoints.identity)
        (folder / CHECKPOINT).unlink(missing_ok=True)  # it would only diverge again
        outcome = f"The weights {kept} are saved in {folder}" if kept else "No weights were validated, so none are kept"
        raise DivergedError(f"{error}. {outcome}") from error
    calibrate = cache(lambda: run.calibrate(negatives))

    def finished(evaluate: bool) -> MixedResult:
        result = result_of(trainer, evaluate)
        # Any other calibration can be fitted later from the saved validation split.
        result.calibration = calibrate() if team().leads and (refit is not None or negatives is not None) else None
        return result if refit is None else with_refit(result, result_of(refit))

    if folder is None:
        return finished(evaluate=True)
    if not (folder / MANIFEST).exists():
        Run.of(finished(evaluate=False)).write(folder, **checkpoints.identity)
        logger.info("Saved the run to %s", folder)
    result = finished(evaluate=True)
    amend(folder, summary=result.summary)
    (folder / CHECKPOINT).unlink(missing_ok=True)
    if len(graph.entities) <= CALIBRATED_UP_TO:
        amend(folder, calibration=calibrate())
    return result
