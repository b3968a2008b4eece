"""Training an assembled model in stages, and evaluating it."""

import logging
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from pykeen.losses import loss_resolver
from pykeen.pipeline import api
from pykeen.stoppers import EarlyStopper, Stopper, stopper_resolver
from pykeen.training import TrainingLoop
from pykeen.utils import upgrade_to_sequence

from pykeen_mixed.errors import InputError
from pykeen_mixed.experiments.assembly import Assembly
from pykeen_mixed.experiments.growing import EPOCH_SHARE, SETTLING_EPOCHS, KeepOld, WarmStart, shrink
from pykeen_mixed.experiments.plan import with_schedule
from pykeen_mixed.experiments.result import History, MixedResult
from pykeen_mixed.experiments.settings import display_name, look_up
from pykeen_mixed.experiments.stages import Stage, updater_epochs
from pykeen_mixed.experiments.weighing import Tried, choose_curved_weight, choose_vacancy_bias
from pykeen_mixed.models import M2GNN, MixedSum, ScoreModel
from pykeen_mixed.presets.settings import Settings, merge
from pykeen_mixed.store.blueprint import weights_of
from pykeen_mixed.store.runs import metrics_of
from pykeen_mixed.training.epochs import EpochLoop
from pykeen_mixed.training.loop import FusedTrainingLoop
from pykeen_mixed.training.stock import with_our_epochs
from pykeen_mixed.training.stopper import Validation, ValidationStopper
from pykeen_mixed.training.vacancies import fit_vacancy_bias

logger = logging.getLogger(__name__)

_OUTCOME = ("history", "best_epoch", "validation_mrr", "mrr_before")
"""What a checkpoint holds of a stage."""
_PROGRESS = ("finished_stages", "is_trained", "curved_weights", "vacancy_weights", "train_seconds")
"""What it holds of the job."""


class Job(Assembly):
    """One call of :func:`pipeline`: built, then trained, then evaluated."""

    on_epoch: Callable[[Stage], None] | None = None
    """Called after each epoch, whose row is the last of the stage's history."""
    on_progress: Callable[[], None] | None = None
    """Called after each epoch, at the moment when :meth:`state_dict` is complete."""
    loop: Any = None
    stopper: Stopper | None = None

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.curved_weights: Tried = {}
        self.vacancy_weights: Tried = {}
        self.train_seconds = 0.0
        self.finished_stages, self.is_trained = 0, False
        self._resumed: dict[str, Any] | None = None

    def train(self) -> None:
        """Run the stages that are left. Each ends on its best validated weights."""
        self._started = time.perf_counter() - self.train_seconds
        for index, stage in enumerate(self.stages):
            stage.settings = self._stage_settings(stage)
            if index == self.finished_stages:
                self._train_stage(stage)
                self.finished_stages += 1
        if not self.is_trained:
            self._weigh()
            self.train_seconds, self.is_trained = time.perf_counter() - self._started, True
        self.model.eval()
        self.tracker.log_metrics({"total_training": self.train_seconds}, prefix="times")

    @cached_property
    def _ranking(self) -> Validation:
        return Validation(self.training, self.validation, self.device, ValidationStopper.max_triples)

    def _weigh(self) -> None:
        """Choose the weights of a sum's curved term and of the vacancy bias. Without validation, both are whole."""
        model = self.model
        if not isinstance(model, ScoreModel):
            return
        if not self.has_validation:
            if model.vacancies is not None:
                fit_vacancy_bias(model, self.training)
            return
        if isinstance(model, MixedSum) and self.second_stage == "apart":
            self.curved_weights = choose_curved_weight(model, self._ranking)
        if model.vacancies is not None:
            without = max(self.curved_weights.values(), default=None)
            self.vacancy_weights = choose_vacancy_bias(model, self.training, self._ranking, without)

    def state_dict(self) -> dict[str, Any]:
        """Where the training stands, after an epoch or at its end, as plain values and tensors."""
        return {
            "weights": weights_of(self.model),
            "stages": [{name: getattr(stage, name) for name in _OUTCOME} for stage in self.stages],
            "job": {x: getattr(self, x) for x in _PROGRESS},
            "loop": None if self.is_trained else self.loop.state_dict(self.stopper),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Let :meth:`train` go on from the state of a job with the same arguments."""
        vars(self).update(state["job"])
        for stage, outcome in zip(self.stages, state["stages"], strict=True):
            vars(stage).update(outcome)
        self._resumed = state
        if self.is_trained:
            self._restore()
        else:
            stage = self.stages[self.finished_stages]
            logger.info("Resuming after epoch %d of the %s stage.", len(stage.history), stage.name)

    def _restore(self) -> None:
        state, self._resumed = self._resumed, None
        assert state is not None
        for name, weight in weights_of(self.model).items():
            weight.copy_(state["weights"][name])
        if state["loop"] is not None:
            self.loop.load_state_dict(state["loop"], self.stopper)

    def fall_back(self) -> str | None:
        """After a divergence, leave the model with the best weights that it had, and say which; ``None`` if none."""
        if self.is_trained:
            return "from before the refit"
        if isinstance(self.model, MixedSum):
            self.model.freeze_base(False)
            if self.stages[-1].name == "curved" and self.finished_stages >= len(self.stages) - 1:
                self.model.curved.reset_parameters_()  # validation has not weighed it
                self.model.curved_weight = 0.0
                return "of the base"
        if self.loop is None or self.loop.best.epoch is None:
            return None
        stage = self.stages[self.finished_stages]
        if isinstance(self.model, MixedSum) and stage.name == "base":
            self.model.curved_weight = 0.0
        self._note_best(stage)
        return f"of epoch {stage.best_epoch} of the {stage.name} stage"

    def _stage_settings(self, stage: Stage) -> Settings:
        settings = self.planned(stage)
        training = settings["training_kwargs"]
        if isinstance(self.model, M2GNN) and stage.name == "updater":
            if not self.plan.fixes_epochs("updater"):
                most = updater_epochs(self.model, self.stages[0], training["batch_size"])
                training["num_epochs"] = min(training["num_epochs"], most)
        elif self.warm is not None and not self.plan.is_given(stage.name, "training_kwargs", "num_epochs"):
            training["num_epochs"] = max(1, int(EPOCH_SHARE * training["num_epochs"]))
        if training.get("checkpoint_name") and len(self.stages) > 1:
            training["checkpoint_name"] = f"{stage.name}-{training['checkpoint_name']}"
        return with_schedule(settings)

    def _stopper(self, stage: Stage, loop: TrainingLoop) -> Stopper:
        settings, epochs = stage.settings, stage.settings["training_kwargs"]["num_epochs"]
        hint, options = settings.get("stopper"), settings.get("stopper_kwargs", {})
        if hint is None and self.has_validation:
            hint = ValidationStopper if isinstance(loop, EpochLoop) else EarlyStopper
            # A warm start gains most as its rate decays, so it is not cut short.
            patience = 2 if stage.name == "updater" else epochs if stage.continues else 4
            checks = {"frequency": max(1, epochs // 10), "patience": patience, "relative_delta": 0}
            own = {"last_epoch": epochs} if hint is ValidationStopper else {"metric": "mrr"}
            options = {**checks, **own, **options}
        if isinstance(hint, str):
            look_up(stopper_resolver, "stopper", hint)
        splits = {"training_triples_factory": self.training, "evaluation_triples_factory": self.validation}
        return stopper_resolver.make(
            hint, options, model=stage.model, evaluator=self.evaluator, result_tracker=self.tracker, **splits
        )

    def _settle(self, stage: Stage, warm: WarmStart) -> None:
        """Fit the new entities and relations to their own triples, while all else stays."""
        if not len(triples := warm.new_triples):
            return
        fresh = self.planned(stage)
        # At most the work of one epoch over the whole graph.
        epochs = max(1, min(SETTLING_EPOCHS, self.training.num_triples // len(triples)))
        settings = with_schedule(merge(fresh, {"training_kwargs": {"num_epochs": epochs}}))
        loop = self._call(api._handle_training_loop, settings, model_instance=stage.model, training=self.training)
        loop.train(
            self.training.clone_and_exchange_triples(triples),
            num_epochs=epochs,
            batch_size=min(fresh["training_kwargs"].get("batch_size") or 256, max(32, len(triples) // 4)),
            callbacks=[KeepOld(stage.model, warm.new_rows)],
            continue_training=True,
            use_tqdm=False,
        )

    def _train_stage(self, stage: Stage) -> None:
        settings, resumes = stage.settings, self._resumed is not None
        if not settings["training_kwargs"]["num_epochs"]:
            logger.info("An epoch with the updater would cost more than the first stage did, so it stays the identity.")
            stage.best_epoch, stage.validation_mrr = 0, self.stages[0].validation_mrr
            return
        if isinstance(self.model, MixedSum):
            self.model.freeze_base(stage.name == "curved")
        stage.model.loss = loss_resolver.make(settings.get("loss"), settings.get("loss_kwargs")).to(self.device)
        if self.warm is not None and stage.name != "updater" and not resumes:
            self._settle(stage, self.warm)
        kind = with_our_epochs(api.training_loop_resolver.lookup(settings["training_loop"]))
        self.loop = loop = self._call(
            api._handle_training_loop, settings, model_instance=stage.model, training=self.training, training_loop=kind
        )
        loop.on_start = self._restore if resumes else None
        self.stopper = stopper = self._stopper(stage, loop)
        options = dict(settings["training_kwargs"])
        if isinstance(loop, FusedTrainingLoop):
            options["continue_training"] = True
            if stage.continues and isinstance(stopper, EarlyStopper) and not resumes:
                stopper.should_stop(0)
                loop.best.update(stopper, 0)
                stage.mrr_before = stopper.best_metric
                if self.warm is not None and loop.n3 and stage.name != "updater":
                    shrink(loop.model)  # type: ignore[arg-type]
        callbacks = list(upgrade_to_sequence(options.get("callbacks") or []))
        arguments = list(upgrade_to_sequence(options.get("callbacks_kwargs") or [None] * len(callbacks)))
        options.update(
            callbacks=[*callbacks, History(stage, stopper, self._after_epoch)], callbacks_kwargs=[*arguments, None]
        )
        options = merge({"use_tqdm": settings.get("use_tqdm", True), "tqdm_kwargs": {"desc": stage.name}}, options)
        self.tracker.log_params(settings["training_kwargs"])
        loop.train(self.training, stopper=stopper, clear_optimizer=settings.get("clear_optimizer", True), **options)
        self._note_best(stage)
        if isinstance(self.model, MixedSum):
            self.model.freeze_base(False)

    def _after_epoch(self, stage: Stage) -> None:
        self.train_seconds = time.perf_counter() - self._started
        if self.on_progress is not None:
            self.on_progress()
        if self.on_epoch is not None:
            self.on_epoch(stage)

    def _note_best(self, stage: Stage) -> None:
        stage.best_epoch = getattr(self.stopper, "best_epoch", None)
        if isinstance(self.stopper, ValidationStopper):
            stage.validation_mrr = self.stopper.best_metric

    def describe(self) -> dict[str, Any]:
        """What was trained, in plain values."""
        model, last = self.model, self.stages[-1] if self.stages else Stage("", self.model)
        summary: dict[str, Any] = {
            "model": display_name(type(model)),
            "parameters": model.num_parameters,
            "seed": self.plan.seed,
            "device": str(self.device),
            "geometry": model.geometry() if isinstance(model, ScoreModel) else [],
            "extensions": model.extensions() if isinstance(model, ScoreModel) else [],
            "stages": [stage.summary() for stage in self.stages],
            "validation_mrr": max((self.vacancy_weights or self.curved_weights).values(), default=last.validation_mrr),
            "train_seconds": self.train_seconds,
        }
        if last.name == "updater" and last.validation_mrr is not None and last.mrr_before is not None:
            summary["updater_gain"] = last.validation_mrr - last.mrr_before
        for name, tried in (("curved_gain", self.curved_weights), ("vacancy_gain", self.vacancy_weights)):
            if tried:
                summary[name] = max(tried.values()) - tried[0.0]
        return summary

    def evaluate(self) -> MixedResult:
        """Rank the test split, once."""
        settings = self.settings
        on_test = settings.get("use_testing_data", True)
        count = (self.testing if on_test or self.validation is None else self.validation).num_triples
        metrics, seconds = self.evaluator.metric_result_cls({}), 0.0
        if count:
            splits = [self.training, *[self.validation] * (on_test and self.has_validation)]
            splits = splits if settings.get("filter_validation_when_testing", True) else splits[:1]
            options = {"use_tqdm": settings.get("use_tqdm", True), **self._evaluation}
            extra = options.pop("additional_filter_triples", [])
            known = [x.mapped_triples for x in splits] + ([extra] if torch.is_tensor(extra) else list(extra))
            if not on_test and not self.has_validation:
                raise InputError("use_testing_data=False needs validation triples")
            triples, start = (self.testing if on_test else self.validation).mapped_triples, time.perf_counter()
            metrics = self.evaluator.evaluate(self.model, triples, additional_filter_triples=known, **options)
            seconds = time.perf_counter() - start
            self.tracker.log_metrics(metrics.to_dict(), prefix="testing" if on_test else "validation")
        self.tracker.end_run()
        result = self.result()
        result.metric_results, result.evaluate_seconds = metrics, seconds
        counted = {"test_triples" if on_test else "validation_triples": count}
        result.summary = {**metrics_of(metrics), **counted, **result.summary}
        return result

    def result(self) -> MixedResult:
        """What has been trained, without metrics."""
        return MixedResult(
            random_seed=self.plan.seed,
            model=self.model,
            training=self.training,
            training_loop=self.loop,
            losses=[row["loss"] for stage in self.stages for row in stage.history],
            metric_results=self.evaluator.metric_result_cls({}),
            train_seconds=self.train_seconds,
            evaluate_seconds=0.0,
            stopper=self.stopper,
            configuration=self.tracker.get_configuration(),
            metadata=dict(self.settings.get("metadata", {})),
            graph=self.graph,
            stages=self.stages,
            summary=self.describe(),
        )
