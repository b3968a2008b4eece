"""What happens between epochs: schedule, validation, best weights and checkpoints."""

import copy
import hashlib
import time
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from pykeen.stoppers import Stopper
from pykeen.training.callbacks import (
    GradientAbsClippingTrainingCallback,
    GradientNormClippingTrainingCallback,
    MultiTrainingCallback,
)
from pykeen.training.training_loop import NonFiniteLossError
from pykeen.triples import CoreTriplesFactory
from tqdm.auto import tqdm

from pykeen_mixed.adapters.loops import OpenLoop, restore
from pykeen_mixed.adapters.tensors import tree_map_only
from pykeen_mixed.errors import InputError, MixedError
from pykeen_mixed.models.scorer import explain_non_finite, forget_encodings
from pykeen_mixed.training.best import BestWeights

Epoch = Callable[[int], float]
"""Trains the epoch with this number and returns its mean loss."""


class DivergedError(NonFiniteLossError, MixedError):
    """The loss of an epoch, or a weight after it, is NaN or infinite."""


class EpochLoop(OpenLoop):
    """Runs the epochs of a subclass. Unlike PyKEEN, it keeps the optimiser as given, and ends on the best weights."""

    on_start: Callable[[], None] | None = None
    """Called once after any reset and before the first epoch, which is where a saved state is put back."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        schedule = {} if self.lr_scheduler is None else copy.deepcopy(self.lr_scheduler.state_dict())
        self._start = [group["lr"] for group in self.optimizer.param_groups], schedule
        self.best = BestWeights(self.model)

    @abstractmethod
    def _prepared(
        self, triples_factory: CoreTriplesFactory, callbacks: MultiTrainingCallback, options: Mapping[str, Any]
    ) -> AbstractContextManager[Epoch]:
        """Make the batches and the step for the arguments of :meth:`train`. It calls :meth:`_begin`."""

    def _setup(self) -> tuple[Any, ...]:
        return self.model, type(self.optimizer).__name__

    @property
    def checksum(self) -> str:
        """What a checkpoint must share with this loop. The learning rate is left out, as a scheduler changes it."""
        return hashlib.sha256(repr(self._setup()).encode()).hexdigest()

    def state_dict(self, stopper: Stopper) -> dict[str, Any]:
        """All but the model's weights that the next epoch depends on, as plain values and tensors."""
        return {
            "losses": self.losses_per_epochs,
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.lr_scheduler and self.lr_scheduler.state_dict(),
            "stopper": dict(stopper.get_summary_dict()),
            "best": [self.best.epoch, self.best.state],
            "random": {"cpu": torch.get_rng_state()}
            | ({"cuda": torch.cuda.get_rng_state(self.device)} if self.device.type == "cuda" else {}),
        }

    def load_state_dict(self, state: Mapping[str, Any], stopper: Stopper) -> None:
        """Go on from a :meth:`state_dict`, whose tensors are copied."""
        self.losses_per_epochs = list(state["losses"])
        self.position = len(state["losses"]), state["stopper"].get("stopped", False)
        saved = tree_map_only(torch.Tensor, torch.clone, state["optimizer"])
        for old, new in zip(saved["param_groups"], self.optimizer.param_groups, strict=True):
            old["fused"] = new.get("fused")  # it depends on the device
        self.optimizer.load_state_dict(saved)
        if self.lr_scheduler is not None:
            self.lr_scheduler.load_state_dict(state["scheduler"])
        if state["stopper"]:
            restore(stopper, state["stopper"])
        self.best.epoch, self.best.state = tree_map_only(torch.Tensor, torch.clone, state["best"])
        torch.set_rng_state(state["random"]["cpu"].clone())
        if self.device.type == "cuda" and "cuda" in state["random"]:
            torch.cuda.set_rng_state(state["random"]["cuda"].clone(), self.device)

    def _begin(self, options: Mapping[str, Any]) -> None:
        """Reset the model and the optimiser, unless the training continues."""
        if options.get("continue_training"):
            return
        self.model.reset_parameters_()
        self.losses_per_epochs, self.position, self.best = [], (0, False), BestWeights(self.model)
        rates, schedule = self._start
        if self.lr_scheduler is not None:
            self.lr_scheduler.load_state_dict(copy.deepcopy(schedule))
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
            for weight in group["params"]:
                if isinstance(self.optimizer, torch.optim.Adagrad):  # it makes its state once, when it is built
                    self.optimizer.state[weight]["sum"].fill_(group["initial_accumulator_value"])
                    self.optimizer.state[weight]["step"].zero_()
                else:
                    self.optimizer.state.pop(weight, None)

    def _callbacks(self, options: Mapping[str, Any]) -> MultiTrainingCallback:
        callbacks = MultiTrainingCallback(options.get("callbacks"), options.get("callbacks_kwargs"))
        if (norm := options.get("gradient_clipping_max_norm")) is not None:
            kind = options.get("gradient_clipping_norm_type")
            callbacks.register_callback(GradientNormClippingTrainingCallback(norm, kind))
        if (value := options.get("gradient_clipping_max_abs_value")) is not None:
            callbacks.register_callback(GradientAbsClippingTrainingCallback(value))
        callbacks.register_training_loop(self)
        return callbacks

    def _diverged(self, what: str, epoch: int) -> DivergedError:
        return DivergedError(f"{what} is not finite in epoch {epoch}: {explain_non_finite(self.model)}")

    def run(
        self, triples_factory: CoreTriplesFactory, num_epochs: int = 1, stopper: Stopper | None = None, **options: Any
    ) -> list[float] | None:
        if self.optimizer is None:
            raise InputError("the optimizer was cleared after the last run; pass clear_optimizer=False to that run")
        if triples_factory.create_inverse_triples != self.model.use_inverse_triples:
            raise InputError("the model and the triples disagree on inverse triples; set create_inverse_triples alike")
        callbacks = self._callbacks(options)
        with self._prepared(triples_factory, callbacks, {**options, "num_epochs": num_epochs}) as train_epoch:
            if options.get("only_size_probing"):
                return None
            if self.on_start is not None:
                self.on_start()
                self.on_start = None
            bar = {"desc": f"Training on {self.device}", "unit": "epoch", "disable": not options.get("use_tqdm", True)}
            done, stopped = self.position
            epochs = tqdm(
                () if stopped else range(done + 1, num_epochs + 1),
                **{**bar, "initial": done, "total": num_epochs, **(options.get("tqdm_kwargs") or {})},
            )
            with epochs, self.best.watching(stopper, options):
                self._run_epochs(epochs, train_epoch, callbacks, stopper, triples_factory, options)
        # No loss has seen the last step.
        if not all(x.sum().isfinite() or x.isfinite().all() for x in self.model.parameters()):
            raise self._diverged("the last step", self.position[0])
        callbacks.post_train(losses=self.losses_per_epochs)
        return self.losses_per_epochs

    def _run_epochs(
        self,
        epochs: tqdm,
        train_epoch: Epoch,
        callbacks: MultiTrainingCallback,
        stopper: Stopper | None,
        triples_factory: CoreTriplesFactory,
        options: Mapping[str, Any],
    ) -> None:
        def save(path: Path) -> None:
            self.save_checkpoint(path, stopper, self.best.write(options), triples_factory)

        saved_at, status = time.monotonic(), {}
        for epoch in epochs:
            forget_encodings(self.model.train())
            try:
                loss = train_epoch(epoch)
            except (MemoryError, RuntimeError):
                if options.get("checkpoint_on_failure_file_path"):
                    save(options["checkpoint_on_failure_file_path"])
                raise
            self.position = epoch, self.position[1]
            self.losses_per_epochs.append(loss)
            self.result_tracker.log_metrics({"loss": loss}, step=epoch)
            if isinstance(self.lr_scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau):
                self.lr_scheduler.step(loss)
            elif self.lr_scheduler is not None:
                self.lr_scheduler.step()
            if stopper is not None and stopper.should_evaluate(epoch):
                self.position = epoch, stopper.should_stop(epoch) or self.position[1]
                self.best.update(stopper, epoch)
                if results := getattr(stopper, "results", None):
                    status["validation"] = f"{results[-1]:.4f}"
            callbacks.post_epoch(epoch=epoch, epoch_loss=loss)
            epochs.set_postfix({"loss": f"{loss:.4g}", **status}, refresh=False)
            last = self.position[1] or epoch == epochs.total
            if options.get("save_checkpoints") and (
                last or (time.monotonic() - saved_at) // 60 >= options["checkpoint_frequency"]
            ):
                save(options["checkpoint_path"])
                saved_at = time.monotonic()
            if self.position[1]:
                break
