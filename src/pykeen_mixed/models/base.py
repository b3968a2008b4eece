"""The base of our models."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import torch
from pykeen.losses import BCEWithLogitsLoss, Loss
from pykeen.models import ERModel
from pykeen.models.nbase import iter_slices
from pykeen.nn import Embedding, Representation
from pykeen.nn.init import initializer_resolver
from pykeen.triples import CoreTriplesFactory, KGInfo
from pykeen.typing import LABEL_HEAD, LABEL_TAIL, InductiveMode, Target
from torch import Tensor, nn

from pykeen_mixed.adapters.modules import check_scoring, shallow_copy
from pykeen_mixed.errors import InputError
from pykeen_mixed.geometry.signature import component_names
from pykeen_mixed.models.components import Component
from pykeen_mixed.models.declarations import Declarations
from pykeen_mixed.models.scorer import Scorer, require_finite
from pykeen_mixed.nn.representations import small_normal_
from pykeen_mixed.nn.vacancies import Vacancies
from pykeen_mixed.scoring.base import Score

logger = logging.getLogger(__name__)

_RELATION_ROWS = 4096
"""Pairs of a query and a candidate relation that are prepared at once."""


def require_dimension(size: Any) -> None:
    """Refuse anything but a positive integer."""
    if not (isinstance(size, int) and size > 0):
        raise InputError(f"a dimension must be a positive integer, not {size!r}")


def table(rows: int, shape: int | tuple[()], initializer: Any = small_normal_, **kwargs: Any) -> Embedding:
    """A table of vectors that start near the origin, or of one number for each id."""
    if shape != ():
        require_dimension(shape)
    return Embedding(max_id=rows, shape=shape, initializer=initializer, **kwargs)


def signed_uniform_(x: Tensor) -> Tensor:
    """Start stretches and rotations within ±1."""
    return nn.init.uniform_(x, -1, 1)


def options_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """From a constructor's ``locals()``, the arguments that decide what the model computes."""
    given = {**arguments, **arguments.get("kwargs", {})}
    skipped = ("self", "__class__", "kwargs", "triples_factory", "loss", "loss_kwargs", "random_seed")
    return {name: value for name, value in given.items() if name not in skipped and not name.startswith("regularizer")}


class ScoreModel(ERModel, Declarations):
    """An ``ERModel`` whose interaction is a :class:`~pykeen_mixed.scoring.base.Score`.

    It scores candidates by matrix products, hides a training batch from its updater, and raises on a non-finite
    score in evaluation mode.

    :param self_loop_bias: learn, for each relation, a bias for the candidate that equals the known entity. Distance
        scores otherwise rank an entity as its own answer. This is in neither paper.
    :param vacancy_bias: in evaluation mode, add a bias for candidates without another training edge of the relation.
        It is 0 until :func:`~pykeen_mixed.training.vacancies.fit_vacancy_bias` has run, and is in neither paper.
    :param entity_initializer: as in PyKEEN, for the first table of entities: the tangent vectors of all components.
    :param relation_initializer: the same for the relations' translations, or for a sum's base.
    """

    _advises, _scored = True, 0
    """Whether training with one negative is still to be remarked on, and how many triples a step scored first."""
    translations: ClassVar[int] = 0
    """Their place among the relations' tables."""
    loss_default: ClassVar[type[Loss]] = BCEWithLogitsLoss
    loss_default_kwargs: ClassVar[Mapping[str, Any]] = {}
    interaction: Score
    options: dict[str, Any]
    """The arguments with which the class builds this model again."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # PyKEEN's command line makes an option of every annotation, and fails on that of ``**kwargs``.
        cls.__init__.__annotations__.pop("kwargs", None)

    def __init__(
        self,
        *,
        triples_factory: KGInfo,
        self_loop_bias: bool = False,
        vacancy_bias: bool = False,
        entity_initializer: Any = None,
        entity_initializer_kwargs: Any = None,
        relation_initializer: Any = None,
        relation_initializer_kwargs: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(triples_factory=triples_factory, **kwargs)
        for vectors, hint, options in (
            (self.entity_representations[0], entity_initializer, entity_initializer_kwargs),
            (self.relation_representations[self.translations], relation_initializer, relation_initializer_kwargs),
        ):
            if hint is not None:
                own = next(x for x in vectors.modules() if isinstance(x, Embedding))
                own.initializer = initializer_resolver.make(hint, options)
                own.reset_parameters()
        self.self_loops = None
        if self_loop_bias:
            self.self_loops = table(self.num_relations, (), nn.init.zeros_)
            self.self_loops.reset_parameters()
        self.vacancies = None
        if vacancy_bias:
            if not isinstance(triples_factory, CoreTriplesFactory) or not triples_factory.num_triples:
                raise InputError("vacancy_bias needs a triples_factory with the training triples")
            self.vacancies = Vacancies(triples_factory)

    def _has_vacancy_bias(self) -> bool:
        return self.vacancies is not None and bool(self.vacancies.bias.any())

    @property
    def scorer(self) -> Scorer:
        tables = self.entity_representations, self.relation_representations, self.self_loops
        vacancies = self.vacancies if not self.training and self._has_vacancy_bias() else None
        return Scorer(self.interaction, *tables, vacancies=vacancies)

    @property
    def subject(self) -> Self:
        return self

    def rebuilding_options(self) -> dict[str, Any] | None:
        return self.options if type(self).__module__.startswith("pykeen_mixed.") else None

    def components(self) -> list[Component]:
        if not (parts := self.geometry()):
            return super().components()
        names, vectors = (
            component_names([x["kind"] for x in parts]),
            self.vectors().split([x["dimension"] for x in parts], 1),
        )
        return [
            Component(name, x["kind"], x["curvature"], x["weight"], tangent)
            for name, x, tangent in zip(names, parts, vectors, strict=True)
        ]

    def entity_tables(self) -> dict[str, Tensor]:
        return {"bias": self.entity_representations[1]()} if len(self.entity_representations) > 1 else {}

    def relation_biases(self) -> dict[str, Tensor]:
        scorer, biases = self.scorer, {}
        if (loops := scorer.loop_bias(torch.arange(self.num_relations, device=self.device))) is not None:
            biases["self_loop"] = loops
        if scorer.vacancies is not None:
            biases["vacancy"] = scorer.vacancies.bias.view(self.num_relations, -1).squeeze(1)
        return biases

    def score_weights(self) -> dict[str, Tensor]:
        return {}  # the geometry says all

    def extensions(self) -> list[str]:
        """The options in use that go beyond the papers."""
        return ["self_loop_bias"] * (self.self_loops is not None) + ["vacancy_bias"] * self._has_vacancy_bias()

    def part(self, score: Score, entities: Sequence[Representation], relations: Sequence[Representation]) -> Self:
        """A model of some of this one's modules. They are shared, so training the part trains the whole."""
        part = shallow_copy(self)
        part.interaction = score
        part.entity_representations = nn.ModuleList(entities)  # type: ignore[assignment]
        part.relation_representations = nn.ModuleList(relations)  # type: ignore[assignment]
        return part

    def post_forward_pass(self) -> None:
        super().post_forward_pass()
        self._scored = 0
        for updater in self.scorer.updaters:
            updater.forget()

    def _begin(self, mode: InductiveMode | None, head: Tensor | None, relation: Tensor, tail: Tensor | None) -> Scorer:
        check_scoring(self, mode)
        scorer = self.scorer
        if self.training and torch.is_grad_enabled():
            # The stock loop scores positives first. Their negatives must see the same graph, or the missing edge
            # would tell them apart.
            for updater in scorer.updaters:
                if not updater.is_hiding:
                    updater.hide(head, relation, tail)
        return scorer

    def advice_given(self) -> None:
        self._advises = False

    def _advise(self, triples: int) -> None:
        """PyKEEN's loop scores the positives and then their negatives, so two equal calls mean one negative each."""
        if triples == self._scored:
            ScoreModel._advises = False
            logger.warning(
                "%s is training with one negative for each triple, which leaves it far below its best; "
                "pykeen_mixed.pipeline takes the same arguments and supplies the recommended settings.",
                type(self).__name__,
            )
        self._scored = triples

    def _checked(self, scores: Tensor) -> Tensor:
        return scores if self.training else require_finite(scores, self)

    def score_hrt(self, hrt_batch: Tensor, *, mode: InductiveMode | None = None) -> Tensor:
        h, r, t = hrt_batch.to(self.device).unbind(dim=1)
        scorer = self._begin(mode, h, r, t)
        if self._advises and self.training and torch.is_grad_enabled():
            self._advise(len(h))
        # The stock loop sends the negatives of a triple in a row. They share its relation, which is prepared once.
        width = math.gcd(*r.unique_consecutive(return_counts=True)[1].unique().tolist(), len(r) or 1)
        h, r, t = h.view(-1, width), r[::width].unsqueeze(1), t.view(-1, width)
        heads, tails = zip(*scorer.entities(torch.stack([h, t])), strict=True)
        scores = self.interaction.tail_form().score(heads, scorer.relations(r), tails)
        return self._checked(scorer.add_biases(scores, LABEL_TAIL, h, r, t).reshape(-1, 1))

    def _rank(self, scorer: Scorer, side: Target, known: Tensor, r: Tensor, ids: Tensor | None, size: Any) -> Tensor:
        if not size or size >= self.num_entities:
            return self._checked(scorer.rank_side(side, known, r, ids))
        check_scoring(self, None, size)
        slices = iter_slices(ids=ids, slice_size=size, total=self.num_entities, device=known.device)
        return self._checked(torch.cat([scorer.rank_side(side, known, r, part) for part in slices], dim=-1))

    def score_t(
        self,
        hr_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        tails: Tensor | None = None,
    ) -> Tensor:
        h, r = hr_batch.to(self.device).unbind(dim=1)
        return self._rank(self._begin(mode, h, r, None), LABEL_TAIL, h, r, tails, slice_size)

    def score_h(
        self,
        rt_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        heads: Tensor | None = None,
    ) -> Tensor:
        r, t = rt_batch.to(self.device).unbind(dim=1)
        return self._rank(self._begin(mode, None, r, t), LABEL_HEAD, t, r, heads, slice_size)

    def score_r(
        self,
        ht_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        relations: Tensor | None = None,
    ) -> Tensor:
        h, t = ht_batch.to(self.device).split(1, dim=1)
        links = torch.broadcast_tensors(h, torch.arange(self.num_relations, device=h.device), t)
        scorer, form = self._begin(mode, *map(torch.flatten, links)), self.interaction.tail_form()
        heads, tails = scorer.entities(h), form.candidates(scorer.entities(t))
        # A relation changes the query, so candidate relations cannot be one matrix product; they go in slices.
        size = slice_size or max(1, _RELATION_ROWS // max(1, len(h)))
        scores = []
        for ids in iter_slices(ids=relations, slice_size=size, total=self.num_relations, device=h.device):
            ids = torch.atleast_2d(ids).to(h.device)
            part = form.pair(form.queries(heads, scorer.relations(ids)), tails)
            scores.append(scorer.add_biases(part, LABEL_TAIL, h, ids, t))
        return self._checked(torch.cat(scores, dim=-1))
