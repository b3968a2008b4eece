"""The size, symmetry, cardinality, hierarchy and curvature of each relation's graph."""

import itertools

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from pykeen_mixed.analysis.curvature import estimate_curvature
from pykeen_mixed.analysis.hierarchy import hierarchy_score
from pykeen_mixed.analysis.triples import distinct_triples
from pykeen_mixed.graph.graph import Graph

MANY = 1.5
"""A side of a relation is "N" from this many entities per entity of the other side."""
DENSE = 2
"""A relation with more linked pairs for each entity is no tree, whatever its curvature."""
FLAT = 0.05
"""A curvature within this share of the mean distance is flat. Both grow with the size of a tree or a cycle."""


def relation_measures(graph: Graph, seed: int = 0) -> pd.DataFrame:
    """Measure each relation over the distinct triples of all splits. Rows are in id order, indexed by label.

    Columns: ``triples``, ``entities``, ``symmetry``, ``tails_per_head``, ``heads_per_tail``, ``cardinality``,
    ``hierarchy``, ``curvature``, ``curvature_error``, ``distance`` and ``shape``. Self-loops count only in the sizes
    and the cardinality; a measure with nothing to describe is NaN. A relation between two kinds, in which no
    entity is both a head and a tail, has no hierarchy and no shape.
    """
    count = len(graph.relations)
    adjacency, owners = _disjoint_union(graph)

    def total(per_node: np.ndarray) -> pd.Series:
        return pd.Series(np.bincount(owners, per_node, minlength=count).astype(np.int64))

    tails, heads = adjacency.sum(axis=1), adjacency.sum(axis=0)
    links = sparse.csr_array(sparse.triu(adjacency, 1) + sparse.tril(adjacency, -1))
    frame = pd.DataFrame({"triples": total(tails), "entities": np.bincount(owners, minlength=count)})
    frame["symmetry"] = total(links.multiply(links.T).sum(axis=1)) / total(links.sum(axis=1))
    frame["tails_per_head"] = frame["triples"] / total(tails > 0)
    frame["heads_per_tail"] = frame["triples"] / total(heads > 0)
    many_heads, many_tails = frame["heads_per_tail"] >= MANY, frame["tails_per_head"] >= MANY
    frame["cardinality"] = np.array(["1-1", "1-N", "N-1", "N-N"])[2 * many_heads + many_tails]
    is_two_kinds = total((links.sum(axis=1) > 0) & (links.sum(axis=0) > 0)) == 0
    bounds = np.searchsorted(owners, np.arange(count + 1))
    frame["hierarchy"] = [
        hierarchy_score(links[start:end, start:end], seed) if end > start else np.nan
        for start, end in itertools.pairwise(bounds)
    ]
    frame.loc[is_two_kinds, "hierarchy"] = np.nan

    undirected = sparse.csr_array(links + links.T)
    linked = np.flatnonzero(np.diff(undirected.indptr))
    undirected = undirected[linked][:, linked]
    frame = frame.join(estimate_curvature(undirected, owners[linked], count, seed))
    margin = FLAT * frame["distance"] + 2 * frame["curvature_error"]
    tree = (frame["curvature"] < -margin) | _is_forest(undirected, owners[linked], count)
    tree &= frame["triples"] / (1 + frame["symmetry"]) <= DENSE * frame["entities"]
    frame["shape"] = np.select(
        [is_two_kinds, tree, frame["curvature"] > margin], ["neither", "tree", "cycle"], "neither"
    )
    return frame.set_index(pd.Index(graph.relations, name="relation"))


def _disjoint_union(graph: Graph) -> tuple[sparse.csr_array, np.ndarray]:
    """Return one directed graph with a node per relation and entity in it, and each node's relation, sorted."""
    triples = distinct_triples(graph)
    keys = triples[:, 1] * len(graph.entities) + triples[:, ::2].T
    nodes, ends = np.unique(keys.ravel(), return_inverse=True)
    edges = tuple(ends.astype(np.int32).reshape(2, -1))
    adjacency = sparse.csr_array((np.ones(len(triples), dtype=bool), edges), shape=(len(nodes),) * 2)
    return adjacency, nodes // len(graph.entities)


def _is_forest(undirected: sparse.csr_array, owners: np.ndarray, count: int) -> np.ndarray:
    """Find the relations without a cycle that are more than separate pairs. Chains are among them, though flat."""
    _, labels = csgraph.connected_components(undirected, directed=False)
    components = np.bincount(owners[np.unique(labels, return_index=True)[1]], minlength=count)
    edges = np.bincount(owners, np.diff(undirected.indptr), minlength=count) // 2
    return (edges == np.bincount(owners, minlength=count) - components) & (edges > components)
