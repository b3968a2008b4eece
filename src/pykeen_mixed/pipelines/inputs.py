"""The graph, the recipe and the earlier models that a call of the pipeline names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from pykeen.datasets import Dataset, get_dataset
from pykeen.models import ERModel
from pykeen.triples import CoreTriplesFactory

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.datasets import from_dataset, from_factories, is_dataset_name
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.graph.sources import load_graph
from pykeen_mixed.keywords import require_known
from pykeen_mixed.pipelines.warm_start import WarmStart, earlier_run
from pykeen_mixed.recipes.layers import Settings
from pykeen_mixed.recipes.presets import find_preset
from pykeen_mixed.recipes.recipe import Recipe
from pykeen_mixed.recipes.resolving import ARGUMENTS, resolve

_SPLITS = ("training", "validation", "testing")
_ALIASES = {"nodes": "nodes", "symmetric": "symmetric", "split_seed": "seed"}
"""Arguments of the pipeline that go to ``load_graph``."""
_INPUTS = ("dataset", "dataset_kwargs", *_SPLITS, "pretrained", "warm_start", *_ALIASES)
_READING = ("columns", "encoding", "hold_out", "seed", "relation", "split", "nodes", "symmetric")


@dataclass(frozen=True)
class Inputs:
    """What a recipe is applied to."""

    graph: Graph
    base: ERModel | None = None
    """The pretrained base of a sum."""
    warm: WarmStart | None = None


def read_inputs(arguments: Mapping[str, Any]) -> Inputs:
    """The inputs that the pipeline's arguments name."""
    require_known(arguments, (*ARGUMENTS, *_INPUTS), "pipeline")
    if not 0 <= (seed := arguments.get("random_seed") or 0) < 2**32:
        raise InputError(f"the seed must be between 0 and {2**32 - 1}, not {seed}")
    if arguments.get("warm_start") is not None:
        run = earlier_run(arguments)
        warm = WarmStart(run, _graph_of(arguments, seed, run.graph))
        return Inputs(warm.graph, warm=warm)
    graph, pretrained = _graph_of(arguments, seed), arguments.get("pretrained")
    return Inputs(graph, None if pretrained is None else _pretrained_base(pretrained, graph))


def recipe_for(inputs: Inputs, arguments: Mapping[str, Any], first_stage: Settings | None = None) -> Recipe:
    """Resolve the pipeline's arguments."""
    own = {name: value for name, value in arguments.items() if name not in _INPUTS}
    inverse = (arguments.get("dataset_kwargs") or {}).get("create_inverse_triples", True)
    if (warm := inputs.warm) is None:
        return resolve(own, inputs.graph, inverse_triples=inverse, base=inputs.base, first_stage=first_stage)
    inverse = warm.run.model.use_inverse_triples
    return warm.adapt(resolve(own | warm.model, inputs.graph, inverse_triples=inverse, first_stage=first_stage))


def _graph_of(arguments: Mapping[str, Any], seed: int, previous: Graph | None = None) -> Graph:
    """Factories keep their ids; files and names keep all their triples."""
    dataset, splits = arguments.get("dataset"), {name: arguments.get(name) for name in _SPLITS}
    options = {k: v for k, v in (arguments.get("dataset_kwargs") or {}).items() if k != "create_inverse_triples"}
    own = {name: arguments[alias] for alias, name in _ALIASES.items() if arguments.get(alias) is not None}
    options |= own
    if dataset is None and splits["training"] is None and arguments.get("preset"):
        dataset = find_preset(arguments["preset"]).dataset
    if (dataset is None) == all(split is None for split in splits.values()):
        raise InputError("pass either dataset, or training with any validation and testing")
    is_factories = dataset is None and isinstance(splits["training"], CoreTriplesFactory)
    if is_factories or (isinstance(dataset, Dataset) and previous is None and "symmetric" not in options):
        if "symmetric" in options:
            raise InputError("symmetric adds triples, so pass them as dataset and not as factories")
        return load_graph(
            from_factories(**splits) if is_factories else from_dataset(cast(Dataset, dataset)),
            nodes=options.get("nodes"),
        )
    is_pykeens = isinstance(dataset, type) or is_dataset_name(dataset)
    if dataset is None or isinstance(dataset, type) or (is_pykeens and set(options) - set(_READING)):
        theirs = {name: x for name, x in options.items() if name not in own}
        dataset, options = get_dataset(dataset=dataset, dataset_kwargs=theirs, **splits), own
    require_known(options, _READING, "dataset_kwargs")
    return load_graph(dataset, **{"seed": seed, **options}, previous=previous)


def _pretrained_base(pretrained: Any, graph: Graph) -> ERModel:
    """The model of a pipeline result, or of a model and its training factory, if it fits the graph."""
    model, training = (
        pretrained
        if isinstance(pretrained, tuple)
        else (getattr(pretrained, name, None) for name in ("model", "training"))
    )
    if not isinstance(model, ERModel) or not isinstance(training, CoreTriplesFactory):
        raise InputError(
            "pretrained must be a pipeline result, a loaded run, or a model paired with its training factory"
        )
    theirs = from_factories(training)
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
