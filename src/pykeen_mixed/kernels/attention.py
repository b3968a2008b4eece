"""An attention layer in every component, with its gradients, in tiles of targets that stay in the cache.

A batch has fewer targets than sources, so each head averages its sources before it multiplies them.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from pykeen_mixed.adapters.onednn import product
from pykeen_mixed.adapters.openmp import shares, side_by_side
from pykeen_mixed.kernels.edges import Graph, Small, activate, add_columns, attend, attend_back, gather

_TILE, _OPERANDS = 256, 6


def _zeros(*shape: int) -> Tensor:
    """Through numpy, which asks the system for large pages. Those are far quicker to fill."""
    return torch.from_numpy(np.zeros(shape, np.float32))


class _Component:
    """One component's weights, and its columns in the output."""

    def __init__(self, graph: Graph, first: int, operands: Sequence[Tensor], work: ndarray) -> None:
        *small, self.sources, self.target = (x.detach().contiguous() for x in operands)
        self.graph, self.small, self.work = graph, Small(*(x.numpy() for x in small)), work
        (heads, size, _), width = self.sources.shape, len(self.target)
        self.span, self.weights = slice(first, first + width), [*self.sources, self.target]
        self.columns = [slice(x * size % width, x * size % width + size) for x in range(heads)] + [slice(0, width)]

    def _sums(self, tile: slice) -> Tensor:
        sums = torch.empty(len(self.weights), tile.stop - tile.start, self.target.shape[1])
        gather(self.graph, tile.start, sums.numpy(), self.work)
        return sums

    def forward(self, result: ndarray, tiles: list[slice]) -> None:
        for tile in tiles:
            out = np.empty((tile.stop - tile.start, len(self.target)), np.float32)
            attend(self.graph, self.small, tile.start, out, self.work)
            for x, weight, columns in zip(self._sums(tile), self.weights, self.columns, strict=True):
                add_columns(out, columns.start, product(x, weight).numpy())
            activate(result[tile], self.span.start, out)

    def backward(
        self, result: Tensor, grads: Tensor, totals: list[Tensor], for_rows: Tensor, tiles: list[slice]
    ) -> None:
        small, for_weights = Small(*(x.numpy() for x in totals[:-2])), [*totals[-2], totals[-1]]
        for tile in tiles:
            grad = torch.ops.aten.tanh_backward(grads[tile, self.span], result[tile, self.span])
            sums, transposed = self._sums(tile), grad.T.contiguous()
            for x, weight, total, columns in zip(sums, self.weights, for_weights, self.columns, strict=True):
                total += product(transposed[columns], x.T)
                x.copy_(product(grad[:, columns], weight.T))
            attend_back(
                self.graph, self.small, tile.start, sums.numpy(), grad.numpy(), self.work, small, for_rows.numpy()
            )


def _components(rows: Tensor, block: Any, leak: float, operands: Sequence[Tensor], work: ndarray) -> list[_Component]:
    each = [operands[i : i + _OPERANDS] for i in range(0, len(operands), _OPERANDS)]
    bounds = torch.searchsorted(block.target, torch.arange(len(block.own) + 1))
    edges = [x.contiguous().numpy() for x in (block.own, bounds, block.source, block.relation)]
    firsts, starts = ([0, *accumulate(x[-1].shape[axis] for x in each)] for axis in (0, 1))
    graphs = [
        Graph(rows.detach().numpy(), starts[i], starts[i + 1], edges[0], edges[1], edges[2], edges[3], leak)
        for i in range(len(each))
    ]
    return list(map(_Component, graphs, firsts, each, work))


def _tiles(targets: int) -> list[slice]:
    """Nearly all have one shape, as oneDNN generates code for each new one."""
    return [slice(start, min(targets, start + _TILE)) for start in range(0, targets, _TILE)]


class _Layers(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, block: Any, leak: float, picked: Tensor, *operands: Tensor
    ) -> tuple[Tensor, Tensor]:
        ctx.work = _zeros(len(operands) // _OPERANDS, 3, len(block.source), len(operands[0])).numpy()
        components, tiles = _components(rows, block, leak, operands, ctx.work), _tiles(len(block.own))
        result = _zeros(len(block.own), components[-1].span.stop)
        threads = len(shares(len(tiles), 1))

        def work(thread: slice) -> None:
            for component in components:
                component.forward(result.numpy(), tiles[thread.start :: threads])

        side_by_side(work, shares(threads, 1))
        ctx.block, ctx.leak, ctx.picked = block, leak, block.own[picked]
        ctx.save_for_backward(rows, result, *operands)
        return rows.index_select(0, ctx.picked), result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, for_picked: Tensor, grads: Tensor) -> tuple[Tensor | None, ...]:
        rows, result, *operands = (x.detach() for x in ctx.saved_tensors)
        components, tiles = _components(rows, ctx.block, ctx.leak, operands, ctx.work), _tiles(len(result))
        for_rows, totals = _zeros(*rows.shape), [torch.zeros(x.shape) for x in operands]
        threads = min(len(components), len(shares(len(tiles), 1)))

        def back(turn: int, thread: slice) -> None:
            index = (turn + thread.start) % len(components)  # no two threads add to the same columns at once
            own = totals[index * _OPERANDS :][:_OPERANDS]
            components[index].backward(result, grads, own, for_rows, tiles[thread.start :: threads])

        for turn in range(len(components)):
            side_by_side(partial(back, turn), shares(threads, 1))
        return for_rows.index_add_(0, ctx.picked, for_picked), None, None, None, *totals


def attention_layers(
    rows: Tensor, block: Any, leak: float, operands: Sequence[Sequence[Tensor]], picked: Tensor
) -> Any:
    """The vectors that the ``picked`` targets came with, and the new vectors of all the block's targets.

    :param rows: the vectors of its nodes, with the components side by side.
    :param operands: for each component, the fields of :class:`~pykeen_mixed.kernels.edges.Small`, the heads' weights
        for the sources ``(heads, size, d)``, and the weights for the target.
    """
    return _Layers.apply(rows.contiguous(), block, leak, picked, *chain(*operands))
