"""The entities of each component, brought down to two dimensions."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from pykeen_mixed.analysis.runs import NotApplicableError, once_per_run
from pykeen_mixed.errors import InputError
from pykeen_mixed.models.components import Component
from pykeen_mixed.models.declarations import declared
from pykeen_mixed.prediction.predictor import Predictor
from pykeen_mixed.wording import listing

_FITTED = 10_000
"""The most entities that a projection is fitted to."""


class Projection(NamedTuple):
    """A component in two dimensions."""

    name: str
    curvature: float
    points: np.ndarray
    """``(n, 2)`` in the plane, or ``(n, 3)`` on the unit sphere or hyperboloid, the axis through the origin first."""
    has_two_dimensions: bool
    note: str
    """How the points were obtained."""


def principal_plane(vectors: np.ndarray) -> tuple[np.ndarray, float]:
    """The two directions ``(d, 2)`` along which vectors ``(n, d)`` spread most, and their share of the variance."""
    rows = vectors[:: -(-len(vectors) // _FITTED)].astype(float)
    rows -= rows.mean(axis=0)
    size, scatter = rows.shape[1], rows.T @ rows
    variances, directions = linalg.eigh(scatter, subset_by_index=(size - 2, size - 1))
    return directions[:, ::-1], float(variances.sum() / (scatter.trace() or 1))


def with_length(directions: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Vectors ``(n, 2)`` of these lengths in these directions."""
    angles = np.arctan2(directions[:, 1], directions[:, 0])
    return lengths[:, None] * np.c_[np.cos(angles), np.sin(angles)]


def _project(part: Component, trained: np.ndarray) -> Projection:
    x, size = part.tangent.numpy(), part.tangent.shape[1]
    if size <= 2:
        flat = np.pad(x, ((0, 0), (0, 2 - size))).astype(float)
        note = "Drawn without projection." if part.is_mean else "Drawn exactly, without projection."
    else:
        plane, kept = principal_plane(x[trained])
        flat = x @ plane.astype(x.dtype) - x[trained].mean(axis=0) @ plane
        source = f"the first two principal components of {size} dimensions, which hold {kept:.0%} of the variance."
        note = f"Projected onto {source}"
        if part.curvature:
            flat = with_length(flat, np.linalg.norm(x, axis=1))
            note = (
                f"The distance from the origin is exact, so like distances form a ring. The direction is from {source}"
            )
    if part.is_mean:
        note += " Each relation has its own curvature; this is their mean."
    if part.curvature:
        tangent = part.tangent.new_tensor(flat)
        flat = part._replace(tangent=tangent).coordinates("ambient").numpy() * abs(part.curvature) ** 0.5
    return Projection(part.name, part.curvature, flat, size <= 2, note)


@once_per_run
def projections(run: Predictor) -> list[Projection]:
    """Every component of the model. Entities that training lacks have a point, but no say in the projection."""
    if not (terms := declared(run.model).terms()):
        raise NotApplicableError(f"{type(run.model).__name__} has no entity vectors")
    return [_project(part, run.vocabulary.entities.is_trained) for term in terms for part in term.components()]


def projection_of(run: Predictor, component: str | None) -> Projection:
    """The component of this name; by default the first curved one, if there is one."""
    parts = {part.name: part for part in projections(run)}
    if component is None:
        return min(parts.values(), key=lambda part: not part.curvature)
    if component not in parts:
        raise InputError(f"the model has no component {component!r}; choose from {listing(parts)}")
    return parts[component]


def geodesics(projection: Projection, pairs: np.ndarray, steps: int = 24) -> np.ndarray:
    """Points ``(m, steps, 2 or 3)`` at equal distances along the shortest path between each pair ``(m, 2)`` of ids."""
    start, end = projection.points[pairs[:, :1]], projection.points[pairs[:, 1:]]
    along, sign = np.linspace(0, 1, steps)[:, None], np.sign(projection.curvature)
    if not sign:
        return (1 - along) * start + along * end
    cosine = (start * end * [1, sign, sign]).sum(axis=-1, keepdims=True)
    angle = np.arccos(cosine.clip(-1, 1)) if sign > 0 else np.arccosh(cosine.clip(1))
    sin, angle = np.sin if sign > 0 else np.sinh, angle.clip(1e-9)
    return (sin((1 - along) * angle) * start + sin(along * angle) * end) / sin(angle)
