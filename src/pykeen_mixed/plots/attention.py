"""The edges that M2GNN's entities attend to."""

from typing import TYPE_CHECKING

import numpy as np

from pykeen_mixed.analysis.attention import attention_matters, attention_of
from pykeen_mixed.analysis.runs import Chosen
from pykeen_mixed.plots.canvas import BLUE, GREY, LITERAL, ORANGE, footnote, label_rows, new_figure, shorten, tidy
from pykeen_mixed.prediction.predictor import Predictor
from pykeen_mixed.wording import count

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_attention(run: Predictor, entities: Chosen = None, *, top: int = 8) -> "Figure":
    """The ``top`` edges to which each entity attends most; by default those of the three largest entities."""
    groups = list(attention_of(run, entities).groupby("entity", sort=False))
    heights = [min(top, len(edges)) + 0.5 for _, edges in groups]
    figure = new_figure(9.5, 1.1 + 0.55 * len(groups) + 0.25 * sum(heights))
    panels = figure.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]

    def shown(label: object) -> str:
        return run.vocabulary.entities.shown(run.vocabulary.entities.get(label))

    for axes, (entity, edges) in zip(panels, groups, strict=True):
        best = edges.head(top)
        for layer, shift, colour in (("first", -0.19, BLUE), ("second", 0.19, ORANGE)):
            axes.barh(np.arange(len(best)) + shift, best[f"{layer}_layer"], 0.36, color=colour, label=f"{layer} layer")
        axes.axvline(1 / len(edges), color=GREY, linestyle=":", label="equal attention")
        tidy(axes, "x")
        arrows = np.where(best["role"] == "head", "→", "←")
        rows = zip(best["relation"], arrows, [shown(x) for x in best["other"]], strict=True)
        label_rows(axes, [f"{shorten(relation, 30)} {arrow} {shorten(other, 30)}" for relation, arrow, other in rows])
        title = f"{shorten(shown(entity), 36)}: {len(best)} of {count(len(edges), 'edge')}"
        axes.set_title(title, loc="left", fontsize=11, **LITERAL)
    panels[-1].set_xlabel("attention, as the mean over components and heads")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False, fontsize=9)
    unused = " The updater was left as it began, so this attention is untrained and changes no score."
    footnote(figure, "An arrow points from head to tail." + unused * (not attention_matters(run)))
    return figure
