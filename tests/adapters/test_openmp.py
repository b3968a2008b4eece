import pytest
import torch

from pykeen_mixed.adapters.openmp import shares, side_by_side


@pytest.fixture(autouse=True)
def three_threads():
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(1)


@pytest.mark.parametrize(("count", "least"), [(100, 8), (17, 8), (3, 8), (0, 1)])
def test_the_results_cover_the_range_in_order(count, least):
    found = side_by_side(lambda part: list(range(count))[part], shares(count, least))
    assert [x for part in found for x in part] == list(range(count))
    assert len(found) == 1 or min(map(len, found)) >= least


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_an_error_in_any_thread_reaches_the_caller(error):
    def work(part):
        if part.stop == 30:
            raise error

    with pytest.raises(error):
        side_by_side(work, shares(30, 1))
