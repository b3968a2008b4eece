"""Scores of all entities, with the best candidates in the order that the evidence gives."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from pykeen.models import Model
from torch import Tensor

from pykeen_mixed.evidence.adjacency import Adjacency
from pykeen_mixed.evidence.features import Evidence, Reach
from pykeen_mixed.evidence.rules import Rules, mine
from pykeen_mixed.graph.edges import EdgeIndex, as_edges
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.ranking.ranker import Ranker, RowRanker, log_totals
from pykeen_mixed.reranking.listing import Axes, Listing, inputs, list_candidates, main_axes, unit_vectors
from pykeen_mixed.reranking.network import Committee


@dataclass(frozen=True, eq=False)
class Reranking:
    """What the stage has learned, beside the model and the graph."""

    reach: Reach
    rules: Rules
    committee: Committee
    covered: Tensor
    """Marks the kinds of query that it orders again."""

    def tensors(self) -> dict[str, Tensor]:
        """All of it, for a file."""
        own = {"reach": self.reach, "keys": self.rules.keys, "counts": self.rules.counts, "covered": self.covered}
        return {name: torch.as_tensor(x) for name, x in own.items()} | self.committee.state_dict(prefix="committee.")

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        """Undo :meth:`tensors`."""
        weights = {name.partition(".")[2]: x for name, x in tensors.items() if name.startswith("committee.")}
        rules = Rules(tensors["keys"].numpy(), tensors["counts"].numpy(), len(tensors["covered"]))
        return cls(Reach(*tensors["reach"].tolist()), rules, Committee.with_weights(weights), tensors["covered"])

    def for_relations(self, earlier: np.ndarray) -> Self:
        """The same networks for a graph whose relations had these ids, or -1 if they are new. It needs new rules."""
        kinds = torch.tensor(np.where(earlier[:, None] < 0, -1, 2 * earlier[:, None] + [0, 1]).ravel())
        weights = self.committee.state_dict()
        committee = Committee.with_weights(weights | {"kinds": weights["kinds"][:, kinds]})
        return replace(self, committee=committee, covered=self.covered[kinds] & (kinds >= 0))

    def recounted(self, index: EdgeIndex) -> Self:
        """The same, with the rules of another graph of the same relations."""
        return replace(self, rules=mine(Adjacency.of(index), self.reach.length, self.reach.budget))


class Reranker(RowRanker):
    """A score is the log-probability that an entity is a missing answer to its query, if that has one.

    Entities outside the list keep the model's order, behind it. Known answers keep it too, ahead of all, in (0, 1).
    """

    def __init__(self, model: Model, facts: Facts, learned: Reranking) -> None:
        super().__init__(model)
        self.vectors, self.facts, self.learned = Ranker(model, keeps=True), facts, learned
        self.is_cautious = False

    @cached_property
    def axes(self) -> Axes:
        """Along which entities are compared. A model with further entities can take them over."""
        return main_axes(self.model)

    @cached_property
    def evidence(self) -> Evidence:
        """The graph as the stage reads it."""
        return Evidence(
            Adjacency.of(self.facts.trained),
            self.facts.habits,
            self.learned.reach,
            self.learned.rules,
            unit_vectors(self.model, self.axes),
        )

    def for_validation(self) -> Self:
        """A re-ranker that answers each query with the one network that did not learn from it."""
        self.evidence  # noqa: B018  (so that both share it)
        other = copy.copy(self)
        other.is_cautious = True
        return other

    def normalisers(self, scores: Tensor) -> Tensor:
        return scores.new_zeros(len(scores), 1)

    def listing(self, queries: Tensor) -> Listing:
        """The candidates of queries, and their features."""
        return list_candidates(self.vectors, self.facts.trained, self.evidence, queries[:, :2])

    @torch.inference_mode()
    def scores(self, queries: Tensor) -> Tensor:
        parts = list(self.chunks.map(lambda part: self._scores(queries[part]), len(queries)))
        return (parts[0] if len(parts) == 1 else torch.cat(parts)).to(self.device)

    def _scores(self, queries: Tensor) -> Tensor:
        (candidates, families, scores, known), asked = self.listing(queries), queries[:, :2].cpu()
        is_covered = self.learned.covered[asked[:, 1:]]
        is_listed = (candidates >= 0) & is_covered
        committee = self.learned.committee
        logits = committee(committee.standardised(inputs(families)), asked, candidates >= 0, self.is_cautious)
        listed, outside = logits.log_softmax(dim=1).split([candidates.shape[1], 1], dim=1)
        places = is_listed.nonzero(as_tuple=True)
        scores[places[0], candidates[places]] = -torch.inf
        best = scores.amax(dim=1, keepdim=True).nan_to_num(neginf=0.0)
        first = outside * is_covered - log_totals(scores.sub_(best)).clamp_min(0)
        first = first.where(~is_covered, first.clamp_max(-1))
        # What would fall behind the first entity outside the list is pressed into the unit above it.
        listed = listed.where(listed > first + 1, first + 1 / (2 + first - listed))
        scores.add_(first)[places[0], candidates[places]] = listed[places]
        scores[known[:2]] = 0.5 + (known[2] / 16).atan() / np.pi
        return scores

    @torch.inference_mode()
    def edge_scores(self, edges: Tensor) -> Tensor:
        """The scores ``(m,)`` of edges ``(m, 3)``."""
        return self.by_query(edges, lambda scores, rows, ids, _: scores[rows, ids]) if len(edges) else torch.empty(0)

    def triple_scores(self, triples: Tensor) -> Tensor:
        return self.edge_scores(as_edges(triples, 2))

    def shares(self, edges: Tensor) -> dict[str, Any]:
        """The model's summands, and as ``evidence`` what the stage adds to their sum."""
        shares = self.vectors.shares(edges)
        return shares | {"evidence": self.edge_scores(edges).to(self.device) - sum(shares.values())}
