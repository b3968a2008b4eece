"""The three-part score that the interaction, the training loop, the evaluator and prediction all share."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from pykeen.nn.modules import Interaction
from pykeen.typing import LABEL_HEAD, LABEL_TAIL, Target
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from pykeen_mixed.errors import InputError
from pykeen_mixed.scoring.matmul import inner

Rows = Sequence[Tensor]
"""One tensor for each representation of an entity or a relation, all with the same leading shape."""


class Prepared(NamedTuple):
    """Queries or candidates, ready to be paired. Both fields may hold nested tuples."""

    vectors: tuple[Any, ...]
    """Tensors ``(..., d)``. Each is multiplied with the one in the same place on the other side."""
    scalars: tuple[Any, ...] = ()
    """Tensors ``(...)`` for the pointwise function."""


def nested(function: Callable[..., Any], *trees: Any) -> Any:
    """Apply ``function`` to the tensors in the same place of nested tuples."""
    if isinstance(trees[0], Tensor):
        return function(*trees)
    return tuple(nested(function, *branches) for branches in zip(*trees, strict=True))


def join(parts: Sequence[Prepared]) -> Prepared:
    """Nest the preparations of several components or terms."""
    return Prepared(tuple(part.vectors for part in parts), tuple(part.scalars for part in parts))


class Form(NamedTuple):
    """How a score ranks one side of a triple."""

    queries: Callable[[Rows, Rows], Prepared]
    """From the known entity and the relation."""
    candidates: Callable[[Rows], Prepared]
    combine: Callable[[Any, Any, Any], Tensor]
    """From the inner products, the scalars of the queries and those of the candidates."""

    def pair(self, queries: Prepared, candidates: Prepared) -> Tensor:
        """Scores in the broadcast of both leading shapes: ``(b, 1)`` with ``(1, n)`` is a matrix product."""
        return self.combine(nested(inner, queries.vectors, candidates.vectors), queries.scalars, candidates.scalars)

    def score(self, known: Rows, relation: Rows, candidates: Rows) -> Tensor:
        """All three parts in turn."""
        return self.pair(self.queries(known, relation), self.candidates(candidates))


class Score(Interaction):
    """An interaction written as :meth:`queries`, :meth:`candidates` and :meth:`combine`.

    A subclass sets ``entity_shape`` and ``relation_shape`` as for any PyKEEN interaction and writes the three methods
    for arbitrary leading shapes. That is all that the fused loop and evaluator need.
    """

    is_multilinear = False
    """Whether the inner product itself is the score, so that rounding it changes the score by no more."""
    groups_queries = False
    """Whether :meth:`grouped_queries` gains more on a CPU than compiling would."""

    @property
    def dimensions(self) -> set[str]:
        """The letters in the shapes. PyKEEN's own would ask for a size of the empty shape, that of a bias."""
        return set("".join((*self.entity_shape, *self.relation_shape)))

    @abstractmethod
    def queries(self, h: Rows, r: Rows) -> Prepared:
        """Prepare heads with their relations."""

    def grouped_queries(self, h: Rows, r: Rows, relation_ids: Tensor) -> Prepared:
        """The same for queries ``(b, 1)``, by a score that gains from knowing which share their relation."""
        return self.queries(h, r)

    def candidates(self, t: Rows) -> Prepared:
        """Prepare tails. By default their first representation is the one vector."""
        return Prepared((t[0],))

    def combine(self, products: Any, queries: Any, candidates: Any) -> Tensor:
        """The pointwise function of inner products and scalars. By default the one product is the score."""
        return products[0]

    def head_form(self) -> Form | None:
        """The same score with tails as queries and heads as candidates, which matters without inverse triples.

        Without one, candidate heads are prepared once for each distinct relation in a batch.
        """
        return None

    def form(self, side: Target) -> Form | None:
        """The form whose candidates stand on this side."""
        return self.head_form() if side == LABEL_HEAD else self.tail_form()

    def tail_form(self) -> Form:
        """The three methods of this class."""
        return Form(self.queries, self.candidates, self.combine)

    def shares(self, h: Rows, r: Rows, t: Rows) -> dict[str, Tensor]:
        """The named summands of the score of triples."""
        return {"score": self.tail_form().score(h, r, t)}

    def factors(self, h: Rows, r: Rows, t: Rows) -> list[Tensor]:
        """The squared moduli ``(..., d)`` that the N3 penalty (Lacroix et al. 2018) acts on."""
        shapes = (*self.entity_shape, *self.relation_shape, *self.entity_shape)
        return [x.square() for x, shape in zip((*h, *r, *t), shapes, strict=True) if shape]

    def relation_queries(self, h: Rows, t: Rows) -> Tensor:
        """Vectors whose products with a relation's first representation predict it (Chen et al. 2021)."""
        raise InputError(f"{type(self).__name__} has no relation prediction; set relation_prediction to 0")

    def rank_side(
        self, side: Target, known: Rows, relation: Rows, *candidates: Rows, relation_ids: Tensor | None = None
    ) -> list[Tensor]:
        """Score queries ``(b, 1)`` against each group of candidates, ``(1, n)`` or ``(b, n)``."""
        if (form := self.form(side)) is None:
            return [self._heads_by_relation(heads, relation, known, relation_ids) for heads in candidates]
        queries = form.queries(known, relation)
        return [form.pair(queries, form.candidates(rows)) for rows in candidates]

    def _heads_by_relation(self, h: Rows, r: Rows, t: Rows, relation_ids: Tensor | None) -> Tensor:
        if len(h[0]) == len(t[0]):
            return self.tail_form().score(h, r, t)
        if relation_ids is None:
            relation_ids = torch.arange(len(t[0]), device=t[0].device)
        ids, order = relation_ids.sort(stable=True)
        # Recomputing in the backward pass keeps one relation's candidates in memory at a time.
        scores = [
            checkpoint(self._one_relation, h, [x[rows[:1]] for x in r], [x[rows] for x in t], use_reentrant=False)
            for rows in order.split(ids.unique_consecutive(return_counts=True)[1].tolist())
        ]
        return torch.cat(scores)[order.argsort()]

    def _one_relation(self, h: Rows, r: Rows, t: Rows) -> Tensor:
        heads, tails = self.queries(h, r), self.candidates(t)
        return self.combine(nested(inner, tails.vectors, heads.vectors), heads.scalars, tails.scalars)

    def forward(self, h: Tensor | Rows, r: Tensor | Rows, t: Tensor | Rows) -> Tensor:
        """Score triples whose leading shapes broadcast, in whichever form keeps the prepared tensors small."""
        h, r, t = (tuple(map(as_real, (x,) if isinstance(x, Tensor) else x)) for x in (h, r, t))
        heads, relations, tails = (
            rows[0].shape[: rows[0].ndim - len(shapes[0])]
            for rows, shapes in ((h, self.entity_shape), (r, self.relation_shape), (t, self.entity_shape))
        )
        ranks_heads = len(heads) == 2 and relations == tails and tails[1:] == (1,) and math.prod(heads[1:]) > 1
        if ranks_heads and heads[0] in (1, tails[0]):
            return self.rank_side(LABEL_HEAD, t, r, h)[0]
        return self.rank_side(LABEL_TAIL, h, r, t)[0]


def as_real(x: Tensor) -> Tensor:
    """Complex vectors as real ones of twice the size, real and imaginary parts alternating."""
    return torch.view_as_real(x).flatten(-2) if x.is_complex() else x
