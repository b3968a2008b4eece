"""The re-ranker: its cost, how it grows, whether its reasons are faithful, and what it learns from.

``python -m benchmarks.reranking --help``
"""

import json
import time
from dataclasses import replace

import click
import numpy as np

import benchmarks.workloads  # noqa: F401  (quiets PyKEEN)
from benchmarks.graphs import SIZES, generate
from benchmarks.timing import peak_gib
from pykeen_mixed import MuRP, Predictor, load, load_graph, pipeline
from pykeen_mixed.graph.datasets import to_dataset
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.ranking.ranks import rank_split, reciprocal_ranks
from pykeen_mixed.reranking.fitting import fit_reranker
from pykeen_mixed.reranking.reranker import Reranker


@click.group()
def main() -> None:
    """Each command prints lines of JSON."""


@main.command()
@click.argument("directory")
def cost(directory: str) -> None:
    """Fit the stage for a saved run, rank its test split, and ask single queries."""
    run, start = load(directory), time.perf_counter()
    reranker, _ = fit_reranker(run.model, run.facts)
    fitted = time.perf_counter()
    mrr = reciprocal_ranks(rank_split(reranker, run.facts.tensor(run.graph.test), run.facts.known)).mean().item()
    figures, times = {"fitting": fitted - start, "ranking": time.perf_counter() - fitted, "mrr": mrr}, []
    run.reranker = reranker
    for head, relation, _ in run.graph.labelled(run.graph.test[:200]):
        start = time.perf_counter()
        run.predict(head, relation)
        times.append(1000 * (time.perf_counter() - start))
    print(json.dumps({**figures, "query ms, median and 99%": np.percentile(times[1:], [50, 99]).tolist()}))


@main.command()
@click.option("--times", default=1, show_default=True, help="WN18RR's size.")
@click.option("--hub", default=0, help="Add so many edges to one entity.")
def growth(times: int, hub: int) -> None:
    """Fit the stage for a generated graph and an untrained model of 8 dimensions."""
    entities, relations, triples = SIZES["wn18rr"]
    graph = generate(times * entities, relations, times * triples)
    spokes = np.column_stack(
        [np.arange(hub) % len(graph.entities), np.arange(hub) // len(graph.entities), np.zeros(hub)]
    )
    graph = replace(graph, train=np.unique(np.r_[graph.train, spokes.astype(int)], axis=0), valid=graph.valid[:1000])
    model = MuRP(triples_factory=to_dataset(graph, True).training, embedding_dim=8, random_seed=0)
    seconds = fit_reranker(model, Facts(graph, model.device))[1]["seconds"]
    print(json.dumps({"triples": len(graph.train), "seconds": seconds, "peak GiB": peak_gib("cpu")}))


@main.command()
@click.argument("directory")
@click.option("--answers", default=100, show_default=True)
def faithfulness(directory: str, answers: int) -> None:
    """For the best answers to test queries: remove the cited edges, or as many other edges at the same entities."""
    run, rng, drops = load(directory).answering, np.random.default_rng(0), []
    graph, test = run.graph, load(directory).graph.test

    def score(triple: np.ndarray, removed: np.ndarray) -> float:
        rest = replace(
            graph, train=graph.train[~np.isin(graph.keys(graph.train), graph.keys(graph.both_ways(removed)))]
        )
        reranker = Reranker(run.model, Facts(rest, run.model.device), run.reranking)
        reranker.vectors = run.ranker
        return reranker.triple_scores(run.facts.tensor(triple)).item()

    asked = graph.labelled(rng.permutation(test)[:answers])
    for row in (
        run.answer([[h, r, "?"] for h, r, _ in asked], top=1, why=True).dropna(subset="score").to_dict("records")
    ):
        if cited := [x for y in row["reasons"] if y["supports"] and y["kind"] != "vectors" for x in y["edges"]]:
            triple = run.vocabulary.ids(np.array([[row["head"], row["relation"], row["tail"]]], object))
            cited = np.unique(run.vocabulary.ids(np.array(cited, object)), axis=0)
            near = graph.train[np.isin(graph.train[:, ::2], cited[:, ::2]).any(axis=1)]
            others = rng.permutation(near[~np.isin(graph.keys(near), graph.keys(graph.both_ways(cited)))])[: len(cited)]
            drops.append([row["score"] - score(triple, x) for x in (cited, others)])
    cited, others = np.array(drops).T
    figures = {
        "fall without the cited": cited.mean(),
        "without others": others.mean(),
        "larger": (cited > others).mean(),
    }
    print(json.dumps({"answers with cited edges": len(drops), "of": len(asked), **figures}))


@main.command()
@click.argument("data")
@click.option("--dim", type=int)
@click.option("--epochs", type=int)
@click.option("--run", "directory", help="A saved run on DATA, whose vectors are then the ones re-ranked.")
def fold(data: str, dim: int | None, epochs: int | None, directory: str | None) -> None:
    """Let the networks learn from a fold of the training split, which a second model does not train on."""
    graph = load_graph(data)
    options = {"model": "MuRMP-autoKT", "model_kwargs": {"embedding_dim": dim} if dim else None, "epochs": epochs}
    train, size = np.random.default_rng(0).permutation(graph.train), len(graph.valid)
    second = pipeline(
        dataset=replace(graph, train=train[size:], valid=train[:size], test=train[:0]), use_tqdm=False, **options
    )
    run = load(directory) if directory else Predictor.of(pipeline(dataset=graph, use_tqdm=False, **options))
    usual = run.reranking or fit_reranker(run.model, run.facts)[0].learned
    for name, learned in (("a fold", second.reranking.recounted(run.facts.trained)), ("validation", usual)):
        figures = Predictor(run.model, graph, reranking=learned).evaluate().overall
        print(json.dumps({"learned from": name, "mrr": figures["mrr"], "vectors": figures["vectors"]["mrr"]}))


if __name__ == "__main__":
    main()
