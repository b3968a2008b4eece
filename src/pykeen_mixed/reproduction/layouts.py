"""Markdown tables of our runs beside the published figures."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pykeen_mixed.recipes.presets import published
from pykeen_mixed.reproduction.records import Experiment, mean_of

MISSING = "not measured"
_HITS = ("hits_at_1", "hits_at_3", "hits_at_10")


class Row(NamedTuple):
    """One line of a table."""

    dataset: str
    label: str
    kind: str
    experiment: Experiment | None
    """``None`` for a baseline that is only quoted."""
    published: dict[str, float]
    records: Sequence[dict[str, Any]] = ()

    @property
    def settings(self) -> dict[str, Any]:
        return self.experiment.settings if self.experiment else {}

    def mean(self, name: str) -> float | None:
        """Of a figure of the run or of the vectors, if all records have it."""
        return mean_of([x["vectors"] if name in ("mrr", *_HITS) else x for x in self.records], name)


def _markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    cells = [header, ["---"] * len(header), *([*line, *[""] * (len(header) - len(line))] for line in lines)]
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def _figure(value: float | None, missing: str = "–") -> str:
    return missing if value is None else f"{value:.3f}".removeprefix("0")


def _with_spread(values: list[float]) -> str:
    spread = f" ± {_figure(statistics.stdev(values))}" if len(values) > 1 else ""
    return f"**{_figure(statistics.fmean(values))}**{spread}" if values else "–"


def _measured(row: Row) -> list[str]:
    if not row.records:
        return [MISSING if row.experiment else ""]
    first = row.records[0]
    seconds = row.mean("cpu_seconds" if first["device"] == "cpu" else "train_seconds")
    base = ""
    if (before := row.mean("mrr_of_base")) is not None:
        gain = statistics.fmean(record["vectors"]["mrr"] for record in row.records) - before
        half = row.mean("margin_of_gain")  # the records of release 0.2.0 have none
        base = (f"; over its base {gain:+.4f}" + ("" if half is None else f" ± {half:.4f}")).replace("0.", ".")
    return [
        _with_spread([record["vectors"]["mrr"] for record in row.records]) + base,
        _with_spread([record["mrr"] for record in row.records if "reranker" in record]),
        " / ".join(_figure(row.mean(name)) for name in _HITS),
        ", ".join(str(record["seed"]) for record in row.records),
        f"{first['parameters'] / 1e6:.2f}M",
        f"{seconds:.0f} {'CPU s' if first['device'] == 'cpu' else 's'}",
        "; ".join(sorted({record["hardware"] for record in row.records})),
    ]


def metrics(rows: list[Row]) -> str:
    """A table for each data set: test MRR with its standard deviation over seeds, and Hits@1, 3 and 10."""
    header = ["Model", "Settings", "Published MRR", "Vectors' MRR", "Re-ranked MRR", "Vectors' Hits@1 / 3 / 10"]
    header += ["Seeds", "Size", "Time", "Hardware"]
    parts = []
    for dataset in dict.fromkeys(row.dataset for row in rows):
        own = [row for row in rows if row.dataset == dataset]
        counts = {f", {record['test_triples']:,} test triples" for row in own for record in row.records}
        lines = [[row.label, row.kind, _figure(row.published.get("mrr")), *_measured(row)] for row in own]
        title = f"**{dataset}**{''.join(sorted(counts))}"
        parts.append(f"{title}\n\n{_markdown(header if counts else header[:4], lines)}")
    return "\n".join(parts)


def by_relation(rows: list[Row]) -> str:
    """Hits@10 of each relation, with the published figure in brackets, above the overall metrics."""
    lines = []
    for relation, figures in published()["hits_by_relation"].items():
        line = [f"`{relation}`"]
        for row, figure in zip(rows, figures, strict=True):
            tables = [record["hits_at_10_by_relation"] for record in row.records]
            ours = [hits for table in tables for name, hits in table.items() if name.strip("_") == relation]
            line.append(f"{_figure(statistics.fmean(ours) if ours else None, MISSING)} ({_figure(figure)})")
        lines.append(line)
    return f"{_markdown(['Relation: ours (published)', *(row.label for row in rows)], lines)}\n{metrics(rows)}"


def by_dimension(rows: list[Row]) -> str:
    """Test MRR of each model at each dimension. The paper gives a picture only."""
    lines: dict[int, list[str]] = defaultdict(list)
    for row in rows:
        lines[row.settings["model_kwargs"]["embedding_dim"]].append(_figure(row.mean("mrr"), MISSING))
    header = ["Dimension of a component", *dict.fromkeys(row.label for row in rows)]
    return _markdown(header, ([str(dimension), *line] for dimension, line in lines.items()))


def geometry(rows: list[Row]) -> str:
    """Learned curvatures and weights."""
    lines = []
    for dataset, figures in published()["geometry"].items():
        lines.append([dataset, "published", *(f"{x:.3f}" for x in figures)])
        for row in (row for row in rows if row.dataset == dataset):
            places = [(index, name) for name in ("curvature", "weight") for index in (0, 1)] * bool(row.records)
            ours = [f"{statistics.fmean(x['geometry'][i][name] for x in row.records):.3f}" for i, name in places]
            lines.append([dataset, f"{row.label}, {row.kind}", *(ours or [MISSING])])
    return _markdown(["Data set", "Model", "K, hyperbolic", "K, spherical", "w, hyperbolic", "w, spherical"], lines)


def parameters(rows: list[Row]) -> str:
    """The size of each model as its preset builds it, inverse relations included."""
    from pykeen.models import model_resolver
    from pykeen.triples import KGInfo

    import pykeen_mixed.plugin  # noqa: F401

    lines = []
    for row in rows:
        entities, relations, _ = published()["sizes"][row.dataset]
        sizes = KGInfo(entities, relations, create_inverse_triples=True)
        model = model_resolver.make(row.label, row.settings["model_kwargs"], triples_factory=sizes, random_seed=0)
        theirs = published()["parameters"][row.dataset][row.label]
        lines.append([row.dataset, row.label, f"{theirs}M", f"{model.num_parameters / 1e6:.1f}M"])
    return _markdown(["Data set", "Model", "Published", "Ours"], lines)
