"""Training once more on all three splits, with what validation chose."""

from dataclasses import replace

import numpy as np

from pykeen_mixed.pipelines.experiment import Experiment
from pykeen_mixed.pipelines.result import MixedResult
from pykeen_mixed.pipelines.trainer import Trainer
from pykeen_mixed.pipelines.tuning import best_of
from pykeen_mixed.pipelines.warm_start import WarmStart
from pykeen_mixed.recipes.recipe import Recipe


def refit_recipe(first: Trainer) -> Recipe:
    """Each stage keeps its schedule, and so each epoch's rate, but stops at the epoch that validation found best."""
    weights = {name: best_of(tried) for name, tried in first.tried.items()}
    stages = [
        stage.changed(
            stopper="nop",
            training_kwargs={
                "num_epochs": len(result.history) if result.best_epoch is None else result.best_epoch,
                "checkpoint_name": None,
            },
            epochs_from="stage",
            weight=weights.get(stage.name),
        )
        for stage, result in zip(first.used, first.results, strict=True)
    ]
    return replace(
        first.experiment.recipe, stages=tuple(stages), vacancy_weight=weights.get("vacancy"), use_testing_data=True
    )


def refit_of(first: Trainer) -> Trainer:
    """A trained experiment again, with nothing held out."""
    inputs = first.experiment.inputs
    everything = np.unique(np.concatenate([inputs.graph.train, inputs.graph.valid, inputs.graph.test]), axis=0)
    graph = replace(inputs.graph, train=everything, valid=everything[:0], test=everything[:0], carved=())
    warm = inputs.warm and WarmStart(inputs.warm.run, graph)
    return Trainer(Experiment(refit_recipe(first), replace(inputs, graph=graph, warm=warm)), first.on_epoch)


def with_refit(first: MixedResult, refit: MixedResult) -> MixedResult:
    """The refitted model and its graph, with the metrics, stages and calibration of the first."""
    outcome = {
        "triples": refit.training.num_triples,
        "epochs": {stage.name: len(stage.history) for stage in refit.stages if stage.history},
        "seconds": refit.train_seconds,
    }
    return replace(
        first,
        **{
            name: getattr(refit, name)
            for name in ("model", "training", "graph", "configuration", "reranked", "reranking")
        },
        stages=[
            *first.stages,
            *(replace(stage, name=f"refit {stage.name}") for stage in refit.stages if stage.history),
        ],
        summary={**first.summary, "geometry": refit.summary["geometry"], "refit": outcome},
    )
