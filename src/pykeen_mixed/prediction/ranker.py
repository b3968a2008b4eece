"""Scores of queries against all entities, whose side of the score is prepared only once."""

from functools import cached_property

import numpy as np
import torch
from pykeen.models import Model
from pykeen.typing import LABEL_HEAD, LABEL_TAIL, Target
from torch import Tensor

from pykeen_mixed.data.answers import AnswerIndex
from pykeen_mixed.data.graph import Graph
from pykeen_mixed.data.indexing import contains
from pykeen_mixed.data.splitting import SPLITS
from pykeen_mixed.errors import InputError
from pykeen_mixed.evaluation.ranks import TILES
from pykeen_mixed.models.scorer import as_queries, require_finite, scorer_of
from pykeen_mixed.scoring.base import Prepared

SIDES: dict[int, Target] = {0: LABEL_HEAD, 2: LABEL_TAIL}
"""PyKEEN's name for each column of entities."""
_SCORES = 2**23
"""Scores held at once."""


class Ranker:
    """A model and the known triples. Ids are plain, without inverse relations, and tensors are on its device."""

    def __init__(self, model: Model, graph: Graph) -> None:
        self.model, self.graph, self.device = model.eval(), graph, model.device
        self.scorer = scorer_of(model)
        self._candidates: dict[Target, list[Prepared]] = {}
        # A model without a three-part score may broadcast its vectors against every query.
        width = 1 if self.scorer else max(1, model.num_parameters // model.num_entities // 8)
        self.batch_size = max(1, min(1024, _SCORES // (width * model.num_entities)))

    def tensor(self, ids: np.ndarray) -> Tensor:
        """Ids on the model's device."""
        return torch.tensor(ids, device=self.device)

    def _index(self, triples: np.ndarray) -> dict[int, AnswerIndex]:
        return {column: AnswerIndex(self.tensor(triples), column) for column in SIDES}

    @cached_property
    def known(self) -> dict[int, AnswerIndex]:
        """For each column of entities, the answers in any split."""
        return self._index(np.concatenate([getattr(self.graph, split) for split in SPLITS]))

    @cached_property
    def trained(self) -> dict[int, AnswerIndex]:
        """For each column of entities, the answers in the training split."""
        return self._index(self.graph.train)

    @cached_property
    def has_loops(self) -> np.ndarray:
        """Marks the relations that join an entity to itself in training."""
        train = self.graph.train
        return np.bincount(train[train[:, 0] == train[:, 2], 1], minlength=len(self.graph.relations)) > 0

    @cached_property
    def _split_keys(self) -> list[np.ndarray]:
        return [np.sort(self.graph.keys(getattr(self.graph, split))) for split in SPLITS]

    def splits(self, triples: np.ndarray) -> np.ndarray:
        """The first split that holds each triple, or an empty string."""
        keys = self.graph.keys(triples)
        return np.select([contains(split, keys) for split in self._split_keys], SPLITS, "").astype(object)

    @torch.inference_mode()
    def scores(self, triples: Tensor, column: int) -> Tensor:
        """Scores ``(b, n)`` of every entity in one column of triples ``(b, 3)``, as ``model.predict`` gives them."""
        model, scorer = self.model, self.scorer
        if model.training:
            model.eval()
        side, known, relations = as_queries(model, triples, SIDES[column])
        if scorer is None or model.predict_with_sigmoid or (form := scorer.score.form(side)) is None:
            return require_finite(model.predict(triples.clone(), target=SIDES[column]), model)
        if side not in self._candidates:
            tiles = torch.arange(model.num_entities, device=self.device).split(
                TILES.get(self.device.type, TILES["cuda"])[1]
            )
            self._candidates[side] = [form.candidates(scorer.entities(ids.unsqueeze(0))) for ids in tiles]
        known, relations = known.unsqueeze(1), relations.unsqueeze(1)
        queries = form.queries(scorer.entities(known), scorer.relations(relations))
        scores = torch.cat([form.pair(queries, tile) for tile in self._candidates[side]], dim=1)
        if (bias := scorer.loop_bias(relations)) is not None:
            scores.scatter_add_(1, known, bias)
        every = torch.arange(model.num_entities, device=self.device).unsqueeze(0)
        return require_finite(scorer.add_vacancies(scores, side, known, relations, every), model)

    @torch.inference_mode()
    def triple_scores(self, triples: Tensor) -> Tensor:
        """The scores ``(m,)`` of triples, each as an answer for its tail."""
        parts = [self.model.predict_hrt(part.clone())[:, 0] for part in triples.split(1024) if len(part)]
        return require_finite(torch.cat(parts), self.model) if parts else torch.empty(0)

    @torch.inference_mode()
    def shares(self, triples: Tensor, column: int) -> dict[str, Tensor]:
        """The summands ``(m,)`` of the scores of triples, each as an answer for this column."""
        if self.scorer is None or self.model.predict_with_sigmoid:
            raise InputError(f"the score of this {type(self.model).__name__} is no sum of components; leave out shares")
        side, known, relations = as_queries(self.model, triples, SIDES[column])
        ends = (known, triples[:, column]) if side == LABEL_TAIL else (triples[:, column], known)
        parts = [self.scorer.shares(part) for part in torch.stack([ends[0], relations, ends[1]], dim=1).split(4096)]
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
