import pytest
import torch
from torch.testing import assert_close

from pykeen_mixed.scoring.matmul import inner, linear
from tests.models.cases import assert_same_function, gradients


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("rows", "columns", "size"), [(3, 5, 2), (252, 507, 123), (1, 20_000, 129), (20_000, 1, 129)])
def test_products_of_any_size_and_layout_match_float64(rows, columns, size, transposed):
    torch.manual_seed(0)
    x, y = (
        torch.randn(rows, size + 1)[:, 1:],
        torch.randn(size, columns).T if transposed else torch.randn(columns, size),
    )
    inputs = x.requires_grad_(), y.requires_grad_()
    assert_same_function(linear(x, y), (x.double() @ y.double().T).float(), inputs, tolerance=2e-3)


def test_a_large_product_takes_an_expanded_gradient_and_a_frozen_side():
    torch.manual_seed(0)
    x, y = torch.randn(2, 128, 64, requires_grad=True), torch.randn(256, 64)
    linear(x, y).sum().backward()
    assert_close(x.grad, y.sum(dim=0).expand_as(x), rtol=1e-4, atol=1e-4)
    y.requires_grad_()
    assert_close(gradients(linear(x.detach(), y), [y]), gradients(x.detach() @ y.T, [y]), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("left", "right"), [((3, 1), (1, 4)), ((1, 4), (3, 1)), ((3, 1), (3, 4)), ((), (2,))])
def test_inner_broadcasts(left, right):
    torch.manual_seed(0)
    x, y = torch.randn(*left, 5), torch.randn(*right, 5)
    assert_close(inner(x, y), (x * y).sum(dim=-1))
