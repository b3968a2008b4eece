"""Blank figures, where matplotlib is installed, and the look that they share."""

import importlib
import textwrap
import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pykeen_mixed.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#6b7280"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which a label appears as typed."""
_KINDS = {"hyperbolic": BLUE, "tetrahedron": BLUE, "spherical": ORANGE, "flat": GREEN, "biases": "#b6bcc6"}
_OTHERS = ("#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#8c6d31", "#222222")
PALETTE = (BLUE, ORANGE, GREEN, *_OTHERS)


def require(package: str) -> Any:
    """Import a package of the extra ``plot``, or say how to install it."""
    try:
        return importlib.import_module(package)
    except ImportError:
        raise InputError(f"figures need {package}: run pip install 'pykeen-mixed[plot]'") from None


def new_figure(width: float = 6.5, height: float = 4.0) -> "Figure":
    """A figure of this size in inches that needs no screen and no pyplot."""
    require("matplotlib")
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def tidy(axes: Any, grid: str = "y") -> None:
    """Open the frame, and put a faint grid behind the data."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis=grid, color="#e5e7eb")
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=9)


def footnote(figure: "Figure", text: str, **place: float) -> None:
    """Write a note under a figure, so that it stays with the picture."""
    figure.supxlabel(textwrap.fill(text, int(13 * figure.get_figwidth())), fontsize=9, color=GREY, **LITERAL, **place)


def colours(components: Iterable[str]) -> dict[str, str]:
    """A colour for each name. A kind of space has the same one in every figure."""
    return {name: _KINDS.get(name, _OTHERS[i % len(_OTHERS)]) for i, name in enumerate(components)}


def visible(label: str) -> str:
    """A label with escapes for its control characters, which SVG cannot hold."""
    return "".join(repr(x)[1:-1] if unicodedata.category(x) == "Cc" or x in "\ufffe\uffff" else x for x in label)


def shorten(label: str, width: int = 32) -> str:
    """A label of at most this many columns. It keeps both ends, since URIs differ in the last."""
    text = visible(label)
    for kept in range(min(len(text), width), 0, -1):
        short = text if kept == len(text) else f"{text[: kept // 3]}…{text[kept // 3 - kept :]}"
        if sum(1 + (unicodedata.east_asian_width(x) in "WF") for x in short) <= width:
            return short
    return text


def label_rows(axes: Any, labels: list[str]) -> None:
    """Name the rows of a horizontal bar chart, from the top down."""
    axes.set_yticks(range(len(labels)), labels, **LITERAL)
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
