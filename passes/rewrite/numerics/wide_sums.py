"""TOSA sums the products of 16-bit activations in 48 bits, which no machine has. They get 32 where that is enough.

    %y = conv(%x : i16, %w : i8) outs(%bias : i48)

becomes, if no input can make the weights of one sum reach 2**31,

    %y = arith.extsi conv(%x, %w) outs(%zeros : i32) + (%bias : i64)
"""

from functools import partial

import numpy as np

from ....dialect.bindings import collect, defining_op, listed
from ....dialect.builder import Builder, Row, replace_op, wrap
from ....dialect.constants import array_of
from ....dialect.handles import Operation, Type, Value
from ....dialect.structured import Structured

_DOT_STEPS = ["arith.extsi", "arith.extsi", "arith.muli", "arith.addi"]
_CASTS = ("arith.extsi", "arith.trunci")
_KEEPING = ("linalg.", "tensor.", "scf.yield", "arith.constant", "arith.addi", "arith.subi", "arith.muli", *_CASTS)
"""The ops that give the same in 64 bits, wherever TOSA defines a result."""


def _is_odd(type_: Type) -> bool:
    return str(getattr(type_, "element_type", type_)) == "i48"


def _widened(b: Builder, type_: Type) -> Type:
    return b.ir.RankedTensorType.get(type_.shape, b.integer(64)) if hasattr(type_, "shape") else b.integer(64)


def _extended(b: Builder, constant: Value) -> Value:
    return b.value("arith.extsi", [constant], _widened(b, constant.type))


def _values_of(op: Operation) -> list[Value]:
    return [*op.results, *(x for region in op.regions for block in region.blocks for x in listed(block.arguments))]


def round_up_to_64_bits(function: Operation) -> None:
    """Unless some other op, or the function's caller, has a number of 48 bits."""
    ops = [op for op in collect(function, bool) if any(_is_odd(x.type) for x in (*op.operands, *_values_of(op)))]
    if not all(op.name.startswith(_KEEPING) for op in ops):
        return
    for op in (op for op in ops if op.name == "arith.constant"):  # The bindings cannot read it; upstream folds.
        wrap(op.result, partial(_extended, Builder.after(op)))
    ops = [op for op in ops if op.name != "arith.constant"]
    for value in (value for op in ops for value in _values_of(op) if _is_odd(value.type)):
        value.set_type(_widened(Builder.at_start(function), value.type))
    for cast in (op for op in ops if op.name in _CASTS and op.operands[0].type == op.result.type):
        replace_op(cast, cast.operands)


def _fits_32_bits(op: Structured) -> bool:
    types = [str(value.type.element_type) if hasattr(value.type, "shape") else "" for value in op.op.operands]
    if types != ["i16", "i8", "i64"] or [step.name for step in op.body[:-1]] != _DOT_STEPS or not op.covers(1):
        return False
    if (weights := array_of(op.op.operands[1])) is None or not op.op.result.type.has_static_shape:
        return False
    summed = tuple(d for d, subscript in enumerate(op.maps[1]) if subscript not in op.maps[2])
    return bool(np.abs(weights.astype(np.int16)).sum(summed).max(initial=0) < 1 << 16)


def _source_of(start: Value) -> tuple[Value, Row]:
    """The bias or the scalar that it repeats, or else itself; with the subscripts."""
    op, whole = Structured.of(maker) if (maker := defining_op(start)) is not None else None, range(start.type.rank)
    is_repeated = op is not None and op.is_copy and [subscript.loop for subscript in op.maps[1]] == [*whole]
    return (op.op.operands[0], op.maps[0]) if op and is_repeated else (start, whole)


def narrow_sums(function: Operation) -> None:
    """Of the named convolutions, whose bodies are known."""
    named = collect(function, lambda name: name.startswith(("linalg.conv_", "linalg.depthwise_conv_")))
    for op in (op for op in map(Structured.of, named) if op and op.op.results and _fits_32_bits(op)):
        b, (x, weights, start), rank = Builder.before(op.op), op.op.operands, len(op.shapes[2])
        word = b.integer(32)
        sums, body, (*factors, total) = b.generic(
            [x, weights], [b.filled(op.shapes[2], b.zero(word))], op.maps, op.loops
        )
        body.op("linalg.yield", [body.sum(total, body.binary("muli", *(body.cast_index(f, word) for f in factors)))])
        bias, row = _source_of(start)
        blank, rows = b.empty(op.shapes[2], b.integer(64)), [range(rank), row, range(rank)]
        wide, body, (total, first, _) = b.generic([sums.result, bias], [blank], rows, rank)
        body.op("linalg.yield", [body.sum(body.cast_index(total, first.type), first)])
        replace_op(op.op, wide.results)
