"""Stores tensors with their dimensions in another order. Linalg ops only need other indexing maps for that."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from ....analysis.flow.ops import Op, ValueId
from ....analysis.flow.program import Function
from ....dialect.bindings import body_of, reassociation
from ....dialect.builder import Builder, replace_op
from ....dialect.constants import any_weight_of, weight_constant
from ....dialect.handles import Type, Value
from ....dialect.structured import Structured
from ..erasing import erase_unused

_Item = TypeVar("_Item")


def lay_out(op: Structured, position: int, order: Sequence[int]) -> None:
    """`order` has the loops that move through a constant operand, outermost first."""
    b, operands = Builder.before(op.op), list(op.op.operands)
    loops, weight = [subscript.loop for subscript in op.maps[position]], any_weight_of(operands[position])
    assert weight is not None
    axes = [loops.index(loop) for loop in order]
    moved = weight.transposed([*axes, *(d for d in range(len(loops)) if d not in axes)])
    type_ = b.ir.RankedTensorType.get(list(moved.shape[: len(axes)]), operands[position].type.element_type)
    operands[position] = weight_constant(b, moved.reshaped(type_.shape), type_, "transposed")
    rows = [order if i == position else map_ for i, map_ in enumerate(op.maps)]
    replace_op(op.op, op.rebuilt(b, operands, rows, op.loops).results)


def _to_the_end(items: Sequence[_Item], dimension: int | None) -> list[_Item]:
    return [*items] if dimension is None else [*items[:dimension], *items[dimension + 1 :], items[dimension]]


class _Mover:
    def __init__(self, function: Function, dimensions: Mapping[ValueId, int]) -> None:
        self._function, self._values, self._dimensions = function, function.snapshot.values, dimensions
        self._new: dict[ValueId, Value] = {}

    def _operand(self, b: Builder, value: ValueId, dimension: int | None) -> Value:
        """One that is wanted in another order, and has not been moved, is a `tensor.empty`."""
        old = self._values[value]
        if dimension is None or value in self._new:
            return self._new.get(value, old)
        return b.empty(_to_the_end([b.dim(old, d) for d in range(old.type.rank)], dimension), old.type.element_type)

    def _structured(self, b: Builder, op: Op, structured: Structured) -> Sequence[Value]:
        moved = [*map(self._dimensions.get, (*op.operands[: structured.inputs], *op.results))]
        operands = [self._operand(b, value, dimension) for value, dimension in zip(op.operands, moved)]
        return structured.rebuilt(b, operands, [*map(_to_the_end, structured.maps, moved)], structured.loops).results

    def _reshaped(self, b: Builder, op: Op, type_: Type) -> Value:
        """The dimension that moves is a group of its own."""
        (source, *sizes), (result,) = op.operands, op.results
        counts, last = [*map(len, reassociation(op.handle))], self._dimensions[result]
        if op.name == "tensor.collapse_shape":
            return b.collapse_shape(self._new[source], _to_the_end(counts, last))
        given = iter(sizes)
        shape = [
            self._values[next(given)] if size < 0 else None for size in op.handle.attributes["static_output_shape"]
        ]
        dynamic = [size for size in _to_the_end(shape, last) if size is not None]
        return b.expand_shape(self._new[source], _to_the_end(counts, self._dimensions[source]), type_, dynamic)

    def _arranging(self, b: Builder, op: Op) -> Value:
        dimension, old, attributes = self._dimensions[op.results[0]], op.handle.result.type, op.handle.attributes
        type_ = b.ir.RankedTensorType.get(_to_the_end(old.shape, dimension), old.element_type)
        if op.traits.reshapes:
            return self._reshaped(b, op, type_)
        operands = [self._operand(b, value, dimension) for value in op.operands[: len(op.handle.operands)]]
        if op.name == "tensor.concat":
            along = _to_the_end(range(type_.rank), dimension).index(attributes["dim"].value)
            return b.value(op.name, operands, type_, dim=along)
        low, high = (_to_the_end([*attributes[name]], dimension) for name in ("static_low", "static_high"))
        return b.pad(operands[0], low, high, body_of(op.handle).operations[0].operands[0], type_)

    def rewrite(self, op: Op) -> None:
        b, structured = Builder.before(op.handle), self._function.structured.get(op)
        for value, new in zip(
            op.results, self._structured(b, op, structured) if structured else [self._arranging(b, op)]
        ):
            self._new[value] = new
            if value not in self._dimensions:
                self._values[value].replace_all_uses_with(new)


def move_last(function: Function, dimensions: Mapping[ValueId, int]) -> None:
    """Gives each tensor that dimension as its last. They must be `movable`."""
    mover = _Mover(function, dimensions)
    ops = [op for op in function.snapshot.ops if not dimensions.keys().isdisjoint((*op.operands, *op.results))]
    for op in ops:
        mover.rewrite(op)
    erase_unused(ops)
    function.changed()
