"""Size expressions as IR."""

from __future__ import annotations

from collections.abc import Sequence

from ...analysis.expressions import DIVISIONS, Expr, in_order
from ...analysis.snapshot import Snapshot
from ...dialect.builder import Builder
from ...dialect.handles import Value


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
        return cls(builder, [snapshot.values[argument] for argument in snapshot.arguments], snapshot.values)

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
        if expr.name in DIVISIONS:  # The division now runs ahead of whatever kept its divisor from being zero.
            is_zero = b.compare("eq", operands[1], b.constant(0, expr.type))
            operands[1] = b.select(is_zero, b.constant(1, expr.type), operands[1])
        attributes = {"predicate": expr.detail} if expr.name == "cmpi" else {}
        return b.value(f"arith.{expr.name}", operands, expr.type, **attributes)
