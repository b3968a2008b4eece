"""The hooks of PyKEEN's training loops, stoppers and evaluators."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from pykeen.evaluation import RankBasedEvaluator
from pykeen.stoppers import EarlyStopper, Stopper
from pykeen.training import TrainingLoop


class OpenLoop(TrainingLoop):
    """A loop that replaces all that ``train`` does once it has loaded a checkpoint."""

    @abstractmethod
    def run(self, triples_factory: Any, **options: Any) -> list[float] | None:
        """Train with the arguments of ``train``, and return the losses."""

    def _train(self, triples_factory: Any, **options: Any) -> list[float] | None:  # type: ignore[override]
        return self.run(triples_factory, **options)

    @property
    def position(self) -> tuple[int, bool]:
        """The last finished epoch, and whether the stopper has fired."""
        return self._epoch, self._should_stop

    @position.setter
    def position(self, value: tuple[int, bool]) -> None:
        self._epoch, self._should_stop = value

    def save_checkpoint(self, *arguments: Any) -> None:
        """Write PyKEEN's checkpoint, given its path, the stopper, the best weights' file and the triples."""
        self._save_state(*arguments)

    def batches_of(self, triples_factory: Any, **options: Any) -> Any:
        """The data loader of the next class in line."""
        return super()._create_training_data_loader(triples_factory, **options)  # type: ignore[safe-super]

    def train_epoch(self, *arguments: Any, **options: Any) -> float:
        """The epoch of the next class in line."""
        return super()._train_epoch(*arguments, **options)

    # PyKEEN's validation-loss callback calls these two.

    def _create_training_data_loader(self, triples_factory: Any, **options: Any) -> Any:
        return self.batches_of(triples_factory, **options)

    def _train_epoch(self, *arguments: Any, **options: Any) -> float:
        return self.train_epoch(*arguments, **options)


def has_stock_epochs(loop: type[TrainingLoop]) -> bool:
    """Whether a class of loop leaves what happens between epochs to PyKEEN."""
    return loop._train is TrainingLoop._train


def report(stopper: EarlyStopper, result: float, epoch: int) -> bool:
    """Give the stopper a result, and return whether its patience is spent."""
    return stopper._stopper.report_result(metric=result, epoch=epoch)


def restore(stopper: Stopper, summary: Mapping[str, Any]) -> None:
    """Undo ``get_summary_dict``."""
    stopper._write_from_summary_dict(**summary)


class OpenEvaluator(RankBasedEvaluator):
    """An evaluator that replaces all that ``evaluate`` does once it has checked its arguments."""

    @abstractmethod
    def rank(self, *arguments: Any, **options: Any) -> Any:
        """Rank the triples, and return the metrics."""

    def _evaluate_on_device(self, *arguments: Any, **options: Any) -> Any:
        return self.rank(*arguments, **options)
