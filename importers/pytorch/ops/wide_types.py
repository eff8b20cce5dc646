"""Has each op compute in a type that torch-mlir is right about, and that PyTorch's kernels use too.

The converter takes unsigned integers and flags for signed ones, and rounds a narrow float after each step of an op. So
`x / 255` on `uint8` becomes `(x.int() & 255) / 255`, and `gelu(x)` on `bfloat16` becomes `gelu(x.float()).bfloat16()`.
The conversions fuse with their neighbours.
"""

import operator
from typing import cast

import torch
from torch.fx import Node
from torch.fx.node import Argument, map_aggregate
from torch.utils import _pytree as pytree

from .rewriting import Rewriter, aten, dtype_of

_FLOATS = {torch.float16: torch.float32, torch.bfloat16: torch.float32}
_INTEGERS = {torch.uint8: torch.int32, torch.int8: torch.int32, torch.uint16: torch.int32, torch.uint32: torch.int64}
_MOVERS = """
_assert_tensor_metadata _unsafe_index _unsafe_view alias as_strided cat channel_shuffle clone detach diagonal_scatter
embedding empty empty_like empty_strided flip gather index index_select lift_fresh_copy new_empty pixel_shuffle
pixel_unshuffle put_rows put_run reflection_pad1d reflection_pad2d reflection_pad3d repeat replication_pad1d
replication_pad2d replication_pad3d roll select_scatter slice_scatter stack sym_numel sym_size sym_stride
""".split()
"""Beside views, the ops that give the very bits of their operands, or look at none."""
_RIGHT_ON_FLOATS = """
attend bmm by_experts constant_pad_nd convert_element_type convolution copy full full_like index_put masked_fill mm
new_ones new_zeros ones ones_like scalar_tensor scatter where zeros zeros_like
""".split()
"""Those that round once at most. The sums of products are widened later, so that their weights stay narrow."""
_ACCUMULATORS = "index_add index_put _unsafe_index_put index_reduce scatter scatter_add scatter_reduce".split()
_RIGHT_ON_FLAGS = ("logical_", "bitwise_", "where", "masked_", "any", "all", "convert_element_type")


def _wider_types(node: Node) -> dict[torch.dtype, torch.dtype]:
    op = cast(torch._ops.OpOverload, node.target)
    name = op.overloadpacket.__name__
    if op.is_view or name.removesuffix("_copy") in _MOVERS or name in _MOVERS:
        return {}
    computes = {torch.Tag.pointwise, torch.Tag.reduction}.intersection(op.tags) or name in _ACCUMULATORS
    flags = {torch.bool: torch.int32} if computes and not name.startswith(_RIGHT_ON_FLAGS) else {}
    return _INTEGERS | flags | ({} if name in _RIGHT_ON_FLOATS else _FLOATS) | {torch.uint64: torch.uint64}


def _widened(emit: Rewriter, tensor: Node, old: torch.dtype, new: torch.dtype) -> Node:
    wide = emit.convert(tensor, new)
    is_unsigned = old != torch.bool and not old.is_signed
    return emit(aten.bitwise_and.Scalar, wide, torch.iinfo(old).max) if is_unsigned else wide


def compute_in_wide_types(emit: Rewriter) -> Node | list[Node] | None:
    node, wider = emit.node, _wider_types(emit.node)
    given = pytree.tree_leaves((node.args, node.kwargs))
    dtypes = {item if isinstance(item, torch.dtype) else dtype_of(item) for item in given}
    if dtypes.isdisjoint(wider):
        return None
    if torch.uint64 in dtypes:
        raise ValueError("its operands are uint64")

    def widen(item: Argument) -> Argument:
        if isinstance(item, torch.dtype):
            return wider.get(item, item)
        dtype = dtype_of(item)
        return _widened(emit, cast(Node, item), dtype, wider[dtype]) if dtype in wider else item

    arguments, named = map_aggregate((node.args, node.kwargs), widen)
    wide, expected = emit(node.target, *arguments, **named), node.meta["val"]
    if isinstance(expected, tuple | list):
        parts = (emit(operator.getitem, wide, i) for i in range(len(expected)))
        return [part if old is None else emit.convert(part, old.dtype) for part, old in zip(parts, expected)]
    return emit.convert(wide, expected.dtype) if isinstance(expected, torch.Tensor) else wide
