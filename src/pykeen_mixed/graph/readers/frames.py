"""Tables that have columns already: Parquet and Feather files, data frames and arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers.columns import choose, describe
from pykeen_mixed.graph.readers.files import check_expansion
from pykeen_mixed.graph.readers.rows import SourceRows


@contextmanager
def _reading(path: Path, is_parquet: bool) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        kind, cause = "Parquet" if is_parquet else "Feather", str(error).splitlines()[0]
        raise InputError(f"{path} cannot be read as a {kind} table of labels: {cause}") from None


def column_names(path: Path, is_parquet: bool) -> list[str]:
    """Those of a Parquet or Feather file."""
    with _reading(path, is_parquet):
        return (pq.read_schema(path) if is_parquet else pa.ipc.open_file(path).schema).names


def read_columnar(path: Path, chosen: list[str] | None, is_parquet: bool) -> SourceRows:
    """Read the three columns of a Parquet or Feather file, within the limit on expansion."""
    stored, expanded, header = path.stat().st_size, 0, column_names(path, is_parquet)
    with _reading(path, is_parquet):
        positions, guessed = choose(header, chosen, str(path))
        names = {role: header[position] for role, position in positions.items()}
        parts: dict[str, list[pa.Array]] = {role: [] for role in names}
        for batch in (_parquet_batches if is_parquet else _feather_batches)(path, list(dict.fromkeys(names.values()))):
            for role, name in names.items():
                column = pc.dictionary_encode(batch[name])
                labels = _text(column.dictionary)
                expanded += len(column) + (pc.sum(pc.binary_length(labels).take(column.indices)).as_py() or 0)
                check_expansion(path, stored, expanded)
                parts[role].append(labels.take(column.indices).fill_null(""))
    table = pa.table({role: pa.chunked_array(chunks, pa.string()) for role, chunks in parts.items()})
    notes = describe(header, positions)
    return SourceRows(str(path), table, np.arange(1, len(table) + 1), "row", guessed, notes, header)


def _parquet_batches(path: Path, names: list[str]) -> Iterator[pa.RecordBatch]:
    # Labels arrive as dictionaries, so that their full size is known before it is allocated.
    with pq.ParquetFile(path, read_dictionary=names) as file:
        groups = (file.metadata.row_group(i) for i in range(file.num_row_groups))
        check_expansion(path, path.stat().st_size, sum(group.total_byte_size for group in groups))
        yield from file.iter_batches(columns=names)


def _feather_batches(path: Path, names: list[str]) -> Iterator[pa.RecordBatch]:
    fields = [pa.ipc.open_file(path).schema.get_field_index(name) for name in names]
    with pa.ipc.open_file(path, options=pa.ipc.IpcReadOptions(included_fields=fields)) as file:
        yield from map(file.get_batch, range(file.num_record_batches))


def read_frame(frame: Any, chosen: list[str] | None, origin: str | None = None) -> SourceRows:
    """Read a pandas or Arrow table, or an array or list of shape ``(m, 3)``."""
    named = hasattr(frame, "columns")
    origin = origin or ("the data frame" if named else "the array")
    if hasattr(frame, "to_pandas"):
        frame = frame.to_pandas()
    if not isinstance(frame, pd.DataFrame):
        array = np.asarray(frame, dtype=object)
        if array.ndim != 2 or (array.shape[1] != 3 and not chosen):
            raise InputError(
                f"triples must be a path, a data frame or an array of shape (n, 3), "
                f"not {type(frame).__name__} of shape {array.shape}"
            )
        frame = pd.DataFrame(array, dtype=object)
    names = [str(name) for name in frame.columns]
    positions, guessed = choose(names, chosen, origin)
    try:
        table = pa.table({role: _series_text(frame.iloc[:, position]) for role, position in positions.items()})
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"{origin} has cells that are neither text nor numbers: {error}") from None
    notes = describe(names, positions) if named else []
    return SourceRows(origin, table, np.arange(1, len(table) + 1), "row", guessed and named, notes, names)


def _series_text(series: pd.Series) -> pa.Array:
    try:
        return _text(pa.array(series, from_pandas=True))
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):  # Numbers among text.
        return _text(pa.array(series.map(str, na_action="ignore"), from_pandas=True))


def _text(values: pa.Array) -> pa.Array:
    """Return labels as a file would give them. Ids that a missing value turned into floats stay whole."""
    if pa.types.is_floating(values.type) and pc.all(pc.equal(values, pc.floor(values))).as_py():
        values = values.cast(pa.int64())
    return pc.utf8_trim_whitespace(values.cast(pa.string())).fill_null("")
