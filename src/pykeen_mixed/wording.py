"""Phrases that notes, errors and tables share."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any


def count(number: int, noun: str) -> str:
    """Return "1 row" or "2,000 rows"."""
    noun, with_, rest = noun.partition(" with")
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}{with_}{rest}"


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


def metric_rows(figures: Mapping[str, Any], is_reranked: bool) -> list[dict[str, str]]:
    """A row for each way of ranking in a summary or an evaluation. ± is the wider half of the 95% interval."""
    ways = {"re-ranked": figures if is_reranked else None, "vectors": figures.get("vectors", figures)}
    titles = {"mrr": "MRR", **{f"hits_at_{k}": f"Hits@{k}" for k in (1, 3, 10)}, "mean_rank": "mean rank"}

    def cell(row: Mapping[str, Any], name: str) -> str:
        digits, ends = 1 if name == "mean_rank" else 3, row.get("intervals", {}).get(name, [None])
        half = "" if None in ends else f" ± {max(abs(end - row[name]) for end in ends):.{digits}f}"
        return f"{row[name]:.{digits}f}{half}"

    rows = (ways | {"by frequency": figures.get("baseline")}).items()
    return [{"ranking": way, **{title: cell(row, name) for name, title in titles.items()}} for way, row in rows if row]
