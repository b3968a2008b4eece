import numpy as np
import pandas as pd
import pytest
import torch

from pykeen_mixed import InputError
from pykeen_mixed.prediction import answers

ROLES = ["head", "relation", "tail"]


def facts(run):
    graph = run.graph
    ids = np.concatenate([graph.train, graph.valid, graph.test])
    return {(graph.entities[h], graph.relations[r], graph.entities[t]) for h, r, t in ids}


@pytest.mark.parametrize("side", ["head", "tail"])
@pytest.mark.parametrize(
    ("model", "inverse"),
    [("M2GNN", True), ("MIG-TF", True), ("MuRMP-autoKT", False), ("RotH", False), ("ComplEx", True)],
)
@pytest.mark.cpu
def test_answers_have_the_models_scores_and_shares_that_sum_to_them(run_of, model, inverse, side):
    run = run_of(model, inverse)
    query = {"head": "usa", "relation": "embassy", "tail": "usa", side: None}
    frame = run.predict(**query, top=99, include_known=True, shares=True)
    expected = run.model.predict(torch.tensor(run.vocabulary.ids(np.array([["usa", "embassy", "usa"]]))), target=side)
    assert frame.set_index(side).score[run.graph.entities].tolist() == pytest.approx(expected[0].tolist(), abs=1e-4)
    assert frame.score.is_monotonic_decreasing
    assert frame.drop(columns=[*ROLES, "score", "split"]).sum(axis=1).tolist() == pytest.approx(frame.score, abs=1e-4)


@pytest.mark.parametrize("query", [("uk", "ngo", None), (None, "ngo", "uk"), ("uk", None, "usa")])
def test_known_triples_of_every_split_are_left_out(run, query):
    everything = run.predict(*query, top=99, include_known=True)
    is_known = np.array([tuple(row) in facts(run) for row in everything[ROLES].to_numpy()])
    assert is_known.any()
    assert ((everything.split != "") == is_known).all()
    assert run.predict(*query, top=99)[ROLES].to_numpy().tolist() == everything[ROLES][~is_known].to_numpy().tolist()


def test_candidates_limit_the_answers(run, caplog):
    frame = run.predict("usa", "embassy", candidates=["uk", "cuba", "atlantis"], include_known=True)
    assert set(frame["tail"]) == {"uk", "cuba"}
    assert "'atlantis'" in caplog.text
    with pytest.raises(InputError, match="no entity 'ukk'"):
        run.predict("usa", "embassy", candidates=["ukk"])


def test_labels_are_trimmed_and_unknown_ones_get_the_nearest(run):
    assert run.predict(" usa ", "embassy").equals(run.predict("usa", "embassy"))
    with pytest.raises(InputError, match="no relation 'embasy'; the nearest are 'embassy'"):
        run.predict("usa", "embasy")
    with pytest.raises(InputError, match="exactly two"):
        run.predict("usa")


@pytest.mark.parametrize("rows", [2**15, 1])
def test_queries_keep_their_order_and_none_is_dropped(run, rows, monkeypatch):
    monkeypatch.setattr(answers, "ROWS", rows)
    queries = [["uk", "ngo", "?"], ["atlantis", "ngo", ""], ["uk", "", "usa"], ["?", "ngo", "uk"], ["uk", "ngo", "?"]]
    options = {"top": 2, "shares": True, "probability": True, "include_known": True}
    parts = list(run.iter_answers(queries, **options))
    assert len(parts) == (5 if rows == 1 else 1)
    assert all(part.dtypes.equals(parts[0].dtypes) for part in parts)
    frame = pd.concat(parts)
    assert frame["query"].tolist() == [1, 1, 2, 3, 3, 4, 4, 5, 5]
    assert frame.iloc[2][["head", "note"]].tolist() == ["atlantis", "unknown head"]
    for number in (1, 3, 4):
        single = run.predict(*(x.strip("?") or None for x in queries[number - 1]), **options)
        found = frame[frame["query"] == number][single.columns].reset_index(drop=True)
        pd.testing.assert_frame_equal(found, single, check_dtype=False, atol=1e-4)


def test_a_query_without_answers_keeps_a_row(run):
    head, relation, tail = min(facts(run))
    assert run.answer([[head, relation, "?"]], candidates=[tail]).note.tolist() == ["no candidate left"]
    with pytest.raises(InputError, match="query 2 has 0 open cells"):
        run.answer([[head, relation, "?"], [head, relation, tail]])


def test_triples_keep_their_order_repeats_and_unknown_labels(run, monkeypatch):
    monkeypatch.setattr(answers, "ROWS", 3)
    rows = [["usa", "ngo", "uk"], ["cuba", "ngo", "cuba"], ["usa", "ngo", "uk"], ["usa", "flies", "uk"]]
    frame = run.score(rows, probability=True, shares=True)
    assert frame[ROLES].to_numpy().tolist() == rows
    assert frame.note.tolist() == ["", "", "", "unknown relation"]
    expected = run.model.predict_hrt(torch.tensor(run.vocabulary.ids(np.array(rows[:3]))))[:, 0].tolist()
    assert frame.score.tolist() == pytest.approx([*expected, np.nan], nan_ok=True)
