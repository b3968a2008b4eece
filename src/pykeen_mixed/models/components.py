"""The points that a model gives its entities in one space."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pykeen_mixed.geometry.stereographic import Space

COORDINATES = ("tangent", "ball", "ambient")


class Component(NamedTuple):
    """The entities in one space of constant curvature."""

    name: str
    kind: str
    curvature: float
    weight: float
    tangent: Tensor
    """Vectors ``(n, d)`` at the origin. A point lies at twice their length from it."""
    native: str = "tangent"
    """The coordinates in which the score is written."""
    metric: str = "geodesic"
    """``euclidean`` or ``cosine`` for PyKEEN's models, whose vectors have no other coordinates."""
    is_mean: bool = False
    """Whether each relation has a curvature of its own, and this is their mean."""

    @property
    def space(self) -> Space:
        return Space(int(np.sign(self.curvature)), abs(self.curvature))

    def coordinates(self, name: str) -> Tensor:
        """The points ``(n, d)``; ambient ones ``(n, d + 1)`` begin with the axis through the origin."""
        if name == "tangent" or not self.curvature:
            return self.tangent.float()
        point = self.space.exp(self.tangent.double())
        if name == "ball":  # float32 would round far points onto the boundary
            return point.chord / (2 * point.half_cos.unsqueeze(-1))
        axis = self.space.cos(point.height) / abs(self.curvature) ** 0.5
        return torch.cat([axis.unsqueeze(-1), point.ambient.vector], dim=-1)

    def distances(self, entity: int) -> Tensor:
        """From one entity to all, ``(n,)``."""
        return torch.cat([self._between(self.tangent[entity].double(), x.double()) for x in self.tangent.split(4096)])

    def _between(self, x: Tensor, others: Tensor) -> Tensor:
        if self.metric == "cosine":
            return 1 - torch.cosine_similarity(x, others, dim=-1)
        if self.metric == "euclidean":
            return (others - x).norm(dim=-1)
        a, b = self.space.exp(x).ambient, self.space.exp(others).ambient
        return self.space.squared_distance(self.space.gap(b.vector @ a.vector, a.height, b.height)).clamp_min(0).sqrt()


def distances(terms: list[list[Component]], entity: int) -> dict[str, np.ndarray]:
    """The ``distance`` from one entity to all, and that in each component if there are several.

    Squared distances add with the components' weights. The terms of a sum have no common unit, so each counts in
    units of its own mean.
    """
    each = {part.name: part.distances(entity).numpy() for term in terms for part in term}
    squares = [sum(part.weight * each[part.name] ** 2 for part in term) for term in terms]
    if len(terms) > 1:
        squares = [x / (np.mean(x) or 1) / len(terms) for x in squares]
    return {"distance": np.sqrt(sum(squares)), **(each if len(each) > 1 else {})}
