"""Teaching the networks from triples that the model never saw, and deciding whether they help."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from pykeen.models import Model
from torch import Tensor

from pykeen_mixed.evidence.adjacency import Adjacency
from pykeen_mixed.evidence.features import Evidence, Reach
from pykeen_mixed.evidence.rules import mine
from pykeen_mixed.graph.edges import EdgeIndex
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.graph.leaks import pair_keys
from pykeen_mixed.memory import Chunks, is_out_of_memory
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.ranking.ranker import Ranker, column_blocks
from pykeen_mixed.reranking.listing import inputs, list_candidates, unit_vectors
from pykeen_mixed.reranking.network import Committee, Examples
from pykeen_mixed.reranking.reranker import Reranker, Reranking
from pykeen_mixed.team import team

logger = logging.getLogger(__name__)

FEWEST = 20
"""Held-out queries below which the stage is not tried."""
_MOST_QUERIES, _MOST_SCORES, _ENOUGH, _STEPS = 24_000, 2 * 10**9, 1000, 2000
_QUICK = 2, 7
"""What a quick run divides the queries and the steps by."""
_SURE, _LIKELY = 2.5, 1.64
"""Standard errors. The stage stays if it likely raises the MRR, or surely lifts ranks and likely keeps the MRR."""


def _merits(size: int, rows: Tensor, ranks: Tensor) -> Tensor:
    """For each query, the sum of its reciprocal ranks and that of their logarithms."""
    return torch.zeros(size, 2).index_add(0, rows, torch.stack([1 / ranks, -ranks.log()], dim=1))


def _ranks(scores: Tensor, rows: Tensor, own: Tensor) -> Tensor:
    """Of scores ``(m,)`` among those of their rows, with ties at their mean rank."""
    ranks = torch.ones(len(rows))
    for i, y, total in zip(rows.split(16), own.unsqueeze(1).split(16), ranks.split(16), strict=True):
        for block in column_blocks(scores):
            total += ((x := block[i]) > y).sum(dim=1) + (x == y).sum(dim=1) / 2
    return ranks


@torch.inference_mode()
def _examples(
    ranker: Ranker, facts: Facts, whole: Facts, evidence: Evidence, held_out: EdgeIndex, queries: Tensor
) -> list[Tensor]:
    """The fields of :class:`Examples`, and the merits of the model's own ranks and of those outside the list."""
    candidates, families, scores, _ = list_candidates(ranker, facts.trained, evidence, queries)
    rows, answers = (x.cpu() for x in held_out.answers(queries))
    is_listed, is_answer, own = candidates >= 0, torch.zeros_like(scores, dtype=torch.bool), scores[rows, answers]
    is_answer[rows, answers], scores[rows, answers] = True, -torch.inf
    is_answer = is_answer.gather(1, candidates.clamp_min(0)) & is_listed
    scores[tuple(x.cpu() for x in whole.twins(queries))] = -torch.inf  # the split makes them wrong, not the graph
    is_listed &= is_answer | (scores.gather(1, candidates.clamp_min(0)) > -torch.inf)
    before, is_outside = _ranks(scores, rows, own), (candidates[rows] != answers.unsqueeze(1)).all(dim=1)
    places = is_listed.nonzero(as_tuple=True)
    scores[places[0], candidates[places]] = -torch.inf
    missed = rows[is_outside]
    behind = _ranks(scores, missed, own[is_outside]) + (is_listed & ~is_answer).sum(dim=1)[missed]
    outside = torch.bincount(missed, minlength=len(queries)).float()
    merits = _merits(len(queries), rows, before), _merits(len(queries), missed, behind)
    return [inputs(families).half(), queries.cpu(), is_listed, is_answer, outside, *merits]


def _all_examples(describe: Callable[[Tensor], list[Tensor]], queries: Tensor, size: int) -> list[Tensor]:
    """Those of every query, of which each process of a team makes its share."""
    blank = describe(queries[:1])
    found, share = [x.new_zeros(len(queries), *x.shape[1:]) for x in blank], team().share(len(queries))

    def fill(part: slice) -> None:
        for whole, x in zip(found, describe(queries[part]), strict=True):
            whole[part] = x

    list(Chunks(size).map(fill, share.stop, share.start))
    for whole in found:
        team().merge(whole)
    return found


def _committee(examples: Examples, num_kinds: int, seed: int, steps: int) -> Committee:
    """Standardises the examples in place, and learns from them."""
    generator = torch.Generator().manual_seed(seed)
    committee = Committee(examples.inputs.shape[-1], num_kinds, generator)
    step = max(1, len(examples.inputs) // 1000)
    sample = examples.inputs[::step][examples.is_listed[::step], 2:].float()
    committee.mean[2:], committee.spread[2:] = sample.mean(dim=0), sample.std(dim=0, correction=0) + 0.05
    for part in examples.inputs.split(256):
        part.copy_(committee.standardised(part))
    if team().leads:
        committee.learn(examples, generator, steps)
    for weight in committee.requires_grad_(False).parameters():
        team().merge(weight if team().leads else weight.zero_())
    return committee


def _listed_merits(committee: Committee, examples: Examples) -> Tensor:
    """The merits of the answers in each list, from the network that did not learn from it."""
    sums = []
    for x, queries, is_listed, is_answer, _ in zip(*(x.split(256) for x in examples), strict=True):
        logits, (rows, places) = committee(x.float(), queries, is_listed, True)[:, :-1], is_answer.nonzero().T
        ranks = _ranks(logits.masked_fill(is_answer, -torch.inf), rows, logits[rows, places])
        sums.append(_merits(len(x), rows, ranks))
    return torch.cat(sums)


def _with_lent_twins(graph: Graph, seed: int) -> Graph:
    """Our split keeps a triple with its twins, but a fact that is really missing often has one in the graph.

    So that the networks learn what a twin is worth, half of such groups lend all triples but one to the evidence.
    """
    rng = np.random.default_rng(seed)
    valid = rng.permutation(graph.valid)
    _, firsts, group = np.unique(pair_keys(valid, len(graph.entities)), return_index=True, return_inverse=True)
    is_lent = (rng.random(len(firsts)) < 0.5)[group] & (firsts[group] != np.arange(len(valid)))
    return replace(graph, train=np.concatenate([graph.train, valid[is_lent]]), valid=valid[~is_lent])


def fit_reranker(
    model: Model, facts: Facts, seed: int = 0, quick: bool = False
) -> tuple[Reranker | None, dict[str, Any]]:
    """The stage for a model and its graph, or ``None`` if validation cannot show that it helps; and its figures.

    It reads the training and validation splits, and never the test split. Short of memory, it learns from less.
    """
    fewer, shorter = _QUICK if quick else (1, 1)
    most = min(_MOST_QUERIES, max(_ENOUGH, _MOST_SCORES // len(facts.graph.entities))) // fewer
    while most >= _ENOUGH // 4:
        try:
            return _fit(model, facts, seed, most, _STEPS // shorter)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error) or team().size > 1:
                raise
            most = min(most, 2 * len(facts.graph.valid)) // 4
    logger.warning("Memory is too short for re-ranking, so the vectors' order stands.")
    return None, {"used": False, "queries": 0}


def _fit(model: Model, facts: Facts, seed: int, most: int, steps: int) -> tuple[Reranker | None, dict[str, Any]]:
    start, whole = time.perf_counter(), facts
    facts = Facts(_with_lent_twins(facts.graph, seed), facts.device) if "valid" in facts.graph.carved else facts
    graph = facts.graph
    held_out = facts.index(graph.valid[~facts.trained.contains(facts.edges(graph.valid)).cpu().numpy()])
    queries = held_out.groups()[0][:, :2]
    if len(queries) < FEWEST:
        return None, {"used": False, "queries": len(queries)}
    order = torch.randperm(len(queries), generator=torch.Generator().manual_seed(seed))
    queries = queries[order[:most].to(facts.device)]
    queries = queries[queries[:, 1].argsort(stable=True)]
    logger.info("Learning to re-rank from %s validation queries.", f"{len(queries):,}")
    adjacency = Adjacency.of(facts.trained)
    reach = Reach.of(adjacency)
    rules = mine(adjacency if facts is whole else Adjacency.of(whole.trained), reach.length, reach.budget)
    evidence = Evidence(adjacency, facts.habits, reach, rules, unit_vectors(model))
    describe = partial(_examples, ranker := Ranker(model, keeps=True), facts, whole, evidence, held_out)
    *fields, before, behind = _all_examples(describe, queries, min(512, ranker.chunks.size))
    committee = _committee(examples := Examples(*fields), adjacency.num_kinds, seed, steps)
    after = behind + _listed_merits(committee, examples)
    # A query that a lent twin gives away does not count.
    lent = graph.train[len(whole.graph.train) :]
    eased = graph.valid[np.isin(pair_keys(graph.valid, len(graph.entities)), pair_keys(lent, len(graph.entities)))]
    fair = (facts.index(eased).ranges(queries)[1] == 0).cpu()
    before, after, listed = before[fair], after[fair], examples.is_answer[fair].sum().item()
    answers, gains = max(1, listed + examples.outside[fair].sum().item()), after - before
    in_mrr, in_ranks = (gains.mean(dim=0) / gains.std(dim=0) * len(gains) ** 0.5).tolist()
    figures = {
        "used": in_mrr > _LIKELY or (in_ranks > _SURE and in_mrr > -_LIKELY),
        "queries": len(queries),
        "validation_mrr": after[:, 0].sum().item() / answers,
        "validation_mrr_before": before[:, 0].sum().item() / answers,
        "listed": listed / answers,
        **reach._asdict(),
        "rules": len(evidence.rules.keys),
        "seconds": time.perf_counter() - start,
    }
    if not figures["used"]:
        return None, figures
    # Triples held out from a few chosen relations say nothing of the others.
    is_seen = torch.bincount(examples.queries[:, 1], minlength=adjacency.num_kinds) > 0
    covered = is_seen | bool(facts.habits.edges[is_seen.numpy()].sum() > 0.8 * facts.habits.edges.sum())
    reranker = Reranker(model, whole, Reranking(reach, evidence.rules, committee, covered))
    reranker.vectors = ranker
    if not len(lent):
        reranker.evidence = evidence
    return reranker, figures
