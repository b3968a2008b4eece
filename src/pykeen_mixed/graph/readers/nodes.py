"""A table of the entities' names and kinds."""

import os
import re
from typing import Any

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.indexing import normalize
from pykeen_mixed.graph.readers.reading import possible_headers, read_columns
from pykeen_mixed.graph.readers.rows import ROLES
from pykeen_mixed.wording import listing

_COLUMNS = (
    (r".*:id(\(.*\))?", r"[_~]?id", r"identifier|node[_ ]?id|curie|iri|uri|entity|node"),
    (r"(node[_ ]?)?name(:string)?", r"label|title(:string)?"),
    (r":label|_labels|~label", r"kind|category|(node[_ ]?)?type|class|labels"),
)
"""Patterns for the id, the name and the kind, the likeliest first."""
_VAGUE = ("", "biolink:NamedThing", "biolink:Entity")


def _columns(header: list[str]) -> list[str | None]:
    return [next((x for y in own for x in header if re.fullmatch(y, x, re.IGNORECASE)), None) for own in _COLUMNS]


def _first_kind(cell: str) -> str:
    """KGX separates several by bars, and Neo4j by semicolons or, in an export, by colons."""
    kinds = [x.strip() for x in (cell.split(":") if cell.startswith(":") else re.split("[|;]", cell))]
    return next((kind for kind in kinds if kind not in _VAGUE), kinds[0])


def read_nodes(source: Any, encoding: str) -> tuple[dict[str, str], dict[str, str]]:
    """The names and the kinds of a file or a data frame, by id. Of several kinds, the first counts."""
    headers = possible_headers(source, encoding)
    key, name, kind = next((x for x in map(_columns, headers) if x[0] and (x[1] or x[2])), (None,) * 3)
    if key is None:
        origin = os.fspath(source) if isinstance(source, str | os.PathLike) else "the table of nodes"
        found = listing(sorted([[], *headers[:4]], key=len)[-1])
        raise InputError(f"{origin} needs a header with id and with name or kind, and begins with {found}")
    rows = read_columns(source, [key, name or key, kind or key], encoding)
    ids, names, kinds = (normalize(rows.table[role].combine_chunks()).to_pylist() for role in ROLES)
    entries: dict[str, tuple[str, str]] = {}
    for row, (own, *entry) in enumerate(zip(ids, names, map(_first_kind, kinds), strict=True)):
        if own and entries.setdefault(own, (entry[0], entry[1])) != tuple(entry):
            raise InputError(
                f"{rows.place(row)} gives {listing([own])} a second name or kind; keep one row for each id"
            )
    if space := re.fullmatch(r".*:ID\((.+)\)", key):  # the edges have it before their ids if their ends' spaces differ
        entries |= {f"{space[1]}:{own}": entry for own, entry in entries.items()}
    return tuple({own: x[i] for own, x in entries.items() if x[i] and given} for i, given in enumerate((name, kind)))  # type: ignore[return-value]
