"""Training once more on all three splits, with what validation chose."""

import dataclasses
from typing import Any

import numpy as np
from pykeen.models import Model

from pykeen_mixed.errors import InputError
from pykeen_mixed.experiments.inputs import DATA_ARGUMENTS
from pykeen_mixed.experiments.job import Job
from pykeen_mixed.experiments.result import MixedResult
from pykeen_mixed.experiments.stages import Stage
from pykeen_mixed.experiments.weighing import best_of
from pykeen_mixed.models import MixedSum
from pykeen_mixed.presets.settings import Settings, merge
from pykeen_mixed.training.vacancies import fit_vacancy_bias


def check_refit(job: Job) -> None:
    """Refuse, before any training, a job that cannot be repeated."""
    if isinstance(job.arguments.get("model"), Model):
        raise InputError("refit builds the model again; pass its name and model_kwargs instead of an instance")


class Refit(Job):
    """A trained job again, with nothing held out. Each stage stops at the epoch that validation found best."""

    def __init__(self, first: Job) -> None:
        graph = first.graph
        everything = np.unique(np.concatenate([graph.train, graph.valid, graph.test]), axis=0)
        arguments = {
            **{name: value for name, value in first.arguments.items() if name not in DATA_ARGUMENTS},
            "dataset": dataclasses.replace(graph, train=everything, valid=everything[:0], test=everything[:0]),
            "dataset_kwargs": {"create_inverse_triples": first.plan.inverse_triples},
        }
        if first.warm is not None:
            arguments["warm_start"] = first.warm.run
        super().__init__(first_stage=first.first_stage, inherited=first.inherited, **arguments)
        self.first, self.on_epoch = first, first.on_epoch
        self._chosen = {stage.name: stage for stage in first.stages}
        self.stages = [stage for stage in self.stages if self._chosen[stage.name].best_epoch != 0]

    def _stage_settings(self, stage: Stage) -> Settings:
        # The schedule keeps its length, so that each epoch has the learning rate that it had before.
        chosen = self._chosen[stage.name]
        training = {"num_epochs": chosen.best_epoch or len(chosen.history), "checkpoint_name": None}
        return merge(chosen.settings, {"stopper": "nop", "training_kwargs": training})

    def _weigh(self) -> None:
        if isinstance(self.model, MixedSum) and isinstance(self.first.model, MixedSum):
            self.model.curved_weight = self.first.model.curved_weight
        if self.first.vacancy_weights and (weight := best_of(self.first.vacancy_weights)):
            fit_vacancy_bias(self.model, self.training).mul_(weight)

    def joined(self, first: MixedResult) -> MixedResult:
        """The refitted model and its graph, with the metrics, stages and calibration of the first one's result."""
        own = self.result()
        stages = [dataclasses.replace(stage, name=f"refit {stage.name}") for stage in own.stages]
        summary: dict[str, Any] = {
            **first.summary,
            "geometry": own.summary["geometry"],
            "refit": {
                "triples": len(self.graph.train),
                "epochs": {stage.name: len(stage.history) for stage in own.stages},
                "seconds": self.train_seconds,
            },
        }
        parts = {name: getattr(own, name) for name in ("model", "training", "graph", "configuration")}
        return dataclasses.replace(first, **parts, stages=[*first.stages, *stages], summary=summary)
