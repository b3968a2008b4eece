"""Filtered ranks of true answers, in a fixed working budget."""

import logging
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from pykeen.constants import TARGET_TO_INDEX
from pykeen.evaluation.ranks import Ranks
from pykeen.models import Model
from pykeen.typing import InductiveMode, Target
from torch import Tensor

from pykeen_mixed.data.answers import AnswerIndex
from pykeen_mixed.errors import NonFiniteError
from pykeen_mixed.memory import is_out_of_memory
from pykeen_mixed.models.scorer import Scorer, as_queries, require_finite, scorer_of
from pykeen_mixed.scoring.base import Form, Prepared
from pykeen_mixed.team import team

logger = logging.getLogger(__name__)

TILES = {"cpu": (256, 2048), "cuda": (2048, 16384)}
"""Queries and candidates scored at once: on a CPU the tile stays in its caches."""
_LANES = 64
_QUERIES = 16384
"""Queries prepared at once. Candidates are prepared once for each such block."""
_OWN_BUDGET = 2**26
"""Numbers that a model's own ``predict`` may need for one batch, if it broadcasts."""


class _Sizes(NamedTuple):
    block: int
    rows: int
    columns: int

    def halved(self) -> "_Sizes":
        columns = max(1, self.columns // _LANES // 2) * _LANES
        return _Sizes(max(1, self.block // 2), max(1, min(self.rows // 2, columns)), columns)


@torch.inference_mode()
def filtered_ranks(
    model: Model,
    triples: Tensor,
    target: Target,
    known: AnswerIndex | None,
    *,
    candidates: Tensor | None = None,
    batch_size: int | None = None,
    slice_size: int | None = None,
    mode: InductiveMode | None = None,
    progress: Callable[[int], object] = lambda _: None,
) -> Ranks:
    """Rank the ``target`` of each triple ``(b, 3)`` as PyKEEN's rank-based evaluator does.

    The processes of a team divide the queries, and each gets all ranks. When memory runs out, the sizes are halved.

    :param known: the answers to leave out, for the column of ``target``.
    :param candidates: ids ``(n,)`` to rank among, instead of all entities.
    :param batch_size: queries scored at once.
    :param slice_size: the most candidates scored at once; tiles round it up to a multiple of 64.
    :param progress: called with the number of queries just finished.
    """
    model.eval()
    scorer = scorer_of(model)
    rows, columns = TILES.get(triples.device.type, TILES["cuda"])
    rows, columns = min(batch_size or rows, columns), slice_size or columns
    tiled = candidates is None and mode is None and not model.predict_with_sigmoid
    form = scorer.score.form(as_queries(model, triples, target)[0]) if scorer and tiled else None
    order = triples[:, 1].argsort(stable=True)  # a score without a head form prepares candidates per relation
    if scorer and form and model.num_entities > TILES["cpu"][1] // 4:
        columns = _tile_width(model.num_entities, columns)
        sizes = _Sizes(_QUERIES, min(rows, columns), columns)

        def count(block: Tensor, sizes: _Sizes) -> Tensor:
            return _count_in_tiles(model, scorer, form, block, target, known, sizes.rows, sizes.columns)
    else:
        width = 16 if hasattr(model, "scorer") else max(1, model.num_parameters // model.num_entities)
        rows = batch_size or max(1, _OWN_BUDGET // (width * model.num_entities))
        sizes = _Sizes(rows, rows, _LANES)

        def count(block: Tensor, sizes: _Sizes) -> Tensor:
            scores = require_finite(model.predict(block, target=target, slice_size=slice_size, mode=mode), model)
            return _count_in_rows(scores, block, target, known, candidates)

    higher, not_lower, options = _count_all(count, triples[order], sizes, progress)[:, order.argsort()]
    realistic = (higher + 1 + not_lower).float() * 0.5
    return Ranks(optimistic=higher + 1, realistic=realistic, pessimistic=not_lower, number_of_options=options)


def _count_all(
    count: Callable[[Tensor, _Sizes], Tensor], triples: Tensor, sizes: _Sizes, progress: Callable[[int], object]
) -> Tensor:
    """The counts ``(3, b)``. A process takes whole tiles, so that every score is rounded as in a single process."""
    share = team().share(math.ceil(len(triples) / sizes.rows))
    start, stop = share.start * sizes.rows, min(len(triples), share.stop * sizes.rows)
    counts, failure = torch.zeros(3, len(triples), dtype=torch.long, device=triples.device), ""
    while start < stop:
        block = triples[start : min(stop, start + sizes.block)]
        try:
            counts[:, start : start + len(block)] = count(block, sizes)
        except NonFiniteError as error:  # the other processes have to stop too
            failure = str(error)
            break
        except (MemoryError, RuntimeError) as error:
            sizes = sizes._replace(block=len(block))
            if sizes.halved() == sizes or not is_out_of_memory(error):
                raise
            sizes = sizes.halved()
            logger.warning("Memory ran out; ranking %d queries at a time.", min(sizes.block, sizes.rows))
            continue
        start += len(block)
        progress(len(block))
    if failure := team().first_of(failure):
        raise NonFiniteError(failure)
    return team().add_up(counts)


def _rivals(known: AnswerIndex | None, triples: Tensor, answers: Tensor) -> tuple[Tensor, Tensor]:
    """The row and the entity of each known answer other than the one being ranked."""
    if known is None:
        return answers[:0], answers[:0]
    rows, entities = known.pairs(triples)
    other = entities != answers[rows]
    return rows[other], entities[other]


def _count_in_rows(
    scores: Tensor, triples: Tensor, target: Target, known: AnswerIndex | None, candidates: Tensor | None
) -> Tensor:
    answers = triples[:, TARGET_TO_INDEX[target]]
    true = scores.gather(1, answers.unsqueeze(1))
    scores = scores.index_put(_rivals(known, triples, answers), scores.new_tensor(torch.nan))
    scores = scores if candidates is None else scores[:, candidates]
    return torch.stack([(scores > true).sum(dim=1), (scores >= true).sum(dim=1), (~scores.isnan()).sum(dim=1)])


def _tile_width(total: int, limit: int) -> int:
    """The width of two or more equal tiles that cover ``total`` candidates, rounded up to whole vector registers.

    Left-over columns would take the scalar sine, which rounds differently and so breaks ties.
    """
    return math.ceil(total / max(2, math.ceil(total / limit)) / _LANES) * _LANES


def _windows(total: int, size: int) -> Iterator[tuple[int, int]]:
    """The start of windows of one size that cover a range, and how much of each repeats the one before."""
    for start in range(0, total, size):
        yield min(start, total - size), max(0, start + size - total)


def _count_in_tiles(
    model: Model,
    scorer: Scorer,
    form: Form,
    triples: Tensor,
    target: Target,
    known: AnswerIndex | None,
    rows: int,
    columns: int,
) -> Tensor:
    side, entities, relations = as_queries(model, triples, target)
    answers = triples[:, TARGET_TO_INDEX[target]]
    own, relations = entities.unsqueeze(1).split(rows), relations.unsqueeze(1).split(rows)
    queries = [form.queries(scorer.entities(x), scorer.relations(r)) for x, r in zip(own, relations, strict=True)]
    biases = [scorer.loop_bias(r) for r in relations]

    def prepare(ids: Tensor) -> Prepared:
        return form.candidates(scorer.entities(ids.unsqueeze(0)))

    # A tie is exact only if both scores come from products of one shape, so the true ones get a full tile too.
    true = []
    for index, ids in enumerate(answers.split(rows)):
        scores = form.pair(queries[index], prepare(torch.nn.functional.pad(ids, (0, columns - len(ids)))))
        scores = scores.diagonal().unsqueeze(1).clone()
        true.append(scorer.add_biases(scores, side, own[index], relations[index], ids.unsqueeze(1)))

    def by_tile(row: Tensor, entity: Tensor) -> list[Tensor]:
        tile, order = (entity // columns * len(queries) + row // rows).sort()
        sizes = torch.bincount(tile, minlength=-(-model.num_entities // columns) * len(queries))
        start = (entity // columns * columns).clamp_max(model.num_entities - columns)
        return list((row % rows * columns + entity - start)[order].split(sizes.tolist()))

    every = torch.arange(len(triples), device=triples.device)
    rival_rows, rival_entities = _rivals(known, triples, answers)
    left_out = iter(by_tile(torch.cat([rival_rows, every]), torch.cat([rival_entities, answers])))
    loops = iter(by_tile(every, entities))
    counts = torch.zeros(3, len(triples), dtype=torch.long, device=triples.device)
    check = true[0].new_zeros(())
    for start, repeated in _windows(model.num_entities, columns):
        candidates = prepare(ids := torch.arange(start, start + columns, device=triples.device))
        blocks = zip(queries, own, relations, biases, true, counts.split(rows, dim=1), strict=True)
        for query, entity, relation, bias, threshold, count in blocks:
            scores, places = form.pair(query, candidates).contiguous(), next(loops)
            if bias is not None:
                scores.view(-1).index_add_(0, places, bias[places // columns, 0])
            scores = scorer.add_vacancies(scores, side, entity, relation, ids.unsqueeze(0)).contiguous()
            check += (torch.stack(scores.aminmax()) * 0).sum()  # NaN from then on if any score is not finite
            scores.view(-1).index_fill_(0, next(left_out), -torch.inf)
            scores = scores[:, repeated:]
            # Sums of floats are far quicker than sums of booleans, and exact for a tile's width.
            flags = torch.empty_like(scores)
            count[0] += torch.gt(scores, threshold, out=flags).sum(dim=1).long()
            count[1] += torch.ge(scores, threshold, out=flags).sum(dim=1).long()
    require_finite(check, model)
    counts[1] += 1
    counts[2] = model.num_entities - torch.bincount(rival_rows, minlength=len(triples))
    return counts
