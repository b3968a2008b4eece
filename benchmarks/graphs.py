"""Generated graphs with skewed degrees, for timing only: their triples are random, so there is nothing to learn.

``python -m benchmarks.graphs yago3-10 FOLDER`` writes one.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd

from pykeen_mixed.graph.graph import Graph

SIZES = {
    "wn18rr": (40_943, 11, 86_835),
    "yago3-10": (123_182, 37, 1_079_040),
}
"""Entities, relations and training triples of the benchmarks: ``generate(*SIZES[name])``."""
HELD_OUT = 5_000


def generate(entities: int, relations: int, triples: int, seed: int = 0, held_out: int = HELD_OUT) -> Graph:
    """Draw ``triples`` training triples, and ``held_out`` more each for validation and test, all distinct.

    Heads, relations and tails follow Zipf laws; tails are more skewed than heads, as in real graphs. Every entity
    and relation occurs in training.
    """
    total, covering = triples + 2 * held_out, max(entities, relations)
    shape = (entities, relations, entities)
    if not covering <= triples or total > entities * relations * entities // 4:
        raise ValueError("ask for a triple per entity and relation at least, and a quarter of all triples at most")
    rng = np.random.default_rng(seed)
    laws = [rng.permutation(_zipf(size, exponent)) for size, exponent in zip(shape, (0.5, 1.0, 0.9), strict=True)]

    def draw(count: int) -> list[np.ndarray]:
        return [rng.permutation(np.repeat(np.arange(len(law)), rng.multinomial(count, law))) for law in laws]

    each = np.arange(covering)
    keys = np.ravel_multi_index((each % entities, each % relations, draw(covering)[2]), shape)
    while len(keys) < total:
        more = np.ravel_multi_index(draw(total - len(keys) + total // 4), shape)
        keys = pd.unique(np.concatenate([keys, more]))
    # Frequent triples are drawn early, so the held-out ones come from a shuffle of all but the covering triples.
    keys = keys[:total]
    rng.shuffle(keys[covering:])
    rng.shuffle(keys[:triples])
    train, valid, test = np.split(np.stack(np.unravel_index(keys, shape), axis=1), [triples, triples + held_out])
    return Graph(_labels("e", entities), _labels("r", relations), train, valid, test)


def write_folder(graph: Graph, folder: Path) -> Path:
    """Write ``train.tsv``, ``valid.tsv`` and ``test.tsv`` into a new or empty folder, and return it."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("train", "valid", "test"):
        heads, relations, tails = getattr(graph, name).T
        frame = pd.DataFrame({"h": graph.entities[heads], "r": graph.relations[relations], "t": graph.entities[tails]})
        frame.to_csv(folder / f"{name}.tsv", sep="\t", header=False, index=False, mode="x")
    return folder


def _zipf(size: int, exponent: float) -> np.ndarray:
    weights = np.arange(1, size + 1) ** -exponent
    return weights / weights.sum()


def _labels(prefix: str, count: int) -> np.ndarray:
    """Pad the numbers, so that the labels sort as the ids do."""
    digits = len(str(count))
    return np.array([f"{prefix}{index:0{digits}}" for index in range(count)], dtype=object)


@click.command()
@click.argument("size", type=click.Choice(list(SIZES)))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--seed", default=0, show_default=True)
def main(size: str, folder: Path, seed: int) -> None:
    """Write a generated graph of a benchmark's size."""
    write_folder(generate(*SIZES[size], seed), folder)


if __name__ == "__main__":
    main()
