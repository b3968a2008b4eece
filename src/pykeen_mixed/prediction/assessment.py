"""Filtered ranking metrics of a run: overall, for each side and for each relation."""

import os
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pykeen.constants import TARGET_TO_INDEX

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.graph.leaks import pair_keys
from pykeen_mixed.graph.readers.reading import as_path, read_triples
from pykeen_mixed.graph.readers.rows import ROLES
from pykeen_mixed.graph.sources import load_graph
from pykeen_mixed.prediction.labels import UNKNOWN, Vocabulary
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.ranking.ranker import Ranker
from pykeen_mixed.ranking.ranks import SIDES, rank_split
from pykeen_mixed.ranking.uncertainty import METRICS, measured


class Evaluation(NamedTuple):
    """Metrics of ranks, with ties at their mean."""

    overall: dict[str, Any]
    """The metrics, and counts of ``triples``, of those ``unseen`` in training and of those left out."""
    sides: pd.DataFrame
    relations: pd.DataFrame
    """A row for each relation and side, and for ``both`` sides."""
    ranks: pd.DataFrame
    """A row for each query. A triple with an unknown label has no rank, and counts as a miss."""

    def beside(self, **others: "Evaluation") -> "Evaluation":
        """With the figures of other rankers: under their name overall, and as ``NAME_mrr`` or ``NAME_rank``."""
        kept = (*METRICS, "intervals")
        return Evaluation(
            self.overall | {name: {key: x.overall[key] for key in kept} for name, x in others.items()},
            self.sides.assign(**{f"{name}_mrr": x.sides["mrr"] for name, x in others.items()}),
            self.relations.assign(**{f"{name}_mrr": x.relations["mrr"] for name, x in others.items()}),
            self.ranks.assign(**{f"{name}_rank": x.ranks["rank"] for name, x in others.items()}),
        )


def pairs_of(ranks: pd.DataFrame) -> np.ndarray:
    """A number for each query's two entities, whichever is the head. Queries that share them are not independent."""
    ends, labels = pd.factorize(pd.concat([ranks["head"], ranks["tail"]]))
    return pair_keys(ends.reshape(2, -1).T[:, [0, 0, 1]], len(labels))


def _grouped(ranks: pd.DataFrame, *names: str) -> pd.DataFrame:
    rows = []
    for key, group in ranks.assign(pair=pairs_of(ranks)).groupby(list(names)):
        found = measured(group["rank"].to_numpy(), group["pair"].to_numpy())
        half = max(abs(end - found["mrr"]) for end in found.pop("intervals")["mrr"])
        rows.append(
            {
                **dict(zip(names, key, strict=True)),
                "mrr": found.pop("mrr"),
                "mrr_margin": half,
                **found,
                "queries": len(group),
            }
        )
    return pd.DataFrame(rows)


def triples_to_rank(own: Graph, data: Any, split: str, **reading: Any) -> np.ndarray:
    """The labels ``(m, 3)`` of a file or a frame, or of one split of a folder, a data set or the run's own graph."""
    if split not in ("valid", "test"):
        raise InputError(f"split must be 'valid' or 'test', not {split!r}")
    if data is not None and (not isinstance(data, str | os.PathLike) or as_path(data).is_file()):
        return read_triples(data, **reading)
    graph = own if data is None else load_graph(data, **reading)
    if not len(triples := getattr(graph, split)):
        owner = "the run" if data is None else data
        raise InputError(f"{owner} has no {split} split; give a file of triples that the model did not train on")
    return graph.labelled(triples)


def assess(
    ranker: Ranker, facts: Facts, vocabulary: Vocabulary, labels: np.ndarray, candidates: list[str] | None
) -> Evaluation:
    """Rank both ends of the triples that the model did not train on, filtered by them and by every split."""
    ids = vocabulary.ids(labels)
    has_ids, splits = (ids != UNKNOWN).all(axis=1), np.full(len(ids), "", object)
    splits[has_ids] = facts.splits(ids[has_ids])
    if not (held_out := splits != "train").any():
        raise InputError("the model trained on every one of these triples, so they cannot test it; give others")
    labels, ids, has_ids = labels[held_out], ids[held_out], has_ids[held_out]
    allowed = None if candidates is None else vocabulary.entities.among(candidates)
    among = None if allowed is None else facts.tensor(allowed)
    graph, frames = facts.graph, []
    known = facts.index(graph.train, graph.valid, graph.test, graph.both_ways(ids[has_ids]))
    for side in SIDES:
        column, asked = TARGET_TO_INDEX[side], np.ones(len(ids), bool)
        if candidates is not None and allowed is not None:
            asked = np.isin(ids[:, column], allowed) | pd.Index(labels[:, column]).isin(candidates)
        ranks = np.full(len(ids), np.nan)
        if (rows := asked & has_ids).any():
            ranked = rank_split(ranker, facts.tensor(ids[rows]), known, [side], candidates=among)[side]
            ranks[rows] = ranked.realistic.cpu().numpy()
        frames.append(pd.DataFrame(labels, columns=ROLES).assign(**vocabulary.names(ids), side=side, rank=ranks)[asked])
    table = pd.concat(frames).sort_index(kind="stable")
    if not len(table):
        raise InputError("no head or tail of these triples is among the candidates; list the true answers too")
    rows = table.index.unique().to_numpy()
    counts = {
        "triples": len(rows),
        "unseen": int((~vocabulary.is_trained(ids[rows]).all(axis=1)).sum()),
        "unknown": int((~has_ids[rows]).sum()),
        "in_validation": int((splits[held_out][rows] == "valid").sum()),
        "trained_left_out": int((~held_out).sum()),
        "queries_left_out": 2 * len(ids) - len(table),
    }
    table = table.reset_index(drop=True)
    relations = _grouped(pd.concat([table.assign(side="both"), table]), "relation", "side")
    overall = {**measured(table["rank"].to_numpy(), pairs_of(table)), "queries": len(table), **counts}
    return Evaluation(overall, _grouped(table, "side"), relations, table)
