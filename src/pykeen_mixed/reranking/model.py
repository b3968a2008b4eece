"""The re-ranker as a PyKEEN model."""

from typing import Any

import torch
from pykeen.models import Model
from pykeen.triples import KGInfo
from pykeen.utils import NoRandomSeedNecessary
from torch import Tensor

from pykeen_mixed.adapters.modules import Derived
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.reranking.reranker import Reranker


class RerankedModel(Derived):
    """A trained model whose best candidates are ordered again. It predicts and is evaluated, and does not train.

    It has no inverse relations, and follows its model to another device but not through further training.
    """

    scorer = None

    def __init__(self, reranker: Reranker) -> None:
        self.reranker, model = reranker, reranker.model
        sizes = KGInfo(model.num_entities, model.num_real_relations, create_inverse_triples=False)
        super().__init__(triples_factory=sizes, random_seed=NoRandomSeedNecessary)  # type: ignore[arg-type]
        self.model: Model = model

    def _here(self) -> Reranker:
        if self.reranker.device != self.device:
            self.reranker = Reranker(self.model, Facts(self.reranker.facts.graph, self.device), self.reranker.learned)
        return self.reranker

    def _scores(self, entities: Tensor, kinds: Tensor, ids: Tensor | None) -> Tensor:
        scores = self._here().scores(torch.stack([entities, kinds], dim=1))
        return scores.clone() if ids is None else scores.gather(1, ids.to(scores.device).expand(len(scores), -1))

    def score_t(self, hr_batch: Tensor, *, tails: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._scores(hr_batch[:, 0], 2 * hr_batch[:, 1], tails)

    def score_h(self, rt_batch: Tensor, *, heads: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._scores(rt_batch[:, 1], 2 * rt_batch[:, 0] + 1, heads)

    def score_hrt(self, hrt_batch: Tensor, **kwargs: Any) -> Tensor:
        return self._here().triple_scores(hrt_batch).clone().unsqueeze(1)

    def score_r(self, ht_batch: Tensor, *, relations: Tensor | None = None, **kwargs: Any) -> Tensor:
        ids = torch.arange(self.num_relations) if relations is None else relations
        columns = torch.broadcast_tensors(ht_batch[:, :1], ids.to(self.device), ht_batch[:, 1:])
        return self.score_hrt(torch.stack(columns, dim=-1).flatten(0, 1)).view(len(ht_batch), -1)
