"""A warm start: the weights of a run, carried over by label to a graph that has grown."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from pykeen.models import ERModel, Model
from pykeen.nn import Embedding
from pykeen.training.callbacks import TrainingCallback
from torch import Tensor

from pykeen_mixed.data.graph import Graph
from pykeen_mixed.data.sources import load_graph
from pykeen_mixed.data.wording import count
from pykeen_mixed.errors import InputError
from pykeen_mixed.experiments.inputs import DATA_ARGUMENTS, graph_of
from pykeen_mixed.presets.settings import Settings
from pykeen_mixed.store.blueprint import options_in, weights_of
from pykeen_mixed.store.runs import Run

EPOCH_SHARE = 0.25
"""Of a fresh run's epochs. The rate stays whole: its first steps are large, but lower ones validated worse."""
SETTLING_EPOCHS = 10
_SHRINK = 0.3
_FIXED = ("model", "model_kwargs", "interaction", "pretrained")


def _tables(model: ERModel) -> dict[str, list[Tensor]]:
    """The weights that have a row for each entity, and those with a row for each relation id."""

    def under(*roots: Any) -> dict[int, Tensor]:
        tables = [x for root in roots if root is not None for x in root.modules() if isinstance(x, Embedding)]
        return {id(x): x._embeddings.weight for x in tables}

    relations = under(model.relation_representations, getattr(model, "self_loops", None))
    entities = {key: x for key, x in under(model.entity_representations).items() if key not in relations}
    return {"entities": list(entities.values()), "relations": list(relations.values())}


def _mean_by(groups: Tensor, values: Tensor, size: int) -> tuple[Tensor, Tensor]:
    counts = torch.bincount(groups, minlength=size)
    sums = values.new_zeros(size, values.shape[1]).index_add_(0, groups, values)
    return sums / counts.clamp_min(1).unsqueeze(1), counts > 0


def place(table: Tensor, is_placed: Tensor, triples: Tensor) -> None:
    """Put each new entity at the mean of its siblings, the old entities with an edge of the same kind and end.

    An edge that no sibling has stands for its other end. Later rounds reach entities with only new neighbours.
    """
    head, relation, tail = triples.unbind(dim=1)
    own, other, kind = torch.cat([head, tail]), torch.cat([tail, head]), torch.cat([2 * relation, 2 * relation + 1])
    _, edge = (kind * len(table) + other).unique(return_inverse=True)
    is_placed = is_placed.clone()
    for _ in range(3):
        new = ~is_placed[own]
        wanted, slot = edge[new].unique(return_inverse=True)
        old = ~new & torch.isin(edge, wanted)
        siblings, exist = _mean_by(torch.searchsorted(wanted, edge[old]), table[own[old]], len(wanted))
        guesses = torch.where(exist[slot].unsqueeze(1), siblings[slot], table[other[new]])
        usable = exist[slot] | is_placed[other[new]]
        means, found = _mean_by(own[new][usable], guesses[usable], len(table))
        table[found] = means[found]
        is_placed |= found


@torch.no_grad()
def shrink(model: ERModel) -> None:
    """Scale all tables down. A factorisation that goes on from its full-size factors stays below a fresh one."""
    for tables in _tables(model).values():
        for weight in tables:
            weight.mul_(_SHRINK)


class KeepOld(TrainingCallback):
    """Undoes each step for all weights but some rows, whatever the optimiser."""

    def __init__(self, model: Model, free: dict[int, Tensor]) -> None:
        super().__init__()
        self.kept = [(x, x.detach().clone(), free.get(id(x))) for x in model.parameters()]

    @torch.no_grad()
    def post_batch(self, epoch: int, batch: Any, **kwargs: Any) -> None:
        for weight, kept, rows in self.kept:
            if rows is not None:
                kept[rows] = weight[rows]
            weight.copy_(kept)


class WarmStart:
    """An earlier run, given as its folder, its pipeline result or loaded, and the graph that it is to learn."""

    def __init__(self, earlier: Any, arguments: Mapping[str, Any]) -> None:
        if hasattr(earlier, "configuration"):
            earlier = Run.of(earlier)
        self.run: Run = earlier if isinstance(earlier, Run) else Run.read(earlier, "cpu")
        if any(arguments.get(name) for name in _FIXED):
            raise InputError("a warm start keeps the model and its sizes; leave out --model, --dim and model options")
        self.graph = self._graph(arguments)
        old = self.run.graph
        self.entities = pd.Index(old.entities).get_indexer(self.graph.entities)
        """Each entity's id in the earlier run, or -1 if that did not train it."""
        self.relations = pd.Index(old.relations).get_indexer(self.graph.relations)
        self.entities[~np.isin(self.entities, old.train[:, ::2])] = -1
        self.relations[~np.isin(self.relations, old.train[:, 1])] = -1
        if (self.entities < 0).all():
            raise InputError("the earlier run shares no entity with this graph; train without a warm start")
        self._refuse_leaks()
        new = count(int((self.entities < 0).sum()), "entity"), count(int((self.relations < 0).sum()), "relation")
        note = f"Carried over the weights of the earlier run, to which {new[0]} and {new[1]} are new."
        self.graph = dataclasses.replace(self.graph, notes=(*self.graph.notes, note))
        self.arguments: Settings = {
            **{name: value for name, value in arguments.items() if name not in DATA_ARGUMENTS},
            "dataset": self.graph,
            "dataset_kwargs": {"create_inverse_triples": self.run.model.use_inverse_triples},
            "model": self.run.blueprint["class"],
            "model_kwargs": options_in(self.run.blueprint),
        }
        """Those of the pipeline."""
        self.new_rows: dict[int, Tensor] = {}
        """The rows that were not carried over, by the ``id`` of their table."""

    def _graph(self, arguments: Mapping[str, Any]) -> Graph:
        seed, dataset = arguments.get("random_seed") or 0, arguments.get("dataset")
        if dataset is None or isinstance(dataset, type):
            return graph_of(arguments, seed)
        options = {k: v for k, v in (arguments.get("dataset_kwargs") or {}).items() if k != "create_inverse_triples"}
        return load_graph(dataset, **{"seed": seed, **options}, previous=self.run.graph)

    def model_options(self, planned: Settings) -> Settings:
        """The earlier model's options. Of those ``planned``, only what starts and constrains the weights is added."""
        own = self.arguments["model_kwargs"]
        return {**{name: x for name, x in planned.items() if name.endswith(("initializer", "constrainer"))}, **own}

    def _old_ids(self, triples: np.ndarray) -> np.ndarray:
        return np.stack([self.entities[triples[:, 0]], self.relations[triples[:, 1]], self.entities[triples[:, 2]]], 1)

    def _refuse_leaks(self) -> None:
        old = self.run.graph
        held_out = self._old_ids(np.concatenate([self.graph.valid, self.graph.test]))
        if leaked := int(np.isin(old.keys(held_out[(held_out >= 0).all(axis=1)]), old.keys(old.train)).sum()):
            raise InputError(
                f"the earlier run trained on {count(leaked, 'triple')} held out here; "
                "pass the triples as dataset, so that they keep their split"
            )

    @property
    def new_triples(self) -> Tensor:
        """The training triples that have a new entity or relation."""
        return torch.as_tensor(self.graph.train[(self._old_ids(self.graph.train) < 0).any(axis=1)])

    @torch.no_grad()
    def carry_over(self, model: Model) -> None:
        """Give a new model of the same options the earlier weights, and place its new entities."""
        earlier = self.run.model
        refusal = InputError(f"{type(model).__name__} has weights that follow no label; train without a warm start")
        if not isinstance(model, ERModel) or not isinstance(earlier, ERModel):
            raise refusal
        relations = self.relations
        if model.use_inverse_triples:
            relations = np.where(relations[:, None] < 0, -1, 2 * relations[:, None] + [0, 1]).ravel()
        ours, theirs = _tables(model), _tables(earlier)
        for kind, ids in (("entities", self.entities), ("relations", relations)):
            rows = torch.as_tensor(ids, device=model.device)
            for table, old in zip(ours[kind], theirs[kind], strict=True):
                if len(table) != len(rows) or len(old) != getattr(earlier, f"num_{kind}"):
                    raise refusal
                table[rows >= 0] = old.to(table)[rows[rows >= 0]]
                self.new_rows[id(table)] = (rows < 0).nonzero()[:, 0]
                if kind == "entities":
                    place(table, rows >= 0, torch.as_tensor(self.graph.train, device=model.device))
        done = {table.data_ptr() for tables in ours.values() for table in tables}
        old_weights = weights_of(earlier)
        for name, weight in weights_of(model).items():
            if weight.data_ptr() not in done and not name.startswith("vacancies."):  # those are fitted anew
                if weight.shape != old_weights[name].shape:
                    raise refusal
                weight.copy_(old_weights[name])
        model.post_parameter_update()
