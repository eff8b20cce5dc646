"""Functions, calls and the elements of vectors, in the LLVM dialect."""

from collections.abc import Sequence

from ...dialect.builder import Builder
from ...dialect.handles import Operation, Type, Value


def lane_number(b: Builder, number: int) -> Value:
    return b.value("llvm.mlir.constant", [], b.integer(64), value=number)


def lanes(b: Builder, vector: Value) -> list[Value]:
    numbers = range(vector.type.shape[0])
    return [b.value("llvm.extractelement", [vector, lane_number(b, n)], vector.type.element_type) for n in numbers]


def declare(
    b: Builder, name: str, inputs: Sequence[Type], result: object = "void", linkage: str = "external"
) -> Operation:
    type_ = b.ir.Type.parse(f"!llvm.func<{result} ({', '.join(map(str, inputs))})>")
    kind = b.ir.Attribute.parse(f"#llvm.linkage<{linkage}>")
    return b.op("llvm.func", attributes={"sym_name": name, "function_type": type_, "linkage": kind}, regions=1)


def call_of(b: Builder, name: str, operands: Sequence[Value], results: Sequence[Type] = ()) -> Operation:
    attributes = {"callee": b.ir.FlatSymbolRefAttr.get(name), "op_bundle_sizes": b.ir.DenseI32ArrayAttr.get([])}
    return b.op("llvm.call", operands, results, attributes, [len(operands), 0])
