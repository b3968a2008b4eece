"""Phrases that the notes and errors about data share."""

import difflib
from collections.abc import Iterable


def count(number: int, noun: str) -> str:
    """Return "1 row" or "2,000 rows"."""
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def listing(names: Iterable[str], most: int = 8) -> str:
    """Quote the first few names, on one short line whatever they hold."""
    names = list(names)
    shown = ", ".join(repr(name if len(name) <= 80 else name[:79] + "…") for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def nearest(name: str, known: Iterable[str]) -> str:
    """List the known names that are spelled most like ``name``, ignoring case."""
    folded = {other.casefold(): other for other in known}
    close = difflib.get_close_matches(name.casefold(), folded)
    return listing(folded[key] for key in close or difflib.get_close_matches(name.casefold(), folded, cutoff=0))
