"""A trained model with further entities, whose own vectors stay as they are."""

import copy
import math
from typing import Any

import torch
from pykeen.models import ERModel, Model
from torch import Tensor

from pykeen_mixed.adapters.modules import Lookup
from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.edges import both_ways
from pykeen_mixed.models.declarations import declared
from pykeen_mixed.models.scorer import forget_encodings

STEPS, RATE, PRIOR, _RIVALS = 20, 0.15, 3.0, 512


class _Rows(Lookup):
    """Given vectors as a representation."""

    def __init__(self, rows: Tensor) -> None:
        super().__init__(max_id=len(rows), shape=rows.shape[1:], unique=False)
        self.rows = torch.nn.Buffer(rows)

    def look_up(self, indices: Tensor | None) -> Tensor:
        return self.rows if indices is None else self.rows[indices]


def with_tables(model: ERModel, tables: list[Tensor]) -> Any:
    """A model that has these entities and shares all other weights. It has no vacancy bias."""
    shared: dict[int, Any] = {id(x): x for x in (*model.parameters(), *model.buffers())}
    shared |= {id(old): _Rows(x) for old, x in zip(model.entity_representations, tables, strict=True)}
    forget_encodings(model)
    other = copy.deepcopy(model, shared)
    for part in (other, *(term.subject for term in declared(other).terms())):
        part.num_entities, part.vacancies = len(tables[0]), None
    return other.eval()


def _mean_by(groups: Tensor, values: Tensor, size: int) -> tuple[Tensor, Tensor]:
    counts = torch.bincount(groups, minlength=size)
    sums = values.new_zeros(size, values.shape[1]).index_add_(0, groups, values)
    return sums / counts.clamp_min(1).unsqueeze(1), counts > 0


def place(table: Tensor, is_placed: Tensor, triples: Tensor) -> None:
    """Put each new entity at the mean of its siblings, the old entities with an edge of the same kind and end.

    An edge that no sibling has stands for its other end. Later rounds reach entities with only new neighbours.
    """
    own, kind, other = both_ways(triples).unbind(dim=1)
    edge, is_placed = kind * len(table) + other, is_placed.clone()
    for _ in range(3):
        if not (new := ~is_placed[own]).any():
            return
        wanted, slot = edge[new].unique(return_inverse=True)
        old = ~new & torch.isin(edge, wanted)
        siblings, exist = _mean_by(torch.searchsorted(wanted, edge[old]), table[own[old]], len(wanted))
        guesses = torch.where(exist[slot].unsqueeze(1), siblings[slot], table[other[new]])
        usable = exist[slot] | is_placed[other[new]]
        rows, groups = own[new][usable].unique(return_inverse=True)
        table[rows], is_placed[rows] = _mean_by(groups, guesses[usable], len(rows))[0], True


def _fit(model: ERModel, tables: list[Tensor], first: int, edges: Tensor) -> None:
    """Move the new rows so that each of their edges wins a softmax against old entities drawn at random."""
    rivals = torch.randperm(first, generator=torch.Generator().manual_seed(0))[:_RIVALS].to(edges.device)
    old = torch.cat([rivals, edges[:, 2][edges[:, 2] < first]]).unique()
    ids = torch.cat([old, torch.arange(first, len(tables[0]), device=edges.device)])
    small, rivals = with_tables(model, [x[ids] for x in tables]), torch.searchsorted(ids, rivals)
    own, answers = (torch.searchsorted(ids, edges[:, i].contiguous()) for i in (0, 2))
    # A bias of the query's own entity changes no rank, so only vectors move.
    moving = [(x, part) for x, part in zip(tables, small.entity_representations, strict=True) if x.ndim > 1]
    shifts = [torch.zeros_like(x[first:], requires_grad=True) for x, _ in moving]
    scales = [x[old].abs().square().mean().sqrt() for x, _ in moving]
    starts, optimizer = [part.rows for _, part in moving], torch.optim.Adam(shifts, RATE)
    for step in range(STEPS + 1):
        for (_, part), start, shift, scale in zip(moving, starts, shifts, scales, strict=True):
            part.rows = torch.cat([start[: len(old)], start[len(old) :] + scale * shift])
        if step == STEPS:
            break
        loss: Any = PRIOR * sum(x.abs().square().flatten(1).mean(dim=1).sum() for x in shifts)
        for side, target in enumerate(("tail", "head")):
            if len(rows := (edges[:, 1] % 2 == side).nonzero()[:, 0]):
                triples = torch.stack([own[rows], edges[rows, 1] // 2, own[rows]], dim=1)
                true = small.predict(triples.clone(), target, ids=answers[rows, None])[:, 0]
                others = small.predict(triples, target, ids=rivals).logsumexp(dim=1)
                loss = loss + torch.nn.functional.softplus(others + math.log(first / len(rivals)) - true).sum()
        for shift, gradient in zip(shifts, torch.autograd.grad(loss, shifts, materialize_grads=True), strict=True):
            shift.grad = gradient
        optimizer.step()
    for x, part in moving:
        x[first:] = part.rows[len(old) :].detach()


def grown(model: Model, entities: int, triples: Tensor) -> Model:
    """The model with so many entities in all. The new ones are placed by their ``triples``, among all of the graph."""
    if entities == (first := model.num_entities):
        return model
    if not isinstance(model, ERModel) or not len(model.entity_representations):
        raise InputError(f"{type(model).__name__} has no table of entities to add to; train with --warm-start instead")
    with torch.inference_mode():
        rows = [table(indices=None) for table in model.eval().entity_representations]
    tables = [torch.cat([x.detach(), x.mean(dim=0).expand(entities - first, *x.shape[1:])]) for x in rows]
    for x in tables:
        place(x.view(entities, -1), torch.arange(entities, device=x.device) < first, triples)
    edges = both_ways(triples[(triples[:, ::2] >= first).any(dim=1)])
    with torch.enable_grad():
        _fit(model, tables, first, edges[edges[:, 0] >= first])
    return with_tables(model, tables)
