import numpy as np
import pytest
import torch

from pykeen_mixed.evidence.adjacency import Adjacency
from pykeen_mixed.evidence.features import Evidence, Reach
from pykeen_mixed.evidence.rules import mine
from pykeen_mixed.evidence.walks import Walk, walk
from pykeen_mixed.graph.edges import EdgeIndex
from pykeen_mixed.graph.habits import Habits
from tests.oracle.evidence import Oracle, likeness


def evidence_of(triples, entities, reach=None):
    index = EdgeIndex(torch.tensor(triples), entities, max(r for _, r, _ in triples) + 1)
    graph, vectors = Adjacency.of(index), np.random.default_rng(0).normal(size=(entities, 5)).astype(np.float32)
    reach = reach or Reach.of(graph)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return Evidence(graph, Habits(index), reach, mine(graph, reach.length, reach.budget), vectors)


@pytest.mark.parametrize(("seed", "length"), [(0, 2), (1, 3), (2, 4)])
def test_features_agree_with_the_oracle(seed, length):
    rng = np.random.default_rng(seed)
    triples = rng.integers([14, 3, 14], size=(45, 3)).tolist() + [[i, 0, (i + 1) % 14] for i in range(14)]
    evidence, oracle = evidence_of(triples, 14, Reach(14, length, 10**5, True)), Oracle(triples, length)
    queries = np.array([[entity, kind] for entity in range(0, 14, 3) for kind in range(6)])
    scores = rng.normal(size=(len(queries), 14)).astype(np.float32)
    lists, families = evidence.gather(queries, scores)
    for row, (entity, kind) in enumerate(queries.tolist()):
        answers, listed = oracle.answers(entity, kind), lists[row][lists[row] >= 0].tolist()
        assert sorted(listed) == [x for x in range(14) if x not in answers and oracle.fits(x, kind)[1]]
        for at, candidate in enumerate(listed):
            askers = oracle.answers(candidate, kind ^ 1)
            around = [scores[row, other] for _, other in oracle.edges[candidate]]
            expected = {
                **dict(zip(("paths", "links"), oracle.path_features(entity, kind, candidate), strict=True)),
                "edges of the entity": oracle.shared_features(entity, askers),
                "edges of the candidate": oracle.shared_features(candidate, answers),
                "likeness of the entity": likeness(evidence.vectors, entity, askers),
                "likeness of the candidate": likeness(evidence.vectors, candidate, answers),
                "regression of the entity": 20 * oracle.regression(entity, (kind, candidate)),
                "regression of the candidate": 20 * oracle.regression(candidate, (kind ^ 1, entity)),
                "fit": oracle.fits(candidate, kind),
                "neighbours' scores": [max(around), np.mean(around)],
                "pair": [evidence.vectors[entity] @ evidence.vectors[candidate], entity == candidate],
            }
            for name, values in expected.items():
                np.testing.assert_allclose(families[name][row, at], values, rtol=1e-4, atol=1e-5, err_msg=name)
            degrees = families["degrees"][row, at, [0, 1, 4, 6]].tolist()
            assert degrees == [len(askers), len(answers), len(oracle.edges[candidate]), len(oracle.edges[entity])]


def test_a_list_takes_what_only_paths_find():
    triples = [[i, r, 500 + i] for i in range(500) for r in range(2) if (i, r) != (0, 1)]
    scores = -np.abs(np.arange(1000, dtype=np.float32) - 999)[None]
    lists, _ = evidence_of(triples, 1000, Reach(20, 2, 100)).gather(np.array([[0, 2]]), scores)
    assert lists[0, 0] == 999 and 500 in lists[0]


def test_a_hub_costs_no_more_than_the_budget():
    triples = [[i, 0, 0] for i in range(1, 50_000)] + [[i, 1, i + 1] for i in range(1, 49_999)]
    graph, room = Adjacency.of(EdgeIndex(torch.tensor(triples), 50_000, 2)), Walk.within(3, 64)
    for entity in (0, 7):
        bundles = walk(graph, entity, room)
        assert 1 < room.starts[bundles] <= 1 + 3 * 64
    assert {8, 9, 10} <= set(room.ends[: room.starts[bundles]].tolist())


def test_a_query_lacks_an_answer_only_where_others_have_more():
    triples = [[i, 0, 100 + i % 4] for i in range(1, 100)] + [[i, 1, 104 + j] for i in range(100) for j in range(3)]
    habits = Habits(EdgeIndex(torch.tensor(triples), 107, 2))
    vacant, taken, town = habits.lacking(0)[[0, 1, 100]]
    assert vacant > 10 and taken < 0.01 and town < 0.001
    assert habits.lacking(2)[0] > 1
