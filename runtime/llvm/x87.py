"""Sends each float result in the LLVM dialect through a function of `x87.ll`, which rounds it to its type."""

from collections.abc import Sequence

from ...dialect.bindings import collect
from ...dialect.builder import Builder, replace_op, wrap
from ...dialect.handles import Operation, Value
from ...dialect.types import element_of
from .ops import call_of, declare, lane_number, lanes

_EXACT = ("llvm.fadd", "llvm.fsub", "llvm.fmul", "llvm.fdiv", "llvm.intr.sqrt")
_REDUCTIONS = ("llvm.intr.vector.reduce.fadd", "llvm.intr.vector.reduce.fmul")
_OTHERS = ("llvm.sitofp", "llvm.uitofp", "llvm.call", "llvm.intr.")


class _Rounder:
    def __init__(self, root: Operation) -> None:
        self._top = Builder.at_start(root)
        self._declared: set[str] = set()

    def _call(self, b: Builder, name: str, operands: Sequence[Value]) -> Value:
        name, type_ = f"bufplan.x87.{name}", operands[0].type
        if name not in self._declared:
            self._declared.add(name)
            declare(self._top, name, [type_] * len(operands), type_)
        return call_of(b, name, operands, [type_]).result

    def _scalar(self, b: Builder, name: str, operands: Sequence[Value]) -> Value:
        """An op of `_EXACT`, or "round"."""
        type_ = str(operands[0].type)
        if name != "round" and type_ == "f64":
            return self._call(b, name.rpartition(".")[2], operands)
        return self._call(b, f"round.{type_}", operands if name == "round" else [b.value(name, operands)])

    def _lanewise(self, b: Builder, name: str, operands: Sequence[Value]) -> Value:
        result = operands[0]
        if not isinstance(result.type, b.ir.VectorType):
            return self._scalar(b, name, operands)
        for number, scalars in enumerate(zip(*(lanes(b, operand) for operand in operands))):
            lane = self._scalar(b, name, scalars)
            result = b.value("llvm.insertelement", [result, lane, lane_number(b, number)], result.type)
        return result

    def rewrite(self, op: Operation) -> None:
        if op.name in _EXACT:
            replace_op(op, [self._lanewise(Builder.before(op), op.name, list(op.operands))])
        elif op.name in _REDUCTIONS:
            b, total = Builder.before(op), op.operands[0]
            for scalar in lanes(b, op.operands[1]):
                total = self._scalar(b, f"llvm.{op.name.rpartition('.')[2]}", [total, scalar])
            replace_op(op, [total])
        else:
            wrap(op.result, lambda result: self._lanewise(Builder.after(op), "round", [result]))


def round_each_result(root: Operation) -> None:
    rounder = _Rounder(root)
    for op in collect(root, lambda name: name.startswith(_EXACT + _OTHERS)):
        if len(op.results) == 1 and str(element_of(op.result.type)) in ("f32", "f64"):
            rounder.rewrite(op)
