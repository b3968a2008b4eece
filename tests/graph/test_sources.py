import gzip

import click
import pytest
from click.testing import CliRunner

from pykeen_mixed.cli.options import data_options
from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.sources import load_graph


def fill(folder, names):
    """Give the n-th file n triples."""
    for size, name in enumerate(names, 1):
        text = f"{size}\n" * ("2id" in name) + "".join(f"{size} {i} 0\n" for i in range(size))
        (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return folder


@pytest.mark.parametrize(
    "names",
    [
        ["train.tsv.gz", "valid.tsv.gz", "test.tsv.gz", "test_negatives.tsv.gz", "neg_valid.tsv", "train.py"],
        ["Training.csv", "validation.txt", "TEST.tsv", "._train.tsv"],
        ["train.txt", "dev.txt", "test.txt", "train2id.txt", "test2id.txt"],
        ["train2id.txt", "valid2id.txt", "test2id.txt", "entity2id.txt"],
        ["wn-mlj12-train.txt", "wn-mlj12-valid.txt", "wn-mlj12-test.txt"],
        ["train_triples", "val_triples", "test_triples"],
    ],
)
def test_folder_names(names, tmp_path):
    graph = load_graph(fill(tmp_path, names))
    assert (len(graph.train), len(graph.valid), len(graph.test)) == (1, 2, 3)
    assert load_graph(graph) is graph


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["edges.tsv"], "no training file.*'edges.tsv'"),
        (["train.tsv", "train.csv"], "'train.csv', 'train.tsv' for one split"),
        (["a_train.tsv", "b_train.tsv"], "for one split"),
    ],
)
def test_unclear_folder(names, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_graph(fill(tmp_path, names))


def test_missing_path_gets_the_nearest_names(tmp_path):
    (tmp_path / "graphs").mkdir()
    with pytest.raises(InputError, match=r"does not exist; the nearest names .* 'graphs'"):
        load_graph(tmp_path / "grahps" / "train.tsv")


def test_command_line_options_reach_the_reader(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("".join(f"é{i % 7};é{i % 11};r{i % 3}\n" for i in range(200)), "cp1252")
    graphs = []
    command = click.command()(data_options(lambda **options: graphs.append(load_graph(path, **options))))
    result = CliRunner().invoke(command, "--columns 1,3,2 --encoding cp1252 --hold-out r0 --hold-out r2")
    assert result.exit_code == 0, result.exception
    assert graphs[0].entities[0] == "é0" and set(graphs[0].test[:, 1]) == {0, 2}
