"""The step of a factorisation against all entities on a CPU, through :mod:`pykeen_mixed.kernels`."""

from dataclasses import dataclass, field

import torch
from pykeen.losses import BCEWithLogitsLoss, CrossEntropyLoss
from pykeen.typing import LABEL_TAIL
from torch import Tensor

from pykeen_mixed.adapters.modules import plain_weight
from pykeen_mixed.graph.edges import EdgeIndex
from pykeen_mixed.kernels.linear import LinearLoss
from pykeen_mixed.kernels.workspace import Workspace
from pykeen_mixed.models.scorer import Scorer
from pykeen_mixed.scoring.base import as_real
from pykeen_mixed.training.batches import Batch
from pykeen_mixed.training.objective import Objective, Queries


@dataclass
class LinearStep:
    """Does what :class:`~pykeen_mixed.training.step.Step` does. Autograd sees the queries, and no scores."""

    scorer: Scorer
    objective: Objective
    index: EdgeIndex | None
    """The training answers, if each query is trained against all of its own. The batches then need no labels."""
    memory: Workspace = field(default_factory=Workspace)

    @staticmethod
    def takes(scorer: Scorer, objective: Objective) -> bool:
        """Whether the kernels have this score and this loss."""
        is_plain = plain_weight(scorer.entity_tables[0]) is not None and scorer.self_loops is None
        is_known = scorer.score.is_multilinear and type(objective.loss) in (CrossEntropyLoss, BCEWithLogitsLoss)
        return is_plain and is_known and not objective.sampled and objective.sides == (LABEL_TAIL,)

    def __call__(self, batch: Batch) -> Tensor:
        """The detached loss. The parameters, which must have no gradients, get them."""
        scorer, objective, (h, r, t) = self.scorer, self.objective, batch.triples.split(1, dim=1)
        weight = plain_weight(scorer.entity_tables[0])
        assert weight is not None
        rows = Queries(batch.triples, scorer.entities(h), scorer.relations(r), scorer.entities(t), None, None)
        every = as_real(scorer.relation_tables[0]()) if objective.relation_prediction else None
        with objective.precision("cpu"):
            prepared = objective.prepare(rows)
            queries, penalty = prepared.vectors[0].squeeze(1), objective.penalty(rows, prepared, every)
        places, answers = (
            (torch.arange(len(t)), t[:, 0]) if self.index is None else self.index.answers(batch.triples[:, :2])
        )
        weight.grad = torch.from_numpy(self.memory("entities", *weight.shape))
        loss, grads = LinearLoss(
            objective.terms(len(queries), len(weight)),
            queries.detach().to(torch.bfloat16 if objective.bfloat16 else torch.float32).contiguous(),
            weight.detach(),
            places,
            answers,
            weight.grad,
            self.memory,
        )()
        ((queries * grads).sum() + penalty).backward()
        return loss + penalty.detach()
