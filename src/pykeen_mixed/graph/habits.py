"""Which kinds of edge go together on an entity, and how many of each one usually has."""

from functools import cached_property

import numpy as np
from scipy import sparse

from pykeen_mixed.graph.edges import EdgeIndex

WRONG, TAKEN, VACANT = 0, 1, 2
"""What an entity is to a kind of query: of the wrong kind, an answer to another such query, or not yet one."""
LEAST_LACKING = 1e-4


class Habits:
    """Counts over the edges of an index, on the CPU."""

    def __init__(self, index: EdgeIndex) -> None:
        firsts, sizes = (x.cpu().numpy() for x in index.groups())
        entities, kinds, shape = firsts[:, 0], firsts[:, 1], (index.num_entities, index.num_kinds)
        self._has = sparse.csr_array((np.ones(len(kinds), np.float32), (entities, kinds)), shape)
        self._sizes = sparse.csr_array((sizes, (kinds, entities)), shape[::-1])
        self.owners, self.edges, self.single = (np.bincount(kinds, x, shape[1]) for x in (None, sizes, sizes == 1))
        """For each kind: the entities that have it, its edges, and the entities that have just one."""

    @cached_property
    def _together(self) -> sparse.csr_array:
        return (self._has.T @ self._has).tocsr()

    def fits(self, kinds: np.ndarray) -> np.ndarray:
        """For kinds of query ``(b,)`` and each kind of edge: the share of entities with that edge that are answers."""
        return (self._together[kinds ^ 1].toarray() / (self.owners + 1)).astype(np.float32)

    def roles(self, kinds: np.ndarray) -> np.ndarray:
        """What each entity is to kinds of query, ``(b, n)``.

        It is of the wrong kind if no answer to such a query has an edge of any kind that it has.
        """
        roles = np.empty((len(kinds), self._has.shape[0]), np.int8)
        for row, kind, fit in zip(roles, kinds, self.fits(kinds), strict=True):
            marks = (fit > 0).astype(np.float32)
            marks[kind ^ 1] = -len(marks)
            sums = self._has @ marks
            row[:] = np.where(sums < 0, TAKEN, np.where(sums > 0, VACANT, WRONG))
        return roles

    def kinds_for(self, entity: int) -> np.ndarray:
        """The kinds of query for which an entity is not of the wrong kind, the most usual for it first."""
        own = self._has[[entity]].indices
        shares = (1 / self.owners[own]) @ self._together[own]
        return np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]

    def sizes(self, kinds: np.ndarray) -> np.ndarray:
        """How many edges of each kind ``(b,)`` each entity has, ``(b, n)``."""
        return self._sizes[kinds].toarray()

    def lacking_of(self, queries: np.ndarray) -> np.ndarray:
        """:meth:`lacking` for queries ``(m, 2 or 3)``."""
        found = np.empty(len(queries))
        for kind in np.unique(queries[:, 1]):
            own = queries[:, 1] == kind
            found[own] = self.lacking(kind)[queries[own, 0]]
        return found

    def lacking(self, kind: int) -> np.ndarray:
        """How many answers each entity's query of this kind lacks, ``(n,)``, up to a factor that all kinds share.

        This is Robbins's estimate: if edges are missing at random, a query with c answers lacks one as often as
        others have c + 1, times c + 1. One with none is compared with entities that have another of its kinds.
        """
        has, owners, edges, single = self._has, self.owners[kind], self.edges[kind], self.single[kind]
        fits = np.append(self.fits(np.array([kind ^ 1]))[0, has.indices], 0)
        fit = np.maximum.reduceat(fits, has.indptr[:-1]) * (np.diff(has.indptr) > 0)
        known, several = self.sizes(np.array([kind]))[0], owners - single
        shares = (several + 0.1) / (owners + 1), (edges - owners - several + 0.1) / (edges - owners + 1)
        vacant = fit / (1 - fit).clip(min=1e-6) * (single + 0.1) / (owners + 1)
        return np.where(known, (known + 1) * np.where(known == 1, *shares), vacant).clip(min=LEAST_LACKING)
