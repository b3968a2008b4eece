"""What an entity's own edges and its vector say about its joining a group. Large groups are sampled evenly."""

import numpy as np

from pykeen_mixed.evidence.adjacency import Adjacency, stride
from pykeen_mixed.kernels import kernel

SHARED_FEATURES = ("best", "second best", "summed", "mean", "cosine", "lift", "share of the group", "share of edges")
LIKENESS_FEATURES = ("best", "second best", "mean")
MEMBERS, EDGES, COMPARED = 2048, 256, 48
"""The most members of a group that are counted, edges of an entity that are read, and vectors that are compared."""
DOUBT = 2


@kernel
def count_edges(graph: Adjacency, group: int, together: np.ndarray, sign: int) -> None:
    """For each edge, add how many members of the group have it."""
    step = stride(graph.edges[group + 1] - graph.edges[group], MEMBERS)
    for m in range(graph.edges[group], graph.edges[group + 1], step):
        first, last = graph.edges[graph.groups[graph.others[m]]], graph.edges[graph.groups[graph.others[m] + 1]]
        for e in range(first, last, stride(last - first, 4 * EDGES)):
            together[graph.twins[e]] += sign * step


@kernel
def shared_edges(
    graph: Adjacency, entities: np.ndarray, groups: np.ndarray, order: np.ndarray, together: np.ndarray, out: np.ndarray
) -> None:
    """Of the entities that share an edge with each entity, how many are in its group. ``order`` sorts the groups."""
    counted = len(graph.kinds)
    for i in order:
        if groups[i] != counted:
            count_edges(graph, counted, together, -1)
            counted = groups[i]
            count_edges(graph, counted, together, 1)
        members = graph.edges[counted + 1] - graph.edges[counted]
        first, last = graph.edges[graph.groups[entities[i]]], graph.edges[graph.groups[entities[i] + 1]]
        best = second = total = cosine = lift = covered = found = read = 0.0
        for e in range(first, last if members else 0, stride(last - first, EDGES)):
            twin = graph.twins[e]
            read += 1
            if together[twin]:
                sharers = graph.edges[twin + 1] - graph.edges[twin]
                both = min(together[twin], sharers, members)
                share = both / (sharers + DOUBT)
                best, second = max(best, share), max(second, min(best, share))
                cosine, covered = max(cosine, share * both), max(covered, both)
                total, lift, found = total + share, lift + share * both, found + 1
        row = out[i]
        row[0], row[1], row[2], row[3] = best, second, total, total / max(read, 1)
        row[4], row[5], row[6] = cosine / (members + 1), lift / (members + 1), covered / (members + 1)
        row[7] = found / max(read, 1)
    count_edges(graph, counted, together, -1)


@kernel
def likeness(graph: Adjacency, entities: np.ndarray, groups: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """The cosines of each entity with the members of its group."""
    for i in range(len(entities)):
        first, last = graph.edges[groups[i]], graph.edges[groups[i] + 1]
        best, second, total, count, own = 0.0, 0.0, 0.0, 0, vectors[entities[i]]
        for e in range(first, last, stride(last - first, COMPARED)):
            product, other = np.float32(0), vectors[graph.others[e]]
            for d in range(len(own)):
                product += own[d] * other[d]
            cosine = float(product)
            best, second = max(best, cosine), max(second, min(best, cosine))
            total, count = total + cosine, count + 1
        out[i, 0], out[i, 1], out[i, 2] = best, second, total / max(count, 1)


@kernel
def surroundings(
    graph: Adjacency, lists: np.ndarray, rows: np.ndarray, scores: np.ndarray, fits: np.ndarray, out: np.ndarray
) -> None:
    """The least, best and mean fit of each candidate's kinds, and the best and mean score of its neighbours."""
    for q in range(len(lists)):
        for at in range(lists.shape[1]):
            start, stop = graph.groups[lists[q, at]], graph.groups[lists[q, at] + 1]
            least, most, total = 1.0, 0.0, 0.0
            for g in range(start, stop):
                fit = fits[rows[q], graph.kinds[g]]
                least, most, total = min(least, fit), max(most, fit), total + fit
            out[q, at, 0], out[q, at, 1], out[q, at, 2] = least, most, total / max(stop - start, 1)
            first, last = graph.edges[start], graph.edges[stop]
            best, total, count = -np.inf, 0.0, 0
            for e in range(first, last, stride(last - first, COMPARED)):
                score = scores[q, graph.others[e]]
                best, total, count = max(best, score), total + score, count + 1
            own = scores[q, lists[q, at]]
            out[q, at, 3], out[q, at, 4] = (best, total / count) if count else (own, own)
