"""From a batch to its loss and gradients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from pykeen.regularizers import Regularizer
from torch import Tensor

from pykeen_mixed.adapters.tensors import tree_leaves, tree_map_only
from pykeen_mixed.memory import Chunks
from pykeen_mixed.models.scorer import Scorer
from pykeen_mixed.scoring.base import as_real
from pykeen_mixed.training.batches import Batch
from pykeen_mixed.training.objective import Gradients, Queries, Shared


def _leaf(x: Tensor, rows: slice = slice(None)) -> Tensor:
    return x.detach()[rows].requires_grad_(x.requires_grad)


def _trained(tree: Any) -> list[Tensor]:
    return [x for x in tree_leaves(tree) if x is not None and x.requires_grad and torch.is_grad_enabled()]


@dataclass
class Step:
    """Looks up a batch's rows once and evaluates the objective on them, in chunks of queries."""

    scorer: Scorer
    objective: Callable[[Queries, Shared, list[Tensor]], Gradients]
    regularizers: list[Regularizer]
    predicts_relations: bool
    averages: bool
    """Whether the loss is a mean over queries rather than a sum."""
    chunks: Chunks

    def _look_up(self, batch: Batch) -> tuple[Queries, Shared]:
        scorer, size = self.scorer, len(batch.triples)
        h, r, t = batch.triples.unbind(dim=1)
        for updater in scorer.updaters:
            updater.hide(h, r, t if batch.labels is None else None)
            if batch.labels is not None and batch.labels.shape[1] == 2:
                updater.hide(None, r, t)
        if batch.negatives is None:
            candidates = scorer.entities(None)
            ids = torch.arange(candidates[0].shape[1], device=h.device)
            heads, tails = zip(*(x.split(size) for x in scorer.entities(torch.cat([h, t]).unsqueeze(1))), strict=True)
        else:
            ids, rows = batch.negatives, scorer.entities(torch.cat([h, t, batch.negatives]).unsqueeze(1))
            heads, tails, others = zip(*(x.split([size, size, len(ids)]) for x in rows), strict=True)
            candidates = tuple(x.transpose(0, 1) for x in others)
        r = r.unsqueeze(1)
        every = as_real(scorer.relation_tables[0]()) if self.predicts_relations else None
        queries = Queries(batch.triples, heads, scorer.relations(r), tails, scorer.loop_bias(r), batch.labels)
        return queries, Shared(ids, candidates, every)

    def __call__(self, batch: Batch) -> Tensor:
        """The detached loss. If gradients are enabled, they are added to the parameters."""
        queries, shared = self._look_up(batch)
        penalties = [regularizer.pop_regularization_term().sum() for regularizer in self.regularizers]
        # The objective differentiates detached rows, so the look-up, and an updater behind it, run backwards once.
        shared_leaves = tree_map_only(Tensor, _leaf, shared)
        weights = _trained(list(self.scorer.score.parameters()))
        common, common_leaves = _trained(shared) + weights, _trained(shared_leaves) + weights
        losses, by_part = [], []
        summed: list[Any] = [None] * len(common)

        def gradients(rows: slice) -> Gradients:
            part = tree_map_only(Tensor, partial(_leaf, rows=rows), queries)
            result = self.objective(part, shared_leaves, common_leaves + _trained(part))
            share = len(part.triples) / len(batch.triples) if self.averages else 1
            return result if share == 1 else tree_map_only(Tensor, partial(torch.mul, other=share), result)

        for loss, grads in self.chunks.map(gradients, len(batch.triples)):
            losses.append(loss)
            summed = [new if old is None else old + new for old, new in zip(summed, grads, strict=False)]
            by_part.append(grads[len(common) :])
        own = [
            parts[0] if len(parts) == 1 or parts[0] is None else torch.cat(parts)
            for parts in zip(*by_part, strict=True)
        ]
        pairs = [pair for pair in zip(common + _trained(queries), summed + own, strict=True) if pair[1] is not None]
        pairs += [(penalty, None) for penalty in _trained(penalties)]
        if pairs:
            torch.autograd.backward(*zip(*pairs, strict=True))
        return torch.stack(losses + penalties).detach().sum()
