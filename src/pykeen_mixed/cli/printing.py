"""Tables and JSON on standard output, the same for every command."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import click

from pykeen_mixed.wording import metric_rows

# Controls, line and paragraph separators, and the marks that reorder a line, would break or disguise a row.
_UNSAFE = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}


def printable(text: str) -> str:
    """Write the characters that a terminal would obey as escapes, such as ``\\n``."""
    return text.translate(_ESCAPES)


def print_table(frame: Any, err: bool = False, *, digits: int = 4, below: Sequence[Sequence[str]] = ()) -> None:
    """Print a data frame, or a list of dictionaries, with text aligned left and numbers right.

    A named index becomes the first column. Floats get ``digits`` decimals, and a missing value is a dash.
    ``below`` has sentences to print under each row.
    """
    import pandas as pd
    from tabulate import tabulate

    frame = pd.DataFrame(frame)
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index()
    rows = [["-" if pd.isna(x) else _cell(x, digits) for x in row] for row in frame.astype(object).to_numpy()]
    sides = ["right" if pd.api.types.is_any_real_numeric_dtype(kind) else "left" for kind in frame.dtypes]
    header = [printable(str(name)) for name in frame.columns]
    lines = tabulate([header, *rows], tablefmt="plain", colalign=sides, disable_numparse=True).split("\n")
    for row, sentences in enumerate(below, 1):
        lines[row] += "".join(f"\n    - {printable(sentence)}" for sentence in sentences)
    click.echo("\n".join(lines), err=err)


def print_metrics(figures: Mapping[str, Any], is_reranked: Any) -> None:
    """Print the metrics of the answers, of the vectors alone and of the baseline, with their intervals."""
    print_table(metric_rows(figures, bool(is_reranked)))


def print_json(value: Any) -> None:
    """Print strict JSON: NaN and the infinities become null, and NumPy values plain ones."""
    click.echo(json.dumps(_plain(value), indent=2, allow_nan=False))


def _cell(value: Any, digits: int) -> str:
    return f"{value:z.{digits}f}" if isinstance(value, float) else printable(str(value))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
