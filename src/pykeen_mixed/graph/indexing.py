"""From labels to ids, and from triples of ids to sortable keys."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pykeen_mixed.errors import InputError


class LabelIndex:
    """The sorted labels of some tables, so that ids depend on neither the order of rows nor their format."""

    def __init__(self, tables: Sequence[pa.Table]) -> None:
        self.entities, ends = _encode([table[role] for role in ("head", "tail") for table in tables])
        self.relations, middles = _encode([table["relation"] for table in tables])
        self.shape = (len(self.entities), len(self.relations), len(self.entities))
        if self.shape[0] * self.shape[1] * self.shape[2] >= 2**62:
            raise InputError(
                f"{self.shape[0]:,} entities and {self.shape[1]:,} relations are past the limit of "
                "entities² × relations < 2⁶²; check that --columns picks the right relation"
            )
        self.keys = [self.pack(ends[i], middles[i], ends[len(tables) + i]) for i in range(len(tables))]
        """For each table, a key for each row. Keys sort by head, relation and tail."""

    def pack(self, heads: np.ndarray, relations: np.ndarray, tails: np.ndarray) -> np.ndarray:
        """Return the keys of triples of ids."""
        return (heads.astype(np.int64) * self.shape[1] + relations) * self.shape[2] + tails

    def ids(self, keys: np.ndarray) -> np.ndarray:
        """Return the triples of some keys as ids, of shape ``(m, 3)``."""
        triples = np.empty((len(keys), 3), np.int64)
        rest, triples[:, 2] = np.divmod(keys, self.shape[2])
        triples[:, 0], triples[:, 1] = np.divmod(rest, self.shape[1])
        return triples

    def labels(self, keys: np.ndarray) -> np.ndarray:
        """Return the triples of some keys as labels, in an object array of shape ``(m, 3)``."""
        heads, relations, tails = self.ids(keys).T
        return np.stack([self.entities[heads], self.relations[relations], self.entities[tails]], axis=1)


def distinct(keys: np.ndarray) -> np.ndarray:
    """Return the sorted distinct keys. :func:`numpy.unique` hashes first, which is several times slower."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]


def contains(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Mark the ``keys`` that are among ``sorted_keys``."""
    if not len(sorted_keys):
        return np.zeros(len(keys), bool)
    return sorted_keys.take(np.searchsorted(sorted_keys, keys), mode="clip") == keys


def normalize(labels: pa.Array) -> pa.Array:
    """Compose accents (Unicode NFC): macOS may save "É" as two characters, which look the same as the one."""
    wide = pc.invert(pc.string_is_ascii(labels))
    composed = [unicodedata.normalize("NFC", label) for label in labels.filter(wide).to_pylist()]
    return pc.replace_with_mask(labels, wide, pa.array(composed, labels.type)) if composed else labels


def _encode(columns: list[pa.ChunkedArray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the sorted distinct labels, and each column as positions among them."""
    encoded = pc.dictionary_encode(pa.chunked_array([chunk for column in columns for chunk in column.chunks]))
    spellings = normalize(encoded.chunks[-1].dictionary)
    ranks = (np.asarray(pc.rank(spellings, tiebreaker="dense")) - 1).astype(np.int32)
    labels = np.empty(ranks.max() + 1, object)
    labels[ranks] = spellings.to_numpy(zero_copy_only=False)
    ids = np.concatenate([ranks[np.asarray(chunk.indices)] for chunk in encoded.chunks])
    sizes = np.cumsum([len(column) for column in columns])
    return labels, np.split(ids, sizes[:-1])
