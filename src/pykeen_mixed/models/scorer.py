"""A model as the fast path sees it: a three-part score and the tables that feed it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from pykeen.models import ERModel, Model
from pykeen.nn import Representation
from pykeen.typing import LABEL_HEAD, Target
from torch import Tensor

from pykeen_mixed.adapters.modules import scores_as_stock
from pykeen_mixed.errors import NonFiniteError
from pykeen_mixed.nn.updater import GraphUpdaterRepresentation
from pykeen_mixed.nn.vacancies import Vacancies
from pykeen_mixed.scoring.base import Rows, Score, as_real
from pykeen_mixed.scoring.euclidean import as_score


def add_self_loops(scores: Tensor, bias: Tensor | None, known: Tensor, candidates: Tensor) -> Tensor:
    """Add the relations' bias where the candidate is the query's own entity. All shapes broadcast."""
    return scores if bias is None else scores + bias * (known == candidates)


class Scorer(NamedTuple):
    """What ranks and trains a model without its ``score_*`` methods. Relation ids are those that they take."""

    score: Score
    entity_tables: Sequence[Representation]
    relation_tables: Sequence[Representation]
    self_loops: Representation | None = None
    loop_weight: Tensor | float = 1.0
    vacancies: Vacancies | None = None

    def entities(self, ids: Tensor | None) -> Rows:
        """Rows in the shape of ``ids``, or ``(1, n)`` for all entities."""
        rows = [as_real(table(indices=ids)) for table in self.entity_tables]
        return tuple(x.unsqueeze(0) if ids is None else x for x in rows)

    def relations(self, ids: Tensor) -> Rows:
        """Rows in the shape of ``ids``."""
        return tuple(as_real(table(indices=ids)) for table in self.relation_tables)

    def loop_bias(self, relation_ids: Tensor) -> Tensor | None:
        """The bias for a candidate that equals the known entity, in the shape of the ids."""
        return None if self.self_loops is None else self.loop_weight * self.self_loops(indices=relation_ids)

    def add_vacancies(self, scores: Tensor, side: Target, known: Tensor, r: Tensor, candidates: Tensor) -> Tensor:
        """Add the vacancy bias of candidates for one side. All shapes broadcast."""
        if self.vacancies is None:
            return scores
        return scores + self.vacancies(*((candidates, r, known) if side == LABEL_HEAD else (known, r, candidates)))

    def add_biases(self, scores: Tensor, side: Target, known: Tensor, r: Tensor, candidates: Tensor) -> Tensor:
        """Add what the score cannot give, since it depends on ids: the self-loop bias and the vacancy bias."""
        scores = add_self_loops(scores, self.loop_bias(r), known, candidates)
        return self.add_vacancies(scores, side, known, r, candidates)

    @property
    def updaters(self) -> list[GraphUpdaterRepresentation]:
        return [table for table in self.entity_tables if isinstance(table, GraphUpdaterRepresentation)]

    def rank_side(self, side: Target, known: Tensor, relations: Tensor, candidates: Tensor | None = None) -> Tensor:
        """Scores ``(b, n)`` of ids ``(b,)`` against all entities, or against ids ``(n,)`` or ``(b, n)``."""
        known, column = known.unsqueeze(1), relations.unsqueeze(1)
        candidates = None if candidates is None else torch.atleast_2d(candidates).to(known.device)
        rows = self.entities(candidates)  # first, so that an updater's encoding of all entities serves both
        (scores,) = self.score.rank_side(
            side, self.entities(known), self.relations(column), rows, relation_ids=relations
        )
        if candidates is None:
            candidates = torch.arange(scores.shape[1], device=scores.device).unsqueeze(0)
        return self.add_biases(scores, side, known, column, candidates)

    def shares(self, triples: Tensor) -> dict[str, Tensor]:
        """The named summands ``(b,)`` of the scores of triples ``(b, 3)``."""
        h, r, t = triples.unbind(dim=1)
        shares = self.score.shares(self.entities(h), self.relations(r), self.entities(t))
        if (bias := self.loop_bias(r)) is not None:
            shares["self-loop"] = bias * (h == t)
        if self.vacancies is not None:
            shares["vacancy"] = self.vacancies(h, r, t)
        return shares


def scorer_of(model: Model) -> Scorer | None:
    """The scorer of one of our models, or of any ``ERModel`` whose interaction has a three-part form."""
    if isinstance(own := getattr(model, "scorer", None), Scorer):
        return own
    if not isinstance(model, ERModel) or hasattr(model, "inference_entity_representations"):
        return None
    if not scores_as_stock(model):
        return None
    score = as_score(model.interaction)
    return None if score is None else Scorer(score, model.entity_representations, model.relation_representations)


def relation_ids(model: Model, kinds: Tensor) -> Tensor:
    """The ids that the model's ``score_*`` methods take for these kinds of query."""
    return kinds if model.use_inverse_triples else kinds // 2


def forget_encodings(model: torch.nn.Module) -> None:
    """R-GCN and CompGCN keep the encoding that scoring cached. It has no gradient, and outlives loaded weights."""
    for module in model.modules():
        for name in ("enriched_embeddings", "enriched_representations"):
            if getattr(module, name, None) is not None:
                setattr(module, name, None)


def explain_non_finite(model: torch.nn.Module) -> str:
    """Why a model gives NaN or infinity, and what to change."""
    broken = [name for name, x in model.state_dict().items() if x.is_floating_point() and not x.isfinite().all()]
    if broken:
        return f"the weights {', '.join(broken[:3])} hold NaN or infinity; train again with a lower learning rate"
    return "the weights are finite but so large that a score overflows; train again with a lower learning rate"


def require_finite(scores: Tensor, model: torch.nn.Module) -> Tensor:
    """Return the scores if all are finite. PyKEEN would rank a NaN first."""
    if not scores.sum().isfinite() and not scores.isfinite().all():
        raise NonFiniteError(f"{type(model).__name__} gave a non-finite score: {explain_non_finite(model)}")
    return scores
