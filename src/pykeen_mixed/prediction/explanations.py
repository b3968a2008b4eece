"""Reasons in plain words, with their edges as the user's file has them."""

from functools import cached_property
from typing import Any

import numpy as np

from pykeen_mixed.evidence.adjacency import Adjacency
from pykeen_mixed.prediction.labels import Vocabulary
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.ranking.ranker import Ranker
from pykeen_mixed.reranking.listing import unit_vectors
from pykeen_mixed.reranking.reasons import Edge, Reason, effects, most_alike, reasons_for
from pykeen_mixed.reranking.reranker import Reranker
from pykeen_mixed.wording import count

_AGAINST = ("taken", "wrong kind", "link")


class Explainer:
    """Says why a ranker gives an answer."""

    def __init__(self, ranker: Ranker, facts: Facts, vocabulary: Vocabulary) -> None:
        self.ranker, self.facts, self.vocabulary = ranker, facts, vocabulary
        self._is_symmetric = [name in facts.graph.symmetric for name in facts.graph.relations]

    @cached_property
    def _plain(self) -> tuple[Adjacency, np.ndarray]:
        return Adjacency.of(self.facts.trained), unit_vectors(self.ranker.model)

    def explain(self, triples: np.ndarray, column: int) -> list[list[dict[str, Any]]]:
        """The reasons for each triple ``(m, 3)`` as answers for a column; for column 1, for the end that has most."""
        edges = self.facts.edges(triples, 0 if column == 0 else 2)
        found = []
        moved: dict[tuple[int, ...], dict[int, dict[str, float]]] = {}
        for edge, is_known in zip(map(tuple, edges.tolist()), self.facts.trained.contains(edges).tolist(), strict=True):
            if not isinstance(self.ranker, Reranker):
                found.append([self._worded(most_alike(*self._plain, edge), edge)])
                continue
            sides = [edge, (edge[2], edge[1] ^ 1, edge[0])][: 2 if column == 1 else 1]
            moved = {x[:2]: moved.get(x[:2]) or effects(self.ranker, *x[:2]) for x in sides}
            asked = max(sides, key=lambda x: sum(moved[x[:2]].get(x[2], {"": -np.inf}).values()))
            reasons = reasons_for(self.ranker.evidence, asked, moved[asked[:2]].get(asked[2]), is_known)
            found.append([self._worded(reason, asked) for reason in reasons])
        return found

    def _triple(self, edge: Edge) -> Edge:
        entity, kind, other = edge
        return (other, kind // 2, entity) if kind % 2 else (entity, kind // 2, other)

    def _labels(self, edge: Edge) -> list[str]:
        return [names.labels[x] for names, x in zip(self.vocabulary.columns, self._triple(edge), strict=True)]

    def _words(self, edge: Edge) -> list[str]:
        return [names.shown(x) for names, x in zip(self.vocabulary.columns, self._triple(edge), strict=True)]

    def _fact(self, edge: Edge, blank: str | None = None) -> str:
        """A triple in words, with ``blank`` for the edge's own entity."""
        words = self._words(edge)
        if blank:
            words[2 * (edge[1] % 2)] = blank
        return f"[{' → '.join(words)}]"

    def _text(self, reason: Reason, asked: Edge) -> str:
        entity, relation = self.vocabulary.entities.shown, self.vocabulary.relations.shown
        edges, facts, share = (
            reason.edges,
            ", ".join(map(self._fact, reason.edges)),
            f"{reason.right:,} of {reason.cases:,}",
        )
        match reason.kind:
            case "path":
                steps = ", then ".join(
                    relation(kind // 2) + " backwards" * (kind % 2 and not self._is_symmetric[kind // 2])
                    for _, kind, _ in edges
                )
                return f"{steps}: right in {share} cases. Here: {', '.join(map(self._fact, edges))}."
            case "vectors":
                return "Only the vectors speak for it." + f" The most similar known answers: {facts}." * bool(edges)
            case "taken":
                return f"Against it: the graph has {facts} already, and {share} such entities have a second."
            case "link":
                return f"Against it: the two are linked already, by {facts}, and such pairs seldom gain this link."
            case "wrong kind" | "wrong kind by the entity":
                _, kind, own = asked if reason.kind == "wrong kind" else (asked[2], asked[1] ^ 1, asked[0])
                place = f"{'heads' if kind % 2 else 'tails'} of {relation(kind // 2)}"
                return f"Against it: {entity(own)} seems of the wrong kind, as it shares no relation with the {place}."
        others = ", ".join(entity(edge[0]) for edge in edges[1::2])
        return (
            f"{self._fact(edges[0])}. Of {count(reason.cases, 'other')} with {self._fact(edges[0], '…')}, "
            f"{reason.right:,} also have {self._fact(edges[2], '…')}"
            f"{', such as' if reason.right > len(edges) // 2 else ':'} {others}."
        )

    def _worded(self, reason: Reason, asked: Edge) -> dict[str, Any]:
        if reason.kind == "path" and asked[1] % 2:  # read from the triple's head
            reason = reason._replace(edges=[(other, kind ^ 1, own) for own, kind, other in reversed(reason.edges)])
        return {
            "text": self._text(reason, asked),
            "edges": [self._labels(edge) for edge in reason.edges],
            **({} if self.vocabulary.entities.names is None else {"edge_names": list(map(self._words, reason.edges))}),
            "kind": reason.kind.partition(" by ")[0],
            "supports": not reason.kind.startswith(_AGAINST),
            "effect": reason.effect,
        }
