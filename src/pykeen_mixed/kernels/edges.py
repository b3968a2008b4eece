"""The edges of an :class:`~pykeen_mixed.nn.attention.AttentionLayer`, in one component."""

import math
from typing import NamedTuple

from numba import float32
from numpy import ndarray

from pykeen_mixed.kernels import kernel
from pykeen_mixed.kernels.elementary import ONE, ZERO, exp, tanh
from pykeen_mixed.kernels.vectors import add, assign, clear, dot, fetch


class Graph(NamedTuple):
    """A block of edges, and the nodes' vectors."""

    rows: ndarray
    start: int
    """Where the component begins in the rows."""
    stop: int
    own: ndarray
    bounds: ndarray
    """Where each target's edges begin."""
    source: ndarray
    relation: ndarray
    leak: float
    """The slope of a negative logit."""


class Small(NamedTuple):
    """What every edge reads, or its gradients."""

    targets: ndarray
    """``(heads, d)``: the product of one with a target is a part of that head's logit."""
    sources: ndarray
    logits: ndarray
    """``(relations, heads)``."""
    messages: ndarray
    """``(relations, heads, size)``."""


@kernel
def attend(graph: Graph, small: Small, first: int, out: ndarray, work: ndarray) -> None:
    """For the targets from ``first`` on, leave their edges' logits and shares in ``work``, ``(3, m, heads)``.

    :param out: ``(b, ·)``, for the weighted mean of the relations' messages: head by head, or summed.
    """
    span, (_, heads, size) = slice(graph.start, graph.stop), small.messages.shape
    logits, shares = work[0], work[1]
    for i in range(len(out)):
        low, high, own = graph.bounds[first + i], graph.bounds[first + i + 1], graph.rows[graph.own[first + i], span]
        for edge in range(min(low + 4, len(graph.source)), min(high + 4, len(graph.source))):
            fetch(graph.rows, graph.source[edge], span)
        clear(out[i])
        for head in range(heads):
            top, total = -math.inf, 0.0
            if high - low > 1:  # a single edge has the whole share, whatever its logit
                base = dot(own, small.targets[head])
                for edge in range(low, high):
                    x = base + dot(graph.rows[graph.source[edge], span], small.sources[head])
                    x += small.logits[graph.relation[edge], head]
                    logits[edge, head] = x if x > 0 else graph.leak * x
                    top = max(top, logits[edge, head])
            for edge in range(low, high):
                shares[edge, head] = exp(float32(logits[edge, head] - top)) if high - low > 1 else ONE
                total += shares[edge, head]
            for edge in range(low, high):
                shares[edge, head] /= total
                add(
                    out[i, head * size % out.shape[1] :], shares[edge, head], small.messages[graph.relation[edge], head]
                )


@kernel
def gather(graph: Graph, first: int, sums: ndarray, work: ndarray) -> None:
    """Fill ``sums``, ``(heads + 1, b, d)``, with each head's mean of the sources, and last a target that has edges."""
    span, heads = slice(graph.start, graph.stop), len(sums) - 1
    for i in range(sums.shape[1]):
        low, high = graph.bounds[first + i], graph.bounds[first + i + 1]
        for edge in range(min(low + 4, len(graph.source)), min(high + 4, len(graph.source))):
            fetch(graph.rows, graph.source[edge], span)
        assign(sums[heads, i], float32(high > low), graph.rows[graph.own[first + i], span])
        for head in range(heads):
            clear(sums[head, i])
            for edge in range(low, high):
                add(sums[head, i], work[1, edge, head], graph.rows[graph.source[edge], span])


@kernel
def add_columns(out: ndarray, start: int, x: ndarray) -> None:
    """Add to the columns from ``start`` on."""
    for i in range(len(x)):
        add(out[i, start:], ONE, x[i])


@kernel
def activate(result: ndarray, start: int, x: ndarray) -> None:
    """Fill the columns from ``start`` on with tanh x."""
    for i in range(len(x)):
        out, row = result[i, start:], x[i]
        for j in range(len(row)):
            out[j] = tanh(row[j])


@kernel
def attend_back(
    graph: Graph, small: Small, first: int, for_sums: ndarray, for_out: ndarray, work: ndarray, totals: Small,
    for_rows: ndarray,
) -> None:  # fmt: skip
    """After :func:`attend`, add the gradients of the rows and of what all edges read."""
    span, (_, heads, size) = slice(graph.start, graph.stop), small.messages.shape
    logits, shares, pulls = work[0], work[1], work[2]
    for i in range(len(for_out)):
        low, high, own = graph.bounds[first + i], graph.bounds[first + i + 1], graph.own[first + i]
        for edge in range(min(low + 4, len(graph.source)), min(high + 4, len(graph.source))):
            fetch(for_rows, graph.source[edge], span)
        add(for_rows[own, span], float32(high > low), for_sums[heads, i])
        for head in range(heads):
            grad, message = for_sums[head, i], for_out[i, head * size % for_out.shape[1] :][:size]
            mean = for_base = ZERO
            for edge in range(low, high if high - low > 1 else low):
                pulls[edge, head] = dot(grad, graph.rows[graph.source[edge], span])
                pulls[edge, head] += dot(message, small.messages[graph.relation[edge], head])
                mean += shares[edge, head] * pulls[edge, head]
            for edge in range(low, high):
                source, relation, share = graph.source[edge], graph.relation[edge], shares[edge, head]
                add(for_rows[source, span], share, grad)
                add(totals.messages[relation, head], share, message)
                if high - low > 1:
                    slope = (
                        share * (pulls[edge, head] - mean) * (ONE if logits[edge, head] > 0 else float32(graph.leak))
                    )
                    add(for_rows[source, span], slope, small.sources[head])
                    add(totals.sources[head], slope, graph.rows[source, span])
                    totals.logits[relation, head] += slope
                    for_base += slope
            if for_base:
                add(for_rows[own, span], for_base, small.targets[head])
                add(totals.targets[head], for_base, graph.rows[own, span])
