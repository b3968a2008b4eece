"""Relations that mirror each other, and held-out triples that training gives away."""

import numpy as np
from scipy import sparse

from pykeen_mixed.graph.indexing import LabelIndex, contains, distinct
from pykeen_mixed.wording import count, listing

OVERLAP, LIFT = 0.25, 3
"""Two relations mirror each other when this share of the triples of either has its twin in the other, and that is so
many times what chance would give, or halfway from there to all."""
_FEWEST = 5
_CROWDED = 256
"""Pairs of entities with more triples than this are not compared, since the cost is the square of that number."""


def pair_keys(triples: np.ndarray, entities: int) -> np.ndarray:
    """Return a key for each triple's two entities, whichever comes first."""
    return np.minimum(triples[:, 0], triples[:, 2]) * entities + np.maximum(triples[:, 0], triples[:, 2])


def find_mirrors(triples: np.ndarray, entities: int, relations: int, mutual: float | None = None) -> np.ndarray:
    """Return rows of (relation, its mirror, 1 for an inverse or 0 for a duplicate) among distinct triples.

    A symmetric relation is its own inverse.

    :param mutual: ask instead for this share of the triples of both.
    """
    triples_of = np.bincount(triples[:, 1], minlength=relations)
    ends = [
        np.bincount(distinct(triples[:, i] * relations + triples[:, 1]) % relations, minlength=relations)
        for i in (0, 2)
    ]
    density = triples_of / np.maximum(1, ends[0] * ends[1])
    pairs = pair_keys(triples, entities)
    order = np.argsort(pairs)
    sizes = np.diff(np.flatnonzero(np.diff(pairs[order], prepend=-1, append=-1)))
    shared = (sizes > 1) & (sizes <= _CROWDED)
    heads, middles, tails = triples[order[np.repeat(shared, sizes)]].T
    pair = np.repeat(np.arange(shared.sum()), sizes[shared])
    up, down = (
        sparse.csr_array((np.ones(side.sum()), (pair[side], middles[side])), shape=(shared.sum() + 1, relations))
        for side in (heads <= tails, heads > tails)
    )
    found = []
    for inverse, common in enumerate((up.T @ up + down.T @ down, up.T @ down + down.T @ up)):
        first, second, twins = sparse.find(common)
        shares = np.maximum(OVERLAP, np.minimum(LIFT * density, np.minimum((1 + density) / 2, 0.9)))
        needed = np.minimum(shares[second] * triples_of[first], shares[first] * triples_of[second])
        if mutual is not None:
            needed = mutual * np.maximum(triples_of[first], triples_of[second])
        mirrors = (twins >= np.maximum(needed, _FEWEST)) & ((first != second) | bool(inverse))
        found.append(np.stack([first, second, np.full(len(first), inverse)], axis=1)[mirrors])
    return np.concatenate(found).astype(np.int64)


def name_mirrors(mirrors: np.ndarray, labels: np.ndarray, most: int = 3) -> str:
    """Describe a few rows of :func:`find_mirrors`."""
    rows = sorted({(min(first, second), max(first, second), inverse) for first, second, inverse in mirrors.tolist()})
    phrases = []
    for first, second, inverse in rows[:most]:
        mirror = f"{'an inverse' if inverse else 'a duplicate'} of {listing([labels[second]])}"
        phrases.append(f"{listing([labels[first]])} is {'its own inverse' if first == second else mirror}")
    return "; ".join(phrases) + (f"; {len(rows) - most:,} more" if len(rows) > most else "")


def find_twins(
    triples: np.ndarray, train: np.ndarray, mirrors: np.ndarray, shape: tuple[int, int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the triples that have a twin among the sorted keys of ``train``, and the mirrors that give one."""
    heads, relations, tails = triples.T
    order = np.argsort(relations, kind="stable")
    bounds = np.searchsorted(relations[order], np.arange(shape[1] + 1))
    given, guilty = np.zeros(len(triples), bool), np.zeros(len(mirrors), bool)
    for row, (relation, mirror, inverse) in enumerate(mirrors):
        at = order[bounds[relation] : bounds[relation + 1]]
        first, last = (tails[at], heads[at]) if inverse else (heads[at], tails[at])
        twins = contains(train, np.ravel_multi_index((first, mirror, last), shape))
        given[at] |= twins
        guilty[row] = twins.any()
    return given, guilty


def describe_leaks(index: LabelIndex, train: np.ndarray, held: np.ndarray, mirrors: np.ndarray, name: str) -> list[str]:
    """Say how many keys of a ``held`` split the sorted keys of ``train`` repeat or give away."""
    notes, of = [], f"of {count(len(held), name + ' triple')}"
    if repeated := contains(train, held).sum():
        notes.append(f"{repeated:,} {of} also stand in training, which flatters the metrics.")
    given, guilty = find_twins(index.ids(held), train, mirrors, index.shape)
    if given.any():
        causes = name_mirrors(mirrors[guilty], index.relations)
        notes.append(f"{given.sum():,} {of} are given away by a twin in training ({causes}).")
    return notes
