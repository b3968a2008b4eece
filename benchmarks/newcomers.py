"""New entities without training: ``with_triples`` beside a model that trained on their edges, and beside the updater.

``python -m benchmarks.newcomers DATA``

A twentieth of the entities is taken out. Half of each one's triples are given, and both ends of the rest are ranked.
"""

import json
import time
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import pandas as pd
import torch

import benchmarks.workloads  # noqa: F401  (quiets PyKEEN)
from pykeen_mixed import Graph, GraphUpdaterRepresentation, Predictor, load, load_graph, pipeline, save
from pykeen_mixed.graph.edges import both_ways
from pykeen_mixed.prediction.growing import with_tables


def divided(graph: Graph, seed: int) -> tuple[Graph, np.ndarray, np.ndarray]:
    """The graph of the old entities, and the labels of the given and of the asked triples."""
    rng, everything = np.random.default_rng(seed), np.concatenate([graph.train, graph.valid, graph.test])
    is_new = rng.random(len(graph.entities)) < 0.05
    old = {x: (y := getattr(graph, x))[~is_new[y[:, ::2]].any(axis=1)] for x in ("train", "valid", "test")}
    taken = rng.permutation(everything[is_new[everything[:, ::2]].any(axis=1)])
    owners = pd.Series(np.where(is_new[taken[:, 0]], taken[:, 0], taken[:, 2]))
    is_given = (owners.groupby(owners).cumcount() % 2 == 0).to_numpy()
    given, asked = taken[is_given], taken[~is_given]
    asked = asked[np.isin(asked[:, ::2], np.r_[np.flatnonzero(~is_new), given[:, ::2].ravel()]).all(axis=1)]
    ids = np.cumsum(~is_new) - 1
    splits = {x: np.column_stack([ids[y[:, 0]], y[:, 1], ids[y[:, 2]]]) for x, y in old.items()}
    return replace(graph, entities=graph.entities[~is_new], **splits), graph.labelled(given), graph.labelled(asked)


def through_the_updater(run: Predictor, wider: Predictor, steps: int) -> Predictor:
    """New rows from an updater that has learned, on the frozen vectors, to embed an entity from its neighbours."""
    tables = [table(indices=None).detach().clone() for table in wider.model.entity_representations]
    first, size = len(run.graph.entities), tables[0].shape[1]
    updater = GraphUpdaterRepresentation(
        wider.training, shape=size, space=run.model.interaction.space, edge_dropout=0.5
    )
    base = next(updater.base.parameters()).requires_grad_(False)
    for part in updater.components:
        part.gate.data.fill_(0.1)
    own = [x for name, x in updater.named_parameters() if x.requires_grad and not name.startswith("space")]
    optimizer, edges = torch.optim.Adam(own, 3e-3), both_ways(torch.tensor(run.graph.train))
    scorer, form = with_tables(run.model, tables).scorer, run.model.interaction.tail_form()
    base.copy_(tables[0])[first:] = 0
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 3e-3 * (1 - step / steps)
        h, r, t = edges[torch.randint(len(edges), (64,))].T
        updater.forget()
        updater.hide(h, r, t)
        base[h] = 0
        queries = form.queries((updater.train().encode(h)[:, None], torch.zeros(64, 1)), scorer.relations(r[:, None]))
        rivals = torch.cat([t, torch.randint(first, (448,))])
        scores = form.pair(queries, form.candidates(scorer.entities(rivals[None])))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores, torch.arange(64)).backward(inputs=own)
        optimizer.step()
        base[h] = tables[0][h]
    with torch.no_grad():
        tables[0][first:] = updater.eval().encode(torch.arange(first, len(base)))
    return Predictor(with_tables(run.model, tables), wider.graph, reranking=run.reranking)


@click.command()
@click.argument("data")
@click.option("--dim", type=int)
@click.option("--epochs", type=int)
@click.option("--seed", default=0, show_default=True, help="Chooses the entities.")
@click.option("--steps", default=600, show_default=True, help="For the updater.")
@click.option("--runs", type=click.Path(path_type=Path), default="newcomers", help="Keeps the two trained runs.")
def main(data: str, dim: int | None, epochs: int | None, seed: int, steps: int, runs: Path) -> None:
    """Print the MRR of each way, re-ranked and of the vectors alone."""
    old, given, asked = divided(load_graph(data), seed)
    options = {"model": "MuRMP-autoKT", "model_kwargs": {"embedding_dim": dim} if dim else None, "epochs": epochs}

    def trained(name: str, graph: Graph) -> Predictor:
        if not (runs / name).exists():
            save(pipeline(dataset=replace(graph, test=graph.test[:0]), use_tqdm=False, **options), runs / name)
        run = load(runs / name)
        run.graph = graph
        return run

    run = trained("old", old)
    run.predict(*old.labelled(old.train[:1])[0, :2])
    entity = pd.Series([x for x in given[:, 0] if run.vocabulary.entities.get(x) < 0]).mode()[0]
    one, times = given[(given[:, ::2] == entity).any(axis=1)], []
    for _ in range(3):
        start = time.perf_counter()
        run.with_triples(one).predict(entity, one[0, 1])
        times.append(time.perf_counter() - start)
    print(json.dumps({"triples of one entity": len(one), "seconds to add and ask it": times}), flush=True)
    ways = {"fitted rows": (wider := run.with_triples(given)), "trained with them": trained("all", wider.graph)}
    for name, way in (ways | ({"updater": through_the_updater(run, wider, steps)} if steps else {})).items():
        result, before = way.evaluate(asked), way.evaluate().overall["mrr"]
        entities = result.ranks["head"].where(result.ranks["side"] == "tail", result.ranks["tail"])
        own = {"asking about a new entity": (1 / result.ranks["rank"][~entities.isin(old.entities)]).mean()}
        figures = {"mrr": result.overall["mrr"], "vectors": result.overall["vectors"]["mrr"], **own}
        print(json.dumps({"way": name, **figures, "old test triples": before}), flush=True)


if __name__ == "__main__":
    main()
