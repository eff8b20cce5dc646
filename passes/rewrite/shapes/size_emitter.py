"""Size expressions as IR.

    4 * (dimension 1 of argument 0)

becomes

    arith.muli (tensor.dim %arg0, 1), 4
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ....analysis.flow.program import Function
from ....analysis.flow.snapshot import Snapshot
from ....analysis.sizes.expressions import DIVISIONS, Expr, describe, in_order
from ....analysis.sizes.symbolic import sizes_of
from ....base.layout import Layout
from ....base.polynomial import Size
from ....dialect.builder import Builder, Index
from ....dialect.handles import Type, Value


def _safe_divisor(b: Builder, dividend: Value, divisor: Value, is_signed: bool) -> Value:
    """One where the division would trap. It may now run ahead of whatever guarded it."""
    zero = b.constant(0, divisor.type)
    traps = b.compare("eq", divisor, zero)
    if is_signed:
        traps = b.binary("ori", traps, b.quotient_overflows(dividend, divisor))
    return b.select(traps, b.constant(1, divisor.type), divisor)


class SizeEmitter:
    """Computes expressions from `arguments`: a function's own, or the operands of a call to it.

    Those that are not known at entry need the snapshot's `values` too. `builder` may be moved on between calls.
    """

    def __init__(self, builder: Builder, arguments: Sequence[Value], values: Sequence[Value] = ()) -> None:
        self.builder = builder
        self._leaves = {"argument": arguments, "value": values}
        self._values: dict[Expr, Value] = {}

    @classmethod
    def inside(cls, snapshot: Snapshot, builder: Builder) -> SizeEmitter:
        return cls(builder, snapshot.values, snapshot.values)  # The arguments are the first values.

    def within(self, builder: Builder, known: Mapping[Expr, Value]) -> SizeEmitter:
        """For a block that this one's place dominates, and that has some more values."""
        inner = SizeEmitter(builder, *self._leaves.values())
        inner._values = {**self._values, **known}
        return inner

    def __call__(self, expr: Expr) -> Value:
        for node in in_order([expr], self._values):
            self._values[node] = self._emit(node, [self._values[operand] for operand in node.operands])
        return self._values[expr]

    def _emit(self, expr: Expr, operands: list[Value]) -> Value:
        b = self.builder
        if expr.name == "constant":
            return b.constant(expr.detail, expr.type)
        if expr.name in self._leaves:
            position, dimension = expr.detail
            leaf = self._leaves[expr.name][position]
            return leaf if dimension is None else b.materialize(b.dim(leaf, dimension))
        if expr.name == "given":
            return expr.detail
        if expr.name == "step":
            return b.metadata(self._leaves["value"][expr.detail[0]])[1 + expr.detail[1]]
        if expr.name == "address":
            return b.address(self._leaves["value"][expr.detail[0]])
        if expr.name == "counter":
            return b.value("linalg.index", [], b.index, dim=expr.detail[1])
        if expr.name in DIVISIONS and (expr.operands[1].constant or 0) <= 0:
            operands[1] = _safe_divisor(b, operands[0], operands[1], is_signed=expr.name.endswith("si"))
        attributes = {"predicate": expr.detail} if expr.name == "cmpi" else {}
        return b.value(f"arith.{expr.name}", operands, expr.type, **attributes)


def check_bounds(bounds: Mapping[Expr, int], emit: SizeEmitter) -> None:
    """Those that a function declares for its arguments."""
    for expr, limit in bounds.items():
        is_within = emit.builder.compare("sle", emit(expr), emit.builder.constant(limit, expr.type))
        emit.builder.check(is_within, f"{describe(expr)} is above its declared bound of {limit}")


class PolynomialEmitter:
    """Computes the sizes of a function's `SymbolicSizes`, each once."""

    def __init__(self, function: Function, builder: Builder) -> None:
        self._sizes, self._emit = sizes_of(function), SizeEmitter.inside(function.snapshot, builder)

    @property
    def builder(self) -> Builder:
        return self._emit.builder

    def move_to(self, builder: Builder) -> None:
        """To a place that the old one dominates."""
        self._emit.builder = builder

    def __call__(self, size: Size) -> Index:
        return size if isinstance(size, int) else self._emit(self._sizes.algebra.expression(size))

    def view(self, memref: Value, layout: Layout[Size], type_: Type | None = None) -> Value:
        """The elements of the buffer under `memref`, seen through a layout. It gets the most static type by default."""
        b, offset = self.builder, self(layout.offset)
        sizes, strides = [*map(self, layout.sizes)], [*map(self, layout.strides)]
        if type_ is None:
            (start,), shape, steps = (b.static_and_dynamic(numbers)[0] for numbers in ([offset], sizes, strides))
            attr = None if layout == Layout.dense(layout.sizes) else b.ir.StridedLayoutAttr.get(start, steps)
            type_ = b.ir.MemRefType.get(shape, memref.type.element_type, attr, memref.type.memory_space, loc=b.location)
        return (
            memref if layout.static and type_ == memref.type else b.strided_view(memref, type_, offset, sizes, strides)
        )

    def subview(self, memref: Value, *lists: Sequence[Size]) -> Value:
        return self.builder.subview(memref, *([*map(self, numbers)] for numbers in lists))

    def slice(self, tensor: Value, *lists: Sequence[Size], into: Value | None = None) -> Value:
        return self.builder.slice(tensor, *([*map(self, numbers)] for numbers in lists), into=into)

    def tensor_type(self, shape: Sequence[Size], element: Type) -> Type:
        unknown = self.builder.ir.ShapedType.get_dynamic_size()
        return self.builder.ir.RankedTensorType.get([n if isinstance(n, int) else unknown for n in shape], element)

    def value(self, size: Size) -> Value:
        return self.builder.materialize(self(size))
