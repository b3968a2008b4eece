"""All evidence for the candidates of queries. It depends on the graph's edges and the model, and on nothing else."""

import math
from typing import NamedTuple

import numpy as np
import torch

from pykeen_mixed.evidence.adjacency import Adjacency, in_threads
from pykeen_mixed.evidence.neighbours import LIKENESS_FEATURES, SHARED_FEATURES, likeness, shared_edges, surroundings
from pykeen_mixed.evidence.paths import LINK_FEATURES, PATH_FEATURES, list_with_paths, scratch_for
from pykeen_mixed.evidence.regression import MOST_ENTITIES, Regression
from pykeen_mixed.evidence.rules import Rules
from pykeen_mixed.evidence.walks import Walk
from pykeen_mixed.graph.habits import Habits

_QUOTAS = (0.45, 0.65, 0.8, 0.95, 1.0)
"""Where the parts of a list end; see :func:`~pykeen_mixed.evidence.paths.list_with_paths`."""


class Reach(NamedTuple):
    """How far the evidence looks."""

    candidates: int
    """In the list of a query."""
    length: int
    """The most edges in a path."""
    budget: int
    """The most paths of each length from one entity."""
    regresses: bool = False

    @classmethod
    def of(cls, graph: Adjacency) -> "Reach":
        """One rule for every graph: a sparse one gets longer paths and a longer list."""
        entities = len(graph.groups) - 1
        degree = max(2.0, len(graph.others) / entities)
        length = max(2, min(6, int(math.log(1e5, degree)), int(math.log(2e8, graph.num_kinds + 1))))
        budget = max(128, min(24_000, 2**29 // entities) // length)
        return cls(min(entities, 200 if length > 3 else 100), length, budget, entities <= MOST_ENTITIES)


class Evidence:
    """A graph, its rules, and unit vectors ``(n, d)`` that say which entities are alike."""

    def __init__(self, graph: Adjacency, habits: Habits, reach: Reach, rules: Rules, vectors: np.ndarray) -> None:
        self.graph, self.habits, self.reach, self.rules, self.vectors = graph, habits, reach, rules, vectors
        self.regression = Regression(graph, reach.regresses)

    def gather(self, queries: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The lists ``(b, k)`` of queries ``(b, 2)`` with scores ``(b, n)``, and families of features ``(b, k, f)``.

        A list has no known answer and no entity of the wrong kind. If that leaves too few, it ends in -1.
        """
        size = max(8, min(128, -(-len(queries) // torch.get_num_threads())))
        parts = in_threads(lambda x: self._gather(queries[x], scores[x]), len(queries), size)
        lists, families = zip(*parts, strict=True)
        return np.concatenate(lists), {name: np.concatenate([x[name] for x in families]) for name in families[0]}

    def _gather(self, queries: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        graph, reach, rules = self.graph, self.reach, self.rules
        entity, kind, shape = queries[:, :1], queries[:, 1:], (len(queries), reach.candidates)
        kinds, rows = np.unique(queries[:, 1], return_inverse=True)
        answers, lists = graph.find(entity, kind), np.full(shape, -1)

        def blank(width: int) -> np.ndarray:
            return np.zeros((*shape, width), np.float32)

        found = {"paths": blank(len(PATH_FEATURES)), "links": blank(len(LINK_FEATURES))}
        asked = np.column_stack([queries, answers, rows])
        quotas = np.ceil(np.multiply(_QUOTAS, reach.candidates)).astype(np.int64)
        room = Walk.within(reach.length, reach.budget)
        walking, scratch = (room, rules.table, rules.confidences), scratch_for(scores.shape[1], room)
        list_with_paths(
            graph, asked, scores, self.habits.roles(kinds), quotas, *walking, lists, *found.values(), scratch
        )
        candidates = np.where(lists < 0, entity, lists)
        askers, together = graph.find(candidates, kind ^ 1), np.zeros(len(graph.kinds), np.int32)
        for side, pair in (("entity", (entity, askers)), ("candidate", (candidates, answers))):
            members, groups = (np.broadcast_to(x, shape).flatten() for x in pair)
            shared, alike = blank(len(SHARED_FEATURES)), blank(len(LIKENESS_FEATURES))
            shared_edges(graph, members, groups, groups.argsort(), together, shared.reshape(len(groups), -1))
            likeness(graph, members, groups, self.vectors, alike.reshape(len(groups), -1))
            found |= {f"edges of the {side}": shared, f"likeness of the {side}": alike}
            found[f"regression of the {side}"] = 20 * self.regression.scores(members, groups).reshape(*shape, 1)
        surroundings(graph, candidates, rows, scores, self.habits.fits(kinds), around := blank(5))
        counts = (
            *(graph.size(x) for x in (askers, answers, graph.find(candidates, kind), graph.find(entity, kind ^ 1))),
            *(
                x
                for own in (candidates, entity)
                for x in (graph.degree(own), graph.groups[own + 1] - graph.groups[own])
            ),
            *(
                x[side]
                for side in (kind, kind ^ 1)
                for x in (self.habits.owners, self.habits.edges, self.habits.single)
            ),
        )
        own = np.einsum("bkd,bd->bk", self.vectors[candidates], self.vectors[queries[:, 0]]), candidates == entity
        return lists, found | {
            "degrees": np.stack(np.broadcast_arrays(*counts), axis=-1).astype(np.float32),
            "fit": around[..., :3],
            "neighbours' scores": around[..., 3:],
            "pair": np.stack(own, axis=-1),
        }
