import numpy as np
import pytest

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.sources import load_graph


def random_rows(size, entities=100, relations=4, seed=0):
    ids = np.random.default_rng(seed).integers([entities, relations, entities], size=(size, 3))
    return sorted({(f"e{h}", f"r{r}", f"e{t}") for h, r, t in ids.tolist()})


def labelled(graph):
    return [
        {(graph.entities[h], graph.relations[r], graph.entities[t]) for h, r, t in split.tolist()}
        for split in (graph.train, graph.valid, graph.test)
    ]


def folder(path, **splits):
    for name, rows in splits.items():
        (path / f"{name}.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    return path


SHAPES = {
    "dense": random_rows(1000),
    "sparse": random_rows(300, entities=400, relations=100),
    "tree": [(f"n{i}", "child_of", f"n{(i - 1) // 2}") for i in range(1, 128)],
    "star": [("hub", "r", f"n{i}") for i in range(50)],
    "loops": [(f"n{i}", f"r{j}", f"n{i}") for i in range(20) for j in range(2)],
    "one": [("a", "r", "b")],
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", SHAPES)
def test_splits_partition_the_triples_and_training_covers_all_labels(shape, seed):
    rows = SHAPES[shape]
    graph = load_graph(rows, seed=seed)
    train, valid, test = labelled(graph)
    assert sorted([*train, *valid, *test]) == sorted(rows)
    assert len(train) >= 0.8 * len(rows)
    assert len(np.unique(graph.train[:, ::2])) == len(graph.entities)
    assert len(np.unique(graph.train[:, 1])) == len(graph.relations)
    assert all(split.dtype == np.int64 and split.shape[1:] == (3,) for split in (graph.train, graph.valid, graph.test))
    if shape in ("dense", "tree"):
        assert len(valid) == len(test) == len(rows) // 10
    if shape in ("star", "one"):
        assert "There is no validation or test split" in graph.notes[-1]


def test_split_depends_on_the_seed_and_not_on_row_order_or_format(tmp_path):
    rows = SHAPES["dense"]
    graph, other = load_graph(rows, seed=1), load_graph(folder(tmp_path, all=rows[::-1] + rows[:9]) / "all.tsv", seed=1)
    for name in ("entities", "relations", "train", "valid", "test"):
        assert np.array_equal(getattr(graph, name), getattr(other, name))
    assert labelled(load_graph(rows, seed=2))[2] != labelled(graph)[2]


def test_held_out_splits_are_capped():
    graph = load_graph(random_rows(60_000, entities=2000))
    assert len(graph.valid) == len(graph.test) == 5000


def test_hold_out_chosen_relations(tmp_path):
    rows = SHAPES["dense"]
    _, valid, test = labelled(load_graph(rows, hold_out=["r1", "r3"]))
    assert {row[1] for row in valid} == {row[1] for row in test} == {"r1", "r3"}
    with pytest.raises(InputError, match="no relation is named 'R1'; the nearest are 'r1'"):
        load_graph(rows, hold_out="R1")
    with pytest.raises(InputError, match="has its own splits"):
        load_graph(folder(tmp_path, train=rows[2:], valid=rows[:1], test=rows[1:2]), hold_out="r1")


@pytest.mark.parametrize(
    ("twin", "cause"),
    [
        (lambda h, t: (t, "s", h), "'r0' is an inverse of 's'"),
        (lambda h, t: (h, "s", t), "'r0' is a duplicate of 's'"),
        (lambda h, t: (t, "r0", h), "'r0' is its own inverse"),
    ],
)
def test_twins_share_a_split_or_the_user_is_told(twin, cause, tmp_path):
    rows = SHAPES["dense"]
    twins = {row: twin(row[0], row[2]) for row in rows if row[1] == "r0" and row[0] != row[2]}
    graph = load_graph(rows + list(twins.values()))
    for split in labelled(graph):
        assert split & twins.keys()
        assert all(twins[row] in split for row in split & twins.keys())
    assert cause in graph.notes[-1] and "given away" not in " ".join(graph.notes)

    test = [row for row in twins if row not in twins.values()][:7]
    train = (set(rows) | set(twins.values())) - set(test)
    given = load_graph(folder(tmp_path, train=sorted(train), valid=[("e1", "r1", "new")], test=test))
    assert f"7 of 7 test triples are given away by a twin in training ({cause})." in given.notes


def test_twin_that_may_not_be_held_out_is_reported():
    rows = random_rows(500, relations=1)
    graph = load_graph(rows + [(t, "s", h) for h, _, t in rows], hold_out="s")
    assert f"{len(graph.test)} of {len(graph.test)} test triples are given away" in graph.notes[-1]


def test_given_splits_stay_as_given(tmp_path):
    rows = SHAPES["dense"]
    splits = {"train": rows[20:], "valid": rows[:11], "test": [*rows[10:23], ("new", "unseen", "e1")]}
    graph = load_graph(folder(tmp_path, **splits))
    assert labelled(graph) == [set(split) for split in splits.values()]
    notes = " ".join(graph.notes)
    assert "3 of 14 test triples also stand in training" in notes
    assert "Kept 1 test triple whose entity" in notes and "share 1 triple" in notes


def test_missing_split_is_carved_from_training(tmp_path):
    rows = SHAPES["dense"]
    graph = load_graph(folder(tmp_path, train=rows, test=rows[:500]))
    _, valid, test = labelled(graph)
    assert test == set(rows[:500]) and valid and not valid & test
    assert "no validation split" in " ".join(graph.notes)


def test_old_triples_keep_their_split():
    rows = SHAPES["dense"]
    previous = load_graph(rows, seed=0)
    grown = set(rows[5:]) | set(random_rows(400, entities=120, relations=5, seed=1))
    new = labelled(load_graph(sorted(grown), seed=1, previous=previous))
    for before, after in zip(labelled(previous), new, strict=True):
        assert after & set(rows) == before & grown
        assert after - before
    assert sum(map(len, new)) == len(grown)
    assert labelled(load_graph(rows, seed=5, previous=previous)) == labelled(previous)


def test_given_splits_cannot_hold_out_a_trained_triple(tmp_path):
    rows = SHAPES["dense"]
    previous = load_graph(rows)
    fresh = ("e1", "r1", "new")
    path = folder(tmp_path, train=rows[200:], valid=rows[:100], test=[*rows[100:200], fresh])
    graph = load_graph(path, previous=previous)
    train, valid, test = labelled(previous)
    assert labelled(graph) == [train, valid, test | {fresh}]
    assert "back to their earlier split" in " ".join(graph.notes)
