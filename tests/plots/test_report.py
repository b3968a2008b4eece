import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest

import pykeen_mixed
from pykeen_mixed.errors import InputError
from pykeen_mixed.plots.canvas import shorten

FIXTURES = Path(__file__).parents[1] / "runs/fixtures/format-1"
ODD = ["<b>x</b> & -->", "$5 and $\\oops", "\"a\" 'b'", "東京", "_القاهرة", "{{ 7 * 7 }}"]
COMMON = {"relations", "degree-metrics", "degrees", "history"}
SPACES = {"entities-hyperbolic", "entities-spherical", "entities-flat"}
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.figures, self.texts, self.links, self.tags = set(), {}, [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.figures.update(value for name, value in attributes if (tag, name) == ("figure", "id"))
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        if self.tags:
            self.texts.setdefault(self.tags[-1], []).append(data)


def page_of(run, folder, **options):
    return Page(pykeen_mixed.write_report(run, folder / "report.html", **options).read_text(encoding="utf-8"))


def train(dataset, model, **options):
    arguments = {"model_kwargs": {"embedding_dim": 2}, "epochs": 1, "use_tqdm": False, **options}
    return pykeen_mixed.Predictor.of(pykeen_mixed.pipeline(dataset=dataset, model=model, **arguments))


def with_odd_labels(name):
    run = pykeen_mixed.load(FIXTURES / name)
    entities, relations = run.graph.entities.copy(), run.graph.relations.copy()
    entities[np.unique(run.graph.train[:, ::2])[: len(ODD)]], relations[:2] = ODD, ODD[:2]
    return dataclasses.replace(run, graph=dataclasses.replace(run.graph, entities=entities, relations=relations))


@pytest.fixture(scope="module")
def odd_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    return pykeen_mixed.write_report(with_odd_labels("M2GNN"), path, entities=ODD, title=ODD[0])


@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("RotH", {"contributions", "entities-hyperbolic"}),
        ("MIG-TF", {"contributions", "entities-tucker", "entities-hyperbolic", "landscape", "cones"}),
        ("MixedSum", {"contributions", "entities-complex", *SPACES}),
    ],
)
def test_each_family_gets_the_figures_that_apply(name, own, tmp_path):
    page = page_of(with_odd_labels(name), tmp_path)
    assert page.figures == COMMON | own
    assert set(ODD[:2]) <= set(page.texts["text"])


def test_labels_appear_as_typed(odd_page):
    page = Page(odd_page.read_text(encoding="utf-8"))
    assert page.figures == COMMON | SPACES | {"contributions", "attention"}
    assert set(ODD) <= set(page.texts["text"]) & set(page.texts["td"])
    assert page.texts["h1"][0] == ODD[0]
    assert not {"b", "script"} & set(page.tags)
    assert all(link.startswith(("#", "data:")) for link in page.links)


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium on PATH")
def test_a_browser_renders_the_page_and_loads_nothing_else(odd_page, tmp_path):
    # The probe takes the place of the page's policy, which would block it and hide any request.
    probe = """<script>addEventListener("load", () => document.body.dataset.seen = encodeURIComponent(JSON.stringify({
        heights: [...document.querySelectorAll("figure svg")].map(x => x.getBoundingClientRect().height),
        labels: [...document.querySelectorAll("svg text")].filter(x => x.getBBox().width).map(x => x.textContent),
        requests: performance.getEntriesByType("resource").map(x => x.name), failures,
    }))); const failures = []; addEventListener("error", x => failures.push(x.target.outerHTML), true)</script>"""
    text, policies = re.subn("<meta http-equiv[^>]*default-src 'none'[^>]*>", probe, odd_page.read_text("utf-8"))
    (tmp_path / "page.html").write_text(text, encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run([*command, (tmp_path / "page.html").as_uri()], capture_output=True, timeout=120, check=True)
    seen = json.loads(unquote(re.search(rb'data-seen="([^"]*)"', shown.stdout)[1]))
    assert (policies, seen["requests"], seen["failures"]) == (1, [], [])
    assert len(seen["heights"]) == 9
    assert min(seen["heights"]) > 100
    assert set(ODD) <= set(seen["labels"])


def test_a_refit_run_shows_the_first_models_metrics(tmp_path):
    run = train("nations", "MuRP", refit=True)
    page = page_of(run, tmp_path)
    assert "degree-metrics" not in page.figures
    assert any(text.startswith(f"{run.summary['mrr']:.3f} ±") for text in page.texts["td"])
    assert "before the refit" in "".join(page.texts["p"])


def test_hundreds_of_long_relations_and_no_held_out_triples(tmp_path):
    entities, relations = (
        np.array([f"http://example.org/{'long/' * 60}{i}" for i in range(n)], object) for n in (2000, 300)
    )
    triples = np.c_[np.arange(2000), np.arange(2000) % 300, np.arange(2000) // 3]
    page = page_of(train(pykeen_mixed.Graph(entities, relations, triples, triples[:0], triples[:0]), "MuRP"), tmp_path)
    assert set(relations) <= set(page.texts["td"])
    assert "so it has no metrics" in "".join(page.texts["p"])
    assert "25 of 300 relations" in "".join(page.texts["text"])
    assert page.tags.count("use") < 1000  # the points are one picture


def test_a_run_of_pykeens_pipeline_has_its_recorded_metrics(tmp_path):
    from pykeen.pipeline import pipeline

    result = pipeline(dataset="nations", model="ProjE", epochs=1, random_seed=0, use_tqdm=False)
    page = page_of(pykeen_mixed.Predictor.of(result), tmp_path)
    assert page.figures == {"relations", "degrees", "history", "entities-proje"}
    assert "recorded at training" in "".join(page.texts["p"])


@pytest.mark.cpu
def test_two_dimensions_are_drawn_exactly_with_their_edges():
    run = train("nations", "MuRP")
    tangent = run.model.entity_representations[0]().detach().numpy()
    length = np.linalg.norm(tangent, axis=1, keepdims=True)
    expected = np.tanh(length) * tangent / length
    edges, _, dots, _ = pykeen_mixed.plot_entities(run).axes[0].collections
    assert np.array(sorted(dots.get_offsets().tolist())) == pytest.approx(np.array(sorted(expected.tolist())), abs=1e-6)
    ends = [np.linalg.norm(path[[0, -1], None] - expected, axis=-1).argmin(axis=1) for path in edges.get_segments()]
    assert sorted(map(sorted, np.array(ends).tolist())) == np.unique(np.sort(run.graph.train[:, ::2]), axis=0).tolist()


def test_a_tree_trained_in_two_dimensions_looks_like_a_tree():
    up = np.array([[child, 0, (child - 1) // 3] for child in range(1, 121)])
    labels = np.array([f"n{i}" for i in range(121)], object), np.array(["linked"], object)
    run = train(
        pykeen_mixed.Graph(*labels, np.r_[up, up[:, ::-1]], up[:0], up[:0]),
        "MuRP",
        model_kwargs={"embedding_dim": 2, "rotations": False},
        epochs=400,
        optimizer="sgd",
        optimizer_kwargs={"lr": 0.3, "momentum": 0.9},
        training_kwargs={"batch_size": 480},
    )
    edges = pykeen_mixed.plot_entities(run).axes[0].collections[0].get_segments()
    # Geodesics are straight in the Klein disk, where homogeneous coordinates tell on which side a point lies.
    ends = np.array([path[[0, -1]] for path in edges])
    start, end = np.concatenate([2 * ends, 1 + (ends**2).sum(axis=-1, keepdims=True)], axis=-1).transpose(1, 0, 2)
    parts = (np.cross(start, end) @ start.T) * (np.cross(start, end) @ end.T) < -1e-9
    assert len(edges) == 120
    assert (parts & parts.T).sum() / 2 < 30  # of 7,140 pairs of edges


def test_long_labels_keep_both_ends_and_control_characters_show():
    assert shorten("http://example.org/a/b/Paris", 13) == "http…/b/Paris"
    assert shorten("東京" * 9, 9) == "東…京東京"
    assert shorten("a\x00\nb") == "a\\x00\\nb"


def test_a_figure_never_replaces_a_file(tmp_path):
    figure = pykeen_mixed.plot_degrees(pykeen_mixed.load_graph("nations"))
    assert pykeen_mixed.save_figure(figure, tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="exists"):
        pykeen_mixed.save_figure(figure, tmp_path / "a.png")


def test_plotting_loads_only_when_used():
    code = "import sys, pykeen_mixed.plots.report; print('matplotlib' in sys.modules, 'jinja2' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]
