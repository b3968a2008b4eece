"""Paired differences between runs on the same test triples."""

import os
from typing import Any

import numpy as np
import pandas as pd

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers.rows import ROLES
from pykeen_mixed.prediction.assessment import pairs_of
from pykeen_mixed.prediction.predictor import Predictor, load
from pykeen_mixed.ranking.uncertainty import margin, per_query
from pykeen_mixed.runs.folder import read_graph


def compare(*runs: Any, device: Any = None) -> pd.DataFrame:
    """How each run differs from the first, query by query, with 95% intervals.

    There is a row for each run and metric. ``vectors_mrr`` is the MRR without re-ranking. The ``verdict`` is
    ``better``, ``worse``, or ``within noise`` where the interval holds 0. It covers the choice of test triples, and
    not that of the seed.

    :param runs: folders, loaded runs or pipeline results.
    """
    if len(runs) < 2:
        raise InputError("give at least two runs to compare")
    saved = [isinstance(x, str | os.PathLike) for x in runs]
    names = [
        os.fspath(x) if is_saved else f"run {i}" for i, (x, is_saved) in enumerate(zip(runs, saved, strict=True), 1)
    ]
    given: list[Any] = [
        x if is_saved or isinstance(x, Predictor) else Predictor.of(x) for x, is_saved in zip(runs, saved, strict=True)
    ]
    graphs = [read_graph(x) if is_saved else x.graph for x, is_saved in zip(given, saved, strict=True)]
    tests = [set(map(tuple, graph.labelled(graph.test))) for graph in graphs]
    for name, test in zip(names, tests, strict=True):
        if not test:
            raise InputError(f"{name} has no test triples, so it cannot be compared")
        if test != tests[0]:
            raise InputError(
                f"{name} and {names[0]} have other test triples ({len(test & tests[0]):,} of {len(test):,} shared); "
                "train both on the same data with the same --split-seed"
            )
    rows, first = [], None
    for name, run, is_saved in zip(names, given, saved, strict=True):
        ranks = (load(run, device) if is_saved else run).evaluate().ranks.sort_values([*ROLES, "side"])
        values = per_query(ranks["rank"].to_numpy()) | {"vectors_mrr": 1 / ranks["vectors_rank"].to_numpy()}
        first = first or values
        if len(ranks) != len(first["mrr"]):
            raise InputError(f"{name} or {names[0]} trained on some of the test triples, so they cannot be compared")
        for metric, own in values.items():
            row: dict[str, Any] = {"run": name, "metric": metric, "value": own.mean()}
            if values is not first:
                gain, half = (own - first[metric]).mean(), margin(own - first[metric], pairs_of(ranks))
                verdict = (
                    "within noise"
                    if abs(gain) <= half
                    else "better"
                    if (gain > 0) != (metric == "mean_rank")
                    else "worse"
                )
                row |= {"difference": gain, "low": gain - half, "high": gain + half, "verdict": verdict}
            rows.append(row)
    return pd.DataFrame(rows).replace([np.inf, -np.inf], np.nan).fillna({"verdict": ""})
