import pytest
import torch

from pykeen_mixed import InputError
from pykeen_mixed.graph.edges import EdgeIndex, expand_ranges


@pytest.mark.parametrize("seed", range(5))
def test_the_index_matches_a_scan(seed):
    torch.manual_seed(seed)
    triples, queries = torch.randint(4, (12 * seed, 3)), torch.randint(6, (30, 3))
    index = EdgeIndex(triples, 6, 4)
    edges = sorted({edge for h, r, t in triples.tolist() for edge in ((h, 2 * r, t), (t, 2 * r + 1, h))})
    expected = [(row, x[2]) for row, query in enumerate(queries.tolist()) for x in edges if list(x[:2]) == query[:2]]
    assert list(zip(*(x.tolist() for x in index.answers(queries)), strict=True)) == expected
    assert index.contains(queries).tolist() == [tuple(query) in edges for query in queries.tolist()]
    firsts, sizes = index.groups()
    assert [tuple(x[:2]) for x in firsts.repeat_interleave(sizes, dim=0).tolist()] == [x[:2] for x in edges]


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
def test_large_ids_do_not_collide(dtype):
    entity, relation = 2**21 - 1, 2**19 - 1
    triples = torch.tensor([[entity, relation, 1], [entity, 0, 2], [0, relation, 3], [1, 0, entity]], dtype=dtype)
    index = EdgeIndex(triples, entity + 1, relation + 1)
    assert index.answers(triples * torch.tensor([1, 2, 1]))[1].tolist() == [1, 2, 3, entity]
    with pytest.raises(InputError, match="past the limit"):
        EdgeIndex(triples, 2**22, 2**19)


def test_ranges_may_be_empty():
    owners, members = expand_ranges(torch.tensor([5, 9, 0]), torch.tensor([2, 0, 3]))
    assert (owners.tolist(), members.tolist()) == ([0, 0, 2, 2, 2], [5, 6, 0, 1, 2])
