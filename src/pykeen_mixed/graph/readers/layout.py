"""How a delimited file is laid out, from its first lines: separator, titles, header and columns."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers.columns import HINT, PAIRS, are_pairs, are_positions, choose, is_header, names_ends
from pykeen_mixed.graph.readers.files import MAX_LINE
from pykeen_mixed.graph.readers.rows import ROLES
from pykeen_mixed.graph.readers.terms import NUMBER
from pykeen_mixed.wording import count

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars", " ": "spaces"}
COMMENT = r"^ *#( |#+( |$)|$)"
"""A line that is a comment whatever follows. ``#tag`` starts a comment only if the line is not a whole row."""
TEXT = r"[^\s,;]"
"""A line that is more than empty cells."""
_HEADER_WITHIN = 30

Line = tuple[int, str]
Row = tuple[int, list[str]]


class LineError(InputError):
    """A line that does not fit the table, under one way of reading quotes."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class Layout:
    """Where the triples of a delimited file stand."""

    separator: str
    start: int
    """The first line that may hold a triple."""
    width: int
    """Cells that a row must have."""
    names: list[str]
    """A name, perhaps empty, for every cell that a row may fill."""
    positions: dict[str, int]
    guessed: bool
    header: int | None
    """The line of the header, or of OpenKE's count."""
    promised: int | None = None
    """The number of triples on the first line of an OpenKE file."""


def parse_quoted(lines: Iterable[Line], separator: str, *, path: Path | None = None) -> Iterator[Row]:
    """Yield CSV records with their first lines; a comment comes as ``["#"]``. With ``path``, bad quotes are errors."""
    start: int | None = None

    def feed() -> Iterator[str]:
        nonlocal start
        for number, line in lines:
            if start is None:
                start = number
                line = "#" if "#" in line and re.match(COMMENT, line) else line.lstrip(" ")
            yield line.rstrip(" ") + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    try:
        for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=path is not None):
            yield start or 0, cells
            start = None
    except csv.Error:
        if path is not None:
            raise LineError(
                f"{path}: line {start} has a quote that does not close at the end of its cell; "
                'put the whole cell in quotes and write a quote inside it as ""',
                start or 0,
            ) from None


def find_layout(path: Path, sample: list[Line], chosen: list[str] | None) -> Layout:
    """Work out the layout from the first lines that are not blank."""
    if chosen is not None and are_pairs(chosen):
        return _of_pairs(path, sample, chosen)
    separator, rows, header = _find_separator(path, sample, chosen)
    if header is None:
        return _without_header(path, separator, rows, chosen)
    number, names = rows[header]
    above = [row for row in rows[:header] if not row[1][0].startswith("#")]
    if any(_filled(cells) >= _filled(names) for _, cells in above) and not (chosen and not are_positions(chosen)):
        if chosen:
            return _without_header(path, separator, rows, chosen)
        raise InputError(
            f"{path}: line {number} looks like a header, but full rows stand above it; give --columns its names "
            "to skip those rows, or positions (such as 1,2,3) to read every line as a triple"
        )
    below = [cells for _, cells in rows[header + 1 : header + 20] if not cells[0].startswith("#")]
    if below and all(len(cells) > len(names) for cells in below):
        firsts = [cells[0] for cells in below]
        if not any(any(cells[len(names) :]) for cells in below):  # Each row ends with a separator.
            names = names + [""] * (min(map(len, below)) - len(names))
        elif len(set(firsts)) == len(firsts) and all(map(str.isdigit, firsts)):  # R gives row numbers no heading.
            names = ["", *names]
    positions, guessed = choose(names, chosen, f"{path}: line {number}")
    width = max(_width(names), max(positions.values()) + 1)
    return Layout(separator, number + 1, width, names, positions, guessed, number)


def _of_pairs(path: Path, sample: list[Line], chosen: list[str]) -> Layout:
    """Pairs start on the first line with two cells, which is a header if it names them."""
    for separator in SEPARATORS:
        every = [row for row in _split(sample, separator) if not row[1][0].startswith("%")]
        if len(rows := [row for row in every if _filled(row[1]) > 1]) > len(every) / 2:
            break
    else:
        raise InputError(f"{path} has fewer than the 2 columns of a pair")
    number, cells = rows[0]
    is_named = names_ends(cells) or not are_positions(chosen)
    names = cells if is_named else [""] * len(cells)
    positions, _ = choose(names, chosen, f"{path}: line {number}")
    if not (chosen or is_named) and not all(re.match(NUMBER, cell) for _, row in rows for cell in row[2:] if cell):
        raise InputError(f"{path} has more text than a pair; leave out --relation, or choose 2 columns with --columns")
    return Layout(separator, number + is_named, len(cells), names, positions, False, number if is_named else None)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _width(cells: list[str]) -> int:
    """Count the cells up to the last that is not empty."""
    return max(i for i, cell in enumerate(cells) if cell) + 1


def _split(sample: list[Line], separator: str) -> list[Row]:
    """Split lines leniently, leaving out empty rows and comments."""
    if separator == "\t":
        rows = [(n, [re.sub('^"(.*)"$', r"\1", cell.strip()) for cell in line.split("\t")]) for n, line in sample]
    else:
        rows = list(parse_quoted(sample, separator))
    comments = {number for number, line in sample if re.match(COMMENT, line)}
    stripped = [(number, [cell.strip() for cell in cells]) for number, cells in rows if number not in comments]
    return [row for row in stripped if any(row[1])]


def _find_header(rows: list[Row], chosen: list[str] | None) -> int | None:
    seen = Counter(cell for cells in {tuple(cells) for _, cells in rows} for cell in set(cells) if cell)
    for index, (_, cells) in enumerate(rows[:_HEADER_WITHIN]):
        others = {cell for cell, times in seen.items() if times > (cell in cells)} if len(cells) < 10_000 else set()
        # Below a full row, one telling name is too little.
        late = any(_filled(above) >= _filled(cells) and not above[0].startswith("#") for _, above in rows[:index])
        if is_header(cells, set() if late else others, chosen) and not (late and others.intersection(cells)):
            return index
    return None


def _find_separator(path: Path, sample: list[Line], chosen: list[str] | None) -> tuple[str, list[Row], int | None]:
    """Return the separator, the rows that it gives, and which of them is the header."""
    splits = {separator: _split(sample, separator) for separator in SEPARATORS}
    # NumPy and SNAP write the header as the last comment above the table.
    commented = [(number, line.lstrip("# ")) for number, line in sample[:1] if re.match(COMMENT, line)]
    widths = {
        separator: Counter(len(cells) for _, cells in rows if not cells[0].startswith("#"))
        or Counter(len(cells) for _, cells in rows)
        for separator, rows in splits.items()
    }

    def share(separator: str, least: int) -> float:
        return sum(n for width, n in widths[separator].items() if width >= least) / max(widths[separator].total(), 1)

    for separator, rows in splits.items():
        header = _find_header(rows, chosen)
        if header is not None and separator == " " and any(share(other, 3) > 0.5 for other in "\t,;|"):
            # These words may be a title or a label in a table that has another separator.
            names = rows[header][1]
            header = header if share(" ", len(names)) > 0.8 and not re.search("[\t,;|]", "".join(names)) else None
        if header is not None:
            return separator, rows, header
        for row in _split(commented, separator) + _split(commented, " "):
            if rows and len(row[1]) == len(rows[0][1]) and is_header(row[1], set(), chosen):
                return separator, [row, *rows], 0
    if share("\t", 2) >= 0.5:
        return "\t", splits["\t"], None
    fitting = [separator for separator in ",;|" if share(separator, 3) >= 0.5]
    fitting = [separator for separator in fitting if len(widths[separator]) == 1] or fitting[:1]
    if len(fitting) > 1:
        raise InputError(
            f"{path} can be split at {' or at '.join(SEPARATORS[separator] for separator in fitting)}; "
            "add a header line, and give its names to --columns unless they are head, relation and tail"
        )
    # Spaces come last, so that the pair "New York,United States" is not read as a triple.
    separator = next(iter(fitting + [separator for separator in ",;" if share(separator, 2) > 0.8]), " ")
    return separator, splits[separator], None


def _without_header(path: Path, separator: str, rows: list[Row], chosen: list[str] | None) -> Layout:
    if not rows:
        raise InputError(f"{path} has no triples, only comments or empty cells")
    usual = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    titles = 0
    while titles < len(rows) - 1 and _is_title(rows[titles][1], max(usual, 3)):
        titles += 1
    titles = titles if _filled(rows[titles][1]) > 1 else 0
    number, cells = rows[titles]
    place = f"{path}: line {number}"
    width = max(_width(cells), min(len(cells), 3), len(cells) if chosen else 0)
    if width < 3:
        raise InputError(f"{place} has {count(width, 'column')} where 3 are needed: add the rest of the triple {PAIRS}")
    order, promised = [width - 3, width - 2, width - 1], None
    if titles == 1 and rows[0][1][0].isdecimal() and width == 3 and all(cell.isdecimal() for cell in cells[:3]):
        order, promised = [0, 2, 1], int(rows[0][1][0][:18])
    if chosen:
        order = list(choose(cells, chosen, place)[0].values())[:3]
    elif any(any(other[: width - 3]) for _, other in rows[titles:]):
        raise InputError(f"{place} has {width} columns and no header says which 3 to use; {HINT}")
    elif cells == ["0", "1", "2"] and separator == "," and promised is None:
        raise InputError(
            f"{place} may be a triple or the header that pandas writes; "
            "pass --columns 1,2,3 for a triple, or --columns 0,1,2 for a header"
        )
    positions = dict(zip(ROLES, order, strict=True))
    header = None if promised is None else rows[0][0]
    return Layout(separator, number, width, [""] * width, positions, not chosen and promised is None, header, promised)


def _is_title(cells: list[str], width: int) -> bool:
    """A title fills one cell; a row with two is a damaged triple."""
    return (_filled(cells) == 1 and bool(cells[0])) or (cells[0].startswith(("#", "%")) and len(cells) != width)
