"""PyKEEN's rank-based evaluator on the fast path."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from pykeen.models import Model
from pykeen.typing import Target
from torch import Tensor
from tqdm.auto import tqdm

from pykeen_mixed.adapters.loops import OpenEvaluator
from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.edges import EdgeIndex
from pykeen_mixed.ranking.ranker import Ranker
from pykeen_mixed.ranking.ranks import rank_split


class FusedEvaluator(OpenEvaluator):
    """The metrics of :class:`pykeen.evaluation.RankBasedEvaluator` for any model, filtered through a sorted index.

    Models with a three-part score are ranked tile by tile, in memory that does not grow with the number of entities.
    A non-finite score raises :class:`~pykeen_mixed.errors.NonFiniteError`.
    """

    last_ranks: np.ndarray
    """Of the latest evaluation, side after side, with ties at their mean."""

    def evaluate(
        self, model: Model, mapped_triples: Tensor, *args: Any, additional_filter_triples: Any = None, **kwargs: Any
    ) -> Any:
        """As :meth:`pykeen.evaluation.Evaluator.evaluate`."""
        # The base class would merge them with a row-wise unique, which takes longer than our whole ranking.
        extra = (
            [additional_filter_triples] if isinstance(additional_filter_triples, Tensor) else additional_filter_triples
        )
        self._extra = list(extra or [])
        kwargs["additional_filter_triples"] = None if extra is None else mapped_triples[:0]
        try:
            return super().evaluate(model, mapped_triples, *args, **kwargs)
        finally:
            self._extra = []

    def rank(
        self,
        model: Model,
        mapped_triples: Tensor,
        batch_size: int | None,
        slice_size: int | None,
        device: torch.device,
        all_pos_triples: Tensor | None,
        targets: Collection[Target],
        tqdm_kwargs: Mapping[str, Any],
        restrict_entities_to: Collection[int] | None = None,
    ) -> Any:
        if not len(mapped_triples):
            raise InputError("there are no triples to evaluate")
        self.clear()
        ranker = Ranker(model.to(device), batch_size or self.batch_size, slice_size or self.slice_size, self.mode)
        known = None
        if all_pos_triples is not None:
            triples = torch.cat([x.to(device) for x in (all_pos_triples, *self._extra)])
            known = EdgeIndex(triples, ranker.num_entities, model.num_real_relations)
        candidates = None if restrict_entities_to is None else torch.tensor(list(restrict_entities_to), device=device)
        bar = {"desc": f"Ranking on {device}", "total": len(mapped_triples) * len(targets), "unit": "query"}
        with tqdm(**{**bar, "leave": False, **tqdm_kwargs}) as progress:
            sides = rank_split(ranker, mapped_triples, known, targets, candidates=candidates, progress=progress.update)
        self.last_ranks = torch.cat([x.realistic for x in sides.values()]).double().cpu().numpy()
        for target, ranks in sides.items():
            for kind, values in ranks.items():
                self.ranks[target, kind].append(values.cpu().numpy())
            self.num_candidates[target].append(ranks.number_of_options.cpu().numpy())
        self.num_entities = ranker.num_entities if candidates is None else len(candidates)
        return self.finalize()
