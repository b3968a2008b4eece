"""What the held-out splits have that training lacks, and what training gives away."""

import numpy as np
import pandas as pd

from pykeen_mixed.analysis.triples import distinct_triples
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.graph.indexing import contains
from pykeen_mixed.graph.leaks import find_mirrors, find_twins


def split_measures(graph: Graph) -> pd.DataFrame:
    """Count, for ``train``, ``valid`` and ``test``, the sizes, the unseen entities and the leaks.

    ``unseen_entities`` are absent from training, and ``unseen_triples`` have such an entity or relation.
    ``repeated`` triples stand in an earlier split too. ``given_away`` ones have a twin in training under a duplicate
    or inverse relation, which for a symmetric relation is itself.
    """
    shape = (len(graph.entities), len(graph.relations), len(graph.entities))
    mirrors = find_mirrors(distinct_triples(graph), *shape[:2])
    training = np.sort(graph.keys(graph.train))
    seen_entities = np.bincount(graph.train[:, ::2].ravel(), minlength=shape[0]) > 0
    seen_relations = np.bincount(graph.train[:, 1], minlength=shape[1]) > 0
    rows = {"train": [len(graph.train), seen_entities.sum(), seen_relations.sum(), 0, 0, 0, 0]}
    for name, earlier in (("valid", graph.valid[:0]), ("test", graph.valid)):
        triples = getattr(graph, name)
        entities, relations = np.unique(triples[:, ::2]), np.unique(triples[:, 1])
        seen = seen_entities[triples[:, ::2]].all(axis=1) & seen_relations[triples[:, 1]]
        repeated = contains(training, keys := graph.keys(triples)) | np.isin(keys, graph.keys(earlier))
        given_away, _ = find_twins(triples, training, mirrors, shape)
        flags = (~seen_entities[entities], ~seen, repeated, given_away)
        rows[name] = [len(triples), len(entities), len(relations), *(flag.sum() for flag in flags)]
    columns = ["triples", "entities", "relations", "unseen_entities", "unseen_triples", "repeated", "given_away"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("split")
