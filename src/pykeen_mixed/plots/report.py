"""One self-contained page on a run."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pykeen_mixed.analysis.attention import attention_of
from pykeen_mixed.analysis.contributions import contributions
from pykeen_mixed.analysis.performance import evaluation_of, held_out_split, metrics_by_degree, metrics_by_relation
from pykeen_mixed.analysis.projection import projections
from pykeen_mixed.analysis.runs import Chosen, NotApplicableError, choose_entities, choose_relations, training_degrees
from pykeen_mixed.drafts import drafted
from pykeen_mixed.errors import InputError
from pykeen_mixed.plots.attention import plot_attention
from pykeen_mixed.plots.canvas import require, visible
from pykeen_mixed.plots.degrees import plot_degrees
from pykeen_mixed.plots.entities import plot_entities
from pykeen_mixed.plots.files import FORMATS, new_path, render, save_figure, write_new
from pykeen_mixed.plots.history import plot_history
from pykeen_mixed.plots.performance import plot_contributions, plot_degree_metrics, plot_relations
from pykeen_mixed.plots.tetrahedron import plot_cones, plot_landscape
from pykeen_mixed.prediction.calibration import assumption
from pykeen_mixed.prediction.predictor import Predictor
from pykeen_mixed.runs.folder import free_folder
from pykeen_mixed.wording import count, metric_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MISSING = 15
_ATTENDED = 50
"""The most edges of one entity in the page's table."""


def _if_applicable(analysis: Callable[..., Any], *arguments: Any) -> Any:
    with suppress(NotApplicableError):
        return analysis(*arguments)


def _figures(run: Predictor, entities: list[str], relations: list[str]) -> dict[str, "Figure"]:
    """Every figure that applies, by the name of its file."""
    draw: dict[str, Callable[[Predictor], Figure]] = {
        "relations": partial(plot_relations, relations=relations),
        "degree-metrics": plot_degree_metrics,
        "history": plot_history,
        "contributions": partial(plot_contributions, relations=relations),
        **{
            f"entities-{part.name.lower().replace(' ', '-')}": partial(
                plot_entities, component=part.name, entities=entities
            )
            for part in _if_applicable(projections, run) or []
        },
        "attention": partial(plot_attention, entities=entities),
        "landscape": partial(plot_landscape, relation=next(iter(relations), None)),
        "cones": partial(plot_cones, relations=relations),
        "degrees": plot_degrees,
    }
    return {name: figure for name, plot in draw.items() if (figure := _if_applicable(plot, run)) is not None}


def _inline(figure: "Figure", name: str) -> str:
    """The figure as an element of a page. matplotlib has escaped its text, and numbers each file's groups alike."""
    svg = render(figure, "svg", name).decode()
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return visible(value)
    if pd.isna(value):
        return "–"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.{3 if abs(value) < 100 else 1}f}"


def _missing(run: Predictor, evaluation: Any) -> list[dict[str, Any]]:
    """The best missing facts. Where only some relations were measured, they are of those."""
    measured = [] if evaluation is None else evaluation.relations["relation"].unique().tolist()
    chosen = measured if 0 < len(measured) <= min(3, len(run.graph.relations) // 2) else [None]
    options: dict[str, Any] = {"top": _MISSING, "why": True, "probability": run.assumption is not None}
    frame = pd.concat([run.missing(relation, **options) for relation in chosen])
    return frame.sort_values("score", ascending=False)[:_MISSING].to_dict("records")


def _tables(run: Predictor, entities: list[str]) -> dict[str, Any]:
    """What the page says in numbers. A part that does not apply is ``None``."""
    evaluation, labelled = _if_applicable(evaluation_of, run), choose_entities(run, entities, 12)
    relations = metrics_by_relation(run).sort_values("triples", ascending=False, kind="stable")
    overall = run.summary if evaluation is None else evaluation.overall
    margins, attention = _if_applicable(contributions, run), _if_applicable(attention_of, run, entities)
    return {
        "overall": overall,
        "rankings": metric_rows(overall, run.reranking is not None) if overall.get("mrr") is not None else None,
        "missing": _missing(run, evaluation),
        "sides": [] if evaluation is None else evaluation.sides.to_dict("records"),
        "relations": relations.reset_index(),
        "degrees": _if_applicable(metrics_by_degree, run),
        "contributions": None if margins is None else margins.reindex(relations.index).reset_index(),
        "labelled": pd.DataFrame({**run.vocabulary.described(labelled), "degree": training_degrees(run)[labelled]}),
        "attention": None if attention is None else attention.groupby("entity", sort=False).head(_ATTENDED),
    }


def write_report(
    run: Predictor,
    path: str | os.PathLike,
    *,
    entities: Chosen = None,
    relations: Chosen = None,
    figures: str | os.PathLike | None = None,
    format: str = "png",
    title: str | None = None,
) -> Path:
    """Write a new HTML page with every figure and table that applies to a run. It loads nothing from outside.

    :param entities: those to label, and whose attention is shown, instead of the largest.
    :param relations: those to draw instead of the largest. The tables have them all.
    :param figures: a new or empty folder for a file of each figure, in ``format``: ``png`` or ``svg``.
    :param title: the page's heading, by default the model's name.
    """
    jinja2, page = require("jinja2"), new_path(path, "html", "htm")
    folder = None if figures is None else free_folder(figures)
    if format not in FORMATS:
        raise InputError(f"format must be {' or '.join(FORMATS)}, not {format!r}")
    entities = list(run.graph.entities[choose_entities(run, entities, 0)])
    relations = list(run.graph.relations[choose_relations(run, relations, 0)])
    drawn, model = _figures(run, entities, relations), run.summary.get("model", type(run.model).__name__)
    templates = jinja2.Environment(loader=jinja2.PackageLoader("pykeen_mixed.plots"), autoescape=True, trim_blocks=True)
    templates.filters.update(cell=_cell, counted=count)
    text = templates.get_template("report.html").render(
        title=title or model,
        model=model,
        run=run,
        split=held_out_split(run),
        assumption=assumption(run.calibrate(), is_search=True),
        figures={name: _inline(figure, name) for name, figure in drawn.items()},
        **_tables(run, entities),
    )
    if folder is None:
        return write_new(page, text.encode(errors="replace"))
    folder.parent.mkdir(parents=True, exist_ok=True)
    with drafted(page) as page_draft, drafted(folder) as draft:
        page_draft.write_bytes(text.encode(errors="replace"))
        draft.mkdir()
        for name, figure in drawn.items():
            save_figure(figure, draft / f"{name}.{format}")
    return page
