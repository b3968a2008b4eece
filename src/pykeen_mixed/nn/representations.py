"""Small representations that wrap a table."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from class_resolver import HintOrType, OptionalKwargs
from docdata import parse_docdata
from pykeen.nn import Representation, representation_resolver
from torch import Tensor, nn

from pykeen_mixed.adapters.modules import Lookup
from pykeen_mixed.scoring.matmul import linear


def small_normal_(x: Tensor) -> Tensor:
    """Start near the origin, with a standard deviation of 0.001."""
    return nn.init.normal_(x, std=1e-3)


class NearIdentity(nn.Module):
    """The linear map I + Δ/√d with Δ starting at zero. The root keeps one adaptive step from undoing the identity."""

    def __init__(self, dimension: int) -> None:
        super().__init__()
        self.change = nn.Parameter(torch.zeros(dimension, dimension))

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.change)

    def forward(self, x: Tensor) -> Tensor:
        return x + linear(x, self.change / math.sqrt(len(self.change)))


class MappedRelations(Lookup):
    """Relation vectors after the updater's linear map of each component (Wang et al. 2021, Eq. 12)."""

    def __init__(self, base: Representation, sizes: Sequence[int]) -> None:
        super().__init__(max_id=base.max_id, shape=base.shape, unique=False)
        self.base = base
        self.sizes = list(sizes)
        self.maps = nn.ModuleList(map(NearIdentity, sizes))

    def transform(self, x: Tensor) -> Tensor:
        """Map vectors of the base."""
        return torch.cat(
            [map_(part) for map_, part in zip(self.maps, x.split(self.sizes, dim=-1), strict=True)], dim=-1
        )

    def look_up(self, indices: Tensor | None) -> Tensor:
        x = self.transform(self.base())
        return x if indices is None else nn.functional.embedding(indices.to(x.device), x)


@parse_docdata
class OrthonormalRepresentation(Lookup):
    """The orthonormal factor of the QR decomposition of a table, as MIG-TF-QR uses it for relations.

    The rows are orthonormal if there are no more of them than dimensions, and the columns otherwise.

    ---
    name: Orthonormal
    """

    def __init__(
        self,
        max_id: int,
        shape: int | Sequence[int] = 64,
        base: HintOrType[Representation] = None,
        base_kwargs: OptionalKwargs = None,
        **kwargs: Any,
    ) -> None:
        table = representation_resolver.make(base, base_kwargs, max_id=max_id, shape=shape)
        super().__init__(max_id=max_id, shape=table.shape, **{"unique": False, **kwargs})
        self.base = table

    def look_up(self, indices: Tensor | None) -> Tensor:
        table = self.base().flatten(1)
        wide = len(table) <= table.shape[1]
        q, r = torch.linalg.qr(table.T if wide else table)
        # LAPACK's signs can flip between two steps; a positive diagonal makes the factor continuous.
        q = q * torch.where(r.diagonal() < 0, -1, 1)
        x = q.T if wide else q
        x = x.contiguous() if indices is None else nn.functional.embedding(indices.to(x.device), x)
        return x.unflatten(-1, self.shape)
