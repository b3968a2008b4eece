"""The evidence for one answer, edge by edge, and how much each piece moved it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from pykeen_mixed.evidence.adjacency import Adjacency, stride
from pykeen_mixed.evidence.features import Evidence
from pykeen_mixed.evidence.neighbours import DOUBT, EDGES
from pykeen_mixed.evidence.paths import STRENGTH
from pykeen_mixed.evidence.rules import slot
from pykeen_mixed.evidence.walks import Walk, kinds_in, walk
from pykeen_mixed.graph.habits import WRONG
from pykeen_mixed.reranking.listing import inputs
from pykeen_mixed.reranking.reranker import Reranker

Edge = tuple[int, int, int]
"""An entity, a kind and the other end."""
_EXAMPLES, _PATHS = 3, 3
_FAMILIES = {
    "path": ("paths",),
    "shared by the entity": ("edges of the entity", "regression of the entity"),
    "shared by the answer": ("edges of the candidate", "regression of the candidate"),
    "link": ("links",),
}
_NOTICEABLE = 0.05
"""In log-odds."""
_BREVITY = 0.8
"""For each edge, so that of two paths that hold about as often the shorter comes first."""
_LIFT = 1.5
"""How many times as often as by chance a reason must hold."""
_USUAL = 0.8


class Reason(NamedTuple):
    """A piece of evidence: it held in ``right`` of ``cases`` like it."""

    kind: str
    edges: list[Edge]
    right: int = 0
    cases: int = 0
    effect: float | None = None
    """How far it moved the answer's log-odds, where that can be measured."""


def _paths(evidence: Evidence, edge: Edge) -> Iterator[tuple[float, Reason]]:
    """For each rule that leads to the answer, its confidence and the likeliest such path."""
    (entity, kind, answer), rules = edge, evidence.rules
    room = Walk.within(evidence.reach.length, evidence.reach.budget)
    starts = room.starts[: walk(evidence.graph, entity, room) + 1]
    paths = 1 + np.flatnonzero(room.ends[1 : starts[-1]] == answer)
    bundles = np.searchsorted(starts, paths, side="right") - 1
    order = np.argsort(-room.grades[bundles], kind="stable")
    for code, path in dict(zip(room.codes[bundles[order]].tolist(), paths[order], strict=True)).items():
        if (rule := rules.table.rows[slot(rules.table, kind, code)]) >= 0:
            along = room.entities(path)
            edges = list(zip(along, kinds_in(code, evidence.graph.num_kinds), along[1:], strict=False))
            right, _, cases = rules.counts[rule, :, 0].astype(int).tolist()
            yield rules.confidences[rule, STRENGTH] * _BREVITY ** len(edges), Reason("path", edges, right, cases)


def _edges(graph: Adjacency, entity: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions and the kinds of an entity's edges."""
    groups = np.arange(graph.groups[entity], graph.groups[entity + 1])
    return graph.edges[groups[:1]] + np.arange(graph.size(groups).sum()), graph.kinds[groups].repeat(graph.size(groups))


def _shared(graph: Adjacency, edge: Edge, name: str) -> Iterator[tuple[float, Reason]]:
    """For each edge of the entity: of the others that have it, how many have this answer."""
    entity, kind, answer = edge
    if not len(askers := graph.members(graph.find(np.array(answer), np.array(kind ^ 1)))):
        return
    positions, kinds = (x[:: stride(len(x), EDGES)] for x in _edges(graph, entity))
    for position, own_kind in zip(positions, kinds.tolist(), strict=True):
        sharers, end = graph.members(graph.twins[position]), int(graph.others[position])
        few, many = sorted((sharers, askers), key=len)
        both = few[(many.take(np.searchsorted(many, few), mode="clip") == few) & (few != entity)]
        if len(both) > 1 and (own_kind, end) != (kind, answer):
            examples = [
                x for other in both[:_EXAMPLES].tolist() for x in ((other, own_kind, end), (other, kind, answer))
            ]
            reason = Reason(name, [(entity, own_kind, end), *examples], len(both), len(sharers) - 1)
            yield len(both) / (len(sharers) + DOUBT), reason


def _against(evidence: Evidence, edge: Edge) -> Iterator[Reason]:
    """That either end is of the wrong kind, or has such an edge already and few have a second."""
    graph, (entity, kind, answer) = evidence.graph, edge
    for own, side, other in ((answer, kind ^ 1, entity), (entity, kind, answer)):
        if graph.degree(np.array(own)) and evidence.habits.roles(np.array([side ^ 1]))[0, own] == WRONG:
            yield Reason("wrong kind" if own == answer else "wrong kind by the entity", [])
        has = graph.members(graph.find(np.array(own), np.array(side))).tolist()
        if (
            len(has) == 1
            and has != [other]
            and evidence.habits.single[side] >= _USUAL * evidence.habits.owners[side] > 0
        ):
            owners = int(evidence.habits.owners[side])
            yield Reason("taken", [(own, side, has[0])], owners - int(evidence.habits.single[side]), owners)


def most_alike(graph: Adjacency, vectors: np.ndarray, edge: Edge) -> Reason:
    """The known answers whose vectors are most like this one's: the query's own, or else any of its kind."""
    entity, kind, answer = edge
    own = graph.members(graph.find(np.array(entity), np.array(kind)))
    known = [(entity, kind, other) for other in own[own != answer].tolist()]
    likeness = vectors[own[own != answer]] @ vectors[answer]
    if not known:
        groups = np.flatnonzero(graph.kinds == kind)
        owners = np.searchsorted(graph.groups, groups, side="right") - 1
        groups, owners = groups[owners != entity], owners[owners != entity]
        firsts = graph.others[graph.edges[groups]]
        likeness = vectors[owners] @ vectors[entity] + vectors[firsts] @ vectors[answer]
        best = np.argsort(-likeness, kind="stable")[:_EXAMPLES]
        return Reason("vectors", [(int(owners[i]), kind, int(firsts[i])) for i in best])
    return Reason("vectors", [known[i] for i in np.argsort(-likeness, kind="stable")[:_EXAMPLES]])


@torch.inference_mode()
def effects(reranker: Reranker, entity: int, kind: int) -> dict[int, dict[str, float]]:
    """For each listed candidate, how far each family of evidence moves its logit.

    Without a family, a candidate has the list's lower quartile in it. Families repeat each other, so
    this is the mean of taking one away from all and of adding it to none.
    """
    if not reranker.learned.covered[kind]:
        return {}
    query, committee = torch.tensor([[entity, kind]]), reranker.learned.committee
    candidates, families, *_ = reranker.listing(query.to(reranker.device))
    if candidates[0, 0] < 0:
        return {}
    usual = {name: x[candidates >= 0].nanquantile(0.25, dim=0) for name, x in families.items()}

    def logits(*absent: str) -> torch.Tensor:
        blank = {name: usual[name].expand_as(families[name]) for family in absent for name in _FAMILIES[family]}
        return committee(committee.standardised(inputs(families | blank)), query, candidates >= 0)[0, :-1]

    whole, none = logits(), logits(*_FAMILIES)
    found = {x: ((whole - logits(x) + logits(*set(_FAMILIES) - {x}) - none) / 2).tolist() for x in _FAMILIES}
    return {own: {x: found[x][at] for x in found} for at, own in enumerate(candidates[0].tolist()) if own >= 0}


def reasons_for(evidence: Evidence, edge: Edge, moved: dict[str, float] | None, is_known: bool) -> list[Reason]:
    """What speaks for an answer, strongest first, and then what speaks against it.

    :param moved: the answer's :func:`effects`, or ``None`` if it is not in its query's list.
    """
    graph, (entity, kind, answer), found = evidence.graph, edge, []
    if moved is not None or is_known:
        families = {
            "path": _paths(evidence, edge),
            "shared by the entity": _shared(graph, edge, "shared by the entity"),
            "shared by the answer": _shared(graph, (answer, kind ^ 1, entity), "shared by the answer"),
        }
        owners, sizes = (
            evidence.habits.owners.clip(min=1),
            graph.size(graph.find(np.array([answer, entity]), kind ^ np.array([1, 0]))),
        )
        chances = {
            "path": evidence.habits.edges[kind] / (owners[kind] * owners[kind ^ 1]),
            "shared by the entity": sizes[0] / owners[kind],
            "shared by the answer": sizes[1] / owners[kind ^ 1],
        }
        for name, members in families.items():
            chance = chances[name]
            members = (x for x in members if x[1].right > x[1].cases * min(_LIFT * chance, (1 + chance) / 2))
            # Of paths through the same entities, as by a relation and its inverse, the strongest speaks for all.
            distinct = {tuple(edge[2] for edge in x[1].edges): x for x in sorted(members, key=lambda x: x[0])}
            best = sorted(distinct.values(), key=lambda x: -x[0])[: _PATHS if name == "path" else 1]
            for confidence, reason in best:
                if moved is None:
                    found.append((confidence, reason))
                    continue
                # That two are linked at all is credited to the paths that link them.
                effect = float((moved[name] + max(0, moved["link"]) * (name == "path")) * confidence / best[0][0])
                if effect > _NOTICEABLE:
                    found.append((effect, reason._replace(effect=effect)))
    reasons = [reason for _, reason in sorted(found, key=lambda x: -x[0])] or [
        most_alike(graph, evidence.vectors, edge)
    ]
    if moved is not None and moved["link"] + moved["path"] < -1:
        positions, kinds = _edges(graph, entity)
        if links := [(entity, own, answer) for own in kinds[graph.others[positions] == answer].tolist()]:
            reasons.append(Reason("link", links[:_EXAMPLES], effect=moved["link"] + moved["path"]))
    return [*reasons, *_against(evidence, edge)]
