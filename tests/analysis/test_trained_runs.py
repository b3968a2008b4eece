import dataclasses
import functools
from pathlib import Path

import numpy as np
import pytest
import torch

import pykeen_mixed
from pykeen_mixed.analysis import contributions as contributions_module
from pykeen_mixed.analysis.attention import attention_matters, attention_of
from pykeen_mixed.analysis.contributions import contributions
from pykeen_mixed.analysis.performance import held_out_split, metrics_by_degree, metrics_by_relation
from pykeen_mixed.analysis.projection import Projection, geodesics, principal_plane, projection_of
from pykeen_mixed.analysis.runs import NotApplicableError
from pykeen_mixed.analysis.tetrahedron import cones, landscape
from pykeen_mixed.errors import InputError

FIXTURES = Path(__file__).parents[1] / "runs/fixtures/format-1"


@functools.cache
def trained(model, **options):
    arguments = {"second_stage": "together", "stopper": "nop", "use_tqdm": False}
    result = pykeen_mixed.pipeline(
        dataset="nations", model=model, model_kwargs={"embedding_dim": 4, **options}, epochs=1, **arguments
    )
    return pykeen_mixed.Predictor.of(result)


def test_metrics_by_relation_and_degree_follow_the_ranks():
    run = trained("MuRMP")
    graph, evaluation = run.graph, run.evaluate()
    relations = metrics_by_relation(run)
    assert np.average(relations["mrr"].fillna(0), weights=relations["queries"]) == pytest.approx(
        evaluation.overall["mrr"]
    )
    degree = {label: (graph.train[:, ::2] == i).sum() for i, label in enumerate(graph.entities)}
    table, other = metrics_by_degree(run), {"head": "tail", "tail": "head"}
    for row in table.itertuples():
        low, high = map(int, row.degree.split("-"))
        ranks = [
            query["rank"]
            for query in evaluation.ranks.to_dict("records")
            if low <= degree[query[query["side"] if row.entity == "answer" else other[query["side"]]]] <= high
        ]
        assert (row.queries, row.mrr) == (len(ranks), pytest.approx(np.mean(1 / np.array(ranks))))
    assert table["queries"].sum() == 4 * len(graph.test)


def test_validation_stands_in_for_a_missing_test_split():
    run = trained("MuRMP")
    without = dataclasses.replace(run, graph=dataclasses.replace(run.graph, test=run.graph.train[:3]))
    assert (held_out_split(run), held_out_split(without)) == ("test", "valid")


def test_contributions_sum_to_the_margin_over_wrong_answers(monkeypatch):
    monkeypatch.setattr(contributions_module, "RIVALS", 300)
    run = dataclasses.replace(trained("MuRMP"))
    graph, relation = run.graph, list(run.graph.relations).index("embassy")
    held, margins = np.r_[graph.valid, graph.test], []
    known = set(map(tuple, np.r_[graph.train, held].tolist()))
    for h, r, t in held[held[:, 1] == relation].tolist():
        for side, true in (("tail", t), ("head", h)):
            scores = run.model.predict(torch.tensor([[h, r, t]]), target=side)[0].tolist()
            rivals = [(h, r, e) if side == "tail" else (e, r, t) for e in range(len(scores))]
            margins += [scores[true] - scores[e] for e, x in enumerate(rivals) if x not in known and x[0] != x[2]]
    table = contributions(run)
    vacancy = ["vacancy"] * ("vacancy_bias" in run.model.extensions())
    assert list(table) == ["hyperbolic", "spherical", "flat", "biases", *vacancy]
    assert table.loc["embassy"].sum() == pytest.approx(np.mean(margins), abs=0.05 * np.std(margins))


@pytest.mark.parametrize("component", ["hyperbolic", "spherical"])
@pytest.mark.cpu
def test_a_projection_keeps_the_distance_from_the_origin(component):
    run = trained("MuRMP", curvature=0.5)
    tangent = run.model.entity_representations[0]().detach().split(4, dim=1)[component == "spherical"]
    angle, projection = 2 * 0.5**0.5 * tangent.norm(dim=1).numpy(), projection_of(run, component)
    assert projection.points[:, 0] == pytest.approx((np.cos if component == "spherical" else np.cosh)(angle), abs=1e-5)
    assert "4 dimensions" in projection.note


def test_the_principal_plane_agrees_with_a_singular_value_decomposition():
    x = np.random.default_rng(0).normal(3, [1, 5, 0.2, 2], (200, 4))
    _, sizes, directions = np.linalg.svd(x - x.mean(axis=0))
    plane, kept = principal_plane(x)
    assert np.abs(directions[:2] @ plane) == pytest.approx(np.eye(2), abs=1e-9)
    assert kept == pytest.approx((sizes[:2] ** 2).sum() / (sizes**2).sum())


@pytest.mark.parametrize(
    ("sign", "cos", "sin", "arc"), [(1, np.cos, np.sin, np.arccos), (-1, np.cosh, np.sinh, np.arccosh)]
)
def test_edges_are_shortest_paths(sign, cos, sin, arc):
    points = np.array([[cos(1), sin(1), 0], [cos(2), 0, sin(2)]])
    path, loop = geodesics(Projection("", sign, points, True, ""), np.array([[0, 1], [0, 0]]), steps=5)
    assert arc((path[1:] * path[:-1]) @ [1, sign, sign]) == pytest.approx([arc(cos(1) * cos(2)) / 4] * 4)
    assert path[[0, -1]] == pytest.approx(points)
    assert loop == pytest.approx(points[[0] * 5])


def test_attention_covers_an_entitys_training_edges():
    run = trained("M2GNN")
    table, graph = attention_of(run, "cuba"), run.graph
    edges = {(x.entity, x.relation, x.other)[:: 1 if x.role == "head" else -1] for x in table.itertuples()}
    labelled = {(graph.entities[h], graph.relations[r], graph.entities[t]) for h, r, t in graph.train}
    assert edges == {triple for triple in labelled if "cuba" in triple}
    assert table[["first_layer", "second_layer", "attention"]].sum().tolist() == pytest.approx([1, 1, 1])
    assert attention_matters(run)


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.cpu
def test_the_landscape_is_the_models_score(swapped):
    run = trained("TPTF", swapped=swapped)
    found, model = landscape(run, "embassy", steps=5), run.model
    head = model.entity_representations[0]()[list(run.graph.entities).index(found.head)]
    relation = model.relation_representations[0]()[2 * list(run.graph.relations).index("embassy")]
    grid = np.stack(np.meshgrid(found.ticks, found.ticks), axis=-1).reshape(-1, 2)
    tails = torch.tensor(grid @ found.basis.T).float()
    scores = model.interaction.score_hrt(head.expand_as(tails), relation.expand_as(tails), tails)
    assert found.lorentz.ravel() == pytest.approx(scores.detach().numpy().ravel(), abs=1e-4)
    if not swapped:  # the tetrahedron inequality, Eq. 3, which holds for a distance but not for its square
        assert found.geodesic.max() <= 1e-6


@pytest.mark.cpu
def test_a_cone_holds_nine_tenths_of_the_tails():
    run = trained("TPTF", swapped=False)
    (cone,), index = cones(run, "embassy"), list(run.graph.relations).index("embassy")
    vectors = run.model.entity_representations[0](), run.model.relation_representations[0]()[2 * index]
    assert np.cos(cone.angles) == pytest.approx(torch.cosine_similarity(*vectors).detach().numpy(), abs=1e-5)
    assert set(np.flatnonzero(cone.is_tail)) == set(run.graph.train[run.graph.train[:, 1] == index, 2])
    angles = cone.angles[cone.is_tail]
    assert np.mean(angles < cone.opening) < 0.9 <= np.mean(angles <= cone.opening)


@pytest.mark.parametrize("analysis", [contributions, attention_of, landscape, cones])
def test_what_does_not_apply_says_so(analysis):
    with pytest.raises(NotApplicableError, match="ComplEx"):
        analysis(pykeen_mixed.load(FIXTURES / "ComplEx"))


def test_an_unknown_component_lists_the_others():
    with pytest.raises(InputError, match="'hyperbolic', 'spherical', 'flat'"):
        projection_of(trained("MuRMP"), "round")
