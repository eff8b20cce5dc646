"""The ops that torch-mlir is right about only once their operands have been prepared."""

import torch
from torch.fx import Node

from .pool_indices import POOLS, with_exact_indices
from .rewriting import Rewriter, Rule, aten, dtype_of


def _put(emit: Rewriter) -> Node:
    """A negative index counts from the end."""
    target, indices, *rest = emit.node.args
    counted, dimension = [], 0
    for index in indices:
        is_mask = dtype_of(index) in (torch.bool, torch.uint8)
        if index is not None and not is_mask:
            from_the_end = emit(aten.add.Scalar, index, emit.size(target, dimension))
            index = emit(aten.where.self, emit(aten.lt.Scalar, index, 0), from_the_end, index)
        counted.append(index)
        dimension += index.meta["val"].ndim if is_mask else 1
    return emit(emit.node.target, target, counted, *rest, **emit.node.kwargs)


def _shift(emit: Rewriter) -> Node | None:
    """By the width or more, or by a negative number, all bits are shifted out."""
    (tensor, amount), dtype = emit.node.args, dtype_of(emit.node)
    if not isinstance(amount, Node):
        amount = emit(aten.full.default, [], amount, dtype=dtype)
    tensor, amount, bits = emit.convert(tensor, dtype), emit.convert(amount, dtype), 8 * dtype.itemsize
    fits = emit(aten.logical_and.default, emit(aten.ge.Scalar, amount, 0), emit(aten.lt.Scalar, amount, bits))
    is_left = "left" in str(emit.node.target) or "lshift" in str(emit.node.target)
    if is_left:
        return emit(aten.where.ScalarOther, fits, emit(aten.bitwise_left_shift.Tensor, tensor, amount), 0)
    most = bits - 1 if dtype.is_signed else bits
    return emit(aten.bitwise_right_shift.Tensor, tensor, emit(aten.where.ScalarOther, fits, amount, most))


def _range(emit: Rewriter) -> Node | None:
    """The converter works out the length in the type of the elements, and leaves a negative one as it is."""
    example, given = emit.node.meta["val"], emit.node.args
    if not isinstance(length := example.shape[0], int) or any(isinstance(number, Node) for number in given):
        return None
    start, step = given[0] if len(given) > 1 else 0, given[2] if len(given) > 2 else 1
    wide = torch.float64 if example.is_floating_point() else torch.int64
    numbers = emit.convert(emit(aten.arange.default, length, dtype=torch.int64), wide)
    start, step = (number if example.is_floating_point() else int(number) for number in (start, step))
    scaled = numbers if step == 1 else emit(aten.mul.Scalar, numbers, step)
    return emit.convert(emit(aten.add.Scalar, scaled, start) if start else scaled, example.dtype)


_RULES: dict[object, Rule] = {
    **dict.fromkeys((aten.arange.default, aten.arange.start, aten.arange.start_step), _range),
    **dict.fromkeys(POOLS, with_exact_indices),
    aten.index_put.default: _put,
    aten._unsafe_index_put.default: _put,
    **dict.fromkeys((aten.bitwise_left_shift.Tensor, aten.bitwise_left_shift.Tensor_Scalar), _shift),
    **dict.fromkeys((aten.bitwise_right_shift.Tensor, aten.bitwise_right_shift.Tensor_Scalar), _shift),
    **dict.fromkeys(
        (aten.__lshift__.Tensor, aten.__lshift__.Scalar, aten.__rshift__.Tensor, aten.__rshift__.Scalar), _shift
    ),
}


def repair(emit: Rewriter) -> Node | list[Node] | None:
    example = emit.node.meta.get("val")
    is_static = isinstance(example, torch.Tensor) and all(isinstance(size, int) for size in example.shape)
    if is_static and not example.numel() and not example.is_complex():  # The converter stumbles over many such an op.
        return emit(aten.empty.memory_format, [*example.shape], dtype=example.dtype)
    rule = _RULES.get(emit.node.target)
    return None if rule is None else rule(emit)
