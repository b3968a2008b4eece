"""Figures and pages as new files."""

import io
import logging
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from pykeen_mixed.drafts import drafted
from pykeen_mixed.plots.canvas import require
from pykeen_mixed.prediction.output import new_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

FORMATS = ("png", "svg")


def new_path(name: str | os.PathLike, *formats: str) -> Path:
    """The path of a file in one of these formats that can be written without replacing anything."""
    return new_file(name, [f".{format}" for format in formats])


def write_new(path: Path, content: bytes) -> Path:
    """Write a file that does not exist yet."""
    with drafted(path) as draft:
        draft.write_bytes(content)
    return path


def render(figure: "Figure", format: str, name: str, dpi: int = 150) -> bytes:
    """A figure as PNG, or as SVG whose text is left to the viewer's fonts. ``name`` makes the SVG's ids unique."""
    buffer, settings = io.BytesIO(), {"svg.fonttype": "none", "svg.hashsalt": name, "svg.image_inline": True}
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type")) if format == "svg" else None
    with require("matplotlib").rc_context(settings), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing")
        figure.savefig(buffer, format=format, dpi=dpi, metadata=metadata)
    others = [x for x in caught if not str(x.message).startswith(("Glyph ", "Matplotlib currently does not support"))]
    for warning in others:
        warnings.warn(warning.message, stacklevel=2)
    if format == "png" and len(others) < len(caught):
        logger.warning("matplotlib's font lacks some characters in %s; an SVG file shows them.", name)
    return buffer.getvalue()


def save_figure(figure: "Figure", name: str | os.PathLike, dpi: int = 150) -> Path:
    """Write a figure to a new ``.png`` or ``.svg`` file. Unlike ``savefig``, it keeps an SVG's labels as text."""
    path = new_path(name, *FORMATS)
    return write_new(path, render(figure, path.suffix.lower()[1:], path.name, dpi))
