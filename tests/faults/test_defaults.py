"""Wrong results, lost work and tracebacks that release 0.2.0 had under default settings."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pykeen.triples import TriplesFactory

import pykeen_mixed
from pykeen_mixed import Predictor, inspect_graph, load, load_graph, pipeline
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.graph.leaks import pair_keys

INPUTS = Path(__file__).parent / "inputs"
PEOPLE, MILLS = pd.read_csv(INPUTS / "people.csv", names=["head", "relation", "tail"]), INPUTS / "mills.tsv"
SMALL = {"model": "MuRP", "model_kwargs": {"embedding_dim": 4}, "epochs": 2, "use_tqdm": False}
TINY = ("--model", "MuRP", "--dim", 4, "--epochs", 2)


@pytest.fixture(scope="module", params=[False, True], ids=["default", "refit"])
def people(request, tmp_path_factory):
    options = {"model_kwargs": {"embedding_dim": 16}, "epochs": 10, "refit": request.param, "use_tqdm": False}
    return pykeen_mixed.save(pipeline(dataset=str(INPUTS / "people.csv"), **options), tmp_path_factory.mktemp("run"))


def test_those_who_live_in_a_town_are_people_and_unlikely(people):
    towns = PEOPLE["tail"][PEOPLE["relation"] == "lives_in"].unique()
    found = load(people).answer([["?", "lives_in", town] for town in towns], probability=True)
    assert len(found) == 120 and found["head"].isin(PEOPLE["head"]).all() and found["probability"].max() < 0.1


def test_nobody_gets_a_second_birthplace(people):
    found = load(people).missing("born_in", top=30)
    assert not found["head"].isin(PEOPLE["head"][PEOPLE["relation"] == "born_in"]).any()
    homes = PEOPLE[PEOPLE["relation"] == "lives_in"].set_index("head")["tail"]
    assert (found["tail"] == homes[found["head"]].to_numpy()).mean() > 0.7


def test_a_warm_start_decides_nothing_on_a_handful_and_keeps_its_probabilities(people):
    new = [[f"q{i}", relation, "town1"] for i in range(8) for relation in ("born_in", "lives_in")]
    earlier = load(people)
    result = pipeline(dataset=[*PEOPLE.to_numpy().tolist(), *new], warm_start=people, epochs=1, use_tqdm=False)
    assert len(result.graph.valid) == 0 or len(result.graph.valid) >= len(earlier.graph.valid) > 200
    before, after = (x.missing("born_in", top=10, probability=True) for x in (earlier, Predictor.of(result)))
    assert after["probability"].mean() == pytest.approx(before["probability"].mean(), abs=0.25)


def test_answers_know_every_row_and_metrics_do_not(cli):
    summary = json.loads(cli("train", "umls", *TINY, "--no-rerank", "--json", "--out", "given").out)
    given = load("given")
    assert given.final is None and summary["comparable_validation_mrr"] > summary["validation_mrr"]
    pd.DataFrame(given.graph.labelled(given.graph.train)).to_csv("a.tsv", sep="\t", header=False, index=False)
    summary = json.loads(cli("train", "a.tsv", "--dim", 16, "--epochs", 10, "--json", "--out", "run").out)
    run = load("run")
    assert len(run.answering.graph.train) == len(given.graph.train)
    assert run.evaluate().overall["mrr"] == pytest.approx(summary["mrr"])
    edges = run.facts.edges(run.graph.test)
    before, after = (x.ranker.scores(edges).log_softmax(1).gather(1, edges[:, 2:]) for x in (run, run.answering))
    assert after.mean() > before.mean() + 0.1


def test_training_with_no_split(cli):
    assert "no metrics" in cli("train", MILLS, *TINY, "--no-split", "--out", "run").out
    assert len(load("run").graph.train) == 60
    assert pipeline(training=TriplesFactory.from_path(MILLS), **SMALL).summary["mrr"] is None


def partly_mirrored(share, inverse=True):
    rng = np.random.default_rng(0)
    pairs = rng.integers(400, size=(2000, 2)).astype(str)
    twins = [[b, "r", a] if inverse else [a, "s", b] for a, b in pairs[rng.random(2000) < share]]
    return [[a, "r", b] for a, b in pairs] + twins


@pytest.mark.parametrize(
    "data", [INPUTS / "family.csv", partly_mirrored(0.75), partly_mirrored(0.3), partly_mirrored(0.5, inverse=False)]
)
def test_twins_stay_on_one_side_and_inspect_counts_them(data):
    graph = load_graph(data)
    train, valid, test = (pair_keys(x, len(graph.entities)) for x in (graph.train, graph.valid, graph.test))
    assert len(test) > 150 and not np.isin(np.r_[valid, test], train).any()
    shuffled = np.random.default_rng(0).permutation(graph.whole().train)
    careless = Graph(graph.entities, graph.relations, shuffled[200:], shuffled[:0], shuffled[:200])
    assert inspect_graph(careless).splits.loc["test", "given_away"] > 60


def test_random_parents_cannot_be_predicted():
    assert pipeline(dataset=INPUTS / "family.csv", **SMALL | {"epochs": 10, "model_kwargs": {}}).summary["mrr"] < 0.06


def test_factories_with_their_own_ids_are_read_by_label():
    splits = {"training": "train", "validation": "valid", "testing": "test"}
    factories = {name: TriplesFactory.from_path(INPUTS / f"own_ids/{x}.tsv") for name, x in splits.items()}
    graph = pipeline(**factories, **SMALL).graph
    assert sorted(graph.labelled(graph.test).tolist()) == sorted(factories["testing"].triples.tolist())


def test_the_balance_of_a_list_is_not_applied_to_a_search():
    run = Predictor.of(pipeline(dataset="nations", rerank=False, **SMALL))
    listed, before = run.missing(top=200), run.predict("usa", "embassy", probability=True, include_known=True)
    scored = run.score(listed, probability=True)
    run.calibrate(listed[:30])
    assert run.predict("usa", "embassy", probability=True, include_known=True).equals(before)
    assert run.score(listed, probability=True)["probability"].mean() > 1.5 * scored["probability"].mean()


def test_a_dense_or_two_kind_relation_is_no_tree():
    rng = np.random.default_rng(0)
    rows = [
        [f"drug {a}", "binds", f"gene {int(b**3 * 300)}"] for a, b in zip(range(2000), rng.random(2000), strict=True)
    ]
    rows += [[f"x {a}", "follows", f"x {int(a * b**4)}"] for a in range(1, 300) for b in rng.random(8)]
    table = inspect_graph(rows).relations
    assert "tree" not in table["shape"].tolist() and np.isnan(table.loc["binds", "hierarchy"])


def test_an_export_states_how_rotations_pair_coordinates(tmp_path):
    options = {"embedding_dim": 4, "signature": "E", "self_loop_bias": False, "origin_biases": False}
    run = Predictor.of(pipeline(dataset=MILLS, **SMALL | {"model": "MuRMP-autoKT", "model_kwargs": options}))
    run.export(tmp_path)
    assert "i + dimension // 2" in json.loads((tmp_path / "geometry.json").read_text())["pairs"]["rotations"]
    e, r = np.load(tmp_path / "entities.npz"), np.load(tmp_path / "relations.npz")
    turned = (r["flat_stretch"][0, :2] + 1j * r["flat_stretch"][0, 2:]) * (e["flat"][0, :2] + 1j * e["flat"][0, 2:])
    moved = np.r_[turned.real, turned.imag] + r["flat_translation"][0]
    scores = run.score([[e["label"][0], r["label"][0], tail] for tail in e["label"]])["score"]
    np.testing.assert_allclose(scores, -4 * ((moved - e["flat"]) ** 2).sum(1) + e["bias"][0] + e["bias"], atol=1e-4)


def test_resume_notices_a_damaged_run(cli):
    command = ("train", MILLS, *TINY, "--out", "run", "--resume")
    cli(*command)
    Path("run/weights.safetensors").write_bytes(b"half")
    assert "weights.safetensors" in cli(*command, fails=True).err


def test_a_finished_run_goes_on_for_further_epochs(cli, monkeypatch):
    command = ("train", MILLS, "--dim", 4, "--out", "run", "--resume", "--epochs")
    cli(*command, 2)
    first = load("run").history["embeddings"]
    with monkeypatch.context() as patch:  # the disk fails while the old run is being replaced
        copy = shutil.copy
        patch.setattr(shutil, "copy", lambda a, b: copy(a if a.name.startswith("weights") else "nowhere", b))
        with pytest.raises(AssertionError, match="nowhere"):
            cli(*command, 5)
    cli(*command, 5)
    rows = load("run").history["embeddings"]
    assert rows[:2] == first and [row["epoch"] for row in rows] == [1, 2, 3, 4, 5]
    assert "nothing to resume" in cli(*command, 5).err and not Path("run/further").exists()


@contextmanager
def files_of_at_most(size):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("command", [("report", "out.html"), ("export", "out"), ("missing", "out.csv")])
def test_an_output_is_whole_or_absent(cli, command):
    cli("train", MILLS, *TINY, "--out", "run")
    with files_of_at_most(900):
        cli(command[0], "run", "--out", command[1], fails=True)
    assert [x.name for x in Path().iterdir()] == ["run"]
    cli(command[0], "run", "--out", command[1])


def test_one_long_label_does_not_swell_an_export(tmp_path):
    rows = [[f"e{i}", "r", f"e{i + 1}" if i else "x" * 5000] for i in range(2000)]
    run = Predictor.of(pipeline(dataset=rows, dataset_kwargs={"split": False}, **SMALL | {"epochs": 1}))
    assert (run.export(tmp_path / "out") / "entities.npz").stat().st_size < 200_000
    assert np.load(tmp_path / "out/entities.npz")["label"].tolist() == run.graph.entities.tolist()


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "parquet"])
def test_we_read_what_we_write(cli, suffix):
    cli("train", INPUTS / "odd.csv", *TINY, "--no-rerank", "--out", "run")
    cli("missing", "run", "--top", 200, "--out", f"m.{suffix}")
    found = pd.DataFrame(json.loads(cli("predict", "run", "--triples", f"m.{suffix}", "--json").out))
    roles = ["head", "relation", "tail"]
    assert found[roles].to_numpy().tolist() == load("run").missing(top=200)[roles].to_numpy().tolist()
    assert (found["note"] == "").all() and (suffix != "csv" or "'" in Path("m.csv").read_text())


def test_a_rare_relation_can_be_held_out():
    graph = load_graph(INPUTS / "hold_out_rare.tsv", hold_out="owns")
    assert graph.labelled(graph.test)[:, 1].tolist() == ["owns"]


@pytest.mark.parametrize(
    ("options", "word"),
    [(("--model", "ConvE", "--dim", 4), "--dim"), (("--dim", 10**20), "--dim"), (("--learning-rate", "nan"), "number")],
)
def test_a_mistaken_number_gets_one_line(cli, options, word):
    assert word in cli("train", MILLS, *options, fails=True).err


def test_help_says_how_ranks_and_scores_are_meant(cli):
    assert all(word in cli("evaluate", "--help").out for word in ("filtered", "Tied"))
    assert "higher score is better" in cli("predict", "--help").out


def test_a_cap_on_memory_loses_no_run(tmp_path):
    rows = [f"e{i}\tr{i % 5}\te{(i * 7 + 1) % 100_000}\n" for i in range(100_000)]
    rows += [f"e{h}\tr{r}\te{t}\n" for h, r, t in np.random.default_rng(0).integers([10**5, 5, 10**5], size=(300, 3))]
    (tmp_path / "ring.tsv").write_text("".join(rows))
    # What importing takes differs from one build of torch to the next, so the cap lies a fixed way above it.
    script = """
import os, re, resource
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
import pykeen_mixed.pipelines.resuming, pykeen_mixed.cli, pykeen_mixed.graph.splitting as splitting
splitting.MAX_HELD_OUT = 400
size = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) + 500 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (size, size))
pykeen_mixed.cli.main()
"""
    command = sys.executable, "-c", script, "train", "ring.tsv", *map(str, TINY), "--epochs", "1", "--out", "run"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert load(tmp_path / "run").summary["test_triples"] == 400
