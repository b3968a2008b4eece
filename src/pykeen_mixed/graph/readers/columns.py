"""Which columns hold head, relation and tail: from a header's names, or as the user chose."""

import re
from collections.abc import Sequence

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers.rows import ROLES
from pykeen_mixed.wording import listing

Columns = str | Sequence[str | int] | None
"""Head, relation and tail as names or as positions from 1, in a sequence or joined by commas."""

HINT = "choose head, relation and tail with --columns, by name or by position (such as --columns 1,3,4)"
PAIRS = "or, if each row is a pair of entities, name their relation with --relation"

# Names are compared without case and punctuation. Where a header has several, earlier entries win.
_CLEAR_ENDS = [("head", "tail"), ("subject", "object"), ("subj", "obj")]
_OTHER_ENDS = [
    *[("source", "target"), ("source", "destination"), ("src", "dst"), ("src", "tgt"), ("src", "dest")],
    *[("from", "to"), ("start", "end"), ("h", "t"), ("s", "o"), ("sub", "obj"), ("lhs", "rhs"), ("x", "y")],
    *[("node1", "node2"), ("entity1", "entity2")],
]
# Identifiers come before names, which two nodes may share. PrimeKG's x_id repeats across node types; x_index does not.
_SUFFIXES = ("", "entity", "node", "index", "id", "entityid", "nodeid", "curie", "uri", "name", "label")
_CLEAR_RELATIONS = [
    stem + suffix
    for suffix in ("", "type", "id", "name", "label")
    for stem in ("predicate", "relation", "relationship", "metaedge", "rel", "pred")
] + ["edgetype", "edgelabel"]
_OTHER_RELATIONS = ("type", "label", "edge", "interaction", "property", "r", "p")
_TRUTHS = ("true", "truth", "truthvalue", "valid", "correct", "positive", "fact", "holds", "exists")
_VERDICTS = {
    "negated": [x + y for x in ("", "is") for y in ("negated", "negation", "negative", "false", "predicatemodifier")],
    "true": [x + y for x in ("", "is") for y in _TRUTHS],
    "label": ["label"],
}
_NEO4J = re.compile(r".*:(START_ID|END_ID|TYPE)(?:\((.*)\))?", re.IGNORECASE)


def parse_columns(columns: Columns, pairs: bool = False) -> list[str] | None:
    """Return the user's choice as three strings, or for ``pairs`` as two or none."""
    if columns is None:
        return [] if pairs else None
    chosen = [str(name).strip() for name in (columns.split(",") if isinstance(columns, str) else columns)]
    size, roles = (2, "head and tail, with --relation") if pairs else (3, "head, relation and tail")
    if len(chosen) != size or len(set(chosen)) != size or not all(chosen):
        raise InputError(f"--columns needs {size} different columns, for {roles}, not {listing(chosen)}")
    return chosen


def are_pairs(chosen: list[str] | None) -> bool:
    """Tell whether the rows have no relation. The head's column then stands in for it, until it is filled in."""
    return chosen is not None and len(chosen) < 3


def names_ends(cells: Sequence[str]) -> bool:
    """Tell whether a row has the names of a head and a tail."""
    return bool(_ends([_key(cell) for cell in cells]))


def are_positions(chosen: Sequence[str]) -> bool:
    """Tell whether a choice of columns is by position."""
    return all(re.fullmatch(r"[1-9][0-9]{0,5}", name) for name in chosen)


def is_header(cells: Sequence[str], others: set[str], chosen: list[str] | None) -> bool:
    """Tell whether a row names columns, given the cells of ``others`` rows near it, in which labels would recur."""
    if chosen and not are_positions(chosen):
        return all(_matches(name, cells) for name in chosen)
    keys = [_key(cell) for cell in cells]
    filled = [cell for cell in cells if cell]
    recurring = sum(cell in others for cell in filled)
    if len(filled) < 3 or (recurring > 1 and len(filled) == 3 and not _has_clear_names(keys) and cells[0]):
        return False
    if _ends(keys) and _relations(keys):
        return True
    if _are_automatic(keys):
        # pandas calls columns 0, 1 and 2, which among numbers is a triple too.
        return not cells[0] or not (filled[0].isdigit() and all(other.isdigit() for other in others))
    named = any(key in _CLEAR_RELATIONS for key in keys) or any(
        head in keys and tail in keys for head, tail in [*_CLEAR_ENDS, _OTHER_ENDS[0]]
    )
    return named and bool(others) and not recurring


def choose(names: Sequence[str], chosen: list[str] | None, place: str) -> tuple[dict[str, int], bool]:
    """Return the position of each role and verdict, and whether the roles rest on their order alone."""
    keys = [_key(name) for name in names]
    if chosen is not None:
        found = _look_up(names, chosen or [str(i + 1) for i in next(iter(_ends(keys)), (0, 1))], place)
        positions = dict(zip(ROLES, (found[0], found[-2], found[-1]), strict=True))
        return positions | _verdicts(keys, positions, ("negated", "true")), False
    ends, relations = _ends(keys), _relations(keys)
    used = [i for i, key in enumerate(keys) if names[i] and not re.fullmatch(r"unnamed\d+|indexlevel\d+", key)]
    guessed = False
    if len(used) == 3 and not ends:
        guessed = len(relations) != 1
        relations = [used[1]] if guessed else relations
        head, tail = (i for i in used if i not in relations)
        reverse = any(keys[head] == last or keys[tail] == first for first, last in _CLEAR_ENDS + _OTHER_ENDS[:1])
        ends = [(tail, head) if reverse else (head, tail)]
    elif len(used) == 3 and not relations and ends == [(used[0], used[2])]:
        relations = [used[1]]
    if len(ends) != 1 or len(relations) != 1 or any(keys.count(keys[i]) > 1 for i in (*ends[0], *relations) if keys[i]):
        raise InputError(
            f"{place} has the columns {listing(names, 15)}, which leave the triple unclear; {HINT}, {PAIRS}"
        )
    positions = dict(zip(ROLES, (ends[0][0], relations[0], ends[0][1]), strict=True))
    return positions | _verdicts(keys, positions, tuple(_VERDICTS)), guessed


def describe(names: Sequence[str], positions: dict[str, int]) -> list[str]:
    """Say which columns were read, unless that is plain, and which were ignored."""
    read = [positions[role] for role in ROLES]
    names = [name or f"#{i + 1}" for i, name in enumerate(names)]
    notes = []
    if read[0] != read[1] and [_key(names[i]) for i in read] != list(ROLES):
        notes.append(f"Took head, relation and tail from the columns {listing(names[i] for i in read)}.")
    if ignored := [name for i, name in enumerate(names) if i not in read]:
        notes.append(f"Ignored the column{'s' * (len(ignored) > 1)} {listing(ignored, 12)}.")
    return notes


def id_space(name: str) -> str:
    """Return ``Person`` for Neo4j's ``:START_ID(Person)``: an id is unique within its space only."""
    match = _NEO4J.fullmatch(name)
    return (match and match[2]) or ""


def _key(name: str) -> str:
    if neo4j := _NEO4J.fullmatch(name):
        return {"start_id": "head", "end_id": "tail", "type": "predicate"}[neo4j[1].lower()]
    return re.sub(r"[\W_]", "", name.casefold())


def _verdicts(keys: list[str], positions: dict[str, int], names: Sequence[str]) -> dict[str, int]:
    """Find the columns that may say that a row is false."""
    free = [(i, key) for i, key in enumerate(keys) if i not in positions.values()]
    return {name: i for name in names for i, key in free if key in _VERDICTS[name]}


def _has_clear_names(keys: list[str]) -> bool:
    return any(head in keys and tail in keys for head, tail in _CLEAR_ENDS) and any(k in _CLEAR_RELATIONS for k in keys)


def _are_automatic(keys: list[str]) -> bool:
    """Tell whether these are names that a program made up, such as R's V1, V2, V3."""
    keys = [key for key in keys if key]
    stems = [("", 0), ("v", 1), ("x", 1), ("column", 0), ("column", 1), ("col", 0), ("col", 1)]
    return any(keys == [f"{stem}{start + i}" for i in range(len(keys))] for stem, start in stems)


def _ends(keys: list[str]) -> list[tuple[int, int]]:
    """Return the pairs of columns with an equal claim to be head and tail."""

    def find(head: str, tail: str) -> list[tuple[int, int]]:
        pairs = [(head + suffix, tail + suffix) for suffix in _SUFFIXES if suffix or head != "x"]
        return [(keys.index(first), keys.index(last)) for first, last in pairs if first in keys and last in keys][:1]

    clear = [pair for names in _CLEAR_ENDS for pair in find(*names)]
    return clear or [pair for names in _OTHER_ENDS for pair in find(*names)]


def _relations(keys: list[str]) -> list[int]:
    """Return the columns with an equal claim to be the relation."""
    clear = [keys.index(name) for name in _CLEAR_RELATIONS if name in keys]
    return clear[:1] or [i for i, key in enumerate(keys) if key in _OTHER_RELATIONS]


def _matches(name: str, names: Sequence[str]) -> list[int]:
    exact = [i for i, other in enumerate(names) if other == name]
    return exact or [i for i, other in enumerate(names) if other.casefold() == name.casefold()]


def _look_up(names: Sequence[str], chosen: list[str], place: str) -> list[int]:
    if are_positions(chosen):
        if (last := max(map(int, chosen))) > len(names):
            raise InputError(f"{place} has {len(names)} columns, but --columns asks for column {last}")
        return [int(position) - 1 for position in chosen]
    for name in chosen:
        if len(found := _matches(name, names)) != 1:
            raise InputError(
                f"{place} has {len(found) or 'no'} columns named {name!r} among {listing(names, 15)}; "
                "give --columns 3 of these names, or 3 positions counted from 1"
            )
    return [_matches(name, names)[0] for name in chosen]
