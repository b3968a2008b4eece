import json
from pathlib import Path

import pandas as pd
import pytest

from pykeen_mixed import load

RUN = Path(__file__).parents[1] / "runs/fixtures/format-1/M2GNN"


def test_predict_prints_the_answers_of_the_loaded_run(cli):
    rows = json.loads(cli("predict", RUN, "--head", "007", "--relation", "feeds_inverse", "--top", 3, "--json").out)
    assert rows == load(RUN).predict("007", "feeds_inverse", top=3).to_dict("records")
    assert [list(row) for row in rows] == [["head", "relation", "tail", "score"]] * 3
    table = cli("predict", RUN, "--head", "NA", "--tail", "null", "--shares", "--include-known").out.splitlines()
    assert len(table) == 4
    assert "spherical" in table[0]


def test_files_of_queries_and_triples(cli):
    Path("queries.csv").write_text("head,relation,tail\n7,feeds,?\n=nowhere,feeds,\n?,feeds,NA\n")
    Path("allowed.txt").write_text("007\nnull\n")
    options = ("--candidates", "allowed.txt", "--include-known", "--top", 1, "--out", "answers.csv")
    assert "unknown head (1)" in cli("predict", RUN, "--queries", "queries.csv", *options).err
    frame = pd.read_csv("answers.csv", dtype=str, keep_default_na=False)
    assert frame["head"][:2].tolist() == ["7", "'=nowhere"]
    assert {frame["tail"][0], frame["head"][2]} <= {"007", "null"}
    Path("triples.tsv").write_text("7\tfeeds\t007\nnowhere\tfeeds\t7\n7\tfeeds\t007\n")
    rows = json.loads(cli("predict", RUN, "--triples", "triples.tsv", "--json").out)
    assert [row["score"] is None for row in rows] == [False, True, False]


def test_the_other_commands(cli):
    run = load(RUN)
    assert json.loads(cli("missing", RUN, "--top", 4, "--json").out) == run.missing(top=4).to_dict("records")
    assert json.loads(cli("neighbours", RUN, "NA", "--json").out) == run.neighbours("NA").to_dict("records")
    assert json.loads(cli("evaluate", RUN, "--json").out)["mrr"] == pytest.approx(run.summary["mrr"])
    assert "unseen in training: 0" in cli("evaluate", RUN).out
    paths = cli("export", RUN, "--format", "parquet").out.split()
    assert pd.read_parquet(paths[0]).label.tolist() == run.graph.entities.tolist()
    assert "not empty" in cli("export", RUN, fails=True).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict --head 007", "give two of"),
        ("predict --head 07 --relation feeds", "the nearest are '007'"),
        ("predict --head 7 --relation feeds --probability", "validation triples"),
        ("predict --head 7 --relation feeds --out a.xlsx", ".parquet"),
        ("predict --head 7 --relation feeds --out absent/a.csv", "absent does not exist"),
        ("predict --queries absent.csv", "absent.csv"),
        ("missing --relation feed", "'feeds'"),
        ("neighbours nul", "'null'"),
        ("evaluate absent.csv", "absent.csv does not exist"),
    ],
)
def test_a_mistake_gets_one_line(cli, line, message):
    name, *options = line.split()
    assert message in cli(name, RUN, *options, fails=True).err
