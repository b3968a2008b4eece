"""One layer of the graph updater."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from pykeen_mixed.nn.edges import Block
from pykeen_mixed.scoring.matmul import linear

LEAK = 0.2


class AttentionLayer(nn.Module):
    """tanh Σ α m over an entity's edges, in the tangent space (Wang et al. 2021, Eq. 8–11 and 13).

    The message m = W₁[e_i ‖ e_j ‖ r_k] is linear, so W₁ is applied in three blocks, once for each entity or
    relation, and no tensor has a row for each edge and a column for each dimension.

    :param average: average the heads, as the second layer does, instead of concatenating them.
    :param attention: α is the softmax of LeakyReLU(W₂m) over the entity's edges; otherwise one over their number.
    """

    def __init__(
        self, entity_dim: int, relation_dim: int, head_dim: int, num_heads: int, average: bool, attention: bool
    ) -> None:
        super().__init__()
        self.average = average
        self.target, self.source, self.relation = (
            nn.Parameter(torch.empty(num_heads, head_dim, size)) for size in (entity_dim, entity_dim, relation_dim)
        )
        self.logit = nn.Parameter(torch.empty(num_heads, head_dim)) if attention else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for weight in self.parameters():
            nn.init.normal_(weight, std=1 / math.sqrt(3 * weight.shape[-1]))

    def weights(self, entities: Tensor, relations: Tensor, block: Block) -> Tensor:
        """α for each edge and head, shape ``(m, heads)``."""
        logits = entities.new_zeros(len(block.target), len(self.target))
        if self.logit is not None:
            for weight, rows, ids in (
                (self.target, entities, block.own[block.target]),
                (self.source, entities, block.source),
                (self.relation, relations, block.relation),
            ):
                logits = logits + (rows @ torch.einsum("ho,hoi->ih", self.logit, weight)).index_select(0, ids)
            logits = functional.leaky_relu(logits, LEAK)
        zeros = logits.new_zeros(len(block.own), logits.shape[1])
        index = block.target.unsqueeze(1).expand_as(logits)
        largest = zeros.scatter_reduce(0, index, logits.detach(), "amax", include_self=False)
        weights = (logits - largest.index_select(0, block.target)).exp()
        return weights / zeros.index_add(0, block.target, weights).index_select(0, block.target)

    def operands(self, relations: Tensor) -> tuple[Tensor, ...]:
        """The layer as :func:`~pykeen_mixed.kernels.attention.attention_layers` takes it."""
        heads, size, _ = self.target.shape
        logit = self.target.new_zeros(heads, size) if self.logit is None else self.logit
        targets, sources, kinds = (
            torch.einsum("ho,hoi->hi", logit, x) for x in (self.target, self.source, self.relation)
        )
        share, own = (1 / heads, self.target.mean(dim=0)) if self.average else (1, self.target.flatten(0, 1))
        messages = linear(relations, self.relation.flatten(0, 1)).unflatten(1, (heads, size))
        return targets, sources, relations @ kinds.T, share * messages, share * self.source, own

    def forward(self, entities: Tensor, relations: Tensor, block: Block) -> Tensor:
        """New vectors of the block's targets, from those of its nodes; zero for a target without edges."""
        heads, size, _ = self.target.shape
        weights = self.weights(entities, relations, block)
        counts = torch.bincount(block.target, minlength=len(block.own))
        starts = counts.cumsum(0) - counts
        lanes = torch.arange(heads, device=entities.device)
        if self.average:  # one bag for each target
            own, weights, offsets = self.target.mean(dim=0), weights / heads, starts * heads
        else:  # one bag for each head and target
            own, offsets = self.target.flatten(0, 1), (starts + len(block.target) * lanes.unsqueeze(1)).flatten()

        def aggregate(rows: Tensor, weight: Tensor, ids: Tensor) -> Tensor:
            table = linear(rows, weight.flatten(0, 1)).view(-1, size)
            ids, factors = (
                x.flatten() if self.average else x.T.flatten() for x in (ids[:, None] * heads + lanes, weights)
            )
            return functional.embedding_bag(ids, table, offsets, mode="sum", per_sample_weights=factors)

        total = aggregate(entities, self.source, block.source) + aggregate(relations, self.relation, block.relation)
        if not self.average:
            total = total.view(heads, -1, size).transpose(0, 1).flatten(1)
        return torch.tanh(total + linear(entities.index_select(0, block.own), own) * (counts > 0).unsqueeze(1))
