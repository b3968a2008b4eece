"""Data frames written to a file one after another. Nothing here imports torch."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pykeen_mixed.drafts import drafted
from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers.reading import as_path, no_such_path

SEPARATORS = {".csv": ",", ".tsv": "\t"}
SUFFIXES = (*SEPARATORS, ".parquet", ".json")
_FORMULA = r"^([=+\-@\t\r'])"
"""What makes a spreadsheet compute a cell, and the apostrophe that prevents it, so that one can always be removed."""


def new_file(name: str | os.PathLike, suffixes: Sequence[str] = SUFFIXES) -> Path:
    """The path of a table, or of another kind of file, that can be written without replacing anything."""
    if Path(name).suffix.lower() not in suffixes:
        raise InputError(f"the name {os.fspath(name)!r} must end in {' or '.join(suffixes)}")
    path = as_path(name)
    if path.exists():
        raise InputError(f"{path} exists; choose a new name, or delete it")
    if not path.parent.is_dir():
        raise InputError(no_such_path(path.parent))
    return path


def json_pieces(frames: Iterable[pd.DataFrame]) -> Iterator[str]:
    """One JSON list with an object on each line. A missing number is null."""
    opening = "[\n"
    for frame in frames:
        if rows := frame.astype(object).where(frame.notna(), None).to_dict("records"):
            yield opening + ",\n".join(json.dumps(row, allow_nan=False) for row in rows)
            opening = ",\n"
    yield "[]\n" if opening == "[\n" else "\n]\n"


def _with_texts(frame: pd.DataFrame) -> pd.DataFrame:
    if "reasons" not in frame:
        return frame
    return frame.assign(reasons=pd.array([" ".join(x["text"] for x in own) for own in frame["reasons"]], "string"))


def _without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    texts = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    return frame.assign(**{name: frame[name].astype(str).str.replace(_FORMULA, r"'\1", regex=True) for name in texts})


def csv_text(frame: pd.DataFrame) -> str:
    """What :func:`write_table` writes to a CSV file."""
    return _without_formulas(_with_texts(frame)).to_csv(index=False)


def write_table(frames: Iterable[pd.DataFrame], name: str | os.PathLike) -> None:
    """Write one or more frames with the same columns to a new file, whole or not at all."""
    path = new_file(name)
    suffix = path.suffix.lower()
    frames = iter(frames) if suffix == ".json" else map(_with_texts, frames)
    with drafted(path) as draft, draft.open("wb") as file:
        if suffix == ".json":
            file.writelines(piece.encode() for piece in json_pieces(frames))
        elif suffix == ".parquet":
            first = pa.Table.from_pandas(next(frames), preserve_index=False)
            with pq.ParquetWriter(file, first.schema) as writer:
                writer.write_table(first)
                for frame in frames:
                    writer.write_table(pa.Table.from_pandas(frame, first.schema, preserve_index=False))
        else:
            for number, frame in enumerate(frames):
                _without_formulas(frame).to_csv(file, sep=SEPARATORS[suffix], header=not number, index=False)
