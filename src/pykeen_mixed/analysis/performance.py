"""A run's metrics, beside the shape of each relation and by the degree of entities."""

import numpy as np
import pandas as pd

from pykeen_mixed.analysis.degrees import degree_range
from pykeen_mixed.analysis.relations import relation_measures
from pykeen_mixed.analysis.runs import NotApplicableError, once_per_run, training_degrees
from pykeen_mixed.prediction.assessment import Evaluation
from pykeen_mixed.prediction.predictor import Predictor


def held_out_split(run: Predictor) -> str | None:
    """``test``, or else ``valid``, if it has a triple that the model did not train on."""
    splits = (name for name in ("test", "valid") if (run.facts.splits(getattr(run.graph, name)) != "train").any())
    return next(splits, None)


@once_per_run
def evaluation_of(run: Predictor) -> Evaluation:
    """The ranks of the :func:`held_out_split`."""
    if (split := held_out_split(run)) is None:
        raise NotApplicableError("the run has no held-out triples to rank")
    return run.evaluate(split=split)


@once_per_run
def _measures(run: Predictor) -> pd.DataFrame:
    return relation_measures(run.graph)


def metrics_by_relation(run: Predictor) -> pd.DataFrame:
    """:func:`~pykeen_mixed.analysis.relations.relation_measures`, with metrics if the run has held-out triples.

    Those are ``queries``, ``mrr`` with its ``mrr_margin``, ``vectors_mrr``, ``baseline_mrr``, ``hits_at_1`` and
    ``hits_at_10`` over both sides, ``head_mrr`` and ``tail_mrr``.
    """
    if held_out_split(run) is None:
        return _measures(run).copy()
    sides = {side: rows.set_index("relation") for side, rows in evaluation_of(run).relations.groupby("side")}
    metrics = sides["both"][["queries", "mrr", "mrr_margin", "vectors_mrr", "baseline_mrr", "hits_at_1", "hits_at_10"]]
    table = _measures(run).join(metrics.assign(head_mrr=sides["head"]["mrr"], tail_mrr=sides["tail"]["mrr"]))
    return table.assign(queries=table["queries"].fillna(0).astype(int))


def metrics_by_degree(run: Predictor) -> pd.DataFrame:
    """``queries``, ``mrr`` and ``hits_at_10`` for training degrees of 0, 1, 2-3, 4-7 and so on.

    Each query counts once under the ``entity`` that is its ``answer``, and once under the one that is ``given``.
    """
    ranks, degrees = evaluation_of(run).ranks, pd.Series(training_degrees(run), index=run.graph.entities)
    ends, asks_head = [degrees.loc[ranks[role]].to_numpy() for role in ("head", "tail")], ranks["side"] == "head"
    queries = pd.concat(
        pd.DataFrame({"entity": name, "degree": np.where(asks_head, *pair), "rank": ranks["rank"].astype(float)})
        for name, pair in (("answer", ends), ("given", ends[::-1]))
    )
    queries = queries.assign(
        octave=np.frexp(queries["degree"].to_numpy())[1], mrr=1 / queries["rank"], hit=queries["rank"] <= 10
    )
    table = queries.groupby(["octave", "entity"], as_index=False).agg(
        queries=("mrr", "size"), mrr=("mrr", "mean"), hits_at_10=("hit", "mean")
    )
    table.insert(0, "degree", [degree_range(2**octave // 2) for octave in table.pop("octave")])
    return table
