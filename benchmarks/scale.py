"""How a step's time and a run's memory grow with the graph.

``python -m benchmarks.scale steps`` times both stages of M2GNN on generated graphs of 1, 10 and 100 times WN18RR's
size, and ``python -m benchmarks.scale command`` runs ``train`` for one epoch on 4 million entities.
"""

import contextlib
import json
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import click

from benchmarks.graphs import SIZES, generate, write_folder
from benchmarks.timing import machine, peak_gib
from pykeen_mixed.cli.printing import print_table


def _steps(times: float, dim: int, seconds: float, device: str, compiled: bool) -> dict[str, Any]:
    from benchmarks.workloads import Work, build, make_loop, time_epoch
    from pykeen_mixed.graph.datasets import to_dataset
    from pykeen_mixed.models import M2GNN
    from pykeen_mixed.recipes.layers import merge
    from pykeen_mixed.recipes.recommended import Size, recommended

    entities, relations, triples = SIZES["wn18rr"]
    size, before = Size(int(times * entities), int(times * triples)), peak_gib(device)
    dataset = to_dataset(generate(size.entities, relations, size.triples), True)
    settings = recommended(M2GNN.family({}), size, {})
    model = build("M2GNN", {**settings["model_kwargs"], "embedding_dim": dim}, dataset, device)
    row: dict[str, Any] = {**size._asdict(), "weights GiB": model.num_parameter_bytes / 2**30}
    later = merge(settings, settings["stages"]["updater"])
    stages = {"embeddings": (model.without_updater(), settings), "updater": (model, later)}
    for name, (part, own) in stages.items():
        work = Work("M2GNN", batch=own["training_kwargs"]["batch_size"], optimizer=own["optimizer"])
        epoch = time_epoch(make_loop(part, dataset, work, True, compile=compiled), dataset, work, seconds)
        row[f"{name} µs per triple"] = 1e6 * epoch["seconds"] / size.triples
        row[f"{name} peak GiB"] = peak_gib(device) - before
    return row


@click.group()
def main() -> None:
    """Measure on generated graphs with skewed degrees."""


@main.command()
@click.option("--times", multiple=True, type=float, default=(1, 10, 100), show_default=True)
@click.option("--dim", default=32, show_default=True)
@click.option("--seconds", default=3.0, show_default=True, help="Of steps, for each stage and size.")
@click.option("--device", default="cpu", show_default=True)
@click.option("--compile", "compiled", is_flag=True, help="As in a long job. Each size compiles again.")
def steps(times: tuple[float, ...], **options: Any) -> None:
    """The time of an epoch for each triple, under the recommended settings, and the memory beyond the imports."""
    rows = []
    for factor in times:  # a process for each, since a peak cannot be reset
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            rows.append(pool.apply(_steps, (factor,), options))
    print_table(rows)
    click.echo(json.dumps(machine(options["device"], "pykeen")))


@main.command(context_settings={"ignore_unknown_options": True})
@click.option("--entities", default=4_000_000, show_default=True)
@click.option("--triples", default=9_000_000, show_default=True)
@click.option("--held-out", default=1000, show_default=True, help="Triples each for validation and test.")
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def command(entities: int, triples: int, held_out: int, options: tuple[str, ...]) -> None:
    """The time and peak memory of ``train --dim 32 --epochs 1``, from reading to ranking. OPTIONS go to it."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_folder(generate(entities, SIZES["wn18rr"][1], triples, held_out=held_out), Path("graph"))
        line = [sys.executable, "-m", "pykeen_mixed", "train", "graph", "--dim", "32", "--epochs", "1", "--json"]
        start = time.perf_counter()
        summary = json.loads(subprocess.run([*line, *options], stdout=subprocess.PIPE, check=True).stdout)
        row = {f"{stage['name']} seconds": stage["seconds"] for stage in summary["stages"]}
        row |= {"re-ranker seconds": summary["reranker"]["seconds"], "re-ranked": summary["reranker"]["used"]}
        row["all seconds"] = time.perf_counter() - start
    print_table([{**row, "peak GiB": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20}])
    click.echo(json.dumps(machine("cpu", "pykeen")))


if __name__ == "__main__":
    main()
