"""What the processes of a team send each other, so that each holds the same model."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from pykeen_mixed.adapters.tensors import sparse_rows
from pykeen_mixed.team import Team


class GradientExchange:
    """Gives each process the gradients of the joined batch: a large table's touched rows, and all others whole.

    :param averages: whether the loss is a mean over queries rather than a sum.
    """

    def __init__(self, team: Team, parameters: Iterable[Tensor], averages: bool) -> None:
        self.team, self.parameters = team, list(parameters)
        self.scale = 1 / team.size if averages else 1.0
        self.sent = 0
        """The bytes that this process contributed to the last step."""

    @torch.no_grad()
    def __call__(self, loss: Tensor) -> Tensor:
        """Replace the gradients on the parameters, and return the loss of the joined batch."""
        grads = [(x, x.grad) for x in self.parameters if x.grad is not None]
        dense = [torch.view_as_real(x) if x.is_complex() else x for _, x in grads if not x.is_sparse]
        joined = self.team.add_up(torch.cat([x.flatten() for x in (loss, *dense)]).mul_(self.scale))
        loss, *parts = joined.split([1, *(x.numel() for x in dense)])
        for grad, part in zip(dense, parts, strict=True):
            grad.copy_(part.view_as(grad))
        self.sent = joined.nbytes
        if sparse := [pair for pair in grads if pair[1].is_sparse]:
            self._join_rows(sparse)
        return loss[0]

    def _join_rows(self, tables: list[tuple[Tensor, Tensor]]) -> None:
        team, pieces = self.team, []
        # With an updater, each process touches another number of rows.
        counts = torch.zeros(len(tables), team.size, dtype=torch.long)
        counts[:, team.rank] = torch.tensor([len(sparse_rows(grad)[0]) for _, grad in tables])
        for (weight, grad), sizes in zip(tables, team.add_up(counts.to(team.device)).tolist(), strict=True):
            own_ids, own_rows = sparse_rows(grad)
            ids, rows = own_ids.new_empty(sum(sizes)), weight.new_empty(sum(sizes), *weight.shape[1:])
            ids.split(sizes)[team.rank].copy_(own_ids)
            torch.mul(own_rows, self.scale, out=rows.split(sizes)[team.rank])
            pieces += [*enumerate(ids.split(sizes)), *enumerate(rows.split(sizes))]
            weight.grad = torch.sparse_coo_tensor(ids.unsqueeze(0), rows, weight.shape, check_invariants=False)
        team.spread(*pieces)
        self.sent += sum(x.nbytes for rank, x in pieces if rank == team.rank)


def follow_leader(team: Team, model: nn.Module) -> None:
    """Give each process the first one's state. Batch-norm statistics differ, and on a GPU so does rounding."""
    for x in model.state_dict().values() if team.size > 1 else ():
        team.spread((0, buffer := x.contiguous()))
        x.copy_(buffer)
