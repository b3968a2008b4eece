import copy
import json

import numpy as np
import pandas as pd
import pytest

from pykeen_mixed import InputError
from pykeen_mixed.prediction.output import write_table


def exp0(v, k):
    norm = np.linalg.norm(v, axis=-1, keepdims=True) * abs(k) ** 0.5
    return v * (np.tan if k > 0 else np.tanh)(norm) / norm if k else v


def add(x, y, k):
    xy, xx, yy = ((a * b).sum(axis=-1, keepdims=True) for a, b in ((x, y), (x, x), (y, y)))
    return ((1 - 2 * k * xy - k * yy) * x + (1 + k * xx) * y) / (1 - 2 * k * xy + k * k * xx * yy)


def distance(x, y, k):
    norm, root = np.linalg.norm(add(-x, y, k), axis=-1), abs(k) ** 0.5
    return 2 * (np.arctan if k > 0 else np.arctanh)(root * norm) / root if k else 2 * norm


def read(folder, name, format="npz"):
    if format == "npz":
        return dict(np.load(folder / f"{name}.npz", allow_pickle=False))
    path = folder / f"{name}.{format}"
    frame = pd.read_parquet(path) if format == "parquet" else pd.read_csv(path, sep="\t")
    blocks = frame.columns.str.replace(r"_\d+$", "", regex=True)
    return {block: frame.loc[:, blocks == block].to_numpy().squeeze() for block in blocks}


def components(folder):
    return json.loads((folder / "geometry.json").read_text())["components"]


@pytest.mark.parametrize("format", ["npz", "parquet", "tsv"])
@pytest.mark.parametrize("origin_biases", [False, True])
@pytest.mark.cpu
def test_a_score_follows_from_the_export_alone(run_of, format, origin_biases, tmp_path):
    run = copy.deepcopy(run_of("M2GNN", rotations=False, origin_biases=origin_biases, vacancy_bias=True))
    run.model.vacancies.bias.normal_()
    run.export(tmp_path, format=format)
    entities, relations = read(tmp_path, "entities", format), read(tmp_path, "relations", format)
    h = list(entities["label"]).index("usa")
    (r,) = np.flatnonzero((relations["label"] == "aidenemy") & ~relations["inverse"])
    scores = entities["bias"][h] + entities["bias"] + relations["self_loop"][r] * (entities["label"] == "usa")
    for part in components(tmp_path):
        name, k = part["name"], part["curvature"]
        assert part["coordinates"] == "tangent"
        head = exp0(relations[f"{name}_stretch"][r] * entities[name][h].astype(float), k)
        tails = add(exp0(entities[name].astype(float), k), exp0(relations[f"{name}_translation"][r], k), k)
        squared = distance(head, tails, k) ** 2
        if origin_biases:
            points = head, exp0(entities[name].astype(float), k)
            squared = (squared - sum(distance(0 * head, x, k) ** 2 for x in points)) / 8
        scores = scores - part["weight"] * squared
    facts = run.graph.labelled(run.graph.train)
    taken = {tail for head, relation, tail in facts if relation == "aidenemy" and head != "usa"}
    assert len(taken) < len(scores)
    scores += relations["vacancy"][r] * ~np.isin(entities["label"], list(taken))
    expected = run.score([["usa", "aidenemy", tail] for tail in entities["label"]]).score
    assert scores == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("model", ["M2GNN", "TPTF"])
def test_coordinates_and_neighbours_agree_on_distances(run_of, model, tmp_path):
    run = run_of(model)
    tangent, ball, ambient = (
        read(run.export(tmp_path / x, coordinates=x), "entities") for x in ("tangent", "ball", "ambient")
    )
    frame, own, total = run.neighbours("usa", top=99), list(ball["label"]).index("usa"), 0
    order = [list(ball["label"]).index(label) for label in frame.entity]
    assert sorted([own, *order]) == list(range(14))
    for part in components(tmp_path / "ball"):
        name, k = part["name"], part["curvature"]
        assert ball[name] == pytest.approx(exp0(tangent[name], k), abs=1e-5)
        expected = distance(ball[name][own], ball[name][order], k)
        total += (part["weight"] if model == "M2GNN" else 1) * expected**2
        if k:
            x = ambient[name]
            cosines = abs(k) * x[order, 0] * x[own, 0] + k * x[order, 1:] @ x[own, 1:]
            assert (np.arccos if k > 0 else np.arccosh)(cosines) / abs(k) ** 0.5 == pytest.approx(expected, abs=1e-5)
    assert frame.distance.tolist() == pytest.approx(np.sqrt(total), abs=1e-5)
    assert frame.distance.is_monotonic_increasing


@pytest.mark.cpu
def test_the_tetrahedron_term_is_exported_as_it_is_scored(run_of, tmp_path):
    run = run_of("MIG-TF")
    entities = read(run.export(tmp_path), "entities")
    assert entities["hyperbolic"][:, 1:] == pytest.approx(run.model.entity_representations[1]().detach(), abs=1e-6)
    assert [part["coordinates"] for part in components(tmp_path)] == ["tangent", "ambient"]
    assert "core_tensor" in read(tmp_path, "interaction")


@pytest.mark.parametrize("model", ["RotH", "ComplEx", "MixedSum", "MuRE"])
def test_other_families_export_and_have_neighbours(run_of, model, tmp_path):
    run = run_of(model)
    assert len(pd.read_csv(run.export(tmp_path, format="csv") / "relations.csv")) == run.model.num_relations
    assert (run.neighbours("usa", candidates=["usa", "uk", "cuba"]).distance > 0).tolist() == [True, True]


def test_a_formula_stays_text_in_a_csv_and_is_exact_elsewhere(tmp_path):
    frame = pd.DataFrame({"label": ["=depot", "+1", "-a", "@b", "'c", "d=e"], "score": -1.5})
    for suffix in ("csv", "json", "parquet"):
        write_table([frame[:2], frame[2:]], tmp_path / f"a.{suffix}")
    cells = ["'=depot", "'+1", "'-a", "'@b", "''c", "d=e"]
    assert (tmp_path / "a.csv").read_text().split() == ["label,score", *(f"{cell},-1.5" for cell in cells)]
    assert json.loads((tmp_path / "a.json").read_text()) == frame.to_dict("records")
    assert pd.read_parquet(tmp_path / "a.parquet").equals(frame)
    with pytest.raises(InputError, match="exists"):
        write_table([frame], tmp_path / "a.csv")
