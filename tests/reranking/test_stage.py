import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.pipeline import pipeline as stock_pipeline

from pykeen_mixed import InputError, Predictor, load, load_graph, pipeline, rerank, save
from pykeen_mixed.graph.datasets import to_dataset
from pykeen_mixed.graph.habits import WRONG
from pykeen_mixed.reranking.reranker import Reranker
from pykeen_mixed.runs.run import Final

QUERIES = torch.tensor([[entity, kind] for entity in range(0, 660, 33) for kind in range(8)])


def stock_mrr(model, graph):
    test, *known = map(torch.tensor, (graph.test, graph.train, graph.valid))
    return RankBasedEvaluator().evaluate(model, test, 64, additional_filter_triples=known).get_metric("mrr")


def test_pykeens_evaluator_confirms_both_figures(result):
    summary = result.summary
    assert summary["mrr"] > summary["vectors"]["mrr"] + 0.2
    assert stock_mrr(result.reranked, result.graph) == pytest.approx(summary["mrr"], abs=1e-3)
    assert stock_mrr(result.model, result.graph) == pytest.approx(summary["vectors"]["mrr"], abs=1e-4)
    assert result.get_metric("mrr") == summary["vectors"]["mrr"]


@pytest.mark.cpu
def test_the_reranked_model_scores_alike_through_every_method(result):
    model, triples = result.reranked, torch.tensor(result.graph.test[:7])
    scores = model.predict_hrt(triples)
    torch.testing.assert_close(model.predict(triples, "tail").gather(1, triples[:, 2:]), scores, atol=1e-3, rtol=0)
    torch.testing.assert_close(model.predict(triples, "tail", ids=triples[:, 2:]), scores, atol=1e-3, rtol=0)
    torch.testing.assert_close(model.predict(triples, "relation").gather(1, triples[:, 1:2]), scores, atol=1e-3, rtol=0)


@pytest.mark.cpu
def test_no_test_triple_changes_a_score(settings, result):
    graph = settings["dataset"]
    other = pipeline(**settings | {"dataset": dataclasses.replace(graph, test=graph.test[:9, ::-1] * [1, 0, 1])})
    assert torch.equal(*(Predictor.of(x).reranker.scores(QUERIES) for x in (result, other)))


def test_the_validation_figure_comes_from_networks_that_did_not_learn_its_queries(result):
    run = Predictor.of(result)
    blind = dataclasses.replace(run, graph=dataclasses.replace(run.graph, test=run.graph.test[:0]))
    figure = result.summary["reranker"]["validation_mrr"]
    assert blind.evaluate(split="valid").overall["mrr"] == pytest.approx(figure, abs=0.01)


@pytest.mark.cpu
def test_known_answers_lead_and_the_wrong_kind_never_rises(result):
    run = Predictor.of(result)
    plain, scores = run.ranker.scores(QUERIES).clone(), run.reranker.scores(QUERIES).clone()
    known = run.facts.trained.answers(QUERIES)
    assert (scores[known] > 0).all() and (scores > 0).sum() == len(known[0])
    plain[known] = scores[known] = -torch.inf
    wrong = torch.tensor(run.facts.habits.roles(QUERIES[:, 1].numpy()) == WRONG)
    before, after = ((x.unsqueeze(1) >= x.unsqueeze(2)).sum(dim=2) for x in (plain, scores))
    assert wrong.any() and (after >= before)[wrong].all()


def test_a_planted_rule_is_found_and_explained(facts, result):
    run, trained = Predictor.of(result), set(map(tuple, result.graph.labelled(result.graph.train)))
    firms, seats = ({h: t for h, r, t in trained if r == name} for name in ("works_for", "seated_in"))
    held_out = result.graph.labelled(result.graph.test)
    cases = [(h, t) for h, r, t in held_out if r == "lives_in" and firms.get(h) in seats]
    assert len(cases) > 10
    for person, town in cases:
        found = run.explain(person, "lives_in", town)
        assert found["tail_rank"] == 1
        path = [[person, "works_for", firms[person]], [firms[person], "seated_in", town]]
        (reason,) = [x for x in found["reasons"] if x["edges"] == path]
        assert reason["text"].startswith("works_for, then seated_in: right in ")
        assert all(tuple(edge) in trained for x in found["reasons"] for edge in x["edges"])
    counted = [h for h, r, _ in trained if r == "lives_in" and firms.get(h) in seats]
    assert any(
        f"right in {len(counted)} of {len(counted)} cases" in x["text"]
        for x in run.predict(person, "lives_in", top=1, include_known=True, why=True)["reasons"][0]
    )


def test_what_speaks_against_an_answer_is_said(result):
    run = Predictor.of(result)
    person, _, town = next(x for x in result.graph.labelled(result.graph.train) if x[1] == "lives_in")
    against = [x for x in run.explain(person, "lives_in", "hobby 1")["reasons"] if not x["supports"]]
    assert [x["kind"] for x in against] == ["wrong kind", "taken"]
    assert against[1]["edges"] == [[person, "lives_in", town]]


@pytest.mark.cpu
def test_a_saved_run_answers_alike_from_the_command_line(result, cli):
    save(result, "run")
    assert torch.equal(load("run").reranker.scores(QUERIES), Predictor.of(result).reranker.scores(QUERIES))
    figures = json.loads(cli("evaluate", "run", "--json").out)
    assert (figures["mrr"], figures["vectors"]["mrr"]) == pytest.approx(
        (result.summary["mrr"], result.get_metric("mrr"))
    )
    (best,) = json.loads(cli("missing", "run", "--relation", "lives_in", "--top", 1, "--why", "--json").out)
    triple = [x for role in ("head", "relation", "tail") for x in (f"--{role}", best[role])]
    assert json.loads(cli("explain", "run", *triple, "--json").out)["reasons"] == best["reasons"]
    assert best["reasons"][0]["text"] in cli("explain", "run", *triple).out
    assert "    - " in cli("predict", "run", *triple[:4], "--why").out
    cli("predict", "run", *triple[:4], "--why", "--out", "why.csv")
    assert pd.read_csv("why.csv")["reasons"].str.len().min() > 20


@pytest.mark.parametrize("name", ["reranker", "final-weights", "final-reranker"])
def test_a_cut_file_is_named(result, tmp_path, name):
    run = Predictor.of(result)
    run.final = Final(run.model, run.reranking)
    path = save(run, tmp_path / "run") / f"{name}.safetensors"
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(InputError, match=f"damaged: {name}"):
        load(path.parent)


def test_an_entity_without_training_edges_is_answered(result):
    graph = result.graph
    bare = dataclasses.replace(graph, train=graph.train[(graph.train[:, ::2] != 300).all(axis=1)])
    run, label = Predictor(result.model, bare, reranking=result.reranking), graph.entities[300]
    for query in ((label, "likes"), (None, "likes", label)):
        assert all(run.predict(*query, why=True, probability=True)["reasons"])
    assert run.explain("person 1", "likes", label)["reasons"] and run.about(label)["questions"] == []


def test_it_can_be_left_out(settings, result):
    plain = pipeline(**settings, rerank=False)
    assert plain.reranked is plain.model and plain.summary["mrr"] == result.summary["vectors"]["mrr"]
    (reason,) = Predictor.of(plain).explain("person 1", "likes", "hobby 1")["reasons"]
    assert reason["text"].startswith("Only the vectors speak") and reason["edges"]


@pytest.mark.parametrize(("entities", "triples"), [(30, 60), (200, 2000)])
def test_the_order_stands_where_nothing_shows_a_gain(entities, triples):
    rows = np.random.default_rng(0).integers([entities, 2, entities], size=(triples, 3)).astype(str)
    result = pipeline(dataset=rows, model="MuRP", epochs=2, use_tqdm=False)
    assert not result.summary["reranker"]["used"] and result.summary["mrr"] == result.summary["vectors"]["mrr"]


@pytest.mark.cpu
def test_relations_that_validation_lacks_keep_their_order(facts, settings):
    run = Predictor.of(pipeline(**settings | {"dataset": load_graph(facts, hold_out="lives_in")}))
    assert run.reranking.covered.sum() == 2
    queries = QUERIES[~run.reranking.covered[QUERIES[:, 1]]]
    plain, scores = run.ranker.scores(queries).clone(), run.reranker.scores(queries).clone()
    plain[run.facts.trained.answers(queries)] = scores[run.facts.trained.answers(queries)] = -torch.inf
    torch.testing.assert_close(scores, plain.log_softmax(dim=1))


@pytest.mark.parametrize(("model", "inverse"), [("TransE", False), ("HolE", True)])
def test_it_is_added_to_a_result_of_pykeens_pipeline(settings, model, inverse, tmp_path):
    data = to_dataset(settings["dataset"], inverse)
    result = stock_pipeline(dataset=data, model=model, model_kwargs={"embedding_dim": 4}, epochs=1, random_seed=0)
    with pytest.raises(InputError, match="pass dataset"):
        rerank(result)
    assert rerank(result, data) is result
    assert result.summary["mrr"] > result.get_metric("mrr") + 0.2
    low, high = result.summary["intervals"]["mrr"]
    assert result.summary["baseline"]["mrr"] < low < result.summary["mrr"] < high
    assert load(save(result, tmp_path / "run")).evaluate().overall["mrr"] == pytest.approx(result.summary["mrr"])


@pytest.mark.cpu
def test_chunks_shrink_when_memory_is_short(result, monkeypatch):
    expected, listing = Predictor.of(result).reranker.scores(QUERIES), Reranker.listing

    def capped(self, queries):
        if len(queries) > 20:
            raise MemoryError
        return listing(self, queries)

    monkeypatch.setattr(Reranker, "listing", capped)
    torch.testing.assert_close(Predictor.of(result).reranker.scores(QUERIES), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.gpu
def test_it_works_beside_a_model_on_a_gpu(facts, settings, tmp_path):
    result = pipeline(**settings | {"dataset": facts, "device": "cuda"})
    assert result.summary["mrr"] > result.summary["vectors"]["mrr"] + 0.2
    run = load(save(result, tmp_path / "run"), "cuda")
    assert len(run.missing(top=3, why=True, probability=True, shares=True)) == 3
    assert run.explain("person 1", "likes", "hobby 1")["reasons"]


@pytest.mark.cpu
def test_wide_rows_in_blocks_give_the_same_ranks(result, monkeypatch):
    whole = Predictor.of(result).evaluate().overall
    monkeypatch.setattr("pykeen_mixed.ranking.ranker._BLOCK", 17)
    blocks = Predictor.of(result).evaluate().overall
    assert blocks["mrr"] == pytest.approx(whole["mrr"]) and blocks["baseline"] == whole["baseline"]
