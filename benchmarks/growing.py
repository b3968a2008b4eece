"""Compare a warm start with training from scratch, on a graph of which 5% is new.

    python -m benchmarks.growing DATA [--entities 500] [--model MuRMP-autoKT] [--seed 0]

Half of the new triples are all those of some entities; the others join old entities. Both runs have the same splits.
"""

import argparse

import numpy as np

import pykeen_mixed
from pykeen_mixed.prediction.predictor import Predictor

NEW = 0.05


def versions(data: str, entities: int | None, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The earlier and the grown graph as labels, among a random sample of the entities."""
    graph, rng = pykeen_mixed.load_graph(data), np.random.default_rng(seed)
    ids = np.concatenate([graph.train, graph.valid, graph.test])
    order = rng.permutation(len(graph.entities))
    ids = ids[(order[ids[:, ::2]] < (entities or len(order))).all(axis=1)]
    arrival = order[ids[:, ::2]].max(axis=1)
    is_new = arrival > np.quantile(arrival, 1 - NEW / 2)
    is_new[rng.permutation(np.flatnonzero(~is_new))[: round(NEW * len(ids)) - is_new.sum()]] = True
    labels = graph.labelled(ids)
    return labels[~is_new], labels


def main() -> None:
    """Train the earlier graph, then the grown one both ways, and print a line for each."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--entities", type=int)
    parser.add_argument("--model", default="MuRMP-autoKT")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    before, after = versions(arguments.data, arguments.entities, arguments.seed)
    common = {"rerank": False, "random_seed": arguments.seed, "use_tqdm": False}
    earlier = pykeen_mixed.pipeline(dataset=before, model=arguments.model, **common)
    warm = pykeen_mixed.pipeline(dataset=after, warm_start=earlier, **common)
    scratch = pykeen_mixed.pipeline(dataset=warm.graph, model=arguments.model, **common)
    new = set(warm.graph.entities) - set(earlier.graph.entities)
    print(f"{len(before):,} triples grew to {len(after):,}, with {len(new)} new entities")
    for name, result in (("from scratch", scratch), ("warm start", warm)):
        ranks, summary = Predictor.of(result).evaluate().ranks, result.summary
        of_new = ranks["rank"][ranks["head"].isin(new) | ranks["tail"].isin(new)]
        print(
            f"{name}: {len(result.losses)} epochs, {summary['train_seconds']:.0f} s, "
            f"validation MRR {summary['validation_mrr']:.3f}, test MRR {summary['mrr']:.3f} on {len(ranks):,} queries, "
            f"{(1 / of_new).mean():.3f} on the {len(of_new)} with a new entity"
        )


if __name__ == "__main__":
    main()
