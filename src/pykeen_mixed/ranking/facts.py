"""The triples of a graph, as ranking needs them."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pykeen_mixed.graph.edges import EdgeIndex, as_edges, expand_ranges
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.graph.habits import Habits
from pykeen_mixed.graph.leaks import find_mirrors
from pykeen_mixed.graph.splitting import SPLITS


class Facts:
    """The indices of a graph's splits on a device. Each is built at its first use."""

    def __init__(self, graph: Graph, device: torch.device) -> None:
        self.graph, self.device = graph, device

    def tensor(self, ids: np.ndarray) -> Tensor:
        """Ids on the device."""
        return torch.tensor(ids, device=self.device)

    def edges(self, triples: np.ndarray, column: int = 2) -> Tensor:
        """The edges whose answer is this column of the triples, on the device."""
        return as_edges(self.tensor(triples), column)

    def index(self, *triples: np.ndarray) -> EdgeIndex:
        """The index of any triples with the graph's ids."""
        return EdgeIndex(self.tensor(np.concatenate(triples)), len(self.graph.entities), len(self.graph.relations))

    @cached_property
    def trained(self) -> EdgeIndex:
        """The training split."""
        return self.index(self.graph.train)

    @cached_property
    def habits(self) -> Habits:
        """Of the training split."""
        return Habits(self.trained)

    @cached_property
    def known(self) -> EdgeIndex:
        """All splits."""
        held_out = self.graph.valid, self.graph.test
        return self.index(self.graph.train, *held_out) if sum(map(len, held_out)) else self.trained

    @cached_property
    def _valid(self) -> EdgeIndex:
        return self.index(self.graph.valid)

    @cached_property
    def has_loops(self) -> np.ndarray:
        """Marks the relations that join an entity to itself in training."""
        train = self.graph.train
        return np.bincount(train[train[:, 0] == train[:, 2], 1], minlength=len(self.graph.relations)) > 0

    @cached_property
    def _mirrors(self) -> Tensor:
        """Pairs of kinds, in order, whose twins our own split has kept together."""
        graph = self.graph
        if "valid" not in graph.carved:
            return self.tensor(np.empty((0, 2), np.int64))
        rows = find_mirrors(graph.train, len(graph.entities), len(graph.relations))
        own, other, inverse = rows[np.isin(rows[:, :2], graph.valid[:, 1]).all(axis=1)].T
        pairs = np.concatenate([np.column_stack([2 * own + side, 2 * other + (side ^ inverse)]) for side in (0, 1)])
        return self.tensor(np.unique(pairs, axis=0))

    def twins(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """The row and the entity of each answer that has a twin in training, and so could not have been held out."""
        kinds = self._mirrors[:, 0].contiguous()
        starts, stops = torch.searchsorted(kinds, torch.stack([queries[:, 1], queries[:, 1] + 1]))
        owners, places = expand_ranges(starts, stops - starts)
        rows, answers = self.trained.answers(torch.stack([queries[owners, 0], self._mirrors[places, 1]], dim=1))
        return owners[rows], answers

    def splits(self, triples: np.ndarray) -> np.ndarray:
        """The first split that holds each triple, or an empty string."""
        edges = self.edges(triples)
        found = [index.contains(edges).cpu().numpy() for index in (self.trained, self._valid, self.known)]
        return np.select(found, SPLITS, "").astype(object)
