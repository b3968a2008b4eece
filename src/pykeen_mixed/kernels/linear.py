"""The loss and gradients of queries against all entities, where an inner product is the score.

The threads divide the entities, and take them in tiles that stay in the cache.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from pykeen_mixed.adapters import onednn
from pykeen_mixed.adapters.openmp import shares, side_by_side
from pykeen_mixed.kernels.losses import Terms, logistic
from pykeen_mixed.kernels.workspace import Workspace

_TILE, _NARROWEST = 2**17, 512
_LOWEST = -50.0
"""The floor of an exponent. Denormal numbers would slow the matrix products a hundredfold."""


@dataclass(frozen=True)
class LinearLoss:
    """One batch."""

    terms: Terms
    queries: Tensor
    """``(b, d)``, in the type of the matrix products."""
    entities: Tensor
    rows: Tensor
    """With ``answers``, the places of the true scores."""
    answers: Tensor
    grads: Tensor
    """For the entities' gradients."""
    memory: Workspace

    def __call__(self) -> tuple[float, Tensor]:
        """The loss and the queries' gradients."""
        parts, normalisers, loss = shares(len(self.entities), _NARROWEST), None, 0.0
        if self.terms.softmax:
            tops, sums, losses = zip(
                *(x for share in side_by_side(self._exponentiate, parts) for x in share), strict=True
            )
            normalisers = (torch.stack(tops) + torch.stack(sums).log()).logsumexp(dim=0)
            loss = self.terms.scale * (normalisers.sum().item() + sum(losses))
        losses, (first, *others) = zip(*side_by_side(partial(self._back, normalisers), parts), strict=True)
        return loss + sum(losses), sum(others, first)

    def _tiles(self, share: slice) -> list[slice]:
        width = max(_NARROWEST, _TILE // len(self.queries))
        return [slice(start, min(start + width, share.stop)) for start in range(share.start, share.stop, width)]

    def _places(self, tile: slice) -> tuple[Tensor, Tensor]:
        inside = (self.answers >= tile.start) & (self.answers < tile.stop)
        return self.rows[inside], self.answers[inside] - tile.start

    def _kept(self, tile: slice) -> tuple[Tensor, Tensor]:
        """Room for a tile's scores and for the highest of each row."""
        shapes = (len(self.queries), tile.stop - tile.start), (len(self.queries), 1)
        scores, top = (torch.from_numpy(self.memory((tile.start, i), *shape)) for i, shape in enumerate(shapes))
        return scores, top

    def _exponentiate(self, share: slice) -> list[tuple[Tensor, Tensor, float]]:
        found, terms = [], self.terms
        for tile in self._tiles(share):
            scores, top = self._kept(tile)
            scores.copy_(onednn.product(self.queries, self.entities[tile].to(self.queries.dtype)))
            loss = (terms.false - terms.true) * scores[self._places(tile)].sum().item()
            loss -= terms.false and terms.false * scores.sum().item()
            scores.sub_(torch.amax(scores, dim=1, keepdim=True, out=top)).clamp_min_(_LOWEST / 2).exp_()
            found.append((top, scores.sum(dim=1, keepdim=True), loss))
        return found

    def _back(self, normalisers: Tensor | None, share: slice) -> tuple[float, Tensor]:
        loss, terms, total = 0.0, self.terms, torch.zeros(self.queries.shape)
        transposed = self.queries.T.contiguous()
        for tile in self._tiles(share):
            entities, places = self.entities[tile].to(self.queries.dtype), self._places(tile)
            if normalisers is None:
                scores = onednn.product(self.queries, entities).float()
                true = scores[places]
                loss += logistic(scores.numpy().ravel(), terms.false, terms)
                loss -= logistic(true.numpy().copy(), terms.false, terms) - logistic(true.numpy(), terms.true, terms)
                scores[places] = true
            else:
                scores, top = self._kept(tile)
                factors = terms.scale * (top - normalisers).clamp_min_(_LOWEST / 2).exp_()
                torch.addcmul(torch.tensor(-terms.scale * terms.false), scores, factors, out=scores)
                scores[places] -= terms.scale * (terms.true - terms.false)
            grads = scores.to(entities.dtype)
            total += onednn.product(grads, entities.T)
            if grads.dtype == torch.bfloat16:  # torch gives this type to oneDNN, however it lies in memory
                self.grads[tile] = grads.T @ self.queries
            else:
                self.grads[tile] = onednn.product(transposed, grads.T).T
        return loss, total
