"""Metrics of ranks with their 95% intervals, and the baseline of ranking by frequency."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pykeen.models import Model
from pykeen.typing import Target
from scipy.special import stdtrit
from torch import Tensor

from pykeen_mixed.graph.edges import EdgeIndex
from pykeen_mixed.graph.leaks import pair_keys
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.ranking.ranker import RowRanker
from pykeen_mixed.ranking.ranks import rank_split, reciprocal_ranks

METRICS = ("mrr", "hits_at_1", "hits_at_3", "hits_at_10", "mean_rank")


class Frequency(RowRanker):
    """Ranks an entity by how often it fills the query's place in training, whatever the query's own entity."""

    def __init__(self, model: Model, facts: Facts) -> None:
        super().__init__(model)
        self.facts = facts

    def scores(self, queries: Tensor) -> Tensor:
        kinds, rows = queries[:, 1].unique(return_inverse=True)
        return self.facts.tensor(self.facts.habits.sizes(kinds.cpu().numpy() ^ 1)).float()[rows]


def per_query(ranks: np.ndarray) -> dict[str, np.ndarray]:
    """The values whose means are the metrics. A rank of NaN is a miss, and has no part in the mean rank."""
    return dict(zip(METRICS, (np.nan_to_num(1 / ranks), *(1.0 * (ranks <= k) for k in (1, 3, 10)), ranks), strict=True))


def margin(values: np.ndarray, groups: np.ndarray | None = None) -> float:
    """Half the 95% interval of a mean. Values of one group, such as the two ends of a triple, count as one draw."""
    counted = ~np.isnan(values)
    draws = np.arange(counted.sum()) if groups is None else np.unique(groups[counted], return_inverse=True)[1]
    if (size := draws.max(initial=-1) + 1) < 2:
        return np.inf
    sums = np.bincount(draws, values[counted] - values[counted].mean())
    return float(stdtrit(size - 1, 0.975) * np.sqrt(sums @ sums * size / (size - 1)) / counted.sum())


def measured(ranks: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """The metrics, and under ``intervals`` the two ends of each."""
    found: dict[str, Any] = {}
    intervals, draws = {}, len(np.unique(groups))
    for name, values in per_query(ranks).items():
        found[name] = mean = float(np.nanmean(values)) if not np.isnan(values).all() else np.nan
        half, (low, high) = margin(values, groups), (1, np.inf) if name == "mean_rank" else (0, 1)
        if high == 1 and mean in (0, 1):  # no spread says nothing of a rare event: the rule of three
            half = 3 / draws
        intervals[name] = [
            max(low, mean - half),
            min(high, mean + half) if np.isfinite(min(high, mean + half)) else None,
        ]
    return found | {"intervals": intervals}


def gain_beyond_noise(after: np.ndarray, before: np.ndarray, groups: np.ndarray | None = None) -> float:
    """The mean difference of paired values, or 0 if its interval holds 0."""
    gain = float(np.mean(after - before))
    return gain if abs(gain) > margin(after - before, groups) else 0.0


def summarised(
    model: Model, facts: Facts, triples: Tensor, known: EdgeIndex, sides: Sequence[Target], ranks: list[np.ndarray]
) -> dict[str, Any]:
    """The figures of a summary, from the ranks of the model and then, if there is one, those of its re-ranker."""
    groups = np.tile(pair_keys(triples.cpu().numpy(), len(facts.graph.entities)), len(sides))
    baseline = 1 / reciprocal_ranks(rank_split(Frequency(model, facts), triples, known, sides))
    found = measured(ranks[-1], groups) | {
        "vectors": measured(ranks[0], groups),
        "baseline": measured(baseline.flatten().cpu().numpy(), groups),
    }
    return found | ({"rerank_gain": gain_beyond_noise(1 / ranks[1], 1 / ranks[0], groups)} if ranks[1:] else {})
