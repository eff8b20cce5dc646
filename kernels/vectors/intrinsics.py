"""What the files of the instruction sets share."""

from typing import NamedTuple

from ...dialect.builder import Builder
from ...dialect.handles import Type, Value


class ByteFactor(NamedTuple):
    """A vector of bytes. Each lane of a sum has a *group* of neighbours in it."""

    bytes: Value
    is_signed: bool


def intrinsic(b: Builder, name: str, operands: list[Value], result: Type | None = None) -> Value:
    """By default its result has the type of its first operand."""
    attributes = {"intrin": f"llvm.{name}", "op_bundle_sizes": b.ir.DenseI32ArrayAttr.get([])}
    type_ = operands[0].type if result is None else result
    return b.op("llvm.call_intrinsic", operands, [type_], attributes, [len(operands), 0]).result
