"""Time and peak memory of ``pykeen-mixed inspect``, each graph in a process of its own.

``python -m benchmarks.inspection [NAME_OR_FOLDER]...`` takes the names below and folders of splits.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

from benchmarks.graphs import SIZES, generate, write_folder
from pykeen_mixed.cli.printing import print_table
from pykeen_mixed.graph.graph import Graph

MILLION = 1_000_000


def _one_relation(heads: np.ndarray, tails: np.ndarray) -> Graph:
    triples = np.stack([heads, np.zeros_like(heads), tails], axis=1)
    entities = np.array([f"e{index}" for index in range(triples.max() + 1)], dtype=object)
    return Graph(entities, np.array(["r"], dtype=object), triples[2:], triples[:1], triples[1:2])


# One edge back gives the hub and the chain a cycle, without which the hierarchy score needs no counting.
GRAPHS: dict[str, Callable[[], Graph]] = {
    "yago3-10": lambda: generate(*SIZES["yago3-10"]),
    "many-relations": lambda: generate(20_000, 1_000, 300_000),
    "hub": lambda: _one_relation(np.r_[np.zeros(MILLION, dtype=int), MILLION], np.r_[1 : MILLION + 1, 0]),
    "chain": lambda: _one_relation(np.arange(MILLION + 1), np.r_[1 : MILLION + 1, MILLION // 2]),
}


def measure(folder: Path) -> dict[str, float]:
    """Run the command on a folder, from the start of Python to the end of the output."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "pykeen_mixed", "inspect", str(folder)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    seconds = time.perf_counter() - start
    # Linux gives ru_maxrss in KiB, and starts it at the size of this process, so small graphs go first.
    return {"seconds": seconds, "cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_mib": usage.ru_maxrss // 1024}


@click.command()
@click.argument("graphs", nargs=-1)
def main(graphs: tuple[str, ...]) -> None:
    """Inspect each graph once; by default, all the generated ones."""
    rows = []
    for name in graphs or GRAPHS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = write_folder(GRAPHS[name](), Path(scratch)) if name in GRAPHS else Path(name)
            rows.append({"graph": Path(name).name, **measure(folder)})
    print_table(rows, digits=1)


if __name__ == "__main__":
    main()
