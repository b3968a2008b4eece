"""The list of a query's candidates, and what the paths to them say."""

import numpy as np

from pykeen_mixed.evidence.adjacency import Adjacency
from pykeen_mixed.evidence.rules import CONFIDENCES, Table, slot
from pykeen_mixed.evidence.walks import CHANCES, Walk, walk
from pykeen_mixed.graph.habits import TAKEN
from pykeen_mixed.kernels import helper, kernel

_EACH, _LENGTHS = len(CONFIDENCES), 5
STRENGTH = CONFIDENCES.index("answered")
"""The confidence by which paths are compared."""
PATH_FEATURES = (
    *(f"{summary} {name}" for summary in ("best", "summed") for name in CONFIDENCES),
    *(f"{summary} of length {n + 1}" for summary in ("best", "summed") for n in range(_LENGTHS)),
    "second best",
)
LINK_FEATURES = (*(f"chances of length {n + 1}" for n in range(_LENGTHS)), "nearness", "paths")


@helper
def _take(
    values: np.ndarray,
    ids: np.ndarray,
    roles: np.ndarray,
    least: int,
    places: np.ndarray,
    row: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Fill ``row[start:stop]`` with the best unplaced ids that have at least this role, and return where they end."""
    end, floor = start, -np.inf
    for entity in ids[: len(ids) * (stop > start)]:
        if values[entity] > floor and roles[entity] >= least and places[entity] == -1:
            at, end = min(end, stop - 1), min(end + 1, stop)
            while at > start and values[row[at - 1]] < values[entity]:
                row[at] = row[at - 1]
                at -= 1
            row[at] = entity
            if end == stop:
                floor = values[row[end - 1]]
    for at in range(start, end):
        places[row[at]] = at
    return end


def scratch_for(entities: int, room: Walk) -> tuple[np.ndarray, ...]:
    """What :func:`list_with_paths` works in."""
    blank = np.zeros(entities, np.float32), np.empty(entities, np.int64), np.empty_like(room.codes)
    return np.arange(entities), np.full(entities, -1), *blank


@kernel
def list_with_paths(
    graph: Adjacency,
    queries: np.ndarray,
    scores: np.ndarray,
    roles: np.ndarray,
    quotas: np.ndarray,
    room: Walk,
    table: Table,
    confidences: np.ndarray,
    lists: np.ndarray,
    paths: np.ndarray,
    links: np.ndarray,
    scratch: tuple[np.ndarray, ...],
) -> None:
    """Fill the ``lists`` of queries, and the features of their candidates.

    :param queries: rows of the entity, the kind, the group of known answers, and the row of ``roles``.
    :param quotas: where these parts of a list end: the best by the vectors, the best vacant ones, the same two by
        paths, and the next by the vectors.
    """
    everyone, places, support, reached, rules = scratch
    for q in range(len(queries)):
        kind, known, role, row = queries[q, 1], queries[q, 2], roles[queries[q, 3]], lists[q]
        bundles, count, end = walk(graph, queries[q, 0], room), 0, 0
        for b in range(1, bundles):
            rules[b] = table.rows[slot(table, kind, room.codes[b])]
            if rules[b] >= 0:
                gain = confidences[rules[b], STRENGTH] * np.sqrt(CHANCES[room.grades[b]]) + 1e-12
                for p in range(room.starts[b], room.starts[b + 1]):
                    if support[room.ends[p]] == 0:
                        reached[count] = room.ends[p]
                        count += 1
                    support[room.ends[p]] += gain
        for e in range(graph.edges[known], graph.edges[known + 1]):
            places[graph.others[e]] = -2
        for part in range(len(quotas)):
            values, ids = (support, reached[:count]) if 2 <= part < 4 else (scores[q], everyone)
            end = _take(values, ids, role, TAKEN + part % 2, places, row, end, quotas[part])
        for b in range(1, bundles):
            n, chance = min(room.lengths[b], _LENGTHS) - 1, CHANCES[room.grades[b]]
            weight = np.sqrt(chance)
            for p in range(room.starts[b], room.starts[b + 1]):
                at = places[room.ends[p]]
                if at < 0:
                    continue
                links[q, at, n] += chance
                links[q, at, _LENGTHS] = max(links[q, at, _LENGTHS], 1 / room.lengths[b])
                links[q, at, _LENGTHS + 1] += 1
                if rules[b] >= 0:
                    strength, by_length = confidences[rules[b], STRENGTH], 2 * _EACH + n
                    paths[q, at, -1] = max(paths[q, at, -1], min(paths[q, at, STRENGTH], strength))
                    paths[q, at, by_length] = max(paths[q, at, by_length], strength)
                    paths[q, at, by_length + _LENGTHS] += strength * weight
                    for i in range(_EACH):
                        paths[q, at, i] = max(paths[q, at, i], confidences[rules[b], i])
                        paths[q, at, _EACH + i] += confidences[rules[b], i] * weight
        for at in range(end):
            places[row[at]] = -1
        for e in range(graph.edges[known], graph.edges[known + 1]):
            places[graph.others[e]] = -1
        for i in range(count):
            support[reached[i]] = 0
