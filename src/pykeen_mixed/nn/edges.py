"""The training graph as the updater sees it."""

from typing import NamedTuple

import torch
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from pykeen_mixed.graph.edges import EdgeIndex, expand_ranges


class Block(NamedTuple):
    """The edges into some entities, ordered by target, for one layer."""

    nodes: Tensor
    """The ids of the entities that the layer reads, ``(n,)``."""
    own: Tensor
    """Each target's position in ``nodes``."""
    target: Tensor
    """Each edge's target, as a position in ``own``, ``(m,)``."""
    relation: Tensor
    """2r for an edge from a tail to its head, and 2r + 1 for the inverse copy, ``(m,)``."""
    source: Tensor
    """Each edge's source, as a position in ``nodes``, ``(m,)``."""


class Edges(EdgeIndex):
    """The training edges. The first entity of each receives its message."""

    def __init__(self, triples_factory: CoreTriplesFactory) -> None:
        super().__init__(
            triples_factory.mapped_triples, triples_factory.num_entities, triples_factory.real_num_relations
        )
        self.has_inverse_ids = triples_factory.create_inverse_triples

    def keys_of(self, head: Tensor | None, relation: Tensor, tail: Tensor | None) -> Tensor:
        """The keys of triples and of their inverse copies. A missing entity stands for all that the graph has there.

        Relations have the ids that a model's ``score_*`` methods take.
        """
        relation = relation if self.has_inverse_ids else 2 * relation
        if head is None:
            head, relation, tail = tail, relation ^ 1, None
        assert head is not None
        if tail is None:
            queries = torch.stack([head, relation], dim=1).unique(dim=0)
            rows, tail = self.answers(queries)
            head, relation = queries[rows].unbind(dim=1)
        return torch.cat([self.pack(head, relation, tail), self.pack(tail, relation ^ 1, head)])

    def block(
        self, targets: Tensor, hidden: Tensor | None = None, dropout: float = 0.0, limit: int | None = None
    ) -> Block:
        """The edges into distinct ``targets``.

        :param hidden: keys of edges to leave out.
        :param dropout: the share of the others to leave out at random.
        :param limit: sample at most this many edges for each target, evenly spaced from a random start.
        """
        starts = self.starts[targets]
        degrees = self.starts[targets + 1] - starts
        counts = degrees.clamp_max(limit) if limit else degrees
        target, steps = expand_ranges(torch.zeros_like(counts), counts)
        if limit:
            phase = torch.randint(2**31, targets.shape, device=targets.device) % degrees.clamp_min(1)
            steps = (steps * degrees[target] + phase[target]) // counts[target]
        keys = self.keys[starts[target] + steps]
        keep = torch.ones_like(keys, dtype=torch.bool) if hidden is None else ~torch.isin(keys, hidden)
        if dropout:
            keep &= torch.rand(keys.shape, device=keys.device) >= dropout
        _, relation, source = self.unpack(keys[keep])
        nodes, positions = torch.cat([targets, source]).unique(return_inverse=True)
        return Block(nodes, positions[: len(targets)], target[keep], relation, positions[len(targets) :])
