"""What the short training on held-out triples gains, and what it costs.

``python -m benchmarks.absorbing DATA``

The training split of DATA is taken for a user's whole file. Its validation split stands for the facts that are missing.
"""

import json
import time
from unittest import mock

import click

import benchmarks.workloads  # noqa: F401  (quiets PyKEEN)
from pykeen_mixed import Predictor, load_graph, pipeline
from pykeen_mixed.pipelines import driver


@click.command()
@click.argument("data")
@click.option("--dim", type=int)
@click.option("--epochs", type=int)
def main(data: str, dim: int | None, epochs: int | None) -> None:
    """Print the MRR of the measured model and of the one that answers."""
    graph, absorbed, marks = load_graph(data), driver.absorbed, [time.perf_counter()]

    def timed(*arguments: object) -> object:
        marks.append(time.perf_counter())
        final = absorbed(*arguments)
        marks.append(time.perf_counter())
        return final

    with mock.patch.object(driver, "absorbed", timed):
        options = {"model_kwargs": {"embedding_dim": dim} if dim else None, "epochs": epochs, "use_tqdm": False}
        run = Predictor.of(pipeline(dataset=graph.labelled(graph.train), **options))
    print(json.dumps({"seconds": marks[2] - marks[1], "of the whole run": time.perf_counter() - marks[0]}))
    for name, own in (("measured", run), ("answering", run.answering)):
        figures = own.evaluate(graph.labelled(graph.valid)).overall
        print(json.dumps({"model": name, "mrr": figures["mrr"], "vectors": figures["vectors"]["mrr"]}))


if __name__ == "__main__":
    main()
