"""Makes loads and stores access their elements as another integer type, of the same size in memory.

    %flag = memref.load %a[%i] : memref<8xi1>

becomes

    %byte = memref.load %a_as_bytes[%i] : memref<8xi8>
    %flag = arith.trunci %byte : i8 to i1
"""

from collections.abc import Callable

from ....dialect.bindings import collect
from ....dialect.builder import Builder
from ....dialect.handles import Operation, Type, Value
from ....dialect.types import with_element

SCALAR_ACCESSES = ("memref.load", "memref.store")
_MASKED = tuple(f"vector.{name}" for name in "maskedload maskedstore gather scatter expandload compressstore".split())
VECTOR_ACCESSES = ("vector.load", "vector.store", "vector.transfer_read", "vector.transfer_write", *_MASKED)
_VALUE_FIRST = ("memref.store", "vector.store", "vector.transfer_write")


def _data_operands(op: Operation, memref: Value) -> list[int]:
    """The positions of what is stored, or stands in for what is not loaded."""
    if op.name == "vector.transfer_read":
        return [1 + memref.type.rank]
    return [0] if op.name in _VALUE_FIRST else [len(op.operands) - 1] if op.name in _MASKED else []


def access_as(
    root: Operation, names: tuple[str, ...], chosen: Callable[[Type], bool], width: int, to: str, back: str
) -> None:
    """For the accesses to `chosen` element types. `to` and `back` are the ops that convert the values."""
    for op in collect(root, *names):
        position, b = int(op.name in _VALUE_FIRST), Builder.before(op)
        memref = op.operands[position]
        if not isinstance(memref.type, b.ir.MemRefType) or not chosen(memref.type.element_type):
            continue
        old, stored = memref.type, b.integer(width)
        retyped = b.ir.MemRefType.get(old.shape, stored, old.layout, old.memory_space)
        op.operands[position] = b.value("builtin.unrealized_conversion_cast", [memref], retyped)
        for data in _data_operands(op, memref):
            op.operands[data] = b.value(to, [op.operands[data]], with_element(op.operands[data].type, stored))
        for result in op.results:
            wanted = result.type
            result.set_type(with_element(wanted, stored))
            converted = Builder.after(op).value(back, [result], wanted)
            result.replace_all_uses_except(converted, converted.owner.operation)
