"""Weighted squared distances in a product of curved spaces."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import torch
from docdata import parse_docdata
from torch import Tensor

from pykeen_mixed.geometry.signature import KINDS, ProductSpace, component_names
from pykeen_mixed.geometry.stereographic import Ambient, Space, dot
from pykeen_mixed.scoring.base import Form, Prepared, Rows, Score, join, nested
from pykeen_mixed.scoring.matmul import inner
from pykeen_mixed.scoring.transforms import multiply, squared_moduli

_KERNEL_FROM = 2**17
"""Scores to rank at once. Fewer are as quick in torch, and need no compiler."""


@parse_docdata
class ProductManifoldInteraction(Score):
    r"""The distance score of M²GNN (Wang et al. 2021, Eq. 16).

    .. math ::

        -\sum_c w_c \, d_c(\exp_0(R_c h_c), \exp_0(t_c) \oplus \exp_0(r_c))^2 + b_h + b_t

    An entity is a tangent vector and a bias; a relation is the diagonal of R and a translation. The paper's Table 2
    holds for hyperbolic space only, so the operations are those of the κ-stereographic model. The flat distance is
    their limit, 2‖x − y‖.

    :param rotations: R stretches and rotates pairs of coordinates, and the head is translated instead of the tail:
        d(exp₀(r) ⊕ exp₀(Rh), exp₀(t)). This is not in the paper.
    :param origin_biases: add the squared distances of exp₀(Rh) and exp₀(t) from the origin and divide by 8, which
        with rotations makes ComplEx the flat limit. This is not in the paper.
    :param kwargs: the arguments of :class:`~pykeen_mixed.geometry.signature.ProductSpace`.

    ---
    name: Product manifold
    citation:
        author: Wang
        year: 2021
        link: https://doi.org/10.1145/3442381.3450118
    """

    entity_shape = ("d", "")
    relation_shape = ("d", "d")

    def __init__(self, rotations: bool = False, origin_biases: bool = False, **kwargs: Any) -> None:
        super().__init__()
        self.space = ProductSpace(**kwargs)
        self.rotations = rotations
        self.origin_biases = origin_biases

    def extra_repr(self) -> str:
        return f"rotations={self.rotations}, origin_biases={self.origin_biases}"

    def _components(self, *vectors: Tensor) -> Iterator[tuple[Any, ...]]:
        return zip(self.space.components(), *map(self.space.split, vectors), strict=True)

    def weights(self) -> Tensor:
        """The factors ``(c,)`` of the squared distances."""
        return self.space.weights() / (8 if self.origin_biases else 1)

    def _transform(self, stretch: Tensor, x: Tensor, transposed: bool = False) -> Tensor:
        return multiply(stretch, x, conjugate=transposed) if self.rotations else stretch * x

    def moves_tail(self, sign: int) -> bool:
        """In a flat component, moving the head the other way is the same and takes one product instead of two."""
        return not self.rotations and sign != 0

    def _with_bias(self, parts: list[Prepared], bias: Tensor, heights: list[Tensor]) -> Prepared:
        if self.origin_biases:
            for space, weight, height in zip(self.space.components(), self.weights(), heights, strict=False):
                bias = bias + weight * space.squared_distance(height)
        vectors, scalars = join(parts)
        return Prepared(vectors, (scalars, bias))

    def queries(self, h: Rows, r: Rows) -> Prepared:
        parts, heights = [], []
        for space, head, stretch, translation in self._components(h[0], *r):
            x = space.exp(self._transform(stretch, head)).ambient
            heights.append(x.height)
            if self.moves_tail(space.sign):
                shift = space.exp(translation).ambient
                gap = space.gap(dot(x.vector, shift.vector), x.height, shift.height)
                cosines = space.cos(x.height), space.cos(shift.height)
                parts.append(Prepared((x.vector, shift.vector), (gap, *cosines)))
            else:
                y = space.add(space.exp(translation if self.rotations else -translation), x)
                parts.append(Prepared((y.vector,), (y.height,)))
        return self._with_bias(parts, h[1], heights)

    def candidates(self, t: Rows) -> Prepared:
        parts = []
        for space, tail in self._components(t[0]):
            point = space.exp(tail)
            if self.moves_tail(space.sign):
                parts.append(Prepared((point.chord, point.chord), (point.height, point.half_cos)))
            else:
                parts.append(Prepared((point.ambient.vector,), (point.height,)))
        return self._with_bias(parts, t[1], [part.scalars[0] for part in parts])

    def _tail_distance(self, space: Space, products: Any, query: Any, candidate: Any) -> Tensor:
        if not self.moves_tail(space.sign):
            return space.squared_distance(space.gap(products[0], query[0], candidate[0]))
        (with_head, with_shift), (gap, head_cos, shift_cos), (height, half_cos) = products, query, candidate
        # The gap between x and t ⊕ r, with Space.add and Space.gap multiplied out.
        gap = gap + (head_cos * shift_cos) * height + half_cos * (head_cos * with_shift - shift_cos * with_head)
        return space.squared_distance(gap + (0.5 * space.curvature) * with_head * with_shift)

    def _summands(self, distance: Callable[..., Tensor], products: Any, queries: Any, candidates: Any) -> Any:
        parts = zip(self.space.components(), -self.weights(), products, queries[0], candidates[0], strict=True)
        return (weight * distance(space, *arguments) for space, weight, *arguments in parts)

    def parts(self, sizes: Sequence[int]) -> list[Any]:
        """The components, of these sizes, as the kernels take them."""
        from pykeen_mixed.kernels.radii import Part

        numbers = (x.tolist() for x in (self.space.magnitudes(), self.weights()))
        each = zip(accumulate(sizes), sizes, self.space.signs, *numbers, strict=True)
        return [
            Part(
                *(stop - size, stop, size // 2 * self.rotations, sign, magnitude * abs(sign), weight),
                moves_tail=self.moves_tail(sign),
                forwards=1.0 if self.rotations or sign else -1.0,
            )
            for stop, size, sign, magnitude, weight in each
        ]

    def _tile(self, products: Any, queries: Any, candidates: Any) -> Tensor:
        from pykeen_mixed.kernels.ranking import subtract_all

        parts = []
        each = zip(self.parts([0] * len(products)), products, queries[0], candidates[0], strict=True)
        for part, own, query, candidate in each:
            gap, ones = query[0], torch.ones_like(candidate[0])
            rise = query[1] * query[2] if part.moves_tail else 1 - part.sign * part.magnitude * gap
            scalars = torch.cat([gap, rise, *(query[1:] or (gap, gap))], dim=1)
            parts.append((part, own, scalars, torch.cat([*candidate, ones, ones, ones][:4])))
        return subtract_all(queries[1] + candidates[1], parts)

    def combine(self, products: Any, queries: Any, candidates: Any) -> Tensor:
        first = products[0][0]
        is_plain = not torch.is_grad_enabled() and first.is_cpu and first.dtype == torch.float32 and first.ndim == 2
        if is_plain and first.numel() >= _KERNEL_FROM and (queries[1].shape[1], len(candidates[1])) == (1, 1):
            return self._tile(products, queries, candidates)
        return sum(self._summands(self._tail_distance, products, queries, candidates), queries[1] + candidates[1])

    def head_form(self) -> Form:
        return Form(self._head_queries, self._head_candidates, self._head_combine)

    def _head_queries(self, t: Rows, r: Rows) -> Prepared:
        parts, heights = [], []
        for space, tail, stretch, translation in self._components(t[0], *r):
            point = space.exp(tail)
            heights.append(point.height)
            y: Ambient
            if self.rotations:  # d(r ⊕ x, t) = d(x, (−r) ⊕ t)
                y, growth = space.add(space.exp(-translation), point.ambient), squared_moduli(stretch, repeat=True)
            else:
                y, growth = space.add(point, space.exp(translation).ambient), stretch.square()
            parts.append(Prepared((self._transform(stretch, y.vector, transposed=True), growth), (y.height,)))
        return self._with_bias(parts, t[1], heights)

    def _head_candidates(self, h: Rows) -> Prepared:
        return self._with_bias([Prepared((x, x.square())) for x in self.space.split(h[0])], h[1], [])

    def _head_distance(self, space: Space, products: Any, query: Any, _candidate: Any) -> Tensor:
        factor, half_cos, height = space.radial(products[1])
        distance = space.squared_distance(space.gap(products[0] * factor * half_cos, query[0], height))
        return distance - space.squared_distance(height) if self.origin_biases else distance

    def _head_combine(self, products: Any, queries: Any, candidates: Any) -> Tensor:
        return sum(self._summands(self._head_distance, products, queries, candidates), queries[1] + candidates[1])

    def shares(self, h: Rows, r: Rows, t: Rows) -> dict[str, Tensor]:
        queries, candidates = self.queries(h, r), self.candidates(t)
        products = nested(inner, queries.vectors, candidates.vectors)
        summands = self._summands(self._tail_distance, products, queries.scalars, candidates.scalars)
        names = component_names([KINDS[sign] for sign in self.space.signs])
        return {**dict(zip(names, summands, strict=True)), "biases": queries.scalars[1] + candidates.scalars[1]}

    def factors(self, h: Rows, r: Rows, t: Rows) -> list[Tensor]:
        moduli = squared_moduli if self.rotations else torch.square
        return [moduli(part) for x in (h[0], *r, t[0]) for part in self.space.split(x)]

    def relation_queries(self, h: Rows, t: Rows) -> Tensor:
        pairs = zip(self.space.split(h[0]), self.space.split(t[0]), strict=True)
        return torch.cat([self._transform(head, tail, transposed=True) for head, tail in pairs], dim=-1)
