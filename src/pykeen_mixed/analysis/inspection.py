"""Everything that ``pykeen-mixed inspect`` says about a graph, in one result."""

from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from pykeen_mixed.analysis.degrees import PowerLaw, degree_distribution, fit_power_law
from pykeen_mixed.analysis.relations import relation_measures
from pykeen_mixed.analysis.splits import split_measures
from pykeen_mixed.graph.sources import load_graph
from pykeen_mixed.wording import listing

_NAMED = 12
"""The sentence names this many relations of each shape, and counts the rest."""


@dataclass(frozen=True, eq=False)
class Inspection:
    """The shape of a graph."""

    counts: dict[str, int]
    """The numbers of ``entities``, ``relations`` and distinct ``triples`` in all splits."""
    splits: pd.DataFrame
    """A row per split; see :func:`pykeen_mixed.analysis.splits.split_measures`."""
    degrees: pd.DataFrame
    """A row per degree; see :func:`pykeen_mixed.analysis.degrees.degree_distribution`."""
    power_law: PowerLaw | None
    """The fit to the degrees' tail, if it is large enough for one."""
    relations: pd.DataFrame
    """A row per relation, largest first; see :func:`pykeen_mixed.analysis.relations.relation_measures`."""
    notes: tuple[str, ...]
    """What was read, merged, skipped and held out."""

    @property
    def summary(self) -> str:
        """One sentence on which relations look like trees, cycles or neither."""
        clauses = []
        for shape, one, many in (("tree", "a tree", "trees"), ("cycle", "a cycle", "cycles"), ("neither",) * 3):
            labels = self.relations.index[self.relations["shape"] == shape]
            if len(labels) > 1:
                clauses.append(f"{listing(labels, _NAMED)} look like {many}")
            elif len(labels) or shape != "neither":
                clauses.append(f"{listing(labels) or 'no relation'} looks like {one}")
        return f"In this graph, {'; '.join(clauses)}."

    def to_dict(self) -> dict[str, Any]:
        """Return plain values, laid out as ``--json`` prints them."""
        return {
            "counts": self.counts,
            "splits": self.splits.to_dict("index"),
            "degrees": self.degrees.to_dict("list"),
            "power_law": asdict(self.power_law) if self.power_law else None,
            "relations": self.relations.to_dict("index"),
            "notes": list(self.notes),
            "summary": self.summary,
        }


def inspect_graph(source: Any, *, seed: int = 0, **reading: Any) -> Inspection:
    """Measure a graph, or anything that :func:`pykeen_mixed.graph.sources.load_graph` reads with these options.

    ``seed`` also fixes the samples behind the curvature.
    """
    graph = load_graph(source, seed=seed, **reading)
    relations = relation_measures(graph, seed % 2**64).sort_values("triples", ascending=False, kind="stable")
    degrees = degree_distribution(graph)
    counts = {"entities": len(graph.entities), "relations": len(relations), "triples": int(relations["triples"].sum())}
    return Inspection(counts, split_measures(graph), degrees, fit_power_law(degrees), relations, graph.notes)
