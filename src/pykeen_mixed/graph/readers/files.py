"""The lines of a text file, in blocks, within the limits on line length and expansion."""

import codecs
import io
import json
import lzma
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers.workbooks import WORKBOOKS, sheet_text, unpacked_size

MAX_LINE = 1_000_000
"""Characters in a line."""
MAX_EXPANSION = 200
"""How many times its stored size a file may expand to, once it is past ``FREE_EXPANSION`` bytes."""
FREE_EXPANSION = 32 << 20
BLOCK_BYTES = 1 << 20

DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": partial(pa.CompressedInputStream, compression="gzip"),
    ".bz2": partial(pa.CompressedInputStream, compression="bz2"),
    ".zst": partial(pa.CompressedInputStream, compression="zstd"),
    ".xz": lzma.open,
}

Lines = tuple[np.ndarray, pa.Array]
"""Line numbers counted from 1, and the lines or rows that start there."""


def plain_name(path: Path) -> Path:
    """Return a file's name in lower case and without the suffix of its compression."""
    name = Path(path.name.lower())
    return Path(name.stem) if name.suffix in DECOMPRESSORS else name


def check_expansion(path: Path, stored: int, expanded: int) -> None:
    """Refuse a file whose ``stored`` bytes expand too far."""
    if expanded > max(FREE_EXPANSION, MAX_EXPANSION * stored):
        raise InputError(
            f"{path} expands to over {MAX_EXPANSION} times its size, which is the limit; "
            "if the file is sound, save it as uncompressed text"
        )


def read_text(path: Path, encoding: str) -> Iterator[str]:
    """Yield the text in pieces, with LF for every line end (LF, CRLF or CR), and an empty piece last."""
    try:
        "".encode(encoding)  # Unlike a look-up, this rejects codecs such as zlib.
    except (LookupError, ValueError):
        raise InputError(f"{encoding!r} is not a text encoding; try --encoding utf-8, utf-16 or cp1252") from None
    line, decoder, is_workbook = 1, None, path.suffix.lower() in WORKBOOKS
    for chunk in _read_workbook(path) if is_workbook else _read_bytes(path):
        if decoder is None:
            encoding = json.detect_encoding(chunk) if encoding == "utf-8" or is_workbook else encoding
            decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
        try:
            text = decoder.decode(chunk, final=not chunk)
            text.encode()
        except UnicodeError as error:
            line += error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
            raise InputError(
                f"{path}: line {line} is not {encoding} text; save the file as UTF-8, or name its encoding "
                "with --encoding (Excel writes cp1252)"
            ) from None
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise InputError(f"{path}: line {line} has a NUL character; give a text file, or its --encoding")
        line += text.count("\n")
        if text:
            yield text
    yield ""


def read_lines(path: Path, encoding: str) -> Iterator[Lines]:
    """Yield all lines, blank ones included, without their ends or a byte-order mark."""
    first, rest = 1, ""
    for piece in read_text(path, encoding):
        text = rest + piece
        lines = pc.split_pattern(pa.array([text.removeprefix("\ufeff")], pa.string()), "\n").values
        if len(text) > MAX_LINE and (long := first_true(pc.greater(pc.utf8_length(lines), MAX_LINE))) is not None:
            raise InputError(f"{path}: line {first + long} is longer than the limit of {MAX_LINE:,} characters")
        if piece:
            lines, rest = lines[:-1], lines[-1].as_py()
        yield np.arange(first, first + len(lines)), lines
        first += len(lines)


def first_true(mask: Any) -> int | None:
    """Return the position of the first true value of a NumPy or Arrow mask, if it has one."""
    mask = np.asarray(mask)
    return int(mask.argmax()) if mask.any() else None


def _read_bytes(path: Path) -> Iterator[bytes]:
    """Yield the decompressed content in chunks, and an empty one at the end."""
    try:
        with path.open("rb") as stored, DECOMPRESSORS.get(path.suffix.lower(), lambda file: file)(stored) as stream:
            expanded = 0
            while chunk := stream.read(BLOCK_BYTES):
                expanded += len(chunk)
                check_expansion(path, stored.tell(), expanded)
                yield chunk
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    yield b""


def _read_workbook(path: Path) -> Iterator[bytes]:
    """Shared strings let a sheet's text be far larger than its parts, so both are held to the limit."""
    stored, expanded = path.stat().st_size, 0
    check_expansion(path, stored, unpacked_size(path))
    for text in sheet_text(path):
        check_expansion(path, stored, expanded := expanded + len(text))
        yield text.encode(errors="replace")
    yield b""
