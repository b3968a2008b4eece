"""The index of a graph's edges, on any device.

Each triple (h, r, t) is two *edges*: (h, 2r, t) and (t, 2r + 1, h). The middle number is the edge's *kind*. A *query*
is the first two, so the kind 2r asks for tails and 2r + 1 for heads.
"""

import torch
from torch import Tensor, nn

from pykeen_mixed.errors import InputError


def expand_ranges(starts: Tensor, counts: Tensor, total: int | None = None) -> tuple[Tensor, Tensor]:
    """For ranges of integers, each member's range and the member itself. Their ``total`` saves a GPU a wait."""
    owners = torch.repeat_interleave(counts, output_size=total)
    shifts = starts - (counts.cumsum(0) - counts)
    return owners, torch.arange(len(owners), device=starts.device) + shifts[owners]


def as_edges(triples: Tensor, column: int) -> Tensor:
    """The edges ``(m, 3)`` whose answer is this column of the triples: 2 for the tail, 0 for the head."""
    return torch.stack([triples[:, 2 - column], 2 * triples[:, 1] + (column == 0), triples[:, column]], dim=1).long()


def both_ways(triples: Tensor) -> Tensor:
    """The edges ``(2m, 3)`` to the tails, then those to the heads."""
    return torch.cat([as_edges(triples, 2), as_edges(triples, 0)])


class EdgeIndex(nn.Module):
    """The distinct edges of some triples, sorted. They are no part of a state dictionary."""

    def __init__(self, triples: Tensor, num_entities: int, num_relations: int) -> None:
        super().__init__()
        self.num_entities, self.num_kinds = num_entities, 2 * num_relations
        if num_entities**2 * self.num_kinds >= 2**63:
            raise InputError("the graph is past the limit of entities² × relations < 2⁶²")
        self.keys = nn.Buffer(self.pack(*both_ways(triples).T).unique(), persistent=False)
        bounds = torch.arange(num_entities + 1, device=triples.device) * (self.num_kinds * num_entities)
        self.starts = nn.Buffer(torch.searchsorted(self.keys, bounds), persistent=False)
        """Where the edges of each entity begin."""

    def pack(self, entities: Tensor, kinds: Tensor, answers: Tensor | int = 0) -> Tensor:
        """One sortable number for each edge."""
        return (entities * self.num_kinds + kinds) * self.num_entities + answers

    def unpack(self, keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Undo :meth:`pack`."""
        queries = keys // self.num_entities
        return queries // self.num_kinds, queries % self.num_kinds, keys % self.num_entities

    def ranges(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Where the edges of queries ``(..., 2 or 3)`` begin, and how many they are."""
        first = self.pack(queries[..., 0], queries[..., 1])
        starts, stops = torch.searchsorted(self.keys, torch.stack([first, first + self.num_entities]))
        return starts, stops - starts

    def answers(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """The row and the entity of every answer to queries ``(b, 2 or 3)``, ordered by row."""
        rows, positions = expand_ranges(*self.ranges(queries))
        return rows, self.keys[positions] % self.num_entities

    def contains(self, edges: Tensor) -> Tensor:
        """Mark the edges ``(m, 3)`` that the graph has."""
        keys = self.pack(*edges.T)
        return torch.searchsorted(self.keys, keys, right=True) > torch.searchsorted(self.keys, keys)

    def groups(self) -> tuple[Tensor, Tensor]:
        """The first edge ``(g, 3)`` of each distinct query, and the number of its answers."""
        sizes = (self.keys // self.num_entities).unique_consecutive(return_counts=True)[1]
        return torch.stack(self.unpack(self.keys[sizes.cumsum(0) - sizes]), dim=1), sizes
