"""Early stopping on the MRR of a sample of the validation triples."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from pykeen.models import Model
from pykeen.stoppers import EarlyStopper
from pykeen.triples import CoreTriplesFactory
from pykeen.typing import Target

from pykeen_mixed.adapters.loops import report
from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.edges import EdgeIndex
from pykeen_mixed.ranking.ranker import Ranker
from pykeen_mixed.ranking.ranks import SIDES, rank_split, reciprocal_ranks

_FEWEST, _MOST_SCORES = 300, 5 * 10**8


class Validation:
    """The MRR of at most ``max_triples`` validation triples, filtered by the training and validation splits.

    Each is ranked among all entities, so from about 170,000 of those the sample shrinks, down to 300 triples.
    """

    each: torch.Tensor
    """The mean reciprocal rank of each triple, at the latest call."""

    def __init__(
        self,
        training: CoreTriplesFactory,
        validation: CoreTriplesFactory,
        device: torch.device,
        max_triples: int,
        sides: Sequence[Target] = SIDES,
    ) -> None:
        max_triples = min(max_triples, max(_FEWEST, _MOST_SCORES // training.num_entities))
        sample = torch.randperm(validation.num_triples, generator=torch.Generator().manual_seed(0))[:max_triples]
        self.triples = validation.mapped_triples[sample].to(device)
        self.factories, self.sides = (training, validation), sides
        self.known = self._index()

    def _index(self, *others: torch.Tensor) -> EdgeIndex:
        triples, sizes = torch.cat([*(x.mapped_triples for x in self.factories), *others]), self.factories[0]
        return EdgeIndex(triples.to(self.triples.device), sizes.num_entities, sizes.real_num_relations)

    def __call__(self, model: Model, testing: CoreTriplesFactory | None = None) -> float:
        """With ``testing`` in the filter too, the figure compares with the test MRR, and must choose nothing."""
        known = self.known if testing is None else self._index(testing.mapped_triples)
        self.each = reciprocal_ranks(rank_split(Ranker(model), self.triples, known, self.sides)).mean(dim=0).cpu()
        return self.each.mean().item()


@dataclass
class ValidationStopper(EarlyStopper):
    """PyKEEN's early stopper on :class:`Validation`. It writes no file: our loops keep the best weights.

    :param max_triples: the most validation triples to rank at each check.
    :param last_epoch: an epoch to check whatever the frequency, so that the last ones are not lost.
    :param sides: the ends to rank.
    """

    frequency: int = 5
    patience: int = 3
    metric: str = "both.realistic.inverse_harmonic_mean_rank"
    relative_delta: float = 0.0
    max_triples: int = 3000
    last_epoch: int | None = None
    sides: Sequence[Target] = SIDES

    def __post_init__(self) -> None:
        self.best_model_path = Path(os.devnull)  # or PyKEEN would announce a file that nothing writes
        super().__post_init__()
        if self.evaluation_triples_factory is None or not self.evaluation_triples_factory.num_triples:
            raise InputError("stopping on validation needs validation triples; pass some, or stopper='nop'")
        if self.metric != ValidationStopper.metric:
            raise InputError(f"this stopper watches the MRR; for {self.metric!r} use stopper='early'")
        self.best_model_path = None
        self.validation = Validation(
            self.training_triples_factory,
            self.evaluation_triples_factory,
            self.model.device,
            self.max_triples,
            self.sides,
        )

    def should_evaluate(self, epoch: int) -> bool:
        return epoch == self.last_epoch or super().should_evaluate(epoch)

    def should_stop(self, epoch: int) -> bool:
        result = self.validation(self.model)
        self.results.append(result)
        if self.result_tracker is not None:
            self.result_tracker.log_metrics({self.metric: result}, step=epoch, prefix="validation")
        for callback in self.result_callbacks:
            callback(self, result, epoch)
        self.stopped = report(self, result, epoch)
        for callback in self.stopped_callbacks if self.stopped else self.continue_callbacks:
            callback(self, result, epoch)
        return self.stopped
