"""The re-ranker for a result of PyKEEN's own pipeline."""

from dataclasses import replace
from typing import Any, TypeVar

from pykeen.datasets import get_dataset
from pykeen.pipeline import PipelineResult

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.datasets import from_factories
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.ranking.ranker import Ranker
from pykeen_mixed.ranking.ranks import SIDES, rank_split, reciprocal_ranks
from pykeen_mixed.ranking.uncertainty import summarised
from pykeen_mixed.reranking.fitting import fit_reranker
from pykeen_mixed.reranking.model import RerankedModel
from pykeen_mixed.runs.run import Run

Result = TypeVar("Result", bound=PipelineResult)


def rerank(result: Result, dataset: Any = None, *, validation: Any = None, testing: Any = None) -> Result:
    """Add the re-ranker to a pipeline result, and return that result.

    It gains ``reranked``, a PyKEEN model, and a ``summary`` with the test metrics of both; it can be saved and asked.
    PyKEEN's result keeps only its training triples, so pass the others unless its ``dataset`` was a name.

    :param dataset: the data set or its name.
    :param validation: instead, a factory of triples that the model did not train on. The re-ranker learns from these.
    :param testing: and a factory of triples to rank.
    """
    run = Run.of(result)
    graph = run.graph
    if validation is None and (dataset is not None or not len(graph.valid)):
        try:
            found = get_dataset(dataset=result.configuration.get("dataset") if dataset is None else dataset)
        except (KeyError, ValueError, TypeError):
            found = None
        if found is None or found.validation is None:
            raise InputError("the re-ranker learns from validation triples; pass dataset, or validation and testing")
        validation, testing = found.validation, found.testing if testing is None else testing
    if validation is not None:
        graph = from_factories(result.training, validation, testing)
    elif testing is not None:
        graph = replace(graph, test=from_factories(result.training, None, testing).test)
    facts = Facts(graph, result.model.device)
    reranker, figures = fit_reranker(result.model, facts, result.random_seed or 0)
    reranked = result.model if reranker is None else RerankedModel(reranker)
    summary = {name: x for name, x in run.summary.items() if name != "rerank_gain"} | {"reranker": figures}
    if len(graph.test):
        test, rankers = facts.tensor(graph.test), filter(None, (Ranker(result.model), reranker))
        ranks = [1 / reciprocal_ranks(rank_split(x, test, facts.known)).flatten().cpu().numpy() for x in rankers]
        summary |= summarised(result.model, facts, test, facts.known, SIDES, ranks) | {"test_triples": len(test)}
    learned, final = reranker.learned if reranker else None, run.final
    if final is not None:
        final = final._replace(reranking=learned and learned.recounted(Facts(graph.whole(), facts.device).trained))
    vars(result).update(
        reranked=reranked, reranking=learned, graph=graph, summary=summary, final=final, calibration=None
    )
    return result
