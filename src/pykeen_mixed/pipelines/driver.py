"""From an experiment to a finished run: training, refitting, saving, evaluation and calibration, in the safe order."""

import logging
from dataclasses import fields
from functools import cache
from typing import Any

from pykeen.models import Model

from pykeen_mixed.errors import InputError, NonFiniteError
from pykeen_mixed.graph.readers.reading import read_rows
from pykeen_mixed.pipelines.absorbing import absorbed
from pykeen_mixed.pipelines.checkpoints import Checkpoints
from pykeen_mixed.pipelines.refit import refit_of, with_refit
from pykeen_mixed.pipelines.resources import needs, require_disk
from pykeen_mixed.pipelines.result import MixedResult
from pykeen_mixed.pipelines.trainer import Trainer
from pykeen_mixed.pipelines.warm_start import WarmStart
from pykeen_mixed.prediction.calibration import usable_negatives
from pykeen_mixed.prediction.predictor import Predictor
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.reranking.fitting import fit_reranker
from pykeen_mixed.reranking.model import RerankedModel
from pykeen_mixed.reranking.reranker import Reranker
from pykeen_mixed.runs.blueprint import blueprint_of
from pykeen_mixed.runs.folder import CHECKPOINT, MANIFEST, amend
from pykeen_mixed.runs.run import Run
from pykeen_mixed.team import team
from pykeen_mixed.training.epochs import DivergedError
from pykeen_mixed.wording import count

logger = logging.getLogger(__name__)

CALIBRATED_UP_TO = 250_000
"""Entities. Calibration scores thousands of queries against all, so beyond this, and in a quick run, it waits until
a question needs it."""


def result_of(trainer: Trainer, reranker: Reranker | None = None, evaluate: bool = False) -> MixedResult:
    """What has been trained, with or without the metrics of the test split."""
    experiment, summary = trainer.experiment, trainer.summary()
    metrics, seconds, on_test = experiment.evaluator.metric_result_cls({}), 0.0, experiment.recipe.use_testing_data
    if evaluate:
        judge = None if reranker is None else RerankedModel(reranker if on_test else reranker.for_validation())
        metrics, figures, seconds = experiment.evaluate(judge)
        experiment.tracker.end_run()
        figures["test_triples" if on_test else "validation_triples"] = experiment.ranked.num_triples
        if on_test and experiment.decides and experiment.testing.num_triples:
            summary["comparable_validation_mrr"] = experiment.validate(experiment.model, experiment.testing)
        summary = figures | summary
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
        reranked=experiment.model if reranker is None else RerankedModel(reranker),
        reranking=reranker.learned if reranker else None,
    )


def _inherited(warm: WarmStart, run: Predictor, rerank: bool) -> tuple[Reranker | None, dict[str, Any] | None]:
    """The earlier run's re-ranker and calibration, for a warm start with too few held-out triples to fit its own."""
    earlier = Predictor(**{x.name: getattr(warm.run, x.name) for x in fields(Run)})
    if earlier.reranking is None:  # without the mark of format 1, whose runs propose entities of any kind
        return None, {name: x for name, x in earlier.calibrate().items() if name != "shortlist"}
    if not rerank:
        return None, None
    learned = earlier.reranking.for_relations(warm.relations).recounted(run.facts.trained)
    return Reranker(run.model, run.facts, learned), earlier.calibrate()


def carry_out(trainer: Trainer, checkpoints: Checkpoints, negatives: Any = None) -> MixedResult:
    """Train, write the run to the checkpoints' folder if there is one, and only then rank the test split."""
    experiment, folder = trainer.experiment, checkpoints.folder
    recipe, graph, run = experiment.recipe, experiment.graph, Predictor(experiment.model, experiment.graph)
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
    figures: dict[str, Any] = {}
    reranker = final = refitted = None
    if (warm := experiment.inputs.warm) is not None and not experiment.decides and not warm.continues:
        reranker, run.calibration = _inherited(warm, run, recipe.rerank)
        figures |= {"reranker": {"used": True, "queries": 0}} if reranker else {}
    elif recipe.rerank:
        reranker, figures["reranker"] = fit_reranker(experiment.model, run.facts, recipe.random_seed, recipe.quick)
    run.reranker, run.reranking = reranker, reranker.learned if reranker else None
    if refit is not None:
        model, facts = refit.experiment.model, Facts(refit.experiment.graph, experiment.device)
        refitted = result_of(refit, reranker and Reranker(model, facts, reranker.learned.recounted(facts.trained)))
    elif graph.carved:
        final, figures["knows_held_out"] = absorbed(trainer, run.reranking), True
    calibrate = cache(lambda: run.calibrate(negatives))

    def finished(evaluate: bool) -> MixedResult:
        result = result_of(trainer, reranker, evaluate)
        result.summary, result.final = result.summary | figures, final
        # Any other calibration can be fitted later from the saved validation split.
        result.calibration = (
            calibrate() if team().leads and (refit or negatives is not None or run.calibration) else None
        )
        return result if refitted is None else with_refit(result, refitted)

    if folder is None:
        return finished(evaluate=True)
    if not (folder / MANIFEST).exists():
        Run.of(finished(evaluate=False)).write(folder, **checkpoints.identity)
        logger.info("Saved the run to %s", folder)
    result = finished(evaluate=True)
    amend(folder, summary=result.summary)
    (folder / CHECKPOINT).unlink(missing_ok=True)
    if len(graph.entities) <= CALIBRATED_UP_TO and not recipe.quick:
        amend(folder, calibration=calibrate())
    return result
