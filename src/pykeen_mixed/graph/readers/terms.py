"""Cells that are RDF or KGTK terms, numbers that a table program wrote, and our own guard against formulas."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pykeen_mixed.graph.readers.rows import ROLES, SourceRows

NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
GUARD = r"^'([=+\-@\t\r'])"
_RESOURCE = r"^(<[A-Za-z][\w+.-]*:[^<>]*>|(https?|urn):\S*|_:\S+|\??)$"
_NOT_LITERAL = r"^(<?[A-Za-z][\w+.-]*:\S*|_:\S+)$"
_KGTK_LITERAL = r"""^(["'^@!]|(True|False)$|$)"""


def all_match(column: pa.ChunkedArray, pattern: str) -> bool:
    """Whether every cell does. Most columns show at once that they do not."""
    return all(pc.all(pc.match_substring_regex(part, pattern)).as_py() for part in (column[:16], column))


def _rewrite(rows: SourceRows, role: str, pattern: str) -> None:
    column = pc.replace_substring_regex(rows.table[role], pattern, r"\1")
    rows.table = rows.table.set_column(rows.table.column_names.index(role), role, column)


def has_iris(rows: SourceRows) -> bool:
    """Whether the heads and relations are RDF resources, as in the result of a SPARQL query."""
    return all(all_match(rows.table[role], _RESOURCE) for role in ROLES[:2]) and not all_match(
        rows.table["head"], r"^\??$"
    )


def skip_literals(rows: SourceRows) -> None:
    """Skip the rows of a SPARQL result or a KGTK file whose tail is a text, a number, a date or nothing."""
    tails = rows.table["tail"]
    if has_iris(rows):
        rows.skip(pc.invert(pc.match_substring_regex(tails, _NOT_LITERAL)), "statement with a literal")
    elif {"node1", "label", "node2"} <= set(rows.header):
        literal = np.asarray(pc.match_substring_regex(tails, _KGTK_LITERAL))
        if not pc.any(pc.match_substring_regex(rows.table["head"], NUMBER)).as_py():
            literal = literal | np.asarray(pc.match_substring_regex(tails, r"^[-+]?\.?\d[\d.eE+-]*(\[.*\])?(Q\d+)?$"))
        rows.skip(literal, "statement with a literal")


def plain_labels(rows: SourceRows) -> None:
    """Take off the brackets of IRIs, the ``.0`` of ids that became floats, and the apostrophe that our tables add."""
    if has_iris(rows):
        for role in ROLES:
            _rewrite(rows, role, "^<(.*)>$")
    if rows.unit == "line" and {*ROLES, "score"} <= set(rows.header):
        for role in ROLES:
            _rewrite(rows, role, GUARD)
    floats = [role for role in ROLES[::2] if all_match(rows.table[role], r"^(-?\d+\.0|\?|)$")]
    for role in floats if len(floats) == 1 else ():
        other = rows.table["tail" if role == "head" else "head"]
        if pc.any(pc.match_substring_regex(other, r"^-?\d+$")).as_py() and not all_match(rows.table[role], r"^\??$"):
            _rewrite(rows, role, r"^(.*)\.0$")
            rows.notes.append(f"Read the {role}s as whole numbers without '.0', as the other column has them.")
