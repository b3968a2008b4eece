"""Triples, queries and labels from a user's file or data frame. Nothing here imports torch or PyKEEN."""

import itertools
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.indexing import LabelIndex, normalize
from pykeen_mixed.graph.readers.checks import check_filled, check_first_row, check_order, drop_false
from pykeen_mixed.graph.readers.columns import Columns, parse_columns
from pykeen_mixed.graph.readers.delimited import read_delimited, unquote
from pykeen_mixed.graph.readers.files import plain_name, read_lines
from pykeen_mixed.graph.readers.frames import read_frame, read_parquet
from pykeen_mixed.graph.readers.layout import COMMENT, TEXT, Line
from pykeen_mixed.graph.readers.ntriples import STATEMENT, read_ntriples
from pykeen_mixed.graph.readers.rows import SourceRows
from pykeen_mixed.wording import count, nearest

logger = logging.getLogger(__name__)

PARQUET = (".parquet", ".pq")
NTRIPLES = (".nt", ".nq", ".ntriples")
_UNREAD = {
    "save the sheet as CSV": (".xlsx", ".xls", ".ods"),
    "unpack it first": (".zip", ".tar", ".tgz", ".7z"),
    "convert it to N-Triples": (".rdf", ".owl", ".xml", ".jsonld"),
    "convert it to CSV or Parquet": (".json", ".jsonl", ".graphml", ".npy", ".pkl", ".pt"),
}


def read_triples(source: Any, *, columns: Columns = None, encoding: str = "utf-8") -> np.ndarray:
    """Return the distinct triples in their first order, as an object array of strings of shape ``(m, 3)``.

    :param source: A delimited, Parquet or N-Triples file, a data frame, or an array.
    :param columns: Head, relation and tail, as names or as positions counted from 1.
    :param encoding: The encoding of a text file.
    :raises InputError: If the source is damaged, or could be read in two ways.
    """
    rows = read_facts(source, columns, encoding)
    index = LabelIndex([rows.table])
    firsts = np.sort(np.unique(index.keys[0], return_index=True)[1])
    for note in report(rows, len(firsts)):
        logger.info(note)
    return index.labels(index.keys[0][firsts])


def read_rows(
    source: Any, *, columns: Columns = None, encoding: str = "utf-8", allow_missing: bool = False
) -> np.ndarray:
    """As :func:`read_triples`, but return every row, repeats included.

    :param allow_missing: Accept cells that are empty or ``?``. Both come back as ``""``.
    """
    rows = _read(source, columns, encoding)
    if not allow_missing:
        check_filled(rows)
    for note in rows.notes:
        logger.info(note)
    index = LabelIndex([rows.table])
    if allow_missing:
        index.entities, index.relations = (np.where(x == "?", "", x) for x in (index.entities, index.relations))
    return index.labels(index.keys[0])


def read_labels(path: str | os.PathLike, encoding: str = "utf-8") -> list[str]:
    """Return the distinct labels of a file that has one on each line, in their first order."""
    path = _existing_file(path)
    lines = pc.utf8_trim_whitespace(pa.chunked_array([lines for _, lines in read_lines(path, encoding)]))
    if not len(lines := lines.filter(pc.not_equal(lines, ""))):
        raise InputError(f"{path} is empty; write one label on each line")
    return pc.unique(normalize(pc.unique(unquote([lines])[0]))).to_pylist()


def read_facts(source: Any, columns: Columns, encoding: str, *, whole: bool = True) -> SourceRows:
    """Read rows that state true triples. Only a ``whole`` graph, not a held-out part, shows what its columns are."""
    rows = _read(source, columns, encoding)
    drop_false(rows)
    if not len(rows.table):
        raise InputError(f"{rows.origin} has no triples that are not negated")
    check_filled(rows)
    if whole and rows.guessed:
        if rows.unit == "line":
            check_first_row(rows)
        check_order(rows)
    return rows


def report(rows: SourceRows, triples: int) -> list[str]:
    """Say what was read from rows that hold so many distinct ``triples``."""
    repeats = len(rows.numbers) - triples
    merged = f", after merging {count(repeats, 'repeated row')}" if repeats else ""
    return [f"Read {count(triples, 'triple')} from {rows.origin}{merged}.", *rows.notes]


def as_path(name: str | os.PathLike) -> Path:
    """Return the path that a user means. An empty name is a mistake, not the current folder."""
    if name == "":
        raise InputError("the name of the data is empty; give a path")
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises on an unknown user)


def no_such_path(path: Path) -> str:
    """Say that a path does not exist, with the nearest names beside its first missing part."""
    missing = next(part for part in (path, *path.parents) if os.path.isdir(part.parent))  # noqa: PTH112
    try:
        names = nearest(missing.name, (entry.name for entry in itertools.islice(missing.parent.iterdir(), 10_000)))
    except OSError:
        names = ""
    return f"{path} does not exist" + (f"; the nearest names in {missing.parent.absolute()} are {names}" * bool(names))


def _existing_file(name: str | os.PathLike) -> Path:
    path = as_path(name)
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an over-long name)
        raise InputError(no_such_path(path))
    if not path.is_file():
        raise InputError(f"{path} is a {'folder' if path.is_dir() else 'pipe or a device'}; give a regular file")
    return path


def _read(source: Any, columns: Columns, encoding: str) -> SourceRows:
    chosen = parse_columns(columns)
    if isinstance(source, str | os.PathLike):
        rows = _read_file(_existing_file(source), chosen, encoding)
    else:
        rows = read_frame(source, chosen)
    if not len(rows.table):
        raise InputError(f"{rows.origin} has no triples")
    return rows


def _read_file(path: Path, chosen: list[str] | None, encoding: str) -> SourceRows:
    suffix = plain_name(path).suffix
    if suffix in PARQUET:
        return read_parquet(path, chosen)
    for advice, suffixes in _UNREAD.items():
        if suffix in suffixes:
            raise InputError(f"{path}: {suffix} files are not read; {advice}")
    if not (sample := _first_lines(path, encoding)):
        raise InputError(f"{path}: the file is empty")
    first = next((line for _, line in sample if not line.lstrip().startswith("#")), "")
    if suffix in (*NTRIPLES, ".ttl", ".n3") or pc.match_substring_regex(first, STATEMENT).as_py():
        if chosen not in (None, ["1", "2", "3"]):
            raise InputError(f"{path} holds N-Triples, which has no columns to choose; leave out --columns")
        return read_ntriples(path, encoding)
    return read_delimited(path, sample, chosen, encoding)


def _first_lines(path: Path, encoding: str, most: int = 200) -> list[Line]:
    """Return the first lines that are not blank, with the last comment above them."""
    sample: list[Line] = []
    heading: list[Line] = []
    for numbers, lines in read_lines(path, encoding):
        comment = np.asarray(pc.match_substring_regex(lines, COMMENT))
        content = np.flatnonzero(np.asarray(pc.match_substring_regex(lines, TEXT)) & ~comment)
        if not sample:
            above = np.flatnonzero(comment[: content[0] if len(content) else None])
            heading = [(int(numbers[i]), lines[i].as_py()) for i in above[-1:]] or heading
        sample += [(int(numbers[i]), lines[i].as_py()) for i in content[: most - len(sample)]]
        if len(sample) == most or sum(len(line) for _, line in sample) > 200_000:
            break
    return heading + sample
