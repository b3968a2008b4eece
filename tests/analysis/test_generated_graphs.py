import numpy as np
import pytest

from benchmarks.graphs import generate, write_folder
from pykeen_mixed.graph.sources import load_graph


def test_triples_are_distinct_skewed_and_cover_everything():
    graph = generate(2_000, 7, 20_000, seed=1)
    assert [len(split) for split in (graph.train, graph.valid, graph.test)] == [20_000, 5_000, 5_000]
    assert len(np.unique(np.concatenate([graph.train, graph.valid, graph.test]), axis=0)) == 30_000
    assert [len(np.unique(column)) for column in graph.train.T[:2]] == [2_000, 7]
    degrees = np.bincount(graph.train[:, ::2].ravel())
    assert degrees.max() > 20 * np.median(degrees)
    assert np.array_equal(graph.train, generate(2_000, 7, 20_000, seed=1).train)


def test_folder_reads_back_with_the_same_ids_and_is_never_overwritten(tmp_path):
    graph = generate(500, 12, 2_000)
    again = load_graph(write_folder(graph, tmp_path))
    for split in ("train", "valid", "test"):
        assert np.array_equal(np.unique(getattr(graph, split), axis=0), np.unique(getattr(again, split), axis=0))
    with pytest.raises(FileExistsError):
        write_folder(graph, tmp_path)


def test_impossible_size_is_refused():
    with pytest.raises(ValueError, match="quarter"):
        generate(10, 2, 100)
