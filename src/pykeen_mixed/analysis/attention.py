"""The edges that M2GNN's entities attend to."""

import numpy as np
import pandas as pd

from pykeen_mixed.analysis.runs import Chosen, NotApplicableError, choose_entities
from pykeen_mixed.models.scorer import scorer_of
from pykeen_mixed.nn.updater import GraphUpdaterRepresentation
from pykeen_mixed.prediction.predictor import Predictor


def _updater(run: Predictor) -> GraphUpdaterRepresentation:
    scorer = scorer_of(run.model.eval())
    if scorer is None or not scorer.updaters or scorer.updaters[0].components[0].first.logit is None:
        raise NotApplicableError(f"{type(run.model).__name__} has no attention; M2GNN has")
    return scorer.updaters[0]


def attention_matters(run: Predictor) -> bool:
    """False while every gate of the updater is closed, as it is when validation preferred the embeddings alone."""
    return any(part.gate.item() for part in _updater(run).components)


def attention_of(run: Predictor, entities: Chosen = None) -> pd.DataFrame:
    """A row for each training edge of these entities, by default the three largest, with the most attended first.

    ``role`` says whether ``entity`` is the edge's head or tail, and ``other`` is its other end. ``first_layer`` and
    ``second_layer`` are means over components and heads, and ``attention`` is their mean. Each sums to 1 per entity.
    """
    updater, graph, tables = _updater(run), run.graph, []
    for entity in choose_entities(run, entities, 3):
        relations, others, weights = (x.cpu().numpy() for x in updater.attention(int(entity)))
        first, second = weights.mean(axis=(1, 3), dtype=float).T
        columns = {
            "entity": graph.entities[entity],
            "role": np.where(relations % 2, "tail", "head"),
            "relation": graph.relations[relations // 2],
            "other": graph.entities[others],
            **({} if graph.names is None else {"entity_name": graph.names[entity], "other_name": graph.names[others]}),
            "first_layer": first,
            "second_layer": second,
            "attention": (first + second) / 2,
        }
        tables.append(pd.DataFrame(columns).sort_values("attention", ascending=False, kind="stable"))
    return pd.concat(tables, ignore_index=True)
