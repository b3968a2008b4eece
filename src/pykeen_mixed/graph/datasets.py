"""Between our graphs and PyKEEN's data sets."""

import copy
import logging
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import torch
from pykeen.datasets import Dataset, dataset_resolver
from pykeen.datasets.base import (
    CompressedSingleDataset,
    EagerDataset,
    PackedZipRemoteDataset,
    PathDataset,
    TabbedDataset,
)
from pykeen.triples import TriplesFactory
from pykeen.triples.utils import load_triples

from pykeen_mixed.adapters.modules import fetch, frame_of
from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.graph.readers.frames import read_frame
from pykeen_mixed.graph.readers.rows import ROLES, SourceRows
from pykeen_mixed.graph.splitting import SPLITS
from pykeen_mixed.wording import count, nearest

logger = logging.getLogger(__name__)

_AS_TEXT: dict[str, Any] = {"dtype": str, "keep_default_na": False}


def to_dataset(graph: Graph, create_inverse_triples: bool) -> Dataset:
    """Return a data set with the graph's ids and labels. Only training has inverse triples, as PyKEEN expects."""
    entity_to_id = {label: i for i, label in enumerate(graph.entities.tolist())}
    relation_to_id = {label: i for i, label in enumerate(graph.relations.tolist())}
    training = TriplesFactory(
        torch.as_tensor(graph.train), entity_to_id, relation_to_id, create_inverse_triples=create_inverse_triples
    )

    def held_out(triples: np.ndarray) -> TriplesFactory:
        # A copy shares the tables of labels, which the constructor would build again for each split.
        factory = copy.copy(training)
        factory.mapped_triples, factory.metadata = torch.as_tensor(triples), {}
        factory.create_inverse_triples, factory.num_relations = False, len(relation_to_id)
        return factory

    return EagerDataset(training, held_out(graph.test), held_out(graph.valid) if len(graph.valid) else None)


def from_factories(training: Any, validation: Any = None, testing: Any = None) -> Graph:
    """Return the graph of triples factories, with the ids of the first. Where it has no labels, the ids serve as such.

    A held-out factory with ids of its own is read by its labels. Its triples with a label that training lacks are
    left out, as PyKEEN leaves them out when it reads a file, and counted in a note.
    """
    sizes = {"entity": training.num_entities, "relation": training.real_num_relations}
    notes = []

    def labels(kind: str) -> np.ndarray:
        known = getattr(training, f"{kind}_id_to_label", {})
        return np.array([str(known.get(i, i)) for i in range(sizes[kind])], dtype=object)

    def triples(factory: Any, name: str) -> np.ndarray:
        ids = np.empty((0, 3), np.int64) if factory is None else factory.mapped_triples.cpu().numpy().copy()
        for kind, columns in (("entity", [0, 2]), ("relation", [1])):
            ours, theirs = (getattr(x, f"{kind}_to_id", None) for x in (training, factory))
            if ours is not None and theirs is not None and ours != theirs:
                table = np.full(max(theirs.values()) + 1, -1)
                table[list(theirs.values())] = [ours.get(label, -1) for label in theirs]
                ids[:, columns] = table[ids[:, columns]]
            elif ids[:, columns].max(initial=0) >= sizes[kind]:
                raise InputError(f"the {name} factory has {kind} ids that training lacks; build it with training's ids")
        if unknown := int((ids < 0).any(axis=1).sum()):
            notes.append(f"Left out {count(unknown, name + ' triple')} with a label that the training factory lacks.")
            logger.warning("%s", notes[-1])
        return ids[(ids >= 0).all(axis=1)]

    splits = triples(training, "training"), triples(validation, "validation"), triples(testing, "test")
    return Graph(labels("entity"), labels("relation"), *splits, tuple(notes))


def from_dataset(dataset: Dataset) -> Graph:
    """Return the graph that a data set holds, with the same ids."""
    return from_factories(dataset.training, dataset.validation, dataset.testing)


def read_dataset(source: str | Dataset) -> dict[str, SourceRows]:
    """Return the labelled splits of a data set or of its name, with the triples that PyKEEN's loaders drop."""
    name = source if isinstance(source, str) else type(source).__name__
    try:
        tables = _tables(_look_up(source) if isinstance(source, str) else source)
    except (OSError, ImportError, zipfile.BadZipFile) as error:
        raise InputError(
            f"PyKEEN could not fetch {name} ({error}); mend that, or give a folder of its files"
        ) from error
    given = {}
    for split, table in tables.items():
        if len(table):
            given[split] = rows = read_frame(np.asarray(table, dtype=object), None)
            rows.origin = f"{name}'s {split} split" if len(tables) > 1 else name
            rows.skip(np.any([np.asarray(pc.equal(rows.table[role], "")) for role in ROLES], axis=0), "incomplete row")
    return given


def _look_up(name: str) -> Dataset:
    try:
        kind = dataset_resolver.lookup(name)
    except (KeyError, ValueError):
        known = [*(kind.__name__ for kind in dataset_resolver), *(entry.name for entry in Path().iterdir())]
        raise InputError(
            f"{name!r} is not a file, a folder or a PyKEEN data set; the nearest names are {nearest(name, known)}"
        ) from None
    return kind()


def _tables(dataset: Any) -> dict[str, Any]:
    """Read a data set's files as its class does, but before it maps labels to the ids of the training split."""
    if isinstance(dataset, PathDataset):
        paths = [dataset.training_path, dataset.validation_path, dataset.testing_path]
        if not all(path is None or path.is_file() for path in paths):
            _download(dataset)
        options = dataset.load_triples_kwargs or {}
        return {split: load_triples(path, **options)[:, :3] for split, path in zip(SPLITS, paths, strict=True) if path}
    if isinstance(dataset, PackedZipRemoteDataset):
        if not dataset.path.is_file():
            _download(dataset)
        members = [dataset.relative_training_path, dataset.relative_validation_path, dataset.relative_testing_path]
        columns = [dataset.head_column, dataset.relation_column, dataset.tail_column]
        options = {"sep": dataset.sep, "header": dataset.header, **_AS_TEXT}
        with zipfile.ZipFile(dataset.path) as archive:
            return {
                split: pd.read_csv(archive.open(member.as_posix()), **options).iloc[:, columns]
                for split, member in zip(SPLITS, members, strict=True)
            }
    if isinstance(dataset, TabbedDataset | CompressedSingleDataset):  # One table, which PyKEEN would split at random.
        getattr(dataset, "read_csv_kwargs", {}).update(_AS_TEXT)
        return {"train": frame_of(dataset).iloc[:, :3]}
    graph = from_dataset(dataset)
    return {split: graph.labelled(getattr(graph, split)) for split in SPLITS}


def _download(dataset: Any) -> None:
    """Let PyKEEN fetch the files, without its warnings about dropped triples, which are kept here."""
    theirs = logging.getLogger(TriplesFactory.__module__)
    disabled, theirs.disabled = theirs.disabled, True
    try:
        fetch(dataset)
    finally:
        theirs.disabled = disabled


def is_dataset_name(name: object) -> bool:
    """Whether PyKEEN has a data set of this name. Its own ``has_dataset`` raises where it has none."""
    return isinstance(name, str) and dataset_resolver.normalize(name) in dataset_resolver.options
