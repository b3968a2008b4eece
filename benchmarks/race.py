"""Whole runs side by side: ``train`` and ``train --quick``, an earlier release, and stock PyKEEN.

``python -m benchmarks.race run DATA... --release PYTHON``. Each run is a new process with empty compiler caches.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import click

from benchmarks.timing import machine
from pykeen_mixed import load
from pykeen_mixed.cli.printing import print_table


def _cold(scratch: str, *command: object) -> tuple[dict[str, Any], float]:
    """What a command prints as JSON, and its seconds."""
    caches = {name: f"{scratch}/{name}" for name in ("NUMBA_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")}
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True, env=os.environ | caches)
    return json.loads(done.stdout), time.perf_counter() - start


def _train(python: str, data: str, *options: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        command = python, "-m", "pykeen_mixed", "train", data, "--json", "--out", f"{scratch}/run", *options
        summary, seconds = _cold(scratch, *command)
        if "vectors" not in summary:  # release 0.2.0 adds a vacancy bias instead of re-ranking
            (earlier := load(f"{scratch}/run", "cpu")).model.vacancies.bias.zero_()
            summary["vectors"] = earlier.evaluate().overall
    stages = {f"{x['name']}_seconds": x["seconds"] for x in summary["stages"]}
    return {"seconds": seconds, "mrr": summary["mrr"], "vectors": summary["vectors"]["mrr"], **stages}


@click.group()
def main() -> None:
    """Time whole processes."""


@main.command()
@click.argument("data", nargs=-1, required=True)
@click.option("--release", metavar="PYTHON", help="The Python of an environment with the earlier release.")
@click.option("--stock", "with_stock", metavar="DATA", help="On this one, also run a whole epoch of stock PyKEEN.")
@click.option("--only-quick", is_flag=True, help="Leave out the default run.")
@click.option("--out", type=click.Path(path_type=Path), help="Write all figures as JSON.")
def run(data: tuple[str, ...], release: str | None, with_stock: str | None, only_quick: bool, out: Path | None) -> None:
    """Train on each DATA."""
    rows: list[dict[str, Any]] = []

    def record(graph: str, side: str, figures: dict[str, Any]) -> None:
        rows.append({"data": Path(graph).name, "side": side, **figures})
        click.echo(rows[-1], err=True)
        if out:
            out.write_text(json.dumps({"machine": machine("cpu", "pykeen", "numba"), "rows": rows}, indent=1) + "\n")

    for graph in data:
        if not only_quick:
            record(graph, "default", _train(sys.executable, graph))
        record(graph, "quick", _train(sys.executable, graph, "--quick"))
        if release:
            record(graph, "release", _train(release, graph))
        if graph == with_stock:
            for side in ("fused", "stock"):
                with tempfile.TemporaryDirectory() as scratch:
                    figures, seconds = _cold(scratch, sys.executable, "-m", "benchmarks.race", "epoch", graph, side)
                record(graph, f"{side} epoch", figures | {"seconds": seconds})
    print_table([{name: x.get(name) for name in ("data", "side", "seconds", "mrr", "vectors")} for x in rows], digits=3)


@main.command(hidden=True)
@click.argument("data")
@click.argument("side")
def epoch(data: str, side: str) -> None:
    """One whole epoch of MuRE. Our evaluator ranks for both sides, which spares the stock one minutes."""
    from benchmarks.workloads import WORKS, build, dataset_of, make_loop
    from pykeen_mixed.ranking.evaluator import FusedEvaluator

    dataset, work = dataset_of(data), WORKS["mure"]
    loop = make_loop(model := build(work.model, work.options, dataset, "cpu"), dataset, work, side == "fused")
    start = time.perf_counter()
    loop.train(dataset.training, num_epochs=1, batch_size=work.batch, use_tqdm=False)
    seconds, known = time.perf_counter() - start, [x.mapped_triples for x in (dataset.training, dataset.validation)]
    ranked = FusedEvaluator().evaluate(
        model, dataset.testing.mapped_triples, additional_filter_triples=known, use_tqdm=False
    )
    click.echo(json.dumps({"epoch_seconds": seconds, "mrr": ranked.get_metric("mrr")}))


@main.command()
@click.argument("figures", type=click.Path(exists=True, path_type=Path))
@click.argument("data")
@click.argument("picture", type=click.Path(path_type=Path))
def plot(figures: Path, data: str, picture: Path) -> None:
    """Draw the test MRR on DATA against the seconds of the whole process."""
    from matplotlib.figure import Figure

    rows = {x["side"]: x for x in json.loads(figures.read_text())["rows"] if x["data"] == data}
    names = {
        "quick": "--quick",
        "default": "train",
        "release": "0.2.0",
        "stock epoch": "stock PyKEEN,\none epoch",
    }
    axes = Figure(figsize=(6.5, 3.6), layout="constrained").subplots()
    for side, name in names.items():
        x, colour = rows[side], "C0" if side in ("quick", "default") else "C7"
        if x.get("vectors"):
            axes.plot([x["seconds"]] * 2, [x["vectors"], x["mrr"]], ":", color=colour)
            axes.plot(x["seconds"], x["vectors"], "o", color=colour, markerfacecolor="white")
        axes.plot(x["seconds"], x["mrr"], "o", color=colour)
        axes.annotate(name, (x["seconds"], x["mrr"]), (0, 8), textcoords="offset points", ha="center")
    axes.set(xlabel="seconds of the whole process", ylabel="test MRR", title=f"{data}; hollow: the vectors alone")
    axes.set(xlim=(0, 1.12 * max(x["seconds"] for x in rows.values())), ylim=(0, 0.68))
    axes.grid(alpha=0.3)
    axes.figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main()
