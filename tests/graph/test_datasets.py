import zipfile

import numpy as np
import pytest
import torch
from pykeen.datasets import Nations
from pykeen.datasets.base import EagerDataset, PackedZipRemoteDataset, PathDataset, RemoteDataset, SingleTabbedDataset
from pykeen.triples import CoreTriplesFactory

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.datasets import from_dataset, to_dataset
from pykeen_mixed.graph.sources import load_graph

FILES = {
    "train.txt": "007\tx\t7\nNA\tx_inverse\tnull\n",
    "test.txt": "007\tx\tunseen\n7\tx_inverse\tNA\n7\ty\t007\n",
    "valid.txt": "NA\tx\t7\n",
}


def write_files(folder):
    for name, text in FILES.items():
        (folder / name).write_text(text)


class Remote(RemoteDataset):
    """Unpacks its files on first use, as WN18RR does, but from no server."""

    def _get_bytes(self):
        return None

    def _extract(self, archive_file):
        write_files(self.cache_root)


def on_disk(folder):
    write_files(folder)
    return PathDataset(*(folder / name for name in FILES))


def remote(folder):
    return Remote("unused", *FILES, cache_root=folder)


def zipped(folder):
    dataset = PackedZipRemoteDataset(*FILES, name="a.zip", url="unused", cache_root=folder)
    with zipfile.ZipFile(dataset.path, "w") as archive:
        for name, text in FILES.items():
            archive.writestr(name, text)
    return dataset


@pytest.mark.parametrize("make", [on_disk, remote, zipped])
def test_every_triple_of_a_pykeen_data_set_is_kept(make, tmp_path, caplog):
    graph = load_graph(make(tmp_path))
    assert graph.entities.tolist() == ["007", "7", "NA", "null", "unseen"]
    assert graph.relations.tolist() == ["x", "x_inverse", "y"]
    assert (len(graph.train), len(graph.valid), len(graph.test)) == (2, 1, 3)
    assert "filtered out" not in caplog.text


def test_data_set_of_one_table(tmp_path):
    dataset = SingleTabbedDataset("unused", name="a.tsv", cache_root=tmp_path)
    (dataset.cache_root / "a.tsv").write_text("a\tb\tc\n" + FILES["train.txt"] + "7\tx\t\n")
    graph = load_graph(dataset)
    assert graph.entities.tolist() == ["007", "7", "NA", "null"]
    assert "Skipped 1 incomplete row (row 3)." in graph.notes


def test_name_in_any_case():
    graph, stock = load_graph("nATIONS"), from_dataset(Nations())
    for name in ("entities", "relations", "train", "valid", "test"):
        assert np.array_equal(getattr(graph, name), getattr(stock, name))
    with pytest.raises(InputError, match="nearest names are 'WN18RR'"):
        load_graph("wn18rrr")


@pytest.mark.parametrize("inverse", [False, True])
def test_round_trip(inverse, tmp_path):
    graph = load_graph(on_disk(tmp_path))
    dataset = to_dataset(graph, inverse)
    assert dataset.training.triples.tolist() == [["007", "x", "7"], ["NA", "x_inverse", "null"]]
    assert (dataset.create_inverse_triples, dataset.num_relations) == (inverse, 6 if inverse else 3)
    for factory in (dataset.validation, dataset.testing):
        assert (factory.create_inverse_triples, factory.num_relations, factory.num_entities) == (False, 3, 5)
    back = from_dataset(dataset)
    for name in ("entities", "relations", "train", "valid", "test"):
        assert np.array_equal(getattr(graph, name), getattr(back, name))


def test_empty_splits():
    dataset = to_dataset(load_graph([("a", "r", "b")]), True)
    assert dataset.validation is None and dataset.testing.num_triples == 0
    assert from_dataset(dataset).valid.shape == (0, 3)


def test_unlabelled_factories_keep_their_ids():
    factory = CoreTriplesFactory(torch.tensor([[10, 1, 2]]), 12, 2, create_inverse_triples=True)
    graph = from_dataset(EagerDataset(factory, factory))
    assert graph.entities.tolist() == [str(i) for i in range(12)] and graph.relations.tolist() == ["0", "1"]
    assert graph.train.tolist() == [[10, 1, 2]]
