"""Scores of queries against all entities. The evaluator, the stopper, prediction and the reports all get them here."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from pykeen.models import Model
from pykeen.typing import LABEL_HEAD, LABEL_TAIL, InductiveMode, Target
from torch import Tensor
from torch.nn.functional import embedding

from pykeen_mixed.adapters.modules import entity_count
from pykeen_mixed.errors import InputError
from pykeen_mixed.memory import Chunks
from pykeen_mixed.models.scorer import relation_ids, require_finite, scorer_of
from pykeen_mixed.scoring.base import Form, Prepared, nested
from pykeen_mixed.scoring.matmul import inner

_TILES = {"cpu": (256, 2048), "cuda": (2048, 16384)}
"""Queries and candidates scored at once. On a CPU the tile stays in its caches."""
_LANES = 64
_TILED_FROM = 512
"""Entities. Fewer go through the model's own ``predict``."""
_SCORES = 2**23
"""The most that :meth:`Ranker.scores` should be asked for at once."""
_BLOCK = 2**16
"""Columns of whole rows that are worked on at once. A copy of millions would wait for fresh memory."""


def column_blocks(scores: Tensor) -> tuple[Tensor, ...]:
    """Views of rows of scores, side by side."""
    return scores.split(_BLOCK, dim=1)


def log_totals(scores: Tensor) -> Tensor:
    """The log-sum-exp ``(b, 1)`` of each row."""
    return torch.stack([x.logsumexp(dim=1, keepdim=True) for x in column_blocks(scores)]).logsumexp(dim=0)


class Tile(NamedTuple):
    """The scores of some queries for a range of entities."""

    rows: slice
    columns: slice
    scores: Tensor


def _tile_width(total: int, limit: int) -> int:
    """The width of two or more equal tiles that cover ``total`` candidates, rounded up to whole vector registers.

    Left-over columns would take the scalar sine, which rounds differently and so breaks ties.
    """
    return math.ceil(total / max(2, math.ceil(total / limit)) / _LANES) * _LANES


class Ranker:
    """Scores queries ``(b, 2)`` as :mod:`pykeen_mixed.graph.edges` defines them, on the model's device.

    :param rows: queries in a tile.
    :param columns: the most entities in a tile, rounded up to a multiple of 64.
    :param keeps: prepare the entities only once. The ranker then does not follow changes to the model.
    """

    def __init__(
        self,
        model: Model,
        rows: int | None = None,
        columns: int | None = None,
        mode: InductiveMode | None = None,
        keeps: bool = False,
    ) -> None:
        self.model, self.device, self.mode, self.slice_size = model.eval(), model.device, mode, columns
        self.scorer = None if mode is not None or model.predict_with_sigmoid else scorer_of(model)
        self.num_entities = entity_count(model, mode)
        tile = _TILES.get(self.device.type, _TILES["cuda"])
        self.columns = _tile_width(self.num_entities, columns or tile[1])
        self.rows = min(rows or tile[0], self.columns)
        # A model of PyKEEN's broadcasts its vectors against every query, unless it is scored in tiles.
        is_lean = hasattr(model, "scorer") or (self.scorer is not None and self.num_entities > _TILED_FROM)
        width = 1 if is_lean else max(1, model.num_parameters // self.num_entities // 8)
        self.chunks = Chunks(rows or max(32 if is_lean else 1, min(1024, _SCORES // (width * self.num_entities))))
        """For work on whole rows of scores."""
        self._kept: dict[Target, Prepared] | None = {} if keeps else None

    def _side(self, queries: Tensor) -> Target:
        return LABEL_HEAD if not self.model.use_inverse_triples and queries[0, 1] % 2 else LABEL_TAIL

    def form(self, queries: Tensor) -> Form | None:
        """How queries for one side are scored in tiles; ``None`` if they go through the model's own ``predict``."""
        if self.scorer is None or self.num_entities <= _TILED_FROM:
            return None
        return self.scorer.score.form(self._side(queries))

    def _prepared(self, form: Form, queries: Tensor) -> tuple[Tensor, Tensor, Prepared]:
        assert self.scorer is not None
        known, relations = queries[:, :1], relation_ids(self.model, queries[:, 1:2])
        return known, relations, form.queries(self.scorer.entities(known), self.scorer.relations(relations))

    def _candidates(self, form: Form, side: Target, ids: Tensor, columns: slice | None = None) -> Prepared:
        assert self.scorer is not None
        if self._kept is None or columns is None:
            return form.candidates(self.scorer.entities(ids.unsqueeze(0)))
        return Prepared(*nested(lambda x: x[:, columns], self._all_candidates(form, side)))

    def _all_candidates(self, form: Form, side: Target) -> Prepared:
        assert self._kept is not None
        if side not in self._kept:
            every = torch.arange(self.num_entities, device=self.device)
            parts = [self._candidates(form, side, part) for part in every.split(self.columns)]
            self._kept[side] = Prepared(*nested(lambda *x: torch.cat(x, dim=1), *parts))
        return self._kept[side]

    def tiles(self, queries: Tensor, width: int | None = None) -> Iterator[Tile]:
        """All scores of queries for one side, column by column. A score that is not finite raises at the end."""
        model, scorer, total, side = self.model, self.scorer, self.num_entities, self._side(queries)
        if model.training:
            model.eval()
        if scorer is None or (form := self.form(queries)) is None:
            triples = torch.stack([queries[:, 0], queries[:, 1] // 2, queries[:, 0]], dim=1)
            target = LABEL_HEAD if queries[0, 1] % 2 else LABEL_TAIL
            scores = model.predict(triples, target=target, slice_size=self.slice_size, mode=self.mode)
            yield Tile(slice(0, len(queries)), slice(0, total), require_finite(scores, model).clone())
            return
        width, check = width or self.columns, torch.zeros((), device=self.device)
        parts = [self._prepared(form, part) for part in queries.split(self.rows)]
        biases = [scorer.loop_bias(relations) for _, relations, _ in parts]
        for start in range(0, total, width):
            first = min(start, total - width)  # the last tile overlaps the one before, so that all have one shape
            ids = torch.arange(first, first + width, device=self.device)
            candidates = self._candidates(form, side, ids, slice(first, first + width))
            for number, ((known, relations, prepared), bias) in enumerate(zip(parts, biases, strict=True)):
                scores = form.pair(prepared, candidates).contiguous()
                if bias is not None:
                    places = (known - first).clamp(0, width - 1)
                    scores.scatter_add_(1, places, bias * (places == known - first))
                scores = scorer.add_vacancies(scores, side, known, relations, ids.unsqueeze(0))
                check = check + (torch.stack(scores.aminmax()) * 0).sum()  # NaN if any score is not finite
                rows = slice(number * self.rows, number * self.rows + len(known))
                yield Tile(rows, slice(start, first + width), scores[:, start - first :])
        require_finite(check, model)

    def answer_scores(self, form: Form, queries: Tensor, rows: Tensor, answers: Tensor) -> Tensor:
        """The scores of answers to some rows of one tile, to the bit, since they come from a product of its shape."""
        assert self.scorer is not None
        side, (known, relations, prepared), parts = self._side(queries), self._prepared(form, queries), []
        for own, ids in zip(rows.split(self.columns), answers.split(self.columns), strict=True):
            padded = torch.nn.functional.pad(ids, (0, self.columns - len(ids)))
            scores = form.pair(prepared, self._candidates(form, side, padded))
            parts.append(scores[own, torch.arange(len(ids), device=self.device)])
        return self.scorer.add_biases(torch.cat(parts), side, known[rows, 0], relations[rows, 0], answers)

    @torch.inference_mode()
    def scores(self, queries: Tensor) -> Tensor:
        """The scores ``(b, n)`` of all entities, as ``model.predict`` gives them."""
        result: Tensor | None = None
        for parity in (0, 1):
            if len(rows := (queries[:, 1] % 2 == parity).nonzero()[:, 0]):
                width = _tile_width(self.num_entities, self.columns * max(1, self.rows // len(rows)))
                for tile in self.tiles(queries[rows], width):
                    if result is None:
                        result = tile.scores.new_empty(len(queries), self.num_entities)
                    result[rows[tile.rows], tile.columns] = tile.scores
        assert result is not None
        return result

    def normalisers(self, scores: Tensor) -> Tensor:
        """What to take from rows of scores to make them log-probabilities, ``(b, 1)``."""
        return log_totals(scores)

    def by_query(self, edges: Tensor, read: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]) -> Tensor:
        """What ``read(scores, rows, answers, queries)`` gives for edges ``(m, 3)``. Each query is scored once."""
        keys, order = (edges[:, 1] * self.num_entities + edges[:, 0]).sort()
        _, query, sizes = keys.unique_consecutive(return_inverse=True, return_counts=True)
        bounds, ordered = [0, *sizes.cumsum(0).tolist()], edges[order]

        def scored(part: slice) -> Tensor:
            members = slice(bounds[part.start], bounds[part.stop])
            queries = ordered[bounds[part]]
            return read(self.scores(queries), query[members] - part.start, ordered[members, 2], queries)

        return torch.cat(list(self.chunks.map(scored, len(sizes))))[order.argsort()]

    @torch.inference_mode()
    def reverse_scores(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """For candidates ``(b, k)``, the score of the query's own entity as an answer to the opposite query.

        The model must have inverse triples.
        """
        scorer, known, relations = self.scorer, queries[:, :1], queries[:, 1:2] ^ 1
        form = None if scorer is None else scorer.score.form(LABEL_HEAD)
        if scorer is None or form is None:
            triples = torch.stack(torch.broadcast_tensors(candidates, relations, known), dim=-1).flatten(0, 1)
            return torch.cat([self.model.score_hrt(x) for x in triples.split(1024)]).view_as(candidates)
        prepared, (ids, places) = (
            form.queries(scorer.entities(known), scorer.relations(relations)),
            candidates.unique(return_inverse=True),
        )
        if self._kept is None or len(ids) <= self.columns:
            every = self._candidates(form, LABEL_HEAD, ids)
        else:
            every, places = self._all_candidates(form, LABEL_HEAD), candidates
        step, products = max(1, self.columns // 2 // candidates.shape[1]), []
        for start in range(0, len(queries), step):  # so that the gathered vectors stay in the cache
            rows = slice(start, start + step)
            products.append(
                nested(
                    lambda q, x, rows=rows: inner(q[rows], embedding(places[rows], x[0])),
                    prepared.vectors,
                    every.vectors,
                )
            )
        scalars = nested(lambda x: x[0][places], every.scalars)
        scores = form.combine(nested(lambda *x: torch.cat(x), *products), prepared.scalars, scalars)
        return scorer.add_biases(scores, LABEL_HEAD, known, relations, candidates)

    @torch.inference_mode()
    def triple_scores(self, triples: Tensor) -> Tensor:
        """The scores ``(m,)`` of triples, each as an answer for its tail."""
        parts = [self.model.predict_hrt(part.clone())[:, 0] for part in triples.split(1024) if len(part)]
        return require_finite(torch.cat(parts), self.model) if parts else torch.empty(0)

    @torch.inference_mode()
    def shares(self, edges: Tensor) -> dict[str, Tensor]:
        """The named summands ``(m,)`` of the scores of edges ``(m, 3)``."""
        if self.scorer is None:
            raise InputError(f"the score of this {type(self.model).__name__} is no sum of components; leave out shares")
        triples = torch.stack([edges[:, 0], relation_ids(self.model, edges[:, 1]), edges[:, 2]], dim=1)
        if not self.model.use_inverse_triples:
            triples = triples.where(edges[:, 1:2] % 2 == 0, triples.flip(1))
        parts = [self.scorer.shares(part) for part in triples.split(4096)]
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


class RowRanker(Ranker):
    """A ranker whose own :meth:`scores` gives whole rows, and so has no tiles."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.chunks = Chunks(min(self.chunks.size, 512))

    def form(self, queries: Tensor) -> None:
        return None

    def tiles(self, queries: Tensor, width: int | None = None) -> Iterator[Tile]:
        yield Tile(slice(0, len(queries)), slice(0, self.num_entities), self.scores(queries))
