"""A pass for ``torch.compile`` that keeps per-row work out of the loops over pairs.

On a CPU, Inductor copies the producer of a broadcast value into the consumer's inner loop, so it would take the sine
of a query's angle once for each candidate. Asking for the value's strides makes it a buffer, computed once.
"""

import torch
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch._inductor.inductor_prims import force_stride_order
from torch.fx import Graph, Node

_aten = torch.ops.aten
_COSTLY = (
    _aten.div.Tensor,
    _aten.sigmoid.default,
    _aten.asin.default,
    _aten.sin.default,
    _aten.cos.default,
    _aten.sinh.default,
    _aten.cosh.default,
)


def _size(node: Node) -> int:
    value = node.meta.get("val")
    return value.numel() if isinstance(value, torch.Tensor) else 0


def _is_broadcast(node: Node) -> bool:
    return any(_size(user) > _size(node) and _is_elementwise(user) for user in node.users)


def _is_elementwise(node: Node) -> bool:
    return node.target is _aten.expand.default or torch.Tag.pointwise in getattr(node.target, "tags", ())


class Hoisting(CustomGraphPass):
    """Stores each broadcast value, and each result of a costly function."""

    def __call__(self, graph: Graph) -> None:
        for node in list(graph.nodes):
            if node.op == "call_function" and _size(node) and (node.target in _COSTLY or _is_broadcast(node)):
                value = node.meta["val"]
                if value.device.type != "cpu" or not value.is_contiguous():
                    continue
                with graph.inserting_after(node):
                    stored = graph.call_function(force_stride_order, (node, value.stride()))
                stored.meta = dict(node.meta)
                node.replace_all_uses_with(stored, delete_user_cb=lambda user, new=stored: user is not new)

    def uuid(self) -> bytes:
        return get_hash_for_files((__file__,))
