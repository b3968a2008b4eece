"""Whether curved spaces train as well as flat ones, and whether the learned weights find a graph's shape.

``python -m benchmarks.curvature rates WN18RR`` and ``python -m benchmarks.curvature shapes``
"""

from typing import Any

import click
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import benchmarks.workloads  # noqa: F401  (quiets PyKEEN)
from pykeen_mixed import load_graph, pipeline
from pykeen_mixed.cli.printing import print_table

_FREE = {"learn_curvature": True, "learn_weights": True, "geometry_rate": 1.0}
SPACES = {
    "flat": {"signature": "E32"},
    "hyperbolic": {"signature": "H32"},
    "mix": {"signature": "H12 S10 E10", **_FREE},
}


def _trained(graph: Any, model: dict[str, Any], rate: float, batch: int, epochs: int, seed: int = 0) -> Any:
    return pipeline(
        **{"dataset": graph, "model": "MuRMP", "random_seed": seed, "rerank": False, "use_tqdm": False},
        model_kwargs={"curvature": 1.0, "rotations": True, "self_loop_bias": True, **model},
        loss="bcewithlogits",
        loss_kwargs={"pos_weight": 1.0},
        optimizer="adam",
        optimizer_kwargs={"lr": rate},
        negative_sampler_kwargs={"num_negs_per_pos": 200},
        training_kwargs={"batch_size": batch, "num_epochs": epochs},
        stopper="nop",
        use_testing_data=False,
    )


def _row(result: Any) -> dict[str, Any]:
    found = {name: " ".join(f"{x:.2f}" for x in getattr(result.model, name)) for name in ("curvatures", "weights")}
    return {"validation MRR": result.summary["mrr"], **found}


@click.group()
def main() -> None:
    """Train from curvatures of ±1."""


@main.command()
@click.argument("data")
@click.option("--chart", default="polar", show_default=True)
@click.option("--space", "spaces", multiple=True, type=click.Choice(list(SPACES)), default=list(SPACES))
@click.option("--rate", "rates", multiple=True, default=(0.01, 0.02, 0.04), show_default=True)
@click.option("--seed", "seeds", multiple=True, default=(0,), show_default=True)
def rates(data: str, chart: str, spaces: list[str], rates: list[float], seeds: list[int]) -> None:
    """One recipe for 32 dimensions: Adam, 40 epochs, batches of 2,000 and 200 negatives."""
    graph, rows = load_graph(data), []
    for space, rate, seed in ((space, rate, seed) for space in spaces for rate in rates for seed in seeds):
        result = _trained(graph, {"chart": chart, **SPACES[space]}, rate, 2000, 40, seed)
        rows.append({"space": space, "rate": rate, "seed": seed, **_row(result)})
        click.echo(rows[-1], err=True)
    print_table(rows, digits=3)


def hierarchy(seed: int, size: int = 500) -> np.ndarray:
    """Each node of a random tree with each of its ancestors."""
    rng, pairs, above = np.random.default_rng(seed), [], {0: []}
    for node in range(1, size):
        parent = rng.integers(node // 6, node // 3 + 1)
        above[node] = [parent, *above[parent]]
        pairs += [(node, x) for x in above[node]]
    return np.array(pairs)


def sphere(seed: int, size: int = 500) -> np.ndarray:
    """Each of some random points on a sphere with its 12 nearest."""
    points = np.random.default_rng(seed).normal(size=(size, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return np.column_stack([np.arange(size).repeat(12), KDTree(points).query(points, 13)[1][:, 1:].ravel()])


@main.command()
@click.option("--chart", default="polar", show_default=True)
@click.option("--dim", default=2, show_default=True)
@click.option("--seeds", default=5, show_default=True)
def shapes(chart: str, dim: int, seeds: int) -> None:
    """H × S × E from equal weights, with all parameters free, on two generated graphs."""
    rows = []
    for shape, seed in ((shape, seed) for shape in (hierarchy, sphere) for seed in range(seeds)):
        pairs = shape(seed).astype(str)
        graph = load_graph(pd.DataFrame({"head": pairs[:, 0], "relation": "link", "tail": pairs[:, 1]}))
        model = {"chart": chart, "embedding_dim": dim, "rotations": False, **_FREE}
        rows.append({"graph": shape.__name__, "seed": seed, **_row(_trained(graph, model, 0.02, 500, 60, seed))})
    print_table(rows, digits=3)


if __name__ == "__main__":
    main()
