"""Check and time the answers of a saved run.

python -m benchmarks.prediction quality DIR [--negatives VALID TEST]
python -m benchmarks.prediction speed DIR [--missing [RELATION]]
"""

import argparse
import dataclasses
import resource
import time

import numpy as np
import torch

import pykeen_mixed
from pykeen_mixed.prediction.calibration import features
from pykeen_mixed.prediction.predictor import Predictor


def calibration_error(probabilities: np.ndarray, is_true: np.ndarray) -> float:
    """The expected calibration error over ten bins of equal width."""
    bins = np.minimum((probabilities * 10).astype(int), 9)
    return np.abs(np.bincount(bins, probabilities - is_true)).sum() / len(bins)


def quality(directory: str, negatives: list[str] | None) -> None:
    """Print how many missing facts and relations are held-out ones, and the calibration error."""
    run = pykeen_mixed.load(directory)
    graph, none = run.graph, run.graph.test[:0]
    # The run that is asked has never seen the test split, not even as triples to leave out.
    blind = Predictor(run.model, dataclasses.replace(graph, test=none), reranking=run.reranking)
    unaware = Predictor(run.model, dataclasses.replace(graph, valid=none, test=none), reranking=run.reranking)
    unaware.calibration = blind.calibrate()
    for name, asked, held_out in (
        ("both held-out splits", unaware, [graph.valid, graph.test]),
        ("test", blind, [graph.test]),
    ):
        facts = set(map(tuple, graph.labelled(np.concatenate(held_out))))
        top = asked.missing(top=500)[["head", "relation", "tail"]].to_numpy()
        print(f"top 500 missing facts in {name}: {np.mean([tuple(row) in facts for row in top]):.1%}")

    relations = len(graph.relations)
    triples = np.repeat(graph.test, relations, axis=0)
    triples[:, 1] = np.tile(np.arange(relations), len(graph.test))
    x, is_rival = (
        features(run.reranker or run.ranker, run.facts, triples),
        (run.facts.splits(triples) == "").reshape(-1, relations),
    )
    for name, scores in (("raw scores", x[:, 3]), ("log-odds", x @ blind.calibrate()["ranking"])):
        scores = scores.reshape(-1, relations)
        ranks = 1 + ((scores > np.take_along_axis(scores, graph.test[:, 1:2], axis=1)) & is_rival).sum(axis=1)
        print(f"relations of test triples by {name}: MRR {np.mean(1 / ranks):.3f}, Hits@1 {np.mean(ranks == 1):.3f}")

    if negatives:
        blind.calibrate(negatives[0])
        true, false = (blind.score(x, probability=True).probability for x in (graph.labelled(graph.test), negatives[1]))
        probabilities, is_true = np.concatenate([true, false]), np.arange(len(true) + len(false)) < len(true)
        error, accuracy = calibration_error(probabilities, is_true), np.mean((probabilities > 0.5) == is_true)
        print(f"{len(is_true):,} test triples and negatives: calibration error {error:.3f}, accuracy {accuracy:.3f}")


def speed(directory: str, missing: str | None) -> None:
    """Print the time to load a run, to answer a first query and later ones, and to search for missing facts."""
    start = time.perf_counter()
    run = pykeen_mixed.load(directory)
    print(f"{run}, {torch.get_num_threads()} threads: loaded in {time.perf_counter() - start:.2f} s")
    times = []
    for number, (head, relation, tail) in enumerate(run.graph.labelled(run.graph.train[::100][:201])):
        start = time.perf_counter()
        run.predict(*((head, relation, None) if number % 2 else (None, relation, tail)))
        times.append(time.perf_counter() - start)
    median, high = np.percentile(times[1:], [50, 95]) * 1000
    print(f"first query {times[0]:.2f} s; then median {median:.1f} ms, 95th percentile {high:.1f} ms")
    if missing is not None:
        run.calibrate()
        start = time.perf_counter()
        run.missing(missing or None, top=1000)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        seconds = time.perf_counter() - start
        print(f"missing facts of {missing or 'the whole graph'} in {seconds:.0f} s; peak memory {peak:.1f} GiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["quality", "speed"])
    parser.add_argument("path")
    parser.add_argument("--negatives", nargs=2, metavar=("VALID", "TEST"))
    parser.add_argument("--missing", nargs="?", const="", metavar="RELATION")
    arguments = parser.parse_args()
    if arguments.what == "quality":
        quality(arguments.path, arguments.negatives)
    else:
        speed(arguments.path, arguments.missing)
