"""Test MRR of every model with the recommended settings; with ``--seeds``, of the compiled path beside the plain one.

``python -m benchmarks.accuracy DATA [MODEL]...``
"""

import statistics
from unittest import mock

import click

import benchmarks.workloads  # noqa: F401  (quiets PyKEEN)
from pykeen_mixed import load_graph, pipeline
from pykeen_mixed.cli.printing import print_table
from pykeen_mixed.plugin import MODELS
from pykeen_mixed.recipes.names import display_name

ALL = [*map(display_name, MODELS), "TuckER", "ComplEx", "DistMult", "RESCAL", "RotatE", "MuRE", "TransE"]


@click.command()
@click.argument("data")
@click.argument("models", nargs=-1)
@click.option("--seeds", type=click.IntRange(min=2), help="Compare both paths over this many seeds.")
@click.option("--epochs", type=int)
@click.option("--dim", type=int)
def main(data: str, models: tuple[str, ...], seeds: int | None, epochs: int | None, dim: int | None) -> None:
    """Train each MODEL on DATA."""
    common = {"dataset": load_graph(data), "epochs": epochs, "use_tqdm": False, "rerank": False}
    common["model_kwargs"] = {"embedding_dim": dim} if dim else None

    def mrr(model: str, seed: int, tuned: bool) -> float:
        with (
            mock.patch("pykeen_mixed.adapters.onednn.WORTH_FROM", 2**21 if tuned else 2**63),
            mock.patch("pykeen_mixed.training.updates.SPARSE_FROM", 2**17 if tuned else float("inf")),
        ):
            loop = {"compile": tuned, "cuda_graph": tuned}
            return pipeline(model=model, random_seed=seed, training_loop_kwargs=loop, **common).summary["mrr"]

    rows = []
    for model in models or ALL:
        if not seeds:
            summary = pipeline(model=model, **common).summary
            rows.append({"model": model, "mrr": summary["mrr"], "seconds": summary["train_seconds"]})
        for tuned in (True, False) if seeds else ():
            values = [mrr(model, seed, tuned) for seed in range(seeds)]
            figures = {"mrr": statistics.fmean(values), "deviation": statistics.stdev(values)}
            rows.append({"model": model, "path": "tuned" if tuned else "plain", **figures})
    print_table(rows)


if __name__ == "__main__":
    main()
