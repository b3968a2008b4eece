"""How well ``audit`` finds planted errors: 2% of the tails are replaced by others of the same relation.

``python -m benchmarks.audit DATA``
"""

import json
import time
from dataclasses import replace

import click
import numpy as np
from sklearn.metrics import roc_auc_score

import benchmarks.workloads  # noqa: F401  (quiets PyKEEN)
from pykeen_mixed import Graph, audit, load_graph, pipeline


def with_errors(graph: Graph, seed: int) -> tuple[Graph, dict[tuple[str, ...], str]]:
    """Half of the new tails are drawn as ``often`` as they occur, which is the harder case, and half ``alike``."""
    rng, train, errors = np.random.default_rng(seed), graph.train.copy(), {}
    known = set(map(tuple, np.concatenate([graph.train, graph.valid, graph.test])))
    for row in rng.permutation(len(train)):
        tails, way = graph.train[graph.train[:, 1] == train[row, 1], 2], ("often", "alike")[len(errors) % 2]
        triple = (*train[row, :2], rng.choice(tails if way == "often" else np.unique(tails)))
        if triple not in known:
            known.add(triple)
            train[row] = triple
            errors[tuple(graph.labelled(train[[row]])[0])] = way
        if len(errors) >= 0.02 * len(train):
            break
    return replace(graph, train=train), errors


@click.command()
@click.argument("data")
@click.option("--seed", default=0, show_default=True)
def main(data: str, seed: int) -> None:
    """Train with the defaults, audit, and print the AUC and both times."""
    graph, errors = with_errors(load_graph(data), seed)
    start = time.perf_counter()
    result = pipeline(dataset=graph, use_tqdm=False)
    middle = time.perf_counter()
    frame = audit(result, top=10**9)
    seconds = {"training seconds": middle - start, "audit seconds": time.perf_counter() - middle}
    ways = np.array([errors.get(tuple(row), "") for row in frame[["head", "relation", "tail"]].to_numpy()])
    kinds = {"all": ways != "?", "often": ways != "alike", "alike": ways != "often"}
    areas = {f"AUC, {name}": roc_auc_score(ways[x] != "", frame["doubt"][x]) for name, x in kinds.items()}
    print(json.dumps({**areas, "errors in the first 100": int((ways[:100] != "").sum()), **seconds}))
    for row in frame[:5].to_dict("records"):
        print(row["head"], row["relation"], row["tail"], *(x["text"] for x in row["reasons"]))


if __name__ == "__main__":
    main()
