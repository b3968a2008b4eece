"""A weighted sum of scores, which is itself a score."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from class_resolver import OneOrManyHintOrType, OneOrManyOptionalKwargs
from docdata import parse_docdata
from pykeen.nn.modules import Interaction, TuckERInteraction, interaction_resolver
from torch import Tensor, nn

from pykeen_mixed.errors import InputError
from pykeen_mixed.scoring.base import Form, Prepared, Rows, Score, join
from pykeen_mixed.scoring.euclidean import allow_small_batches, as_score
from pykeen_mixed.scoring.tetrahedron import TPTFInteraction


def _divide(rows: Rows, shapes: Sequence[Sequence[str]]) -> Iterator[Rows]:
    start = 0
    for shape in shapes:
        yield rows[start : start + len(shape)]
        start += len(shape)


@parse_docdata
class SumInteraction(Score):
    """Σ wᵢ Sᵢ. Entities and relations hold the representations of the first term, then of the second, and so on.

    :param terms: our scores, or PyKEEN's interactions that have a three-part form.
    :param weights: one for each term, 1 by default. They are not trained; the buffer ``weights`` holds them.

    ---
    name: Sum
    citation:
        author: Yusupov
        year: 2025
        link: https://arxiv.org/abs/2504.02589
    """

    def __init__(
        self,
        terms: OneOrManyHintOrType[Interaction] = ("distmult", TPTFInteraction),
        terms_kwargs: OneOrManyOptionalKwargs = None,
        weights: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        scores = []
        for term in interaction_resolver.make_many(terms, terms_kwargs):
            if (score := as_score(term)) is None:
                raise InputError(f"{type(term).__name__} has no three-part form, so it cannot be a term of a sum")
            scores.append(score)
        if weights is not None and len(weights) != len(scores):
            raise InputError(f"{len(scores)} terms need {len(scores)} weights, not {len(weights)}")
        self.terms: Any = nn.ModuleList(scores)
        self.weights = nn.Buffer(torch.tensor(weights or [1.0] * len(scores), dtype=torch.get_default_dtype()))
        # Each term has dimensions of its own, so each gets letters of its own.
        letters: dict[tuple[int, str], str] = {}

        def rename(index: int, shape: str) -> str:
            return "".join(letters.setdefault((index, letter), chr(ord("d") + len(letters))) for letter in shape)

        self.entity_shape = tuple(rename(i, shape) for i, term in enumerate(scores) for shape in term.entity_shape)
        self.relation_shape = tuple(rename(i, shape) for i, term in enumerate(scores) for shape in term.relation_shape)

    def entities_by_term(self, rows: Any) -> Iterator[Any]:
        """Divide an entity's representations among the terms."""
        return _divide(rows, [term.entity_shape for term in self.terms])

    def relations_by_term(self, rows: Any) -> Iterator[Any]:
        """Divide a relation's representations among the terms."""
        return _divide(rows, [term.relation_shape for term in self.terms])

    def _triples(self, h: Rows, r: Rows, t: Rows) -> Iterator[tuple[Any, ...]]:
        rows = self.entities_by_term(h), self.relations_by_term(r), self.entities_by_term(t)
        return zip(self.terms, *rows, strict=True)

    def _queries(self, forms: list[Form], known: Rows, r: Rows) -> Prepared:
        parts = zip(forms, self.entities_by_term(known), self.relations_by_term(r), strict=True)
        return join([form.queries(entity, relation) for form, entity, relation in parts])

    def _candidates(self, forms: list[Form], rows: Rows) -> Prepared:
        return join([form.candidates(part) for form, part in zip(forms, self.entities_by_term(rows), strict=True)])

    def _combine(self, forms: list[Form], products: Any, queries: Any, candidates: Any) -> Tensor:
        parts = zip(forms, self.weights, products, queries, candidates, strict=True)
        first, *rest = (weight * form.combine(*arguments) for form, weight, *arguments in parts)
        return sum(rest, first)

    def _tail_forms(self) -> list[Form]:
        return [term.tail_form() for term in self.terms]

    def queries(self, h: Rows, r: Rows) -> Prepared:
        return self._queries(self._tail_forms(), h, r)

    def candidates(self, t: Rows) -> Prepared:
        return self._candidates(self._tail_forms(), t)

    def combine(self, products: Any, queries: Any, candidates: Any) -> Tensor:
        return self._combine(self._tail_forms(), products, queries, candidates)

    def head_form(self) -> Form | None:
        forms = [term.head_form() for term in self.terms]
        if any(form is None for form in forms):
            return None
        return Form(partial(self._queries, forms), partial(self._candidates, forms), partial(self._combine, forms))

    def shares(self, h: Rows, r: Rows, t: Rows) -> dict[str, Tensor]:
        shares: dict[str, Tensor] = {}
        for weight, (term, *rows) in zip(self.weights, self._triples(h, r, t), strict=True):
            for name, share in term.shares(*rows).items():
                shares[name] = shares.get(name, 0) + weight * share
        return shares

    def factors(self, h: Rows, r: Rows, t: Rows) -> list[Tensor]:
        term, *rows = next(self._triples(h, r, t))
        return term.factors(*rows)

    def relation_queries(self, h: Rows, t: Rows) -> Tensor:
        return self.terms[0].relation_queries(next(self.entities_by_term(h)), next(self.entities_by_term(t)))


@parse_docdata
class MIGTFInteraction(SumInteraction):
    """TuckER plus the tetrahedron score (Yusupov et al. 2025, Eq. 2).

    An entity is its TuckER vector and its hyperbolic vector, and so is a relation. Their sizes are ``d`` and ``e``;
    a relation's TuckER vector has the size ``f`` if ``relation_dim`` differs from ``embedding_dim``.

    :param tucker_kwargs: further arguments of :class:`pykeen.nn.modules.TuckERInteraction`.
    :param kwargs: the arguments of :class:`~pykeen_mixed.scoring.tetrahedron.TPTFInteraction`.

    ---
    name: MIG-TF
    citation:
        author: Yusupov
        year: 2025
        link: https://arxiv.org/abs/2504.02589
    """

    def __init__(
        self,
        embedding_dim: int = 200,
        relation_dim: int | None = None,
        tucker_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        tucker = TuckERInteraction(embedding_dim=embedding_dim, relation_dim=relation_dim, **(tucker_kwargs or {}))
        allow_small_batches(tucker)
        super().__init__([tucker, TPTFInteraction(**kwargs)])
