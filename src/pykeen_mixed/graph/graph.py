"""A labelled graph with its three splits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Graph:
    """Triples as ids, with the labels of all three splits. No split holds inverse rows."""

    entities: np.ndarray
    """Labels as an object array; an entity's id is its position."""
    relations: np.ndarray
    """Labels as an object array; a relation's id is its position."""
    train: np.ndarray
    """Head, relation and tail ids, int64 of shape ``(m, 3)``."""
    valid: np.ndarray
    """As ``train``; may be empty."""
    test: np.ndarray
    """As ``train``; may be empty."""
    notes: tuple[str, ...] = ()
    """Sentences for the user on what was read, merged, skipped and held out."""
    carved: tuple[str, ...] = ()
    """The splits that were held out of the user's training data, and not given."""
    names: np.ndarray | None = None
    """What each entity is called, or an empty string; ``None`` if none has a name."""
    kinds: np.ndarray | None = None
    """As ``names``."""
    symmetric: tuple[str, ...] = ()
    """The relations of which every split holds each pair both ways."""

    def described(self, names: Mapping[str, str], kinds: Mapping[str, str]) -> "Graph":
        """The same graph with further names and kinds, by label."""

        def column(old: np.ndarray | None, new: Mapping[str, str]) -> np.ndarray | None:
            if not new:
                return old
            known = {} if old is None else dict(zip(self.entities, old, strict=False))
            values = [new.get(label) or known.get(label, "") for label in self.entities]
            return np.array(values, dtype=object) if any(values) else None

        return replace(self, names=column(self.names, names), kinds=column(self.kinds, kinds))

    def both_ways(self, triples: np.ndarray) -> np.ndarray:
        """Triples of ids ``(m, 3)``, and then the reverse of those of symmetric relations."""
        return np.concatenate([triples, triples[self._is_symmetric(triples), ::-1]])

    def canonical(self, triples: np.ndarray) -> np.ndarray:
        """Triples of ids ``(m, 3)``, with the lower id first in a symmetric relation."""
        is_turned = self._is_symmetric(triples) & (triples[:, 0] > triples[:, 2])
        return np.where(is_turned[:, None], triples[:, ::-1], triples)

    def _is_symmetric(self, triples: np.ndarray) -> np.ndarray:
        return np.isin(self.relations, np.array(self.symmetric, dtype=object))[triples[:, 1]]

    @classmethod
    def sized(cls, entities: int, relations: int) -> "Graph":
        """A stand-in with so many labels and one triple."""
        labels, triples = np.arange(max(entities, relations)).astype(str).astype(object), np.zeros((1, 3), np.int64)
        return cls(labels[:entities], labels[:relations], triples, triples[:0], triples[:0])

    def whole(self) -> "Graph":
        """The same graph with the carved splits back in training."""
        train = np.concatenate([self.train, *(getattr(self, split) for split in self.carved)])
        valid, test = (train[:0] if split in self.carved else getattr(self, split) for split in ("valid", "test"))
        return replace(self, train=train, valid=valid, test=test, carved=())

    def labelled(self, triples: np.ndarray) -> np.ndarray:
        """Return triples of ids ``(m, 3)`` as labels."""
        heads, relations, tails = triples.T
        return np.stack([self.entities[heads], self.relations[relations], self.entities[tails]], axis=1)

    def keys(self, triples: np.ndarray) -> np.ndarray:
        """Return one integer for each triple of ids ``(m, 3)``."""
        return np.ravel_multi_index(tuple(triples.T), (len(self.entities), len(self.relations), len(self.entities)))
