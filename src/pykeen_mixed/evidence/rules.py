"""How often each sequence of kinds leads to an answer, counted over the whole graph.

A *rule* is the code of a path together with the kind of query that it answers.
"""

from typing import NamedTuple

import numpy as np

from pykeen_mixed.evidence.adjacency import Adjacency, in_threads
from pykeen_mixed.evidence.walks import CHANCES, Walk, reversed_codes, walk
from pykeen_mixed.kernels import kernel

CONFIDENCES = ("plain", "answered", "wanted", "walk", "answered walk", "wanted walk")
"""A rule's share of paths that end on an answer: among all, among those from an entity that has an answer, and among
those to an entity that is one. The last three weigh each path by the chance of walking it."""
_DOUBT = np.array([5, 0.5], np.float32)
"""Cases that are added to a rule's own, so that one with few earns little confidence."""
_MOST_RULES = 2**20
_PARTS = 32


class Table(NamedTuple):
    """A hash table in sections, so that the queries of one kind look into one stretch of memory."""

    starts: np.ndarray
    codes: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, sections: np.ndarray, codes: np.ndarray, num_sections: int) -> "Table":
        """A table that gives each pair's position."""
        sizes = 2 ** np.ceil(np.log2(2 * np.bincount(sections, minlength=num_sections) + 1)).astype(np.int64)
        table = cls(np.r_[0, sizes.cumsum()], np.zeros(sizes.sum(), np.int64), np.full(sizes.sum(), -1, np.int32))
        _fill(table, sections, codes)
        return table


@kernel
def slot(table: Table, section: int, code: int) -> int:
    """Where a code lies, or would lie. A free slot has the row -1."""
    start, mask = table.starts[section], table.starts[section + 1] - table.starts[section] - 1
    place = (code * 0x2545F4914F6CDD1D >> 32) & mask
    while table.codes[start + place] != code and table.codes[start + place] != 0:
        place = (place + 1) & mask
    return start + place


@kernel
def _fill(table: Table, sections: np.ndarray, codes: np.ndarray) -> None:
    for row in range(len(codes)):
        place = slot(table, sections[row], codes[row])
        table.codes[place], table.rows[place] = codes[row], row


class Rules:
    """Rules with their counts.

    :param keys: ``code * num_kinds + kind``, sorted.
    :param counts: ``(m, 3, 2)``: the paths that end on an answer, all paths, and those from an entity that has an
        answer; each as a number and as a sum of chances.
    """

    def __init__(self, keys: np.ndarray, counts: np.ndarray, num_kinds: int) -> None:
        self.keys, self.counts = keys, counts
        codes, kinds = np.divmod(keys, num_kinds)
        self.table = Table.of(kinds, codes, num_kinds)
        shares = counts[:, :1] / (counts[:, 1:] + _DOUBT)
        mirrors = reversed_codes(codes, num_kinds) * num_kinds + (kinds ^ 1)
        places = np.searchsorted(keys, mirrors).clip(max=len(keys) - 1)
        wanted = np.where((keys[places] == mirrors)[:, None], shares[places, 1], shares[:, 0])
        stacked = np.concatenate([shares, wanted[:, None]], axis=1)
        self.confidences = np.ascontiguousarray(stacked.transpose(0, 2, 1).reshape(len(keys), len(CONFIDENCES)))


@kernel
def _hits(
    graph: Adjacency, start: int, stop: int, room: Walk, latest: np.ndarray, links: np.ndarray, found: np.ndarray
) -> tuple[int, int]:
    """Write the key and the grade of paths that end on a neighbour until ``found`` is half full.

    Returns the next entity, and the number written.
    """
    count = 0
    while start < stop and 2 * count < found.shape[1]:
        first, last = graph.groups[start], graph.groups[start + 1]
        offset = graph.edges[first]
        for g in range(first, last):  # each neighbour gets a chain of its edges
            for e in range(graph.edges[g], graph.edges[g + 1]):
                links[e - offset, 0], links[e - offset, 1] = latest[graph.others[e]], graph.kinds[g]
                latest[graph.others[e]] = e - offset
        for b in range(1, walk(graph, start, room)):
            for p in range(room.starts[b], room.starts[b + 1]):
                link = latest[room.ends[p]]
                while link >= 0 and count < found.shape[1]:
                    if room.codes[b] != links[link, 1] + 1:
                        found[0, count] = room.codes[b] * graph.num_kinds + links[link, 1]
                        found[1, count] = room.grades[b]
                        count += 1
                    link = links[link, 0]
        for e in range(offset, graph.edges[last]):
            latest[graph.others[e]] = -1
        start += 1
    return start, count


@kernel
def _cases(
    graph: Adjacency,
    start: int,
    stop: int,
    room: Walk,
    bodies: Table,
    firsts: np.ndarray,
    kinds: np.ndarray,
    has: np.ndarray,
    every: np.ndarray,
    answered: np.ndarray,
) -> None:
    """Add up the paths of ``every`` code, and those of each rule from entities that have an answer."""
    for entity in range(start, stop):
        for g in range(graph.groups[entity], graph.groups[entity + 1]):
            has[graph.kinds[g]] = entity
        for b in range(1, walk(graph, entity, room)):
            body = bodies.rows[slot(bodies, 0, room.codes[b])]
            if body >= 0:
                number = room.starts[b + 1] - room.starts[b]
                chance = number * CHANCES[room.grades[b]]
                every[body, 0] += number
                every[body, 1] += chance
                for rule in range(firsts[body], firsts[body + 1]):
                    if has[kinds[rule]] == entity:
                        answered[rule, 0] += number
                        answered[rule, 1] += chance


def _merged(parts: list[tuple[np.ndarray, np.ndarray]], most: int) -> tuple[np.ndarray, np.ndarray]:
    """Distinct keys with the sums of their counts; of too many, those with the most paths."""
    keys, counts = (np.concatenate(x) for x in zip(*parts, strict=True))
    keys, places = np.unique(keys, return_inverse=True)
    counts = np.stack([np.bincount(places, x, len(keys)) for x in counts.T], axis=1)
    kept = slice(None) if len(keys) <= most else np.sort(np.argsort(-counts.prod(axis=1), kind="stable")[:most])
    return keys[kept], counts[kept]


def mine(graph: Adjacency, length: int, budget: int) -> Rules:
    """The rules that hold at least twice among the paths from every entity."""
    total = len(graph.groups) - 1
    degree, size = int(graph.degree(np.arange(total)).max()), max(256, -(-total // _PARTS))

    def hits(part: slice) -> tuple[np.ndarray, np.ndarray]:
        room, start, parts = Walk.within(length, budget), part.start, [(np.empty(0, np.int64), np.empty((0, 2)))]
        scratch = np.full(total, -1, np.int32), np.empty((degree, 2), np.int32), np.empty((2, 2**21), np.int64)
        while start < part.stop:
            start, count = _hits(graph, start, part.stop, room, *scratch)
            keys, grades = scratch[2][:, :count]
            parts = [_merged([*parts, (keys, np.stack([np.ones(count), CHANCES[grades]], axis=1))], _MOST_RULES)]
        return parts[0]

    keys, right = _merged(in_threads(hits, total, size), _MOST_RULES)
    keys, right = keys[right[:, 0] > 1], right[right[:, 0] > 1]
    codes, firsts, body = np.unique(keys // graph.num_kinds, return_index=True, return_inverse=True)
    bodies, firsts, kinds = Table.of(np.zeros_like(codes), codes, 1), np.r_[firsts, len(keys)], keys % graph.num_kinds

    def cases(part: slice) -> np.ndarray:
        sums = np.zeros((len(codes) + len(keys), 2))
        room, has = Walk.within(length, budget), np.full(graph.num_kinds, -1)
        _cases(graph, part.start, part.stop, room, bodies, firsts, kinds, has, sums[: len(codes)], sums[len(codes) :])
        return sums.astype(np.float32)

    sums = np.sum(in_threads(cases, total, size), axis=0)
    counts = np.stack([right, sums[body], sums[len(codes) :]], axis=1)
    return Rules(keys, counts.astype(np.float32), graph.num_kinds)
