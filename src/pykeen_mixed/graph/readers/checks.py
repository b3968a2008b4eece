"""Checks on rows that parsed well, but that may not mean what they seem to."""

import numpy as np
import pyarrow.compute as pc

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers.columns import PAIRS
from pykeen_mixed.graph.readers.files import first_true
from pykeen_mixed.graph.readers.rows import ROLES, SourceRows
from pykeen_mixed.graph.readers.terms import NUMBER, all_match
from pykeen_mixed.wording import listing

_YES, _NO = r"true|t|yes|y|1(\.0)?", r"false|f|no|n|(0|-1)(\.0)?"
_ENOUGH = 10
"""Fewer rows than this say nothing about their columns."""


def check_filled(rows: SourceRows) -> None:
    """Refuse the first row with an empty cell."""
    empty = np.stack([np.asarray(pc.equal(rows.table[role], "")) for role in ROLES])
    if (row := first_true(empty.any(axis=0))) is not None:
        role = ROLES[empty[:, row].argmax()]
        raise InputError(f"{rows.place(row)}, the {role} is empty; fill it in or remove the {rows.unit}")


def drop_false(rows: SourceRows) -> None:
    """Skip the rows that a column negates or marks as false, and those of a node table that are no edge."""
    if "negated" in rows.table.column_names:
        rows.skip(pc.match_substring_regex(rows.table["negated"], f"(?i)^({_YES}|not)$"), "negated statement")
    for name in {"true", "label"}.intersection(rows.table.column_names):
        if name == "true" or all_match(rows.table[name], f"(?i)^({_YES}|{_NO}|)$"):
            rows.skip(pc.match_substring_regex(rows.table[name], f"(?i)^({_NO})$"), "false statement")
    rows.skip(np.all([np.asarray(pc.equal(rows.table[role], "")) for role in ROLES], axis=0), "row without an edge")


def check_shape(rows: SourceRows) -> None:
    """Refuse rows whose middle column cannot be the relation, or that are tuples in brackets."""
    heads, relations, tails = (rows.table[role] for role in ROLES)
    if all_match(heads, r"^[(\[][^)\]]*(\(.*)?$") and all_match(tails, r"[)\]][,.;]?$"):
        raise InputError(f"{rows.origin} has each triple in brackets; remove them and any quotes around the labels")
    if "Type" in rows.header and all_match(relations, "^(Directed|Undirected|Mixed)$"):
        ends = [name for name in rows.header if name.casefold() in ("source", "target")] or ["HEAD", "TAIL"]
        others = [
            name for name in rows.header if name.casefold() not in ("source", "target", "type", "id", "weight", "")
        ]
        offers = " or ".join(f"--columns {ends[0]},{name},{ends[-1]}" for name in others[:4]) or "--columns"
        raise InputError(f"{rows.origin}: 'Type' only says whether an edge is directed; pass {offers}, {PAIRS}")
    if rows.guessed and all_match(tails, NUMBER):
        is_entity = not all_match(relations, NUMBER) and pc.mean(pc.is_in(relations, pc.unique(heads))).as_py() > 0.5
        if is_entity or not all_match(tails, r"^-?\d+(\.0)?$"):
            raise InputError(
                f"{rows.origin} seems to hold pairs with a weight; name their relation with --relation if so, "
                "or pass --columns 1,2,3 if not"
            )


def check_first_row(rows: SourceRows) -> None:
    """Refuse a first row that shares no label with the rest, as a header with unknown names does."""
    first = [rows.table[role][0].as_py() for role in ROLES]
    if len(rows.table) < _ENOUGH or any(label.isdigit() for label in first):
        return
    for label, roles in zip(first, (ROLES[::2], ROLES[1:2], ROLES[::2]), strict=True):
        if any(pc.any(pc.equal(rows.table[role][1:], label)).as_py() for role in roles):
            return
    lone_relations = (np.asarray(pc.value_counts(rows.table["relation"]).field("counts")) == 1).sum()
    if lone_relations * _ENOUGH <= len(rows.table):
        raise InputError(
            f"{rows.place(0)} ({listing(first)}) may be a header or a triple, since its labels occur nowhere else; "
            "give --columns those names for a header, or positions (--columns 1,2,3) for a triple"
        )


def check_order(rows: SourceRows) -> None:
    """Refuse a middle column that looks like entities beside one that looks like relations."""
    if len(rows.table) < _ENOUGH:
        return
    sample = np.unique(np.random.default_rng(0).integers(len(rows.table), size=min(20 * len(rows.table), 50_000)))
    batches = rows.table.select(ROLES).to_batches()
    edges = np.cumsum([0, *map(len, batches)])
    picks = np.split(sample, np.searchsorted(sample, edges[1:-1]))
    taken = [batch.take(pick - edge) for batch, pick, edge in zip(batches, picks, edges, strict=False)]
    first, middle, last = ({label for batch in taken for label in batch[role].to_pylist()} for role in ROLES)
    for entities, few, order, columns in ((first, last, "last", "1,3,2"), (last, first, "first", "2,1,3")):
        shared = len(middle & entities) / len(middle)
        if len(middle) > 2 * len(few) and (shared > 0.5 or min(len(middle), len(entities)) > 4 * len(few)):
            raise InputError(
                f"{rows.origin} seems to have its relations in the {order} column, not the middle one; "
                f"pass --columns {columns} if so, or --columns 1,2,3 if not" + f", {PAIRS}" * (order == "last")
            )
