"""Filtered ranks of true answers, in a fixed working budget."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import torch
from pykeen.constants import TARGET_TO_INDEX
from pykeen.evaluation.ranks import Ranks
from pykeen.typing import LABEL_HEAD, LABEL_TAIL, Target
from torch import Tensor

from pykeen_mixed.errors import NonFiniteError
from pykeen_mixed.graph.edges import EdgeIndex, as_edges
from pykeen_mixed.memory import Chunks
from pykeen_mixed.ranking.ranker import Ranker, column_blocks
from pykeen_mixed.team import team

SIDES: tuple[Target, ...] = (LABEL_HEAD, LABEL_TAIL)
_QUERIES = 16384
"""Queries prepared at once. Candidates are prepared once for each such block."""


@torch.inference_mode()
def rank_split(
    ranker: Ranker,
    triples: Tensor,
    known: EdgeIndex | None,
    sides: Iterable[Target] = SIDES,
    *,
    candidates: Tensor | None = None,
    progress: Callable[[int], object] = lambda _: None,
) -> dict[Target, Ranks]:
    """Rank each side of triples ``(m, 3)`` as PyKEEN's rank-based evaluator does.

    The processes of a team divide the queries, and each gets all ranks.

    :param known: the answers to leave out. It must hold the triples themselves.
    :param candidates: ids ``(n,)`` to rank among, instead of all entities. They must include the answers.
    :param progress: called with the number of answers just ranked.
    """
    barred = None
    if candidates is not None:
        barred = torch.ones(ranker.num_entities, dtype=torch.bool, device=ranker.device).index_fill(0, candidates, 0)
    ranks = {}
    for side in sides:
        edges = as_edges(triples.to(ranker.device), TARGET_TO_INDEX[side])
        # By kind, since a score without a head form prepares the candidates for each relation.
        keys, order = (edges[:, 1] * ranker.num_entities + edges[:, 0]).sort(stable=True)
        sizes = torch.ones_like(keys) if known is None else keys.unique_consecutive(return_counts=True)[1]
        counts = _count_all(ranker, edges[order], sizes, known, barred, progress)
        higher, not_lower, rivals = counts[:, order.argsort()]
        ranks[side] = Ranks(higher + 1, (higher + not_lower + 2).float() * 0.5, not_lower + 1, rivals + 1)
    return ranks


def reciprocal_ranks(ranks: dict[Target, Ranks]) -> Tensor:
    """``(sides, m)``, with ties at their mean rank."""
    return torch.stack([x.realistic for x in ranks.values()]).double().reciprocal()


def _count_all(
    ranker: Ranker,
    edges: Tensor,
    sizes: Tensor,
    known: EdgeIndex | None,
    barred: Tensor | None,
    progress: Callable[[int], object],
) -> Tensor:
    """The counts ``(3, m)`` of edges in groups with one query each. Every query is scored once."""
    bounds = [0, *sizes.cumsum(0).tolist()]
    is_tiled = ranker.form(edges) is not None
    chunks, unit = (Chunks(_QUERIES), ranker.rows) if is_tiled else (ranker.chunks, ranker.chunks.size)
    # A process takes whole tiles, so that every score is rounded as in a single process.
    share = team().share(math.ceil(len(sizes) / unit))
    counts, failure = edges.new_zeros(3, len(edges)), ""

    def count(part: slice) -> int:
        own = slice(bounds[part.start], bounds[part.stop])
        counts[:, own] = _count(ranker, edges[own], sizes[part], known, barred)
        return own.stop - own.start

    try:
        for done in chunks.map(count, min(len(sizes), share.stop * unit), share.start * unit):
            progress(done)
    except NonFiniteError as error:  # the other processes have to stop too
        failure = str(error)
    if failure := team().first_of(failure):
        raise NonFiniteError(failure)
    return team().add_up(counts)


def _count(ranker: Ranker, edges: Tensor, sizes: Tensor, known: EdgeIndex | None, barred: Tensor | None) -> Tensor:
    """How many rivals score higher than each answer, how many no lower, and how many there are."""
    owners, answers, ends = torch.repeat_interleave(sizes), edges[:, 2], sizes.cumsum(0)
    queries, bounds = edges[ends - sizes, :2], [0, *ends.tolist()]
    form, total = ranker.form(queries), ranker.num_entities
    height, width = (len(queries), total) if form is None else (ranker.rows, ranker.columns)
    rows, hidden = (owners, answers) if known is None else known.answers(queries)
    if barred is not None:
        rows, hidden = rows[~barred[hidden]], hidden[~barred[hidden]]
    counts = edges.new_zeros(3, len(edges))
    counts[2] = (total if barred is None else (~barred).sum()) - torch.bincount(rows, minlength=len(queries))[owners]
    per_column = math.ceil(len(queries) / height)
    tiles, order = (hidden // width * per_column + rows // height).sort()
    split = partial(
        torch.split,
        split_size_or_sections=torch.bincount(tiles, minlength=math.ceil(total / width) * per_column).tolist(),
    )
    left_out = zip(split(rows[order] % height), split(hidden[order] % width), strict=True)
    true: dict[int, Tensor] = {}
    for tile, places in zip(ranker.tiles(queries), left_out, strict=True):
        own, scores = slice(bounds[tile.rows.start], bounds[tile.rows.stop]), tile.scores
        asked = owners[own] - tile.rows.start
        if form is None:
            true[own.start] = scores[asked, answers[own]]
        elif own.start not in true:
            true[own.start] = ranker.answer_scores(form, queries[tile.rows], asked, answers[own])
        scores[places] = -torch.inf
        if barred is not None:
            scores.masked_fill_(barred[tile.columns], -torch.inf)
        parts = asked.split(height), true[own.start].unsqueeze(1).split(height), counts[:2, own].split(height, dim=1)
        for picked, threshold, count in zip(*parts, strict=True):
            for block in column_blocks(scores):
                rivals = block if len(asked) == len(scores) else block.index_select(0, picked)
                # Sums of floats are far quicker than sums of booleans, and exact for a block's width.
                flags = rivals.new_empty(rivals.shape)
                count[0] += torch.gt(rivals, threshold, out=flags).sum(dim=1).long()
                count[1] += torch.ge(rivals, threshold, out=flags).sum(dim=1).long()
    return counts
