"""Time reading and indexing a generated file, beside PyKEEN's loader.

    python -m benchmarks.reading [--triples 10000000] [--repeats 1]

Each measurement has a process of its own. The time leaves out imports; the peak memory includes them.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def write_graph(path: Path, triples: int) -> None:
    """Write random triples with skewed degrees, 10 for each entity, over 500 relations."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        for start in range(0, triples, 100_000):
            ids = (rng.random((min(100_000, triples - start), 3)) ** 2 * [triples // 10, 500, triples // 10]).astype(
                int
            )
            file.writelines(f"entity/{h:08}\trelation/{r:03}\tentity/{t:08}\n" for h, r, t in ids.tolist())


def measure(loader: str, path: Path) -> tuple[int, float, float]:
    """Return the distinct triples that a loader found, its seconds and its peak GiB."""
    if loader == "pykeen":
        from pykeen.triples import TriplesFactory

        start = time.perf_counter()
        triples = TriplesFactory.from_path(path).num_triples
    else:
        from pykeen_mixed.graph.sources import load_graph

        start = time.perf_counter()
        graph = load_graph(path)
        triples = len(graph.train) + len(graph.valid) + len(graph.test)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return triples, seconds, peak / (2**30 if sys.platform == "darwin" else 2**20)


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a fresh process."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> None:
    """Print a row for each loader."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--triples", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--loaders", nargs="+", choices=["pykeen-mixed", "pykeen"], default=["pykeen-mixed", "pykeen"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.tsv")
        write_graph(path, options.triples)
        print(f"{options.triples:,} rows, {path.stat().st_size / 2**20:,.0f} MiB")
        print(f"{'loader':14}{'triples':>12}{'median s':>10}{'spread s':>10}{'peak GiB':>10}")
        for loader in options.loaders:
            triples, times, peaks = zip(*(apart(measure, loader, path) for _ in range(options.repeats)), strict=True)
            median, spread = statistics.median(times), max(times) - min(times)
            print(f"{loader:14}{triples[0]:12,}{median:10.1f}{spread:10.1f}{max(peaks):10.2f}", flush=True)


if __name__ == "__main__":
    main()
