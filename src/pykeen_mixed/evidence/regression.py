"""Each edge predicted from an entity's other edges, by ridge regression in closed form (EASE; Steck 2019).

With X the entities' edges and W = (X Xᵀ + λI)⁻¹, an entity e that lacks the edge whose owners are the group g scores
−λ Σ W[e, x] / (1 − Σ W[x, y]), over the members x and y of g.
"""

import numpy as np
import torch
from scipy import sparse

from pykeen_mixed.evidence.adjacency import Adjacency

MOST_ENTITIES = 5000
"""The inverse is cubic in the entities, so a larger graph goes without."""
PENALTY = 50
_MOST_CELLS = 2**23


class Regression:
    """The fitted weights of one graph."""

    def __init__(self, graph: Adjacency, is_used: bool) -> None:
        total = len(graph.groups) - 1
        self.inverse = None
        if is_used and total <= 3 * MOST_ENTITIES:  # a graph may grow after the networks have learned with this
            ones = np.ones(len(graph.others), np.float32)
            self.members = sparse.csr_array((ones, graph.others, graph.edges), (len(graph.edges) - 1, total))
            gram = torch.from_numpy((self.members.T @ self.members).toarray()).double() + PENALTY * torch.eye(total)
            self.inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram)).float().contiguous().numpy()

    def scores(self, entities: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """For each entity, as a member of its group."""
        found = np.zeros(len(entities), np.float32)
        if self.inverse is not None:
            distinct, rows = np.unique(groups, return_inverse=True)
            for start in range(0, len(distinct), step := _MOST_CELLS // len(self.inverse)):
                members, own = self.members[distinct[start : start + step]], rows // step == start // step
                sums, at = members @ self.inverse, rows[own] - start
                owners = np.repeat(np.arange(len(sums)), np.diff(members.indptr))
                inside = np.bincount(owners, sums[owners, members.indices], len(sums))
                found[own] = -PENALTY * sums[at, entities[own]] / (1 - inside[at]).clip(min=0.02)
        return found
