"""The points that a model gives its entities, and the distances between them."""

from typing import NamedTuple

import numpy as np
import torch
from pykeen.models import ERModel, Model
from pykeen.nn import modules
from torch import Tensor

from pykeen_mixed.errors import InputError
from pykeen_mixed.geometry.signature import component_names
from pykeen_mixed.geometry.stereographic import Ambient, Space, dot
from pykeen_mixed.models import TPTF, MixedSum, MuRMP, ScoreModel
from pykeen_mixed.scoring.base import as_real

COORDINATES = ("tangent", "ball", "ambient")
_BY_DISTANCE = (modules.NormBasedInteraction, modules.RotatEInteraction)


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


def terms_of(model: Model) -> list[ERModel]:
    """The two terms of a sum, or the model itself."""
    if not isinstance(model, ERModel) or not len(model.entity_representations):
        raise InputError(f"{type(model).__name__} has no entity vectors")
    return [model.base, model.curved] if isinstance(model, MixedSum) else [model]


@torch.inference_mode()
def components_of(term: ERModel) -> list[Component]:
    """The components of a model that is no sum, on the CPU. With an updater, the entities are the updated ones."""
    x = as_real(term.entity_representations[0](indices=None)).detach().cpu()
    x = x.reshape(len(x), -1)
    if not isinstance(term, ScoreModel) or not (parts := term.geometry()):
        metric = "euclidean" if isinstance(term.interaction, _BY_DISTANCE) else "cosine"
        return [Component(type(term).__name__, "flat", 0.0, 1.0, x, metric=metric)]
    kinds = [part["kind"] for part in parts]
    if isinstance(term, TPTF):  # its vectors are the hyperboloid's last d coordinates
        beta, x = term.interaction.beta, x.double()
        height = dot(x, x) / (1 + (1 + dot(x, x) / beta).sqrt())
        return [Component(kinds[0], kinds[0], -1 / beta, 1.0, Space(-1, 1 / beta).log(Ambient(x, height)), "ambient")]
    vectors = term.interaction.space.split(x) if isinstance(term, MuRMP) else [x]
    return [
        Component(name, part["kind"], part["curvature"], part["weight"], tangent)
        for name, part, tangent in zip(component_names(kinds), parts, vectors, strict=True)
    ]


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
