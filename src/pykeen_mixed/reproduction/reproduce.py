"""Runs what a table lacks, and writes it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pykeen_mixed.errors import InputError
from pykeen_mixed.reproduction import figures, layouts
from pykeen_mixed.reproduction.tables import TABLES


def finish_runs(
    name: str,
    folder: Path,
    seeds: Sequence[int],
    only: Sequence[str] = (),
    data: Path | None = None,
    device: str | None = None,
    announce: Callable[[str], object] = print,
) -> None:
    """Run the table's experiments that ``folder`` has no record of, in the rows that match every word of ``only``."""
    table = TABLES[name]
    rows = [row for row in table.rows() if row.experiment and table.layout is not layouts.parameters]
    chosen = [row for row in rows if all(word.lower() in _words(row) for word in only)]
    if rows and not chosen:
        words = sorted({word for row in rows for word in _words(row)})
        raise InputError(f"no row of {name} matches {' and '.join(only)}; its words are {', '.join(words)}")
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        for row in chosen:
            assert row.experiment is not None
            done = row.experiment.path(folder, seed).exists()
            announce(f"{'Already run' if done else 'Running'}: {row.label}, {row.kind}, {row.dataset}, seed {seed}")
            if not done:
                from pykeen_mixed.reproduction.running import run

                run(row.experiment, seed, folder, data, device, table.by_relation)


def _words(row: layouts.Row) -> set[str]:
    size = row.settings.get("model_kwargs", {}).get("embedding_dim", row.kind)
    return set(f"{row.dataset} {row.kind} {row.label} {size}".lower().replace(",", "").split())


def render_table(name: str, folder: Path | None, out: Path) -> str:
    """Write ``NAME.md``, and ``NAME.png`` for a figure, from ``folder``'s records or ours; return the Markdown."""
    table = TABLES[name]
    rows = [row._replace(records=row.experiment.records(folder) if row.experiment else ()) for row in table.rows()]
    text = table.layout(rows)
    out.mkdir(parents=True, exist_ok=True)
    (out / f"{name}.md").write_text(text, "utf-8")
    if table.figure:
        from pykeen_mixed.plots.canvas import new_figure

        figure = new_figure()
        getattr(figures, table.figure)(figure.subplots(), rows)
        figure.savefig(out / f"{name}.png", dpi=110)
    return text
