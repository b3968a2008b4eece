"""PyKEEN's own batches and steps inside our epochs, for models that the fused loop cannot train."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from pykeen.training import TrainingLoop
from pykeen.training.callbacks import MultiTrainingCallback, OptimizerTrainingCallback, TrainingCallback
from pykeen.training.training_loop import NonFiniteLossError, SubBatchingNotSupportedError
from pykeen.triples import CoreTriplesFactory
from pykeen.utils import get_batchnorm_modules

from pykeen_mixed.adapters.loops import has_stock_epochs
from pykeen_mixed.errors import InputError
from pykeen_mixed.models.scorer import forget_encodings
from pykeen_mixed.training.epochs import Epoch, EpochLoop


class _EncodeAgain(TrainingCallback):
    """The backward pass of a sub-batch frees the graph of a cached encoding."""

    def on_batch(self, epoch: int, batch: Any, batch_loss: float, **kwargs: Any) -> None:
        forget_encodings(self.model)


class _StockSteps(EpochLoop):
    def _sizes(self, triples_factory: CoreTriplesFactory, options: Mapping[str, Any]) -> tuple[int, Any, Any]:
        """The sizes of a batch, a sub-batch and a slice, from PyKEEN's searches wherever its own loop runs them."""
        batch, fits = options.get("batch_size"), False
        searches = self.automatic_memory_optimization
        if batch is None and searches and self.device.type != "cpu":
            batch, fits = self.batch_size_search(triples_factory=triples_factory)
        elif batch is None:
            batch, fits = 256, True
        if searches and not (fits or options.get("only_size_probing") or options.get("continue_training")):
            sampler = options.get("sampler")
            return batch, *self.sub_batch_and_slice(batch_size=batch, sampler=sampler, triples_factory=triples_factory)
        return batch, options.get("sub_batch_size"), options.get("slice_size")

    @contextmanager
    def _prepared(
        self, triples_factory: CoreTriplesFactory, callbacks: MultiTrainingCallback, options: Mapping[str, Any]
    ) -> Iterator[Epoch]:
        size, sub_batch_size, slice_size = self._sizes(triples_factory, options)
        normalizes, probing = bool(get_batchnorm_modules(self.model)), bool(options.get("only_size_probing"))
        if normalizes and sub_batch_size not in (None, size):
            raise SubBatchingNotSupportedError(self.model)
        if normalizes and min(size, triples_factory.num_triples * (1 + self.model.use_inverse_triples)) == 1:
            raise InputError(f"{type(self.model).__name__} has batch norm, which needs batches of at least 2 triples")
        self._begin(options)
        loading = {
            "batch_size": size,
            "num_workers": options.get("num_workers") or 0,
            "pin_memory": options.get("pin_memory", True) and self.device.type != "cpu",
            "shuffle": True,
            "sampler": options.get("sampler"),
        }
        drop_last = normalizes if options.get("drop_last") is None else options["drop_last"]
        batches = self.batches_of(triples_factory, drop_last=drop_last, **loading)
        if not len(batches):  # the only batch is short
            batches = self.batches_of(triples_factory, drop_last=False, **loading)
        callbacks.register_callback(OptimizerTrainingCallback(only_size_probing=probing))
        if sub_batch_size not in (None, size):
            callbacks.register_callback(_EncodeAgain())
        smoothing = options.get("label_smoothing", 0.0)

        def train_epoch(epoch: int) -> float:
            try:
                return self.train_epoch(batches, callbacks, sub_batch_size, smoothing, slice_size, epoch, probing)
            except NonFiniteLossError:
                raise self._diverged("the loss", epoch) from None

        if probing:
            self.model.train()
            train_epoch(1)
        yield train_epoch


@cache
def with_our_epochs(loop: type[TrainingLoop]) -> type[TrainingLoop]:
    """A loop class that resumes and keeps its best weights as the fused one does, unless it runs epochs its own way."""
    return type(loop.__name__, (_StockSteps, loop), {}) if has_stock_epochs(loop) else loop
