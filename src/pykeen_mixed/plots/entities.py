"""The entities in the Poincaré disk, on the sphere and in the plane."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from pykeen_mixed.analysis.projection import Projection, geodesics, projection_of
from pykeen_mixed.analysis.runs import Chosen, choose_entities, training_degrees
from pykeen_mixed.graph.leaks import pair_keys
from pykeen_mixed.plots.canvas import GREY, LITERAL, ORANGE, PALETTE, footnote, new_figure, shorten
from pykeen_mixed.prediction.predictor import Predictor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VECTOR_MARKS = 1500
"""More points or edges than this become a picture inside an SVG file."""
MOST_EDGES = 20_000
_COLUMN = 12
_TILT = 0.35
_VIEW = np.array([[0, 1, 0], [np.sin(_TILT), 0, np.cos(_TILT)], [np.cos(_TILT), 0, -np.sin(_TILT)]])
"""Right, up and towards the viewer, who looks at the sphere's origin from slightly below."""
_GRID, _OTHER = "#d5d9e0", "#b6bcc6"


def _on_paper(points: np.ndarray, curvature: float) -> tuple[np.ndarray, np.ndarray]:
    """Where points ``(..., 2 or 3)`` are drawn, and which of them lie on the far side of the sphere."""
    if curvature > 0:
        seen = points @ _VIEW.T
        return seen[..., :2], seen[..., 2] < 0
    return points[..., 1:] / (1 + points[..., :1]) if curvature else points, np.zeros(points.shape[:-1], bool)


def _draw_space(axes: Any, curvature: float) -> None:
    turn = np.linspace(0, 2 * np.pi, 181)
    circle = np.c_[np.cos(turn), np.sin(turn)]
    axes.fill(*circle.T, facecolor="#f6f8fb", edgecolor=GREY, linewidth=1, zorder=0)
    if curvature < 0:
        lines = [np.tanh(distance / 2) * circle for distance in range(1, 5)]
    else:
        angles = np.radians(np.arange(0, 180, 30))
        rings = [np.c_[np.full(len(turn), np.cos(x)), np.sin(x) * circle] for x in angles[1:]]
        rings += [circle @ [[1, 0, 0], [0, np.cos(x), np.sin(x)]] for x in angles]
        lines = [np.where(far[:, None], np.nan, xy) for xy, far in (_on_paper(ring, 1) for ring in rings)]
    for line in lines:
        axes.plot(*line.T, color=_GRID, linewidth=0.6, zorder=0.5)


def _draw_edges(axes: Any, run: Predictor, projection: Projection) -> str:
    from matplotlib.collections import LineCollection

    train = run.graph.train[run.graph.train[:, 0] != run.graph.train[:, 2]]
    pairs = train[np.unique(pair_keys(train, len(run.graph.entities)), return_index=True)[1], ::2]
    shown = np.random.default_rng(0).permutation(pairs)[:MOST_EDGES]
    paths, _ = _on_paper(geodesics(projection, shown), projection.curvature)
    alpha = float(np.clip(150 / max(len(shown), 1), 0.04, 0.7))
    style: dict[str, Any] = {"color": "#475569", "linewidth": 0.7, "alpha": alpha, "zorder": 1}
    axes.add_collection(LineCollection(list(paths), rasterized=len(shown) > VECTOR_MARKS / 3, **style))
    sample = f", {len(shown):,} of {len(pairs):,} at random" if len(shown) < len(pairs) else ""
    return f" Lines are the training edges as shortest paths{sample}."


def _draw_labels(axes: Any, points: np.ndarray, labels: np.ndarray) -> None:
    """Write the labels in a column on either side, so that they cover neither each other nor the points."""
    places = axes.transLimits.transform(points)
    # Each goes to its nearer side, as far as that has room.
    on_left = int(np.clip(np.count_nonzero(places[:, 0] < 0.5), len(places) - _COLUMN, _COLUMN))
    on_left = len(places) // 2 if len(places) > 2 * _COLUMN else on_left
    for right, side in enumerate(np.split(np.argsort(places[:, 0]), [on_left])):
        side = side[np.argsort(places[side, 1])]
        for row, i in enumerate(side):
            line = {
                "arrowstyle": "-",
                "color": ORANGE,
                "linewidth": 0.6,
                "linestyle": (0, (5, 4)),
                "relpos": (1 - right, 0.5),
            }
            axes.annotate(
                shorten(labels[i], 27),
                points[i],
                (1.02 if right else -0.02, 0.5 + (row - (len(side) - 1) / 2) * min(0.07, 0.85 / len(side))),
                textcoords="axes fraction",
                ha="left" if right else "right",
                va="center",
                fontsize=9,
                arrowprops={**line, "patchA": None, "shrinkB": 4},
                **LITERAL,
            )
    axes.scatter(*points.T, s=70, facecolor="none", edgecolor=ORANGE, linewidth=1, zorder=3)


def _frame(axes: Any, points: np.ndarray, curvature: float) -> str:
    """Show the whole disk or sphere, unless the points fill little of it. Returns a sentence on what is shown."""
    centre, reach = (points.min(axis=0) + points.max(axis=0)) / 2, 0.55 * np.ptp(points, axis=0).max() or 1
    whole = bool(curvature) and reach > 0.45
    centre, reach = (np.zeros(2), 1.02) if whole else (centre, reach)
    axes.set(xlim=centre[0] + [-reach, reach], ylim=centre[1] + [-reach, reach], aspect="equal", xticks=[], yticks=[])
    axes.spines[:].set(visible=not whole, color=_GRID)
    if not curvature:
        return f" The frame is {2 * reach:.3g} wide."
    _draw_space(axes, curvature)
    grid = f" Rings are {abs(curvature) ** -0.5:.3g} apart." if curvature < 0 else " Grid lines are 30° apart."
    if whole:
        return grid
    axes.plot(*_on_paper(np.eye(3)[0], curvature)[0], "+", color="#222222", markersize=10)
    return f" Enlarged: the frame is {2 * reach:.2g} radii wide, and + marks the origin if it is within."


def _kind_colours(kinds: np.ndarray) -> tuple[dict[str, str], np.ndarray]:
    """A colour for each of the commonest kinds and one for the rest, and that of each entity."""
    commonest = [kind for kind, _ in Counter(filter(None, kinds)).most_common(len(PALETTE))]
    legend = dict(zip(commonest, PALETTE, strict=False))
    own = np.array([legend.get(kind, _OTHER) for kind in kinds])
    return legend | ({"other or unknown": _OTHER} if _OTHER in own else {}), own


def _legend(figure: "Figure", colours: dict[str, str]) -> None:
    from matplotlib.lines import Line2D

    marks = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours.values()]
    legend = figure.legend(
        marks,
        ["x"] * len(marks),
        loc="lower center",
        bbox_to_anchor=(0.5, 0.085),
        ncols=min(5, len(marks)),
        frameon=False,
        fontsize=9,
    )
    for text, kind in zip(legend.get_texts(), colours, strict=True):  # a label that starts with _ would be left out
        text.set(text=shorten(kind, 22), **LITERAL)


def _degree_bar(figure: "Figure", dots: Any, low: int, high: int) -> None:
    from matplotlib import ticker

    ticks = np.unique(np.geomspace(low, high, 4).round())
    bar = figure.colorbar(dots, figure.add_axes((0.83, 0.94, 0.14, 0.015)), orientation="horizontal", ticks=ticks)
    bar.ax.xaxis.set(major_formatter=ticker.StrMethodFormatter("{x:,.0f}"), minor_locator=ticker.NullLocator())
    bar.ax.set_title("degree", fontsize=9)
    bar.ax.tick_params(labelsize=8)


def plot_entities(
    run: Predictor, component: str | None = None, *, entities: Chosen = None, top: int = 12, edges: bool | None = None
) -> "Figure":
    """The trained entities of one component, in the Poincaré disk, on the sphere or in the plane.

    Colours show their kinds if the run has any, and otherwise their degrees.

    :param component: such as ``"spherical"``; by default the first curved one.
    :param entities: the entities to label, instead of the ``top`` largest.
    :param edges: draw the training edges; by default only where the component has two dimensions.
    """
    projection, figure = projection_of(run, component), new_figure(10, 6.9)
    from matplotlib import colormaps, colors

    degrees, curvature = training_degrees(run), projection.curvature
    order = np.argsort(degrees, kind="stable")[np.count_nonzero(degrees == 0) :]
    points, far = _on_paper(projection.points, curvature)
    figure.set_layout_engine("none")
    axes: Any = figure.add_axes((0.225, 0.135, 0.55, 0.8) if run.graph.kinds is None else (0.225, 0.165, 0.55, 0.77))
    note = projection.note + _frame(axes, points[order], curvature)
    if projection.has_two_dimensions if edges is None else edges:
        note += _draw_edges(axes, run, projection)
    low, high = degrees[order[0]], max(degrees.max(), degrees[order[0]] + 1)
    scale = colors.LogNorm(low, high)
    shades = colors.ListedColormap(colormaps["viridis"](np.linspace(0.8, 0, 64)))
    smallest = np.clip(3000 / len(order), 1.2, 18)
    kinds = None if run.graph.kinds is None else _kind_colours(run.graph.kinds)
    for hidden, marker in ((True, "x"), (False, "o")):
        ids = order[far[order] == hidden]
        sizes = smallest + 30 * scale(degrees[ids]) ** 2 if len(ids) else None
        style = {"marker": marker, "linewidth": 0.7 * hidden, "rasterized": len(order) > VECTOR_MARKS, "zorder": 2}
        colour = {"c": degrees[ids], "cmap": shades, "norm": scale} if kinds is None else {"c": list(kinds[1][ids])}
        dots = axes.scatter(*points[ids].T, s=sizes, **colour, **style)
    if far[order].any():
        note += " Crosses lie on the far side."
    if kinds is None:
        _degree_bar(figure, dots, low, high)
    else:
        _legend(figure, kinds[0])
    if len(labelled := choose_entities(run, entities, top)):
        _draw_labels(axes, points[labelled], np.array([run.vocabulary.entities.shown(i) for i in labelled], object))
    space = "the Poincaré disk" if curvature < 0 else "the sphere" if curvature else "the plane"
    axes.set_title(f"{projection.name}: {space}" + f", curvature {curvature:.3g}" * bool(curvature), fontsize=12)
    footnote(figure, note, y=0.04)
    return figure
