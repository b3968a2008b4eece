import dataclasses

import numpy as np
import pandas as pd
import pytest

from pykeen_mixed.analysis.relations import relation_measures
from tests.analysis.shapes import chain, clique, cycle, graph_of, grid, random_edges, tree


def test_signs_and_shapes():
    frame = relation_measures(
        graph_of(tree=tree(127), chain=chain(30), cycle=cycle(30), clique=clique(8), grid=grid(10), pair=[(0, 1)])
    )
    assert frame["shape"].tolist() == ["tree", "tree", "cycle", "cycle", "neither", "neither"]
    assert np.sign(frame.curvature.drop("grid")).tolist() == [-1, 0, 1, 1, 0]
    assert abs(frame.curvature["grid"]) < 0.2
    assert frame.hierarchy.tolist() == pytest.approx([1, 1, 0, 0, 1, np.nan], nan_ok=True)


def test_tree_with_a_few_cycles_is_still_a_tree():
    assert relation_measures(graph_of(r=[*tree(255), (200, 201), (130, 250)]))["shape"].item() == "tree"


def test_cardinality():
    up = tree(31)
    frame = relation_measures(graph_of(a=chain(9), b=[(t, h) for h, t in up], c=up, d=clique(4)))
    assert frame.cardinality.tolist() == ["1-1", "1-N", "N-1", "N-N"]


def test_counts_match_sets_for_hundreds_of_relations():
    relations = {f"r{seed}": random_edges(8, 5 + seed % 30, seed) for seed in range(300)}
    frame = relation_measures(graph_of(**relations))
    for name, edges in relations.items():
        row, pairs = frame.loc[name], set(edges)
        heads, tails = ({pair[side] for pair in pairs} for side in (0, 1))
        assert (row.triples, row.entities) == (len(pairs), len(heads | tails))
        assert (row.tails_per_head, row.heads_per_tail) == (len(pairs) / len(heads), len(pairs) / len(tails))
        assert row.symmetry == pytest.approx(np.mean([(t, h) in pairs for h, t in pairs if h != t]))


def test_all_splits_count_and_repeats_count_once():
    whole = graph_of(r=cycle(12))
    split = dataclasses.replace(whole, train=whole.train[:10], valid=whole.train[9:11], test=whole.train[11:])
    pd.testing.assert_frame_equal(relation_measures(split), relation_measures(whole))


@pytest.mark.parametrize("others", [{}, {"other": tree(7)}])
def test_self_loops_and_unused_relations_have_no_shape(others):
    frame = relation_measures(graph_of(same=[(0, 0), (1, 1)], unused=[], **others)).loc[["same", "unused"]]
    assert frame.triples.tolist() == [2, 0]
    assert frame[["symmetry", "hierarchy", "curvature", "curvature_error"]].isna().all(axis=None)
    assert frame["shape"].tolist() == ["neither", "neither"]


def test_large_hub():
    row = relation_measures(graph_of(r=tree(50_000, 50_000))).iloc[0]
    assert row.curvature == pytest.approx(-1, abs=1e-3)
    assert (row.cardinality, row["shape"]) == ("N-1", "neither")  # a star joins two kinds
