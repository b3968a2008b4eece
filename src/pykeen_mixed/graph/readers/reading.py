"""Triples, queries and labels from a user's file or data frame. Nothing here imports torch or PyKEEN."""

import itertools
import logging
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.indexing import LabelIndex, normalize
from pykeen_mixed.graph.readers.checks import check_filled, check_first_row, check_order, check_shape, drop_false
from pykeen_mixed.graph.readers.columns import Columns, parse_columns
from pykeen_mixed.graph.readers.delimited import read_delimited, unquote
from pykeen_mixed.graph.readers.documents import read_json, read_json_lines, read_obo
from pykeen_mixed.graph.readers.files import plain_name, read_lines, read_text
from pykeen_mixed.graph.readers.frames import column_names, read_columnar, read_frame
from pykeen_mixed.graph.readers.layout import COMMENT, TEXT, Line, parse_quoted
from pykeen_mixed.graph.readers.rdf import SYNTAXES, read_rdf
from pykeen_mixed.graph.readers.rows import SourceRows
from pykeen_mixed.graph.readers.terms import plain_labels, skip_literals
from pykeen_mixed.graph.readers.workbooks import WORKBOOKS
from pykeen_mixed.wording import count, nearest

logger = logging.getLogger(__name__)

_PARQUET, _FEATHER, _JSON_LINES = (".parquet", ".pq"), (".feather", ".arrow"), (".jsonl", ".ndjson")
SUFFIXES = (
    *("", ".tsv", ".csv", ".txt", ".tab", ".sif", ".del", ".dat", ".triples", ".json", ".obo"),
    *(*_PARQUET, *_FEATHER, *_JSON_LINES, *SYNTAXES, *WORKBOOKS),
)
"""Those of the files in a folder that may hold triples."""
_UNREAD = {
    "save the sheet as .xlsx or CSV": (".xls", ".xlsb", ".ods", ".numbers"),
    "unpack it first": (".zip", ".tar", ".tgz", ".7z"),
    "convert it to CSV or Parquet": (".graphml", ".gexf", ".npy", ".pkl", ".pt"),
}
_STATEMENT = re.compile(r"\s*(<[^<>]*>|_:\S+)\s*<[^<>]*>.*[>\"\s]\s*\.\s*(#.*)?$")
_TURTLE = re.compile(r"\s*(@?(prefix|base))\s.*<", re.IGNORECASE)


def read_triples(
    source: Any, *, columns: Columns = None, encoding: str = "utf-8", relation: str | None = None, whole: bool = True
) -> np.ndarray:
    """Return the distinct triples in their first order, as an object array of strings of shape ``(m, 3)``.

    :param source: A file in a format that the manual lists, a data frame, or an array.
    :param columns: Head, relation and tail, as names or as positions counted from 1.
    :param encoding: The encoding of a text file.
    :param relation: The one relation of a list of pairs. ``columns`` are then head and tail.
    :param whole: Whether they are a whole graph, whose labels show if the columns have been taken rightly.
    :raises InputError: If the source is damaged, or could be read in two ways.
    """
    rows = read_facts(source, columns, encoding, relation, whole=whole)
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
    plain_labels(rows)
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


def read_facts(
    source: Any, columns: Columns, encoding: str, relation: str | None = None, *, whole: bool = True
) -> SourceRows:
    """Read rows that state true triples. Only a ``whole`` graph, not a held-out part, shows what its columns are."""
    rows = _read(source, columns, encoding, relation)
    drop_false(rows)
    if len(rows.table) and rows.unit != "statement":
        skip_literals(rows)
    if not len(rows.table):
        raise InputError(f"{rows.origin} has no triples that are true and link two entities")
    plain_labels(rows)
    check_filled(rows)
    if whole and columns is None:
        check_shape(rows)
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


def read_columns(source: Any, chosen: list[str] | None, encoding: str) -> SourceRows:
    """Read three columns of any table, unchecked."""
    if isinstance(source, str | os.PathLike):
        return _read_file(_existing_file(source), chosen, encoding)
    return read_frame(source, chosen)


def possible_headers(source: Any, encoding: str) -> list[list[str]]:
    """The names of a table's columns or, for text, its first rows under each separator."""
    if not isinstance(source, str | os.PathLike):
        return [list(map(str, getattr(source, "column_names", getattr(source, "columns", ()))))]
    if (suffix := plain_name(path := _existing_file(source)).suffix) in (*_PARQUET, *_FEATHER):
        return [column_names(path, suffix in _PARQUET)]
    sample = _first_lines(path, encoding, 30)
    if suffix in _JSON_LINES:
        return [re.findall(r'"([^"]*)"\s*:', " ".join(line for _, line in sample))]
    return [next(parse_quoted([line], separator), (0, []))[1] for line in sample for separator in "\t,;|"]


def _read(source: Any, columns: Columns, encoding: str, relation: str | None = None) -> SourceRows:
    rows = read_columns(source, parse_columns(columns, pairs=relation is not None), encoding)
    if not len(rows.table):
        raise InputError(f"{rows.origin} has no triples")
    if relation is not None:
        rows.table = rows.table.set_column(1, "relation", pa.repeat(relation.strip(), len(rows.table)))
    return rows


def _read_file(path: Path, chosen: list[str] | None, encoding: str) -> SourceRows:
    suffix = plain_name(path).suffix
    if suffix in (*_PARQUET, *_FEATHER):
        return read_columnar(path, chosen, suffix in _PARQUET)
    for advice, suffixes in _UNREAD.items():
        if suffix in suffixes:
            raise InputError(f"{path}: {suffix} files are not read; {advice}")
    if suffix in (".json", *_JSON_LINES):
        return (read_json if suffix == ".json" else read_json_lines)(path, chosen, encoding)
    if suffix == ".owl" and not next(read_text(path, encoding)).lstrip().startswith(("<?", "<!", "<rdf")):
        suffix = ".ttl"  # ontologies are saved under this name in either syntax
    if suffix not in (".obo", *SYNTAXES):
        if not (sample := _first_lines(path, encoding)):
            raise InputError(f"{path}: the file is empty")
        first = next((line for _, line in sample if not line.lstrip().startswith("#")), "")[:5000]
        if not (suffix := ".nq" if _STATEMENT.match(first) else ".ttl" if _TURTLE.match(first) else ""):
            return read_delimited(path, sample, chosen, encoding)
    if chosen not in (None, ["1", "2", "3"]):
        raise InputError(f"{path} has whole statements and no columns to choose; leave out --columns and --relation")
    return read_obo(path, encoding) if suffix == ".obo" else read_rdf(path, SYNTAXES[suffix], encoding)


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
