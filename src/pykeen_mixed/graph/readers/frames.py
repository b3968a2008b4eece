"""Tables that have columns already: Parquet files, data frames and arrays."""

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


def read_parquet(path: Path, chosen: list[str] | None) -> SourceRows:
    """Read the three columns of a Parquet file, within the limit on expansion."""
    stored, expanded = path.stat().st_size, 0
    try:
        schema, metadata = pq.read_schema(path), pq.read_metadata(path)
        positions, guessed = choose(schema.names, chosen, str(path))
        check_expansion(
            path, stored, sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
        )
        names = {role: schema.names[position] for role, position in positions.items()}
        parts: dict[str, list[pa.Array]] = {role: [] for role in names}
        # Labels arrive as dictionaries, so that their full size is known before it is allocated.
        with pq.ParquetFile(path, read_dictionary=list(names.values())) as file:
            for batch in file.iter_batches(columns=list(names.values())):
                for role, name in names.items():
                    column = pc.dictionary_encode(batch[name])
                    labels = _text(column.dictionary)
                    expanded += len(column) + (pc.sum(pc.binary_length(labels).take(column.indices)).as_py() or 0)
                    check_expansion(path, stored, expanded)
                    parts[role].append(labels.take(column.indices).fill_null(""))
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as a Parquet table of labels: {str(error).splitlines()[0]}") from None
    table = pa.table({role: pa.chunked_array(chunks, pa.string()) for role, chunks in parts.items()})
    return SourceRows(str(path), table, np.arange(1, len(table) + 1), "row", guessed, describe(schema.names, positions))


def read_frame(frame: Any, chosen: list[str] | None) -> SourceRows:
    """Read a pandas or Arrow table, or an array or list of shape ``(m, 3)``."""
    origin, named = "the data frame", hasattr(frame, "columns")
    if hasattr(frame, "to_pandas"):
        frame = frame.to_pandas()
    if not isinstance(frame, pd.DataFrame):
        origin, array = "the array", np.asarray(frame, dtype=object)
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
    return SourceRows(origin, table, np.arange(1, len(table) + 1), "row", guessed and named, notes)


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
