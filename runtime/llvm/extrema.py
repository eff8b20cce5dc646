"""IEEE maximum and minimum in the LLVM dialect, by comparisons.

Where LLVM has no instructions for them it calls functions that came with C23, or aborts.
"""

from functools import partial, reduce

from ...dialect.bindings import collect
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Operation, Value
from ...dialect.types import element_of, with_element
from .ops import lanes

_GREATER, _LESS, _UNORDERED = 2, 4, 14
"""Predicates of `llvm.fcmp`."""
_OPS = (
    "llvm.intr.maximum",
    "llvm.intr.minimum",
    "llvm.intr.vector.reduce.fmaximum",
    "llvm.intr.vector.reduce.fminimum",
)


def _extremum(b: Builder, is_maximum: bool, x: Value, y: Value) -> Value:
    flags, bits = (with_element(x.type, b.integer(width)) for width in (1, element_of(x.type).width))

    def winner(first: Value, second: Value) -> Value:
        wins = b.value("llvm.fcmp", [first, second], flags, predicate=_GREATER if is_maximum else _LESS)
        return b.value("llvm.bitcast", [b.value("llvm.select", [wins, first, second])], bits)

    # Both orders give the same, but for two zeros. Of those, the one with the sign bit is the less.
    joined = b.value("llvm.and" if is_maximum else "llvm.or", [winner(x, y), winner(y, x)])
    has_nan = b.value("llvm.fcmp", [x, y], flags, predicate=_UNORDERED)
    return b.value("llvm.select", [has_nan, b.value("llvm.fadd", [x, y]), b.value("llvm.bitcast", [joined], x.type)])


def expand_extrema(root: Operation) -> None:
    for op in collect(root, *_OPS):
        b = Builder.before(op)
        operands = lanes(b, op.operands[0]) if "reduce" in op.name else list(op.operands)
        replace_op(op, [reduce(partial(_extremum, b, op.name.endswith("maximum")), operands)])
