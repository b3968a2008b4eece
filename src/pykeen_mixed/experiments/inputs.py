"""The graph and the pretrained base that a call of the front door names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pykeen.datasets import Dataset, get_dataset
from pykeen.models import ERModel, TuckER
from pykeen.triples import CoreTriplesFactory

from pykeen_mixed.data.datasets import from_dataset
from pykeen_mixed.data.graph import Graph
from pykeen_mixed.data.sources import load_graph
from pykeen_mixed.errors import InputError
from pykeen_mixed.presets.settings import Settings

DATA_ARGUMENTS = ("dataset", "dataset_kwargs", "training", "validation", "testing")


def graph_of(arguments: Mapping[str, Any], seed: int) -> Graph:
    """The graph for PyKEEN's data arguments. Factories keep their ids; files and names keep all their triples."""
    dataset, splits = arguments.get("dataset"), {name: arguments.get(name) for name in DATA_ARGUMENTS[2:]}
    options = {k: v for k, v in (arguments.get("dataset_kwargs") or {}).items() if k != "create_inverse_triples"}
    if (dataset is None) == all(split is None for split in splits.values()):
        raise InputError("pass either dataset, or training and testing")
    if isinstance(dataset, Dataset):
        return from_dataset(dataset)
    if dataset is None and isinstance(splits["training"], CoreTriplesFactory):
        if splits["testing"] is None:
            raise InputError("pass testing beside training, or pass the triples as dataset to have them split")
        return from_dataset(get_dataset(**splits))
    if dataset is None or isinstance(dataset, type) or set(options) - {"columns", "encoding", "hold_out", "seed"}:
        return load_graph(get_dataset(dataset=dataset, dataset_kwargs=options, **splits), seed=seed)
    return load_graph(dataset, **{"seed": seed, **options})


def pretrained_base(pretrained: Any, graph: Graph) -> ERModel:
    """The model of a pipeline result, or of a model and its training factory, if it fits the graph."""
    model, training = (
        pretrained
        if isinstance(pretrained, tuple)
        else (getattr(pretrained, name, None) for name in ("model", "training"))
    )
    if not isinstance(model, ERModel) or not isinstance(training, CoreTriplesFactory):
        raise InputError("pretrained must be a pipeline result, or a pair of a model and its training triples factory")
    theirs = from_dataset(get_dataset(training=training, testing=training))
    for kind, ours, other in (
        ("entity", graph.entities, theirs.entities),
        ("relation", graph.relations, theirs.relations),
    ):
        if not np.array_equal(ours, other):
            differing = sorted(set(ours) ^ set(other))
            cause = f"{differing[0]!r} is in only one" if differing else "they have other ids"
            raise InputError(f"the pretrained model's {kind} labels differ ({cause}); pass the data that it trained on")
    held_out, seen, own = map(graph.keys, (np.concatenate([graph.valid, graph.test]), theirs.train, graph.train))
    if leaked := int((np.isin(held_out, seen) & ~np.isin(held_out, own)).sum()):
        raise InputError(f"the pretrained model trained on {leaked} triples that are held out here; use its splits")
    return model


def sizes_of(base: ERModel, poster: bool) -> Settings:
    """The arguments that give a sum the base of this model."""
    options: Settings = {"embedding_dim": base.entity_representations[0].shape[0], "base_kwargs": {}}
    if not poster:
        options["base"] = type(base).__name__
    if isinstance(base, TuckER):
        (options if poster else options["base_kwargs"])["relation_dim"] = base.relation_representations[0].shape[0]
        options["base_kwargs"]["apply_batch_normalization"] = base.interaction.head_batch_norm is not None
    return options
