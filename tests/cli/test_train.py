import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pykeen_mixed import load, read_triples

INPUTS = Path(__file__).parents[1] / "graph/inputs"
CLEAN = INPUTS / "clean.tsv"
QUICK = ("--dim", 4, "--epochs", 1)


def triples_of(directory):
    graph = load(directory).graph
    ids = np.concatenate([graph.train, graph.valid, graph.test])
    return {(graph.entities[h], graph.relations[r], graph.entities[t]) for h, r, t in ids}


@pytest.mark.parametrize("path", sorted(INPUTS.glob("[a-z]*.*")), ids=lambda path: path.name)
def test_each_input_is_trained_whole_or_refused(cli, path):
    bad = path.name.startswith("bad_")
    result = cli("train", path, *QUICK, fails=bad)
    if bad:
        assert path.name in result.err
        assert not list(Path().iterdir())
    else:
        expected = INPUTS / "expected" / f"{path.stem}.tsv"
        lines = (expected if expected.exists() else CLEAN).read_text(encoding="utf-8").splitlines()
        assert triples_of("run-1") == {tuple(line.split("\t")) for line in lines}


def test_each_run_gets_a_new_folder_and_a_readable_log(cli):
    assert "run-1" in cli("train", CLEAN, *QUICK).out
    result = cli("train", "nations", "--model", "MuRP", *QUICK, "--json")
    summary = json.loads(result.out)
    assert summary.pop("directory") == "run-2"
    assert load("run-2").summary == summary
    assert load("run-2").calibration["probability"]
    assert "model, epoch 1/1: loss" in result.err
    assert "\r" not in result.err
    assert "cuda" not in result.err


def test_a_refit_and_a_warm_start_from_it(cli):
    assert "refitted on all 24 triples" in cli("train", CLEAN, *QUICK, "--refit", "--out", "old").out
    assert "no test split" in cli("evaluate", "old", fails=True).err
    Path("grown.tsv").write_text(CLEAN.read_text() + "port\tships\t007\n")
    result = cli("train", "grown.tsv", "--warm-start", "old", "--epochs", 1, "--out", "new")
    assert "1 entity and 1 relation are new" in result.err
    assert result.err.count("keep their split") == 1
    assert triples_of("new") == set(map(tuple, read_triples("grown.tsv")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "M2GMM"], "'M2GNN'"),
        (["--model", "DistMultLiteral"], "needs literals"),
        (["--preset", "nothing"], "preset"),
        (["--epochs", 0], "--epochs"),
        (["--device", "abacus"], "abacus"),
        (["--out", INPUTS], "not empty"),
        (["--out", CLEAN / "run"], "clean.tsv"),
        (["--out", ""], "empty"),
        (["--warm-start", INPUTS], "not a saved run"),
        (["--negatives", "absent.tsv"], "absent.tsv"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_folder(cli, options, message):
    assert message in cli("train", CLEAN, *options, fails=True).err
    assert not list(Path().iterdir())


def test_a_wrong_path_fails_before_torch_loads(tmp_path):
    script = """
import sys
from pykeen_mixed.cli import main
for line in ("train a.csv", "train nations --warm-start a", "predict a --head b --tail c", "export a", "evaluate a"):
    sys.argv[1:] = line.split()
    try:
        main()
    except SystemExit as stopped:
        assert stopped.code and "torch" not in sys.modules, line
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stderr.count("does not exist") == 5
