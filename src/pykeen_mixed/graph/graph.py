"""A labelled graph with its three splits."""

from dataclasses import dataclass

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

    def labelled(self, triples: np.ndarray) -> np.ndarray:
        """Return triples of ids ``(m, 3)`` as labels."""
        heads, relations, tails = triples.T
        return np.stack([self.entities[heads], self.relations[relations], self.entities[tails]], axis=1)

    def keys(self, triples: np.ndarray) -> np.ndarray:
        """Return one integer for each triple of ids ``(m, 3)``."""
        return np.ravel_multi_index(tuple(triples.T), (len(self.entities), len(self.relations), len(self.entities)))
