"""Edge lists of known shape, and graphs made of them."""

import itertools

import numpy as np
from scipy import sparse

from pykeen_mixed.graph.graph import Graph

NONE = np.empty((0, 3), dtype=np.int64)


def chain(n):
    return [(i, i + 1) for i in range(n - 1)]


def cycle(n):
    return [*chain(n), (n - 1, 0)]


def tree(n, branching=2):
    return [(i, (i - 1) // branching) for i in range(1, n)]


def clique(n):
    return list(itertools.permutations(range(n), 2))


def grid(n):
    return [(i, i + n) for i in range(n * n - n)] + [(i, i + 1) for i in range(n * n) if (i + 1) % n]


def random_edges(nodes, edges, seed):
    return [tuple(edge) for edge in np.random.default_rng(seed).integers(nodes, size=(edges, 2)).tolist()]


def matrix(edges):
    edges = np.array(edges)
    return sparse.csr_array((np.ones(len(edges), dtype=bool), tuple(edges.T)), shape=(edges.max() + 1,) * 2)


def graph_of(**relations):
    rows = [(h, r, t) for r, edges in enumerate(relations.values()) for h, t in edges]
    train = np.array(rows, dtype=np.int64)
    entities = np.array([f"e{i}" for i in range(train[:, ::2].max() + 1)], dtype=object)
    return Graph(entities, np.array(list(relations), dtype=object), train, NONE, NONE)
