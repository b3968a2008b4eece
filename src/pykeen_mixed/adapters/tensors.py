"""Nested tensors, sparse gradients and in-place changes."""

from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

__all__ = ["sparse_rows", "tree_leaves", "tree_map_only", "version_of"]


def sparse_rows(grad: Tensor) -> tuple[Tensor, Tensor]:
    """The ids ``(m,)`` and rows of a sparse gradient, repeats included. The public methods would sort them first."""
    return grad._indices()[0], grad._values()


def version_of(x: Tensor) -> tuple[int, int]:
    """A value that changes when the tensor is moved or written to."""
    return x.data_ptr(), 0 if x.is_inference() else x._version
