"""Size expressions as IR."""

from collections.abc import Sequence

from ..analysis.sizes import DIVISIONS, Expr, in_order
from ..dialect.bindings import Value
from ..dialect.builder import Builder


class SizeEmitter:
    """Computes expressions from `arguments`: a function's own, or the operands of a call to it."""

    def __init__(self, builder: Builder, arguments: Sequence[Value]) -> None:
        self._builder = builder
        self._arguments = arguments
        self._values: dict[Expr, Value] = {}

    def __call__(self, expr: Expr) -> Value:
        for node in in_order([expr], self._values):
            self._values[node] = self._emit(node, [self._values[operand] for operand in node.operands])
        return self._values[expr]

    def _emit(self, expr: Expr, operands: list[Value]) -> Value:
        b = self._builder
        if expr.name == "constant":
            return b.constant(expr.detail, expr.type)
        if expr.name == "argument":
            position, dimension = expr.detail
            argument = self._arguments[position]
            return argument if dimension is None else b.materialize(b.dim(argument, dimension))
        if expr.name in DIVISIONS:  # The division now runs ahead of whatever kept its divisor from being zero.
            is_zero = b.compare("eq", operands[1], b.constant(0, expr.type))
            operands[1] = b.select(is_zero, b.constant(1, expr.type), operands[1])
        attributes = {"predicate": expr.detail} if expr.name == "cmpi" else {}
        return b.value(f"arith.{expr.name}", operands, expr.type, **attributes)
