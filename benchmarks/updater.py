"""Does any form of the updater beat the same training without it? Validation data only.

    python -m benchmarks.updater DATA [--preset extended-m2gnn-32-wn18rr] [--epochs 8] [--seeds 3]

Each variant starts from the same trained embeddings, and is validated after every epoch. Its best epoch counts.
"""

import argparse
import copy
import statistics
from collections import defaultdict
from typing import Any

import numpy as np
import torch
from pykeen.training.callbacks import TrainingCallback
from torch import Tensor, nn

import pykeen_mixed
from pykeen_mixed import M2GNN, FusedTrainingLoop, GraphUpdaterRepresentation
from pykeen_mixed.pipelines.result import MixedResult
from pykeen_mixed.ranking.ranker import Ranker
from pykeen_mixed.ranking.ranks import rank_split
from pykeen_mixed.training.stopper import Validation

LOW_DEGREE = 2
VARIANTS: dict[str, dict[str, Any] | None] = {
    "no updater": None,
    "the package's": {},
    "edge dropout 0.7": {"edge_dropout": 0.7},
    "no edge dropout": {"edge_dropout": 0.0},
    "a gate per entity": {"gated": True},
    "normalised": {"normalised": True},
    "the relation's own transformation": {"transformed": True},
    "that, with a gate per entity": {"transformed": True, "gated": True},
}


class Variant(GraphUpdaterRepresentation):
    """The updater with another message or gate. Its update is added in the tangent space."""

    def vary(self, model: M2GNN, gated: bool = False, normalised: bool = False, transformed: bool = False) -> None:
        self.score, self.stretches = [model.interaction], [model.relation_representations[0]]  # not registered twice
        self.gated, self.normalised, self.transformed = gated, normalised, transformed
        self.by_degree = nn.Parameter(torch.zeros(8))
        self.by_vector = nn.Parameter(torch.zeros(self.shape))
        self.by_relation = nn.Parameter(torch.zeros(self.edges.num_kinds))

    def _pull(self, own: Tensor, near: Any) -> Tensor:
        """The way to a weighted mean of the points where an entity's neighbours expect it."""
        kinds, x = near.relation ^ 1, self.base(near.nodes)[near.source]
        parts = self.score[0]._components(x, self.stretches[0](kinds), self.relations(kinds))
        points = [
            space.log(space.add(space.exp(shift), space.exp(self.score[0]._transform(stretch, head)).ambient))
            for space, head, stretch, shift in parts
        ]
        weights = self.by_relation[kinds].exp().unsqueeze(1)
        total = torch.zeros_like(own).index_add(0, near.target, weights * (torch.cat(points, -1) - own[near.target]))
        return total / own.new_zeros(len(own), 1).index_add(0, near.target, weights).clamp_min(1e-9)

    def encode(self, ids: Tensor) -> Tensor:
        targets, positions = ids.unique(return_inverse=True)
        (far, near, parts), own = self._inputs(targets), self.base(targets)
        if self.transformed:
            update = self._pull(own, near)
        else:
            update = torch.cat([x.second(x.first(e, r, far), mapped, near) for x, _, e, r, mapped in parts], dim=-1)
        if self.normalised:
            update = nn.functional.normalize(update, dim=-1) * own.norm(dim=-1, keepdim=True)
        gate = self.components[0].gate
        if self.gated:
            degrees = torch.bincount(near.target, minlength=len(targets)).clamp_max(len(self.by_degree) - 1)
            gate = (gate + self.by_degree[degrees] + own @ self.by_vector / len(self.by_vector)).unsqueeze(1)
        return nn.functional.embedding(positions, own + gate * update)


class Scores(TrainingCallback):
    """After each epoch, the validation MRR of all queries and of those that start from an entity of low degree."""

    def __init__(self, first: MixedResult) -> None:
        super().__init__()
        valid = first.training.clone_and_exchange_triples(torch.as_tensor(first.graph.valid))
        self.validation = Validation(first.training, valid, first.model.device, len(first.graph.valid))
        degrees = torch.as_tensor(np.bincount(first.graph.train[:, ::2].ravel(), minlength=len(first.graph.entities)))
        degrees = degrees[self.validation.triples[:, [2, 0]].T.flatten()]
        self.is_low = (degrees > 0) & (degrees <= LOW_DEGREE)
        self.rows: list[tuple[float, float]] = []

    def post_epoch(self, epoch: int, epoch_loss: float, **kwargs: Any) -> None:
        sides = rank_split(Ranker(self.model), self.validation.triples, self.validation.known)
        ranks = torch.cat([x.realistic for x in sides.values()])
        self.rows.append((ranks.reciprocal().mean().item(), ranks[self.is_low].reciprocal().mean().item()))


def second_stage(first: MixedResult, options: dict[str, Any] | None, epochs: int, seed: int) -> tuple[float, float]:
    """Train on with one variant. The updater's own weights learn ten times as fast as the embeddings."""
    model = copy.deepcopy(first.model)
    embeddings = list(model.without_updater().parameters())
    if options is None:
        model = model.without_updater()
    elif "edge_dropout" in options:
        model.updater.edge_dropout = options["edge_dropout"]
    elif options:
        model.updater.__class__ = Variant
        model.updater.vary(model, **options)
    own = [x for x in model.parameters() if all(x is not y for y in embeddings)]
    optimizer = torch.optim.Adagrad([{"params": embeddings}, {"params": own, "lr": 0.05}], lr=0.005)
    torch.manual_seed(seed)
    loop, scores = FusedTrainingLoop(model=model, triples_factory=first.training, optimizer=optimizer), Scores(first)
    loop.train(first.training, epochs, batch_size=8000, callbacks=[scores], continue_training=True, use_tqdm=False)
    return max(scores.rows)


def main() -> None:
    """Print the mean over seeds, for each variant."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--preset", default="extended-m2gnn-32-wn18rr")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    results = defaultdict(list)
    for seed in range(arguments.seeds):
        first = pykeen_mixed.pipeline(
            dataset=arguments.data,
            preset=arguments.preset,
            rerank=False,
            second_stage="control",
            stages={"updater": {"epochs": 1, "optimizer_kwargs": {"lr": 0.0}}},
            use_testing_data=False,
            random_seed=seed,
            use_tqdm=False,
        )
        for name, options in VARIANTS.items():
            results[name].append(second_stage(first, options, arguments.epochs, seed))
            print(
                f"seed {seed}, {name}: {results[name][-1][0]:.4f}, at low degree {results[name][-1][1]:.4f}", flush=True
            )
    for name, rows in results.items():
        overall, low = map(statistics.fmean, zip(*rows, strict=True))
        gains = [row[0] - control[0] for row, control in zip(rows, results["no updater"], strict=True)]
        print(f"{name}: {overall:.4f}, at low degree {low:.4f}; gain from {min(gains):+.4f} to {max(gains):+.4f}")


if __name__ == "__main__":
    main()
