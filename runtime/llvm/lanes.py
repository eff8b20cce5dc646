"""The elements of a vector in the LLVM dialect."""

from ...dialect.builder import Builder
from ...dialect.handles import Value


def lane_number(b: Builder, number: int) -> Value:
    return b.value("llvm.mlir.constant", [], b.integer(64), value=number)


def lanes(b: Builder, vector: Value) -> list[Value]:
    numbers = range(vector.type.shape[0])
    return [b.value("llvm.extractelement", [vector, lane_number(b, n)], vector.type.element_type) for n in numbers]
