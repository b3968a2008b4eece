"""Training an experiment stage by stage, from its start or from a checkpoint."""

import logging
import time
from collections.abc import Callable
from typing import Any

from pykeen.stoppers import EarlyStopper, Stopper
from pykeen.utils import upgrade_to_sequence

from pykeen_mixed.models.declarations import Stage, declared
from pykeen_mixed.pipelines.experiment import Experiment, make
from pykeen_mixed.pipelines.result import StageResult
from pykeen_mixed.pipelines.stages import History, loop_for, on_trial, stopper_for
from pykeen_mixed.pipelines.tuning import Tried, tune
from pykeen_mixed.pipelines.warm_start import KeepOld, WarmStart, settling, shrink
from pykeen_mixed.ranking.uncertainty import margin
from pykeen_mixed.recipes.layers import merge
from pykeen_mixed.recipes.names import display_name
from pykeen_mixed.recipes.recipe import StageRecipe
from pykeen_mixed.runs.blueprint import weights_of
from pykeen_mixed.runs.run import readable
from pykeen_mixed.training.loop import FusedTrainingLoop
from pykeen_mixed.training.stopper import ValidationStopper

logger = logging.getLogger(__name__)


class Trainer:
    """Each stage ends on its best validated weights."""

    def __init__(self, experiment: Experiment, on_epoch: Callable[[StageResult], None] = lambda _: None) -> None:
        self.experiment, self.on_epoch = experiment, on_epoch
        self.on_progress: Callable[[], None] = lambda: None
        """Called after each epoch, at the moment when :meth:`state_dict` is complete."""
        self.results = [StageResult(x.name, experiment.stages[x.name].model) for x in experiment.recipe.stages]
        self.used: list[StageRecipe] = []
        """The recipes of the stages so far, with the epochs that they were given."""
        self.tried: dict[str, Tried] = {}
        """What validation found for each weight that it chose, by the name of the part."""
        self.noise: dict[str, float] = {}
        """For each stage that refines or is weighed, the gain on validation that chance could give."""
        self._before: Any = None
        self.finished, self.is_trained, self.seconds = 0, False, 0.0
        self.loop: Any = None
        self.stopper: Stopper | None = None
        self._resumed: dict[str, Any] | None = None

    def train(self) -> None:
        """Run the stages that are left."""
        experiment = self.experiment
        self._started, self.used = time.perf_counter() - self.seconds, []
        for index, (recipe, result) in enumerate(zip(experiment.recipe.stages, self.results, strict=True)):
            stage = experiment.stages[recipe.name]
            self.used.append(self._affordable(recipe, stage).scheduled())
            result.settings = experiment.recipe.settings(self.used[-1])
            if index == self.finished:
                with stage.active():
                    self._train_stage(self.used[-1], stage, result)
                self.finished += 1
        if not self.is_trained:
            self.tried = tune(experiment, self.noise)
            self.seconds, self.is_trained = time.perf_counter() - self._started, True
        experiment.model.eval()
        experiment.tracker.log_metrics({"total_training": self.seconds}, prefix="times")

    def _affordable(self, recipe: StageRecipe, stage: Stage) -> StageRecipe:
        if (name := recipe.training_kwargs.get("checkpoint_name")) and len(self.results) > 1:
            recipe = recipe.changed(training_kwargs={"checkpoint_name": f"{recipe.name}-{name}"})
        if not self.used or recipe.epochs_from == "stage":
            return recipe
        return on_trial(self.experiment, recipe, stage, self.used[0].lasting(len(self.results[0].history)))

    def _train_stage(self, recipe: StageRecipe, stage: Stage, result: StageResult) -> None:
        experiment, resumes = self.experiment, self._resumed is not None
        if not recipe.epochs:
            if recipe.epochs_from != "stage" and not experiment.recipe.quick:
                logger.info("The %s stage is left out, as trying it would take too much of the run.", stage.name)
            result.best_epoch, result.validation_mrr = 0, self.results[0].validation_mrr
            return
        stage.model.loss = make("loss", recipe.loss).to(experiment.device)
        warm = None if stage.refines else experiment.inputs.warm
        if warm is not None and not resumes and not warm.continues:
            self._settle(stage, warm)
        self.loop = loop = loop_for(experiment, recipe, stage.model)
        loop.on_start = self._restore if resumes else None
        self.stopper = stopper = stopper_for(experiment, recipe, loop)
        options = merge(
            {"use_tqdm": experiment.recipe.use_tqdm, "tqdm_kwargs": {"desc": stage.name}}, recipe.training_kwargs
        )
        if isinstance(loop, FusedTrainingLoop):
            options["continue_training"] = True
            if (stage.refines or warm is not None) and isinstance(stopper, EarlyStopper) and not resumes:
                stopper.should_stop(0)
                loop.best.update(stopper, 0)
                result.mrr_before = stopper.best_metric
                self._before = stopper.validation.each if isinstance(stopper, ValidationStopper) else None
                if warm is not None and loop.n3 and not warm.continues:
                    shrink(stage.model)
        callbacks = list(upgrade_to_sequence(options.get("callbacks") or []))
        arguments = list(upgrade_to_sequence(options.get("callbacks_kwargs") or [None] * len(callbacks)))
        options |= {
            "callbacks": [*callbacks, History(result, stopper, self._after_epoch)],
            "callbacks_kwargs": [*arguments, None],
        }
        experiment.tracker.log_params(
            readable(recipe.arguments()), prefix=stage.name if len(self.results) > 1 else None
        )
        loop.train(experiment.training, stopper=stopper, clear_optimizer=experiment.recipe.clear_optimizer, **options)
        self._note_best(result)
        if stage.refines and result.best_epoch and self._before is not None and isinstance(stopper, ValidationStopper):
            stopper.validation(stage.model)
            self.noise[stage.name] = margin((stopper.validation.each - self._before).numpy())

    def _settle(self, stage: Stage, warm: WarmStart) -> None:
        """Fit the new entities and relations to their own triples, while all else stays."""
        if len(triples := warm.new_triples):
            training = self.experiment.training
            recipe = settling(self.experiment.recipe.stages[self.finished], len(triples), training.num_triples)
            loop_for(self.experiment, recipe, stage.model).train(
                training.clone_and_exchange_triples(triples),
                num_epochs=recipe.epochs,
                batch_size=recipe.training_kwargs["batch_size"],
                callbacks=[KeepOld(stage.model, warm.new_rows(self.experiment.model))],
                continue_training=True,
                use_tqdm=False,
            )

    def _after_epoch(self, result: StageResult) -> None:
        self.seconds = time.perf_counter() - self._started
        self.on_progress()
        self.on_epoch(result)

    def _note_best(self, result: StageResult) -> None:
        result.best_epoch = getattr(self.stopper, "best_epoch", None)
        if isinstance(self.stopper, ValidationStopper):
            result.validation_mrr = self.stopper.best_metric

    def fall_back(self) -> str | None:
        """After a divergence, leave the model with the best weights that it had, and say which; ``None`` if none."""
        if self.is_trained:
            return "from before the refit"
        result = self.results[min(self.finished, len(self.results) - 1)]
        if kept := self.experiment.stages[result.name].abandon():
            return kept
        if self.loop is None or self.loop.best.epoch is None:
            return None
        self._note_best(result)
        return f"of epoch {result.best_epoch} of the {result.name} stage"

    def state_dict(self) -> dict[str, Any]:
        """Where the training stands, after an epoch or at its end, as plain values and tensors."""
        return {
            "weights": weights_of(self.experiment.model),
            "stages": [[x.history, x.best_epoch, x.validation_mrr, x.mrr_before] for x in self.results],
            "finished": self.finished,
            "tried": self.tried,
            "noise": [self.noise, self._before],
            "seconds": self.seconds,
            "loop": None if self.is_trained else self.loop.state_dict(self.stopper),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Let :meth:`train` go on from the state of a trainer with the same recipe."""
        self.finished, self.tried, self.seconds = state["finished"], state["tried"], state["seconds"]
        self.noise, self._before = state.get("noise", ({}, None))
        self.is_trained, self._resumed = state["loop"] is None, state
        for x, outcome in zip(self.results, state["stages"], strict=True):
            x.history, x.best_epoch, x.validation_mrr, x.mrr_before = outcome
        if self.is_trained:
            self._restore()
        else:
            result = self.results[self.finished]
            logger.info("Resuming after epoch %d of the %s stage.", len(result.history), result.name)

    def _restore(self) -> None:
        state, self._resumed = self._resumed, None
        assert state is not None
        for name, weight in weights_of(self.experiment.model).items():
            weight.copy_(state["weights"][name])
        if state["loop"] is not None:
            self.loop.load_state_dict(state["loop"], self.stopper)

    def summary(self) -> dict[str, Any]:
        """What was trained, in plain values."""
        experiment, model = self.experiment, declared(self.experiment.model)
        tuned = [max(x.values()) for x in self.tried.values()]
        summary: dict[str, Any] = {
            "model": display_name(type(experiment.model)),
            "parameters": experiment.model.num_parameters,
            "seed": experiment.recipe.random_seed,
            "device": str(experiment.device),
            "geometry": model.geometry(),
            "extensions": model.extensions(),
            "stages": [result.summary() for result in self.results],
            "validation_mrr": tuned[-1] if tuned else self.results[-1].validation_mrr,
            "train_seconds": self.seconds,
        }
        gains = {"vacancy": 0.0} | {name: max(x.values()) - x[0.0] for name, x in self.tried.items()}
        for recipe, x in zip(experiment.recipe.stages, self.results, strict=True):
            if recipe.refines and x.validation_mrr is not None and x.mrr_before is not None:
                gains[x.name] = x.validation_mrr - x.mrr_before
        return summary | {f"{name}_gain": x if x > self.noise.get(name, 0) else 0.0 for name, x in gains.items()}
