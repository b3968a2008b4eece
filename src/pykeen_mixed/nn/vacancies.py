"""A bias for candidates that have no edge of the query's relation yet."""

import torch
from pykeen.triples import CoreTriplesFactory
from torch import Tensor, nn

from pykeen_mixed.graph.edges import EdgeIndex

_SEVERAL = -1


class Vacancies(nn.Module):
    """One number for each *kind* of query: 2r asks for a tail of the relation r, and 2r + 1 for a head.

    A candidate is *vacant* if it answers that kind of query for no other entity in the training triples. The query's
    own edge does not count, so a triple has the same bias whether it was trained on or held out. The index follows
    from the triples factory, and is no part of the state dictionary.
    """

    def __init__(self, triples_factory: CoreTriplesFactory) -> None:
        super().__init__()
        self.num_entities = triples_factory.num_entities
        self.has_inverse_ids = triples_factory.create_inverse_triples
        index = EdgeIndex(triples_factory.mapped_triples, self.num_entities, triples_factory.real_num_relations)
        firsts, sizes = index.groups()
        keys, order = self._keys(firsts[:, 1] ^ 1, firsts[:, 0]).sort()
        self.keys = nn.Buffer(keys, persistent=False)
        self.holders = nn.Buffer(firsts[:, 2].masked_fill(sizes > 1, _SEVERAL)[order], persistent=False)
        self.bias = nn.Buffer(torch.zeros(2 * triples_factory.real_num_relations))

    def reset_parameters(self) -> None:
        self.bias.zero_()

    def _keys(self, kinds: Tensor, candidates: Tensor) -> Tensor:
        return kinds * self.num_entities + candidates

    def is_vacant(self, known: Tensor, kinds: Tensor, candidates: Tensor) -> Tensor:
        """In the broadcast of the three shapes."""
        rows: Tensor | slice = slice(None)
        if kinds.ndim == candidates.ndim == 2 and kinds.shape[1] == len(candidates) == 1:
            kinds, rows = kinds[:, 0].unique(return_inverse=True)  # shared candidates are looked up once for a kind
            kinds = kinds.unsqueeze(1)
        keys = self._keys(kinds, candidates)
        places = torch.searchsorted(self.keys, keys.contiguous()).clamp_max_(len(self.keys) - 1)
        is_free = self.keys[places] != keys
        return is_free[rows] | (self.holders[places].int()[rows] == known.int())

    def _of_kind(self, known: Tensor, kinds: Tensor, candidates: Tensor) -> Tensor:
        return self.bias[kinds] * self.is_vacant(known, kinds, candidates)

    def forward(self, head: Tensor, relation: Tensor, tail: Tensor) -> Tensor:
        """The bias of triples, whose ids are those that ``score_hrt`` takes. Their shapes broadcast."""
        if self.has_inverse_ids:
            return self._of_kind(head, relation, tail)
        return self._of_kind(head, 2 * relation, tail) + self._of_kind(tail, 2 * relation + 1, head)
