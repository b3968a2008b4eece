"""Tables as text. Arrow splits the lines, and :mod:`csv` takes over where cells are quoted."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers.columns import describe, id_space
from pykeen_mixed.graph.readers.files import Lines, first_true, read_lines
from pykeen_mixed.graph.readers.layout import (
    COMMENT,
    SEPARATORS,
    TEXT,
    Layout,
    Line,
    LineError,
    find_layout,
    parse_quoted,
)
from pykeen_mixed.graph.readers.rows import ROLES, SourceRows
from pykeen_mixed.wording import count

_CELLS = pa.list_(pa.string())
_BARE = r"[-+0-9.eE]*|NA|\?"
_QUOTING = [  # How a writer spells a quote, and what all its cells then look like.
    ('""', rf'^("([^"]|"")*"|{_BARE})$'),
    ('\\"', rf'^("([^"]|\\")*"|{_BARE})$'),
    ('""', r'^([^"]*|"([^"]|"")*(""|[,;])([^"]|"")*")$'),
]


def read_delimited(path: Path, sample: list[Line], chosen: list[str] | None, encoding: str) -> SourceRows:
    """Read a table whose first lines are ``sample``."""
    layout = find_layout(path, sample, chosen)
    # Between tabs or spaces a quote is most often part of a label. R escapes quotes with a backslash.
    styles = ["none", "doubled", "backslash"] if layout.separator in "\t " else ["doubled", "backslash"]
    failures = []
    for quoting in styles:
        try:
            rows = _read(path, layout, encoding, quoting)
            break
        except LineError as error:
            failures.append(error.with_traceback(None))
    else:
        raise max(failures, key=lambda error: error.line)
    if any(layout.names) or list(layout.positions.values()) not in (
        list(range(layout.width)),
        [0, 0, 1][: layout.width + 1],
    ):
        rows.notes += describe(layout.names, layout.positions)
    if layout.promised is not None and layout.promised != len(rows.numbers):
        raise InputError(
            f"{path} starts with a count of {layout.promised:,} triples, as OpenKE's files do, but has "
            f"{len(rows.numbers):,}; correct the count, or restore the missing lines"
        )
    if any(layout.names):
        rows.header = layout.names
        _apply_header(rows, {role: layout.names[layout.positions[role]] for role in ROLES})
    return rows


def unquote(columns: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    """Remove quotes if a CSV writer put them there: around all text, or around just the cells that need them."""
    if not any(pc.any(pc.starts_with(column, '"')).as_py() for column in columns):
        return columns
    columns = [pc.utf8_trim_whitespace(column) for column in columns]
    for escaped, style in _QUOTING:
        if all(pc.all(pc.match_substring_regex(column, style)).as_py() for column in columns):
            inner = [pc.replace_substring_regex(column, '^"(.*)"$', r"\1") for column in columns]
            return [pc.utf8_trim_whitespace(pc.replace_substring(column, escaped, '"')) for column in inner]
    return columns


def _read(path: Path, layout: Layout, encoding: str, quoting: str) -> SourceRows:
    parts: dict[str, list[pa.Array]] = {role: [] for role in layout.positions}
    comments: list[np.ndarray] = []
    kept, tagged = [np.empty(0, np.int64)], 0
    for numbers, records in _records(path, _body(path, layout, encoding, comments), layout, quoting):
        cells, offsets = pc.utf8_trim_whitespace(records.values), np.asarray(records.offsets)
        starts, sizes = offsets[:-1], np.diff(offsets)
        filled = np.concatenate([[0], np.cumsum(np.asarray(pc.binary_length(cells)) > 0)])
        blank = filled[offsets[1:]] == filled[starts]
        # Empty surplus cells are harmless, unless they may be an optional last cell that a stray separator shifted.
        spare = filled[offsets[1:]] == filled[starts + np.minimum(sizes, layout.width)]
        spare &= layout.width - 1 in [layout.positions[role] for role in ROLES]
        fits = (sizes >= layout.width) & ((sizes <= len(layout.names)) | spare)
        hashed = np.append(np.asarray(pc.starts_with(cells, "#")), False)[starts] & ~blank
        if (bad := first_true(~(fits | blank | hashed))) is not None:
            advice = f"quote labels that hold {SEPARATORS[layout.separator]}" if sizes[bad] > layout.width else None
            raise LineError(
                f"{path}: line {numbers[bad]} has {count(sizes[bad], 'field')} where {layout.width} are needed; "
                + (advice or "complete the line or remove it"),
                numbers[bad],
            )
        keep = fits & ~blank
        for role, position in layout.positions.items():
            parts[role].append(cells.take(starts[keep] + position))
        kept.append(numbers[keep])
        comments.append(numbers[hashed & ~fits])
        tagged += int((hashed & fits).sum())
    columns = [pa.chunked_array(chunks, pa.string()) for chunks in parts.values()]
    if quoting == "none":
        columns = [*unquote(columns[:3]), *unquote(columns[3:])]
    rows = SourceRows(str(path), pa.table(columns, names=list(parts)), np.concatenate(kept), guessed=layout.guessed)
    rows.note_skipped(np.concatenate(comments), "title or comment line")
    if tagged:
        rows.notes.append(f"Read {count(tagged, 'row')} starting with '#' as data; a comment starts with '# '.")
    return rows


def _body(path: Path, layout: Layout, encoding: str, titles: list[np.ndarray]) -> Iterator[Lines]:
    """Yield the lines below the header, and add the numbers of those above it that have text to ``titles``."""
    for numbers, lines in read_lines(path, encoding):
        above = int(np.searchsorted(numbers, layout.start))
        text = np.asarray(pc.match_substring_regex(lines[:above], TEXT))
        titles.append(numbers[:above][text & (numbers[:above] != layout.header)])
        if above < len(numbers):
            yield numbers[above:], lines[above:]


def _records(path: Path, blocks: Iterator[Lines], layout: Layout, quoting: str) -> Iterator[Lines]:
    """Yield rows as lists of cells. A comment comes as ``["#"]``."""
    for numbers, lines in blocks:
        if quoting != "none" and pc.any(pc.match_substring(lines, '"')).as_py():
            yield from _quoted_records(path, itertools.chain([(numbers, lines)], blocks), layout, quoting)
            return
        if pc.any(pc.starts_with(pc.ascii_ltrim(lines, " "), "#")).as_py():
            lines = pc.if_else(pc.match_substring_regex(lines, COMMENT), "#", lines)
        if layout.separator == " ":
            yield numbers, pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        else:
            yield numbers, pc.split_pattern(lines, layout.separator)


def _quoted_records(path: Path, blocks: Iterator[Lines], layout: Layout, quoting: str) -> Iterator[Lines]:
    if quoting == "backslash":
        blocks = ((numbers, pc.replace_substring(lines, '\\"', '""')) for numbers, lines in blocks)
    lines = (line for numbers, texts in blocks for line in zip(numbers.tolist(), texts.to_pylist(), strict=True))
    records = parse_quoted(lines, layout.separator, path=path)
    while batch := list(itertools.islice(records, 4096)):
        numbers, cells = np.array([row[0] for row in batch]), pa.array([row[1] for row in batch], _CELLS)
        # Two stray quotes make valid CSV of the rows between them, which show by their relations.
        swallowed = pc.match_substring_regex(cells.values, rf"\n([^\n]*[{layout.separator}]){{2}}")
        place = slice(layout.positions["relation"], layout.positions["relation"] + 1)
        relations = {tuple(row[place]) for _, row in batch} if pc.any(swallowed).as_py() else set()
        for cell in np.flatnonzero(swallowed) if layout.separator != " " else ():
            row = np.searchsorted(cells.offsets, cell, side="right") - 1
            inner = [line.split(layout.separator) for line in cells.values[cell].as_py().split("\n")[1:]]
            if cell - cells.offsets[row].as_py() in layout.positions.values() and any(
                tuple(x[place]) in relations for x in inner
            ):
                message = f"{path}: line {numbers[row]} opens a quote that takes in the next rows; close or remove it"
                raise LineError(message, numbers[row])
        yield numbers, cells


def _apply_header(rows: SourceRows, names: dict[str, str]) -> None:
    """Drop the header where joined files repeat it, and keep Neo4j's id spaces apart."""
    heads = pc.utf8_ltrim(rows.table["head"], "\ufeff")
    same = [pc.equal(heads, names["head"]), *(pc.equal(rows.table[role], names[role]) for role in ROLES[1:])]
    rows.skip(np.logical_and.reduce([np.asarray(mask) for mask in same]), "repeated header")
    if len(rows.numbers) and all(set(rows.table[role][0].as_py()) in ({"-"}, {"-", ":"}) for role in ROLES):
        rows.skip(rows.numbers == rows.numbers[0], "ruling line")
    if id_space(names["head"]) != id_space(names["tail"]):
        for index, role in ((0, "head"), (2, "tail")):
            labels = pc.replace_substring_regex(rows.table[role], "(?s)^(.+)$", _prefix(names[role]) + r"\1")
            rows.table = rows.table.set_column(index, role, labels)
        rows.notes.append("Put the name of its id space before each id, since ids may repeat across spaces.")


def _prefix(name: str) -> str:
    return id_space(name).replace("\\", "\\\\") + ":" if id_space(name) else ""
