"""From typed labels to ids."""

import logging
import os
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.graph.readers.reading import read_labels
from pykeen_mixed.graph.readers.rows import ROLES
from pykeen_mixed.wording import count, listing, nearest

logger = logging.getLogger(__name__)

UNKNOWN = -1
Labels = str | os.PathLike | Iterable[str]
"""A file with one label on each line, or the labels themselves."""


def _cleaned(label: str) -> str:
    return unicodedata.normalize("NFC", label.strip())


class Names:
    """The labels of a graph's entities or relations. A label is found as written, or as the readers clean it."""

    def __init__(self, kind: str, labels: np.ndarray, trained: np.ndarray) -> None:
        self.kind, self.labels = kind, labels
        self.is_trained = np.bincount(trained.ravel(), minlength=len(labels)) > 0
        self._ids = {_cleaned(label): i for i, label in enumerate(labels)} | {x: i for i, x in enumerate(labels)}

    def get(self, label: Any) -> int:
        """The id, or ``UNKNOWN``."""
        found = self._ids.get(label)
        return self._ids.get(_cleaned(str(label)), UNKNOWN) if found is None else found

    def require(self, label: Any) -> int:
        """The id. An unknown label is an error with the nearest spellings."""
        if (found := self.get(label)) == UNKNOWN:
            names = nearest(str(label), self.labels)
            raise InputError(f"the graph has no {self.kind} {listing([str(label)])}; the nearest are {names}")
        if not self.is_trained[found]:
            logger.warning("The %s %r is in no training triple, so the model knows nothing of it.", self.kind, label)
        return found

    def among(self, labels: list[str]) -> np.ndarray:
        """The sorted ids of a list of candidates. Unknown ones are reported, and are an error if all are."""
        ids = np.array([self.get(label) for label in labels], np.int64)
        if not len(ids):
            raise InputError("the list of candidates is empty")
        if (ids == UNKNOWN).all():
            self.require(labels[0])
        if unknown := [str(label) for label, i in zip(labels, ids, strict=True) if i == UNKNOWN]:
            number = count(len(unknown), "candidate")
            logger.warning("Left out %s for which the graph has no %s: %s.", number, self.kind, listing(unknown))
        return np.unique(ids[ids != UNKNOWN])


class Vocabulary:
    """The names for each column of a triple."""

    def __init__(self, graph: Graph) -> None:
        self.entities = Names("entity", graph.entities, graph.train[:, ::2])
        self.relations = Names("relation", graph.relations, graph.train[:, 1])
        self.columns = (self.entities, self.relations, self.entities)

    def ids(self, rows: np.ndarray) -> np.ndarray:
        """The ids ``(m, 3)`` of labels ``(m, 3)``, with ``UNKNOWN`` for those that the graph lacks."""
        columns = zip(self.columns, rows.T, strict=True)
        return np.stack([np.fromiter(map(names.get, x), np.int64, len(x)) for names, x in columns], axis=1)

    def labels(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        """The three columns of labels for ids ``(m, 3)``."""
        return {role: names.labels[x] for role, names, x in zip(ROLES, self.columns, ids.T, strict=True)}

    def is_trained(self, ids: np.ndarray) -> np.ndarray:
        """Mark the ids ``(m, 3)`` that are in a training triple."""
        trained = [names.is_trained[x] for names, x in zip(self.columns, ids.T, strict=True)]
        return np.stack(trained, axis=1) & (ids != UNKNOWN)


def as_list(labels: Labels, encoding: str = "utf-8") -> list[str]:
    """The labels in a file or an iterable."""
    return read_labels(labels, encoding) if isinstance(labels, str | os.PathLike) else list(labels)
