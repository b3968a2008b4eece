"""The one sheet of an Excel workbook, as the tab-separated text that Excel would save."""

import csv
import datetime
import io
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pykeen_mixed.errors import InputError
from pykeen_mixed.wording import listing

WORKBOOKS = (".xlsx", ".xlsm")


def unpacked_size(path: Path) -> int:
    """The bytes of a workbook's parts. :mod:`zipfile` reads no more than they declare."""
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile:
        raise InputError(f"{path} is no Excel workbook, or has a password; save it again as .xlsx or CSV") from None


def _cell(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.date() if isinstance(value, datetime.datetime) and value.time() == datetime.time() else value


def _width(sheet: Any) -> int:
    """The most cells that one of the first rows fills, up to the three of a triple. A sheet of notes has fewer."""
    return min(3, max((sum(x is not None for x in row) for row in itertools.islice(sheet.values, 100)), default=0))


def sheet_text(path: Path) -> Iterator[str]:
    """Yield the rows in blocks. A formula gives the value that was saved with it."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of styles and extensions
            book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # other programs declare wrong ones
        widths = {sheet: _width(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
        sheets = [sheet for sheet, width in widths.items() if width == max(1, *widths.values())]
        if len(sheets) > 1:
            names = listing(sheet.title for sheet in sheets)
            raise InputError(f"{path} has the sheets {names}; save the one with the triples as a file of its own")
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        for row in sheets[0].values if sheets else ():
            writer.writerow(map(_cell, row))
            if text.tell() > 1 << 16:
                yield text.getvalue()
                text.truncate(text.seek(0))
        yield text.getvalue()
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, TypeError, OSError) as error:
        raise InputError(f"{path} cannot be read as an Excel workbook: {str(error)[:200]}") from None
