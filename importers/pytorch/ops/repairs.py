"""The ops that torch-mlir is right about only once their operands have been prepared."""

from collections.abc import Sequence
from typing import cast

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from .caches import put_as_run, share_heads
from .pool_indices import POOLS, with_exact_indices
from .primitives import ours
from .rewriting import CASTS, Rewriter, Rule, aten, dtype_of
from .selection import PUTS

_OF_A_WINDOW = ("kernel_size", "stride", "padding", "dilation")


def _places_of(emit: Rewriter, mask: Node, count: Node | int) -> Node:
    """Which of `count` values each element gets. Unless the mask chooses that many, one past them: the call fails."""
    flags = emit(aten.reshape.default, emit.convert(mask, torch.int64), [-1])
    if count == 1:
        return emit(aten.zeros_like.default, flags)
    places = emit(aten.clamp.default, emit(aten.sub.Scalar, emit(aten.cumsum.default, flags, 0), 1), 0)
    return emit(aten.where.ScalarOther, emit(aten.eq.Scalar, emit(aten.sum.default, flags), count), places, count)


def _put_by_mask(emit: Rewriter) -> Node:
    """The converter takes a mask for indices. The n-th place that it chooses gets the n-th of the values."""
    (target, indices, values, *rest), skipped = emit.node.args, 0
    while indices[skipped] is None:
        skipped += 1
    mask = emit.convert(indices[skipped], torch.bool)
    sizes = [emit.size(mask, d) for d in range(mask.meta["val"].ndim)]
    trailing = target.meta["val"].ndim - skipped - len(sizes)
    if (axis := values.meta["val"].ndim - trailing - 1) >= 0:
        places = _places_of(emit, mask, emit.size(values, axis))
        values = emit(aten.index.Tensor, values, [*[None] * axis, emit(aten.reshape.default, places, sizes)])
    for _ in range(trailing):
        mask = emit(aten.unsqueeze.default, mask, -1)
    accumulates = rest[0] if rest else emit.node.kwargs.get("accumulate")
    return emit(aten.where.self, mask, emit(aten.add.Tensor, target, values) if accumulates else values, target)


def _flags_to_complex(emit: Rewriter) -> Node | None:
    """The converter makes -1 of true."""
    source, dtype = emit.node.args[0], emit.node.meta["val"].dtype
    is_such = dtype_of(source) == torch.bool and dtype.is_complex
    return emit.convert(emit.convert(source, dtype.to_real()), dtype) if is_such else None


def _compare(emit: Rewriter) -> Node | None:
    """The number is first cast to the tensor's type, so -1 is 255 beside `uint8`."""
    tensor, number = emit.node.args
    dtype = tensor.meta["val"].dtype
    if type(number) is not int or dtype.is_complex or dtype == torch.bool:
        return None
    if dtype.is_floating_point:
        return emit(emit.node.target, tensor, float(number))
    least = torch.iinfo(dtype).min
    wrapped = (number - least) % (1 << 8 * dtype.itemsize) + least
    return None if wrapped == number else emit(emit.node.target, tensor, wrapped)


def _shift(emit: Rewriter) -> Node | None:
    """By the width or more, or by a negative number, all bits are shifted out."""
    (tensor, amount), dtype = emit.node.args, emit.node.meta["val"].dtype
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


def _copy(emit: Rewriter) -> Node | None:
    """If the old value gives the new one nothing but a shape that it has anyway, that is not read."""
    old, new = (node.meta["val"] for node in emit.node.args[:2])
    is_alike = isinstance(new, torch.Tensor) and statically_known_true(sym_eq(old.shape, new.shape))
    return emit.node.args[1] if is_alike and old.dtype == new.dtype else None


def _spell_out_window(node: Node, schema: torch.FunctionSchema) -> None:
    """One number may stand for all axes, and no strides for the kernel. The converter reads past such a list's end."""
    given = dict(zip((argument.name for argument in schema.arguments), node.args))
    for position, (argument, numbers) in enumerate(zip(schema.arguments, node.args)):
        axes = argument.N  # type: ignore[attr-defined]
        if argument.name in _OF_A_WINDOW and axes and isinstance(numbers, list | tuple):
            is_implied = argument.name == "stride" and not numbers
            numbers = [*cast(Sequence[int], given.get("kernel_size", ()) if is_implied else numbers)]
            node.update_arg(position, numbers * axes if len(numbers) == 1 else numbers)


_RULES: dict[object, Rule] = {
    aten.copy.default: _copy,
    aten.empty_strided.default: lambda emit: emit(aten.empty.memory_format, emit.node.args[0], **emit.node.kwargs),
    ours.attend.default: share_heads,
    ours.put_rows.default: put_as_run,
    **dict.fromkeys((aten.arange.default, aten.arange.start, aten.arange.start_step), _range),
    **dict.fromkeys(POOLS, with_exact_indices),
    **dict.fromkeys(CASTS, _flags_to_complex),
    **{getattr(aten, name).Scalar: _compare for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **dict.fromkeys(PUTS, _put_by_mask),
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
    _spell_out_window(emit.node, emit.node.target._schema)
    rule = _RULES.get(emit.node.target)
    return None if rule is None else rule(emit)
