"""Arithmetic on sizes, where torch-mlir cannot take it as PyTorch has it."""

import torch
from torch.fx import Graph, Node

from .rewriting import aten

_AS_OPS = {
    torch.sym_max: torch.ops.prim.max.int,
    torch.sym_min: torch.ops.prim.min.int,
    torch.sym_float: aten.Float.Scalar,
}
_SYMBOLIC = torch.SymInt, torch.SymBool, torch.SymFloat
_LAYOUTS = aten.sym_stride.int, aten.sym_storage_offset.default


def _drop_assertions_on_layouts(graph: Graph) -> None:
    """Our tensors have other strides than PyTorch's."""
    about_layouts = set[Node]()
    for node in [*graph.nodes]:
        if node.target in _LAYOUTS or not about_layouts.isdisjoint(node.all_input_nodes):
            if node.target == aten._assert_scalar.default:
                graph.erase_node(node)
            elif not isinstance(node.meta.get("val"), torch.Tensor):
                about_layouts.add(node)


def tidy_scalars(graph: Graph) -> None:
    _drop_assertions_on_layouts(graph)
    for node in reversed([*graph.nodes]):
        if node.op == "call_function" and isinstance(node.meta.get("val"), _SYMBOLIC):
            if not node.users:
                graph.erase_node(node)
            elif node.target in _AS_OPS:
                node.target = _AS_OPS[node.target]
