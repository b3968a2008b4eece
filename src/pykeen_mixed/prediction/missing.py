"""The most likely missing facts, in one pass over the queries and in bounded memory."""

from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from pykeen_mixed.prediction.calibration import answer_counts, features
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.ranking.ranker import Ranker

SHORTLIST = 5000
"""The fewest triples that are scored from both sides. There are at least four for each one asked for."""


@torch.inference_mode()
def _shortlist(
    ranker: Ranker, facts: Facts, weights: list[float], ids: tuple[np.ndarray, ...], size: int, progress: bool
) -> np.ndarray:
    """The unknown triples with the best log-odds as answers for their tail."""
    heads, relations, tails = map(facts.tensor, ids)
    barred = torch.ones(ranker.num_entities, dtype=torch.bool, device=ranker.device).index_fill(0, tails, False)
    barred = barred.nonzero()[:, 0]
    slope = max(weights[0], 1e-3)  # a model that learned nothing may fit a negative one
    best, odds, floor = heads.new_empty(0, 3), torch.empty(0, device=ranker.device), -torch.inf
    with tqdm(total=len(heads) * len(relations), desc="Searching", unit="query", disable=not progress) as bar:
        for relation in relations:
            queries = torch.stack([heads, 2 * relation.expand_as(heads), heads], dim=1)
            # A log-probability is at most 0, so no answer's log-odds exceed the offset of its query.
            offsets = answer_counts(facts, queries) @ odds.new_tensor(weights[1:3]).float()
            offsets, order = offsets.sort(descending=True, stable=True)
            for rows, offset in zip(order.split(ranker.chunks.size), offsets.split(ranker.chunks.size), strict=True):
                bar.update(len(rows))
                if offset[0] <= floor:
                    continue
                batch = queries[rows]
                scores = ranker.scores(batch)
                shift = offset - slope * scores.logsumexp(dim=1)
                scores[facts.known.answers(batch)] = -torch.inf
                scores.index_fill_(1, barred, -torch.inf)
                if not facts.has_loops[int(relation)]:
                    scores.scatter_(1, batch[:, :1], -torch.inf)
                live = (slope * scores.amax(dim=1) + shift > floor).nonzero()[:, 0]
                values = (slope * scores[live] + shift[live].unsqueeze(1)).flatten()
                values, places = values.topk(min(size, int((values > floor).sum())), sorted=False)
                found = batch[live[places // scores.shape[1]]]
                found[:, 1], found[:, 2] = relation, places % scores.shape[1]
                odds, kept = torch.cat([odds, values]).topk(min(size, len(odds) + len(values)))
                best = torch.cat([best, found])[kept]
                floor = odds[-1].item() if len(odds) == size else floor
    return best.cpu().numpy()


def most_likely(
    ranker: Ranker, facts: Facts, calibration: dict[str, Any], ids: tuple[np.ndarray, ...], top: int, progress: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The best triples in no split and their features, among the given heads, relations and tails."""
    triples = _shortlist(ranker, facts, calibration["shortlist"], ids, max(SHORTLIST, 4 * top), progress)
    x = features(ranker, facts, triples)
    order = np.argsort(-(x @ calibration["ranking"]), kind="stable")[:top]
    return triples[order], x[order]
