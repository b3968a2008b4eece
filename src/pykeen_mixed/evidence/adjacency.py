"""The index of edges as arrays that compiled code walks. A *group* is the edges of one entity and one kind."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch

from pykeen_mixed.graph.edges import EdgeIndex
from pykeen_mixed.kernels import kernel

GRADES = 4
"""Grades to a doubling of a group's size."""


class Adjacency(NamedTuple):
    """Entities point to their groups, and groups to their edges. The last group is empty."""

    groups: np.ndarray
    """Where each entity's groups begin, ``(n + 1,)``."""
    kinds: np.ndarray
    """Each group's kind, rising within an entity."""
    grades: np.ndarray
    """The logarithm of each group's size, rounded."""
    edges: np.ndarray
    """Where each group's edges begin."""
    others: np.ndarray
    """Each edge's other end."""
    twins: np.ndarray
    """The group of each edge's reverse. Its other ends are the entities that share the edge."""
    num_kinds: int

    @classmethod
    def of(cls, index: EdgeIndex) -> "Adjacency":
        """The same edges, on the CPU."""
        entities, kinds, others = (x.cpu().numpy() for x in index.unpack(index.keys))
        names = entities * index.num_kinds + kinds
        firsts = np.flatnonzero(np.diff(names, prepend=-1))
        edges = np.r_[firsts, len(names), len(names)]
        return cls(
            np.searchsorted(entities[firsts], np.arange(index.num_entities + 1)),
            kinds[firsts].astype(np.int32),
            np.rint(GRADES * np.log2(np.diff(edges[:-1]))).astype(np.int32),
            edges,
            others.astype(np.int32),
            np.searchsorted(names[firsts], others * index.num_kinds + (kinds ^ 1)).astype(np.int32),
            index.num_kinds,
        )

    def find(self, entities: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """The groups of entities and kinds, which broadcast. It is the empty one where there is no such edge."""
        entities, kinds = np.broadcast_arrays(entities, kinds)
        found = np.empty(entities.size, np.int64)
        _find(self, entities.astype(np.int64).ravel(), kinds.astype(np.int64).ravel(), found)
        return found.reshape(entities.shape)

    def size(self, groups: np.ndarray) -> np.ndarray:
        """How many edges each group has."""
        return self.edges[groups + 1] - self.edges[groups]

    def degree(self, entities: np.ndarray) -> np.ndarray:
        """How many edges each entity has."""
        return self.edges[self.groups[entities + 1]] - self.edges[self.groups[entities]]

    def members(self, group: Any) -> np.ndarray:
        """The other ends of one group's edges."""
        return self.others[self.edges[group] : self.edges[group + 1]]


@kernel
def _find(graph: Adjacency, entities: np.ndarray, kinds: np.ndarray, found: np.ndarray) -> None:
    for i in range(len(entities)):
        low, high = graph.groups[entities[i]], graph.groups[entities[i] + 1]
        stop = high
        while low < high:
            middle = (low + high) >> 1
            if graph.kinds[middle] < kinds[i]:
                low = middle + 1
            else:
                high = middle
        found[i] = low if low < stop and graph.kinds[low] == kinds[i] else len(graph.kinds)


@kernel
def stride(size: int, most: int) -> int:
    """The step that takes at most so many of a range's members, evenly spread."""
    return (size - 1) // most + 1 if size > most else 1


def in_threads(work: Callable[[slice], Any], count: int, size: int) -> list[Any]:
    """The results for the parts of a range, from as many threads as torch has."""
    parts = [slice(start, min(count, start + size)) for start in range(0, count, size)]
    if len(parts) < 2 or torch.get_num_threads() < 2:
        return list(map(work, parts))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(work, parts))
