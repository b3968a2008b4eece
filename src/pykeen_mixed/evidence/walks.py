"""The paths from an entity, within a budget.

A path visits no entity twice, so one of two or more edges never uses the edge that it predicts. Its *code* is the
sequence of its kinds, and its *grade* is the sum of its groups' grades: the logarithm of how many ways a walker who
follows those kinds could have gone. Where the budget does not cover all paths, those of the lowest grades are taken.
"""

from typing import NamedTuple

import numpy as np

from pykeen_mixed.evidence.adjacency import GRADES, Adjacency, stride
from pykeen_mixed.kernels import helper, kernel

_WIDEST = 24 * GRADES
CHANCES = np.exp2(-np.arange(_WIDEST + 1, dtype=np.float32) / GRADES)
"""The chance that the walker takes a path of each grade."""


class Walk(NamedTuple):
    """Room for the paths from one entity. A *bundle* is those that differ only in their end.

    Path 0 and bundle 0 are the entity itself.
    """

    length: int
    """The most edges in a path."""
    budget: int
    """The most paths of each length."""
    ends: np.ndarray
    parents: np.ndarray
    """Each path without its last edge."""
    starts: np.ndarray
    """Where each bundle's paths begin."""
    codes: np.ndarray
    grades: np.ndarray
    lengths: np.ndarray
    scratch: np.ndarray

    @classmethod
    def within(cls, length: int, budget: int) -> "Walk":
        """Empty room."""
        arrays = [np.zeros(size, np.int64) for size in (*[length * budget + 2] * 6, _WIDEST + 1)]
        return cls(length, budget, *arrays)

    def entities(self, path: int) -> list[int]:
        """The entities along a path."""
        return [] if path < 0 else [*self.entities(self.parents[path]), int(self.ends[path])]


def kinds_in(code: int, num_kinds: int) -> list[int]:
    """The kinds of a path's edges."""
    return [*kinds_in(code // (num_kinds + 1), num_kinds), int(code % (num_kinds + 1) - 1)] if code else []


def reversed_codes(codes: np.ndarray, num_kinds: int) -> np.ndarray:
    """The codes of the same paths, walked from their ends."""
    result = np.zeros_like(codes)
    while codes.any():
        result = np.where(codes > 0, result * (num_kinds + 1) + ((codes % (num_kinds + 1) - 1) ^ 1) + 1, result)
        codes = codes // (num_kinds + 1)
    return result


@helper
def _affordable(costs: np.ndarray, budget: int) -> int:
    """The highest grade up to which the costs fit the budget, and at least the lowest that has any. Clears them."""
    total, highest = 0, 0
    for grade in range(len(costs)):
        if total == 0 or total + costs[grade] <= budget:
            highest = grade
        total += costs[grade]
        costs[grade] = 0
    return highest


@kernel
def walk(graph: Adjacency, entity: int, room: Walk) -> int:
    """Fill the room with the paths from an entity, and return the number of bundles."""
    length, budget, ends, parents, starts, codes, grades, lengths, scratch = room
    groups, edges, most = graph.groups, graph.edges, budget // 2
    ends[0], parents[0], starts[1] = entity, -1, 1
    first, bundles, paths = 0, 1, 1
    for level in range(1, length + 1):
        last, limit, looks = bundles, paths + budget, 0
        for b in range(first, last):
            for p in range(starts[b], starts[b + 1]):
                scratch[grades[b]] += groups[ends[p] + 1] - groups[ends[p]]
        followed = _affordable(scratch, budget)
        for b in range(first, last):
            for p in range(starts[b], starts[b + 1] if grades[b] <= followed and looks <= budget else 0):
                looks += groups[ends[p] + 1] - groups[ends[p]]
                for g in range(groups[ends[p]], groups[ends[p] + 1] if looks <= 2 * budget or p == 0 else 0):
                    scratch[min(_WIDEST, grades[b] + graph.grades[g])] += min(most, edges[g + 1] - edges[g])
        taken = _affordable(scratch, budget)
        for b in range(first, last):
            for p in range(starts[b], starts[b + 1] if grades[b] <= followed and paths < limit else 0):
                for g in range(groups[ends[p]], groups[ends[p] + 1] if paths < limit else 0):
                    grade = min(_WIDEST, grades[b] + graph.grades[g])
                    if grade > taken:
                        continue
                    for e in range(edges[g], edges[g + 1], stride(edges[g + 1] - edges[g], most)):
                        end, earlier = graph.others[e], p
                        while earlier >= 0 and ends[earlier] != end:
                            earlier = parents[earlier]
                        if earlier < 0 and paths < limit:
                            ends[paths], parents[paths] = end, p
                            paths += 1
                    if paths > starts[bundles]:
                        codes[bundles] = codes[b] * (graph.num_kinds + 1) + graph.kinds[g] + 1
                        grades[bundles], lengths[bundles] = grade, level
                        bundles += 1
                        starts[bundles] = paths
        first = last
    return bundles
