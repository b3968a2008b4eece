"""The landscape of the tetrahedron score and the cones of its relations (Yusupov et al. 2025, Figures 2 and 5)."""

from typing import Any, NamedTuple

import numpy as np
import torch

from pykeen_mixed.analysis.runs import Chosen, NotApplicableError, choose_relations
from pykeen_mixed.models.declarations import declared
from pykeen_mixed.models.scorer import relation_ids, scorer_of
from pykeen_mixed.prediction.predictor import Predictor
from pykeen_mixed.scoring.tetrahedron import TPTFInteraction

COVERED = 0.9
"""The share of a relation's tails within its cone."""


class Landscape(NamedTuple):
    """The score of every tail in the plane through the origin, a relation and a head."""

    relation: str
    head: str
    basis: np.ndarray
    """The plane's two orthonormal directions, ``(d, 2)``. The first is the relation's."""
    relation_point: np.ndarray
    head_point: np.ndarray
    ticks: np.ndarray
    """The grid's coordinates along either direction."""
    lorentz: np.ndarray
    """The model's score, with a row for each second coordinate."""
    geodesic: np.ndarray
    """The same with the geodesic distance in place of each squared Lorentz distance."""


class Cone(NamedTuple):
    """The trained entities as seen from a relation's vector."""

    relation: str
    lengths: np.ndarray
    angles: np.ndarray
    """From the relation's vector, in radians."""
    is_tail: np.ndarray
    opening: float
    """The smallest angle within which :data:`COVERED` of the tails lie."""


def _term(run: Predictor) -> Any:
    for term in declared(run.model).terms():
        if isinstance(term.subject.interaction, TPTFInteraction):
            return term.subject
    raise NotApplicableError(f"{type(run.model).__name__} has no tetrahedron score; TPTF and MIG-TF have")


@torch.inference_mode()
def _vectors(run: Predictor, relations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vectors of all entities and of some relations."""
    scorer, ids = scorer_of(_term(run).eval()), relation_ids(run.model, run.facts.tensor(2 * relations))
    assert scorer is not None
    return scorer.entities(None)[0][0].double().cpu().numpy(), scorer.relations(ids)[0].double().cpu().numpy()


def _score(u: np.ndarray, v: np.ndarray, t: np.ndarray, beta: float, geodesic: bool) -> np.ndarray:
    """Eq. 4 with either distance. The interaction has it multiplied out, which holds for the Lorentz one alone."""

    def inner(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (x * y).sum(axis=-1) - np.sqrt((beta + (x * x).sum(axis=-1)) * (beta + (y * y).sum(axis=-1)))

    def d(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return beta**0.5 * np.arccosh(np.maximum(-inner(x, y) / beta, 1)) if geodesic else -2 * (beta + inner(x, y))

    o = np.zeros(2)
    ou, ov, ot = inner(o, u), inner(o, v), inner(o, t)
    return (d(u, v) + d(o, t) - d(u, t) - d(t, v) - d(o, u) - d(o, v)) / 2 / (ou * ov + ou * ot + ot * ov)


def landscape(run: Predictor, relation: str | None = None, steps: int = 121) -> Landscape:
    """The landscape of a relation, by default the largest, and of the head that has the most tails under it."""
    interaction, train = _term(run).interaction, run.graph.train
    (chosen,) = ids = choose_relations(run, relation, 1)
    head = np.bincount(train[train[:, 1] == chosen, 0]).argmax()
    entities, (vector,) = _vectors(run, ids)
    if len(vector) < 2:
        raise NotApplicableError("a landscape needs two dimensions or more")
    basis, corner = np.linalg.qr(np.c_[vector, entities[head]])
    basis = basis * np.where(corner.diagonal() < 0, -1, 1)
    t, u = vector @ basis, entities[head] @ basis
    ticks = np.linspace(-2, 2, steps) * max(np.linalg.norm(t), np.linalg.norm(u), interaction.beta**0.5)
    v = np.stack(np.meshgrid(ticks, ticks), axis=-1)
    v, apex = (t, v) if interaction.swapped else (v, t)
    lorentz, geodesic = (interaction.scale.item() * _score(u, v, apex, interaction.beta, x) for x in (False, True))
    return Landscape(
        run.graph.relations[chosen], run.vocabulary.entities.shown(int(head)), basis, t, u, ticks, lorentz, geodesic
    )


def cones(run: Predictor, relations: Chosen = None) -> list[Cone]:
    """The cones of these relations, by default the six largest. Lengths and angles are those in all dimensions."""
    ids, train = choose_relations(run, relations, 6), run.graph.train
    entities, vectors = _vectors(run, ids)
    trained = np.flatnonzero(run.vocabulary.entities.is_trained)
    entities, found = entities[trained], []
    lengths = np.linalg.norm(entities, axis=1)
    for relation, vector in zip(ids, vectors, strict=True):
        angles = np.arccos((entities @ vector / (lengths * np.linalg.norm(vector)).clip(1e-30)).clip(-1, 1))
        is_tail = np.isin(trained, train[train[:, 1] == relation, 2])
        opening = float(np.quantile(angles[is_tail], COVERED, method="inverted_cdf"))
        found.append(Cone(run.graph.relations[relation], lengths, angles, is_tail, opening))
    return found
