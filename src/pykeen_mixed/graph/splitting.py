"""From tables of labels to a graph with three splits."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.graph.indexing import LabelIndex, contains, distinct
from pykeen_mixed.graph.leaks import describe_leaks, find_mirrors, name_mirrors, pair_keys
from pykeen_mixed.graph.readers.reading import report
from pykeen_mixed.graph.readers.rows import SourceRows
from pykeen_mixed.wording import count, listing, nearest

SHARE = 0.1
"""The share of triples that goes to each held-out split."""
MAX_HELD_OUT = 5_000
ENOUGH = 50
"""The fewest validation triples on which a warm start decides anything."""
SPLITS = ("train", "valid", "test")
_NAMES = {"valid": "validation", "test": "test"}


def build_graph(
    given: dict[str, SourceRows],
    seed: int,
    hold_out: Sequence[str] | None,
    previous: Graph | None,
    notes: Sequence[str],
    first_rule: bool,
    symmetric: Sequence[str] = (),
) -> Graph:
    """Index the ``given`` splits, which this empties to free their memory, and carve the missing ones from training.

    :param hold_out: the relations that may be held out, by default all; ``None`` puts everything into training.
    """
    index = LabelIndex([rows.table for rows in given.values()])
    keys = dict.fromkeys(SPLITS, np.empty(0, np.int64)) | dict(zip(given, map(distinct, index.keys), strict=True))
    notes = [*(note for split, rows in given.items() for note in report(rows, len(keys[split]))), *notes]
    missing = [split for split in ("test", "valid") if split not in given]
    given.clear()
    index.keys.clear()
    if hold_out and not missing:
        raise InputError("--hold-out chooses what to split off, but this data has its own splits; give a single file")

    if len(undirected := np.flatnonzero(_marked(index, symmetric, "--symmetric"))):
        _add_reverses(index, keys, undirected, notes)
    everything = distinct(np.concatenate(list(keys.values())))
    mirrors = find_mirrors(index.ids(everything), *index.shape[:2], mutual=0.9 if first_rule else None)
    mirrors = np.unique(np.r_[mirrors, np.column_stack([undirected, undirected, np.ones_like(undirected)])], axis=0)
    old = np.empty(0, np.int64)
    if hold_out is None:
        keys, missing = dict.fromkeys(SPLITS, old) | {"train": everything}, []
    elif previous is not None:
        old = _keep_splits(index, keys, everything, previous, notes, has_splits=len(missing) < 2)
    if missing and hold_out is not None:
        _carve(
            index,
            keys,
            missing,
            old,
            _marked(index, hold_out, "--hold-out") | (not hold_out),
            mirrors,
            seed,
            notes,
            first_rule,
        )

    train, valid, test = (index.ids(keys[split]) for split in SPLITS)
    seen = np.zeros(len(index.entities), bool)
    seen[train[:, 0]] = seen[train[:, 2]] = True
    trained = np.bincount(train[:, 1], minlength=len(index.relations)) > 0
    for split, triples in (("valid", valid), ("test", test)):
        notes += describe_leaks(index, keys["train"], keys[split], mirrors, _NAMES[split])
        if unseen := (~(seen[triples[:, 0]] & trained[triples[:, 1]] & seen[triples[:, 2]])).sum():
            notes.append(f"Kept {count(unseen, _NAMES[split] + ' triple')} whose entity or relation training lacks.")
    if both := contains(keys["valid"], keys["test"]).sum():
        notes.append(f"The validation and test splits share {count(both, 'triple')}.")
    carved = tuple(split for split in missing if len(keys[split]))
    return Graph(index.entities, index.relations, train, valid, test, tuple(notes), carved, symmetric=tuple(symmetric))


def _marked(index: LabelIndex, names: Sequence[str], option: str) -> np.ndarray:
    """Mark the relations that an option names."""
    for name in names:
        if name not in index.relations:
            raise InputError(
                f"{option}: no relation is named {name!r}; the nearest are {nearest(name, index.relations)}"
            )
    return np.isin(index.relations, np.array(names, dtype=object))


def _add_reverses(index: LabelIndex, keys: dict[str, np.ndarray], relations: np.ndarray, notes: list[str]) -> None:
    """Put each pair of these relations both ways into the first split that has it."""
    earlier, before = np.empty(0, np.int64), sum(map(len, keys.values()))
    for split in SPLITS:
        triples = index.ids(keys[split])
        reverses = index.pack(*triples[np.isin(triples[:, 1], relations), ::-1].T)
        pairs = distinct(np.concatenate([keys[split], reverses]))
        keys[split], earlier = (
            pairs[~contains(earlier, pairs)],
            distinct(np.concatenate([earlier, reverses, keys[split][np.isin(triples[:, 1], relations)]])),
        )
    added = count(max(0, sum(map(len, keys.values())) - before), "triple")
    notes.append(f"Added {added}, so that {listing(index.relations[relations])} hold both ways.")


def _keep_splits(
    index: LabelIndex,
    keys: dict[str, np.ndarray],
    everything: np.ndarray,
    previous: Graph,
    notes: list[str],
    has_splits: bool,
) -> np.ndarray:
    """Put the triples that ``previous`` had back in their splits, and return their sorted keys."""
    entity = pd.Index(index.entities).get_indexer(previous.entities)
    relation = pd.Index(index.relations).get_indexer(previous.relations)
    old, kept = np.empty(0, np.int64), {}
    for split in SPLITS:  # Training comes first: what it ever held can never be held out.
        heads, relations, tails = getattr(previous, split).T
        ids = np.stack([entity[heads], relation[relations], entity[tails]])
        found = distinct(index.pack(*ids[:, (ids >= 0).all(axis=0)]))
        kept[split] = found[contains(everything, found) & ~contains(old, found)]
        old = np.sort(np.concatenate([old, kept[split]]))
    moved = 0
    for split in SPLITS:
        stays = ~contains(old, keys[split])
        moved += (~stays & ~contains(kept[split], keys[split])).sum()
        keys[split] = np.sort(np.concatenate([keys[split][stays], kept[split]]))
    notes.append(
        f"{count(len(old), 'triple')} of the earlier graph keep their split; {len(everything) - len(old):,} are new."
    )
    if moved and has_splits:
        notes.append(f"Moved {count(moved, 'triple')} back to their earlier split, so that no trained one is held out.")
    if not len(keys["train"]):
        raise InputError("the earlier graph held out every training triple of this one; train without a warm start")
    return old


def _carve(
    index: LabelIndex,
    keys: dict[str, np.ndarray],
    splits: list[str],
    old: np.ndarray,
    allowed: np.ndarray,
    mirrors: np.ndarray,
    seed: int,
    notes: list[str],
    first_rule: bool,
) -> None:
    """Move new training triples of the ``allowed`` relations to ``splits``."""
    triples = index.ids(keys["train"])
    movable = allowed[triples[:, 1]] & ~contains(old, keys["train"])
    for split in _NAMES:
        movable &= ~contains(keys[split], keys["train"])
    share = max(int(SHARE * movable.sum()), int(not (allowed.all() or first_rule)))
    wanted = [max(0, min(share, MAX_HELD_OUT - len(keys[split]))) for split in splits]
    if len(old) and not len(keys["valid"]) and share < ENOUGH and not first_rule:
        notes.append("Held nothing out: the new triples are too few to measure anything on.")
        return

    # A triple and its twins form one group, named by one of them, and move together.
    mirrors = mirrors[allowed[mirrors[:, 0]] & allowed[mirrors[:, 1]]]
    group = np.arange(len(triples))
    twins = np.flatnonzero(np.isin(triples[:, 1], mirrors[:, 0]))
    _, firsts, inverse = np.unique(pair_keys(triples[twins], index.shape[0]), return_index=True, return_inverse=True)
    group[twins] = twins[firsts][inverse]

    turn = _turns(triples, group, movable, index.shape, seed)
    ends = np.cumsum(np.bincount(turn[turn < len(turn)], minlength=1))  # Triples taken, up to each turn.
    room = min(1.0, ends[-1] / max(sum(wanted), 1))
    start, taken, stays = 0, 0, np.ones(len(triples), bool)
    for split, size in zip(splits, wanted, strict=True):
        stop = int(np.searchsorted(ends, taken + np.ceil(size * room), side="right"))
        chosen = (start <= turn) & (turn < stop)
        keys[split] = np.sort(np.concatenate([keys[split], keys["train"][chosen]]))
        start, taken, stays = stop, taken + chosen.sum(), stays & ~chosen
    keys["train"] = keys["train"][stays]

    if taken:
        sizes = " and ".join(count(len(keys[split]), _NAMES[split] + " triple") for split in reversed(splits))
        origin = "" if len(splits) == 2 else f", since the data has no {_NAMES[splits[0]]} split"
        notes.append(f"Held out {sizes} with seed {seed}{origin}; {len(keys['train']):,} remain for training.")
        if len(mirrors):
            causes = name_mirrors(mirrors, index.relations)
            notes.append(f"Kept triples that give each other away in the same split ({causes}).")
    empty = [_NAMES[split] for split in reversed(splits) if not len(keys[split])]
    if empty or room < 1:
        result = f"There is no {' or '.join(empty)} split" if empty else "The held-out splits are small"
        cause = "can be held out while training keeps every entity and relation" if share else "are there to spare any"
        notes.append(f"{result}: too few triples {cause}.")


def _turns(
    triples: np.ndarray, group: np.ndarray, movable: np.ndarray, shape: tuple[int, ...], seed: int
) -> np.ndarray:
    """Give each triple its group's turn to be held out, or ``m`` if it has to stay.

    Of the groups of an entity or a relation, the one whose turn comes last stays, so training covers them all.
    """
    never = len(triples)
    turns = np.random.default_rng(seed % 2**64).permutation(never)
    turns[group[~movable]] = never
    turn = turns[group]
    stays = np.zeros(never + 1, bool)
    for columns, size in (((0, 2), shape[0]), ((1,), shape[1])):
        last = np.full(size, -1)
        for column in columns:
            np.maximum.at(last, triples[:, column], turn)
        stays[last] = True
    return np.where(stays[turn], never, turn)
