"""Checks the vector ops whose lanes each have an index or a divisor of their own.

    %row = vector.maskedload %buffer[%i], %mask, %other

gets an assertion that each lane is either off, or at a place inside the buffer.
"""

import math

from ....analysis.bounds.checks import Checks
from ....analysis.flow.ops import Op
from ....analysis.flow.program import Program
from ....analysis.sizes.expressions import DIVISIONS
from ....dialect.bindings import collect, ir_of
from ....dialect.builder import Builder
from ....dialect.handles import Type, Value
from ....dialect.types import with_element
from .size_emitter import SizeEmitter

_TRANSFERS = ("vector.transfer_read", "vector.transfer_write")


def stop_masked_transfers_at_the_end(program: Program) -> None:
    """Vectorizers declare a transfer in bounds where its mask keeps it so. Without that, it needs no trust."""
    if program.holds(*_TRANSFERS):
        for op in collect(program.root, *_TRANSFERS):
            if op.attributes["operandSegmentSizes"][3] or (op.parent is not None and op.parent.name == "vector.mask"):
                ir, results = ir_of(op), op.attributes["permutation_map"].value.results
                broadcasts = [isinstance(result.maybe_downcast(), ir.AffineConstantExpr) for result in results]
                op.attributes["in_bounds"] = ir.ArrayAttr.get([*map(ir.BoolAttr.get, broadcasts)])


def _flat(b: Builder, vector: Value) -> Value:
    type_ = b.ir.VectorType.get([math.prod(vector.type.shape)], vector.type.element_type)
    return vector if vector.type == type_ else b.value("vector.shape_cast", [vector], type_)


def _reduced(b: Builder, kind: str, vector: Value) -> Value:
    attribute = b.ir.Attribute.parse(f"#vector.kind<{kind}>")
    return b.value("vector.reduction", [vector], vector.type.element_type, kind=attribute)


def _spread(b: Builder, scalar: Value, like: Type) -> Value:
    return b.value("vector.broadcast", [scalar], with_element(like, scalar.type))


def _check_none(b: Builder, faults: Value, op: Op, problem: str) -> None:
    b.check(b.compare("eq", _reduced(b, "or", faults), b.constant(0, b.integer(1))), f"'{op.name}' {problem}")


def _check_division(b: Builder, op: Op) -> None:
    dividend, divisor = (_flat(b, operand) for operand in op.handle.operands)
    zero = b.constant(0, divisor.type)
    _check_none(b, b.compare("eq", divisor, zero), op, "divides by zero")
    if op.name.endswith("si"):
        _check_none(b, b.quotient_overflows(dividend, divisor), op, "divides the least integer by -1")


def _check_access(b: Builder, op: Op, position: int, checks: Checks) -> None:
    indices, emit = checks.rules.indices(op, position), SizeEmitter.inside(checks.snapshot, b)
    start, span = map(emit, checks.rules.place_and_span(op.operands[position], indices))
    vectors = [_flat(b, vector) for vector in list(op.handle.operands)[position + 1 + len(indices) :]]
    has_offsets = op.name in ("vector.gather", "vector.scatter")
    mask, lanes = vectors[has_offsets], with_element(vectors[0].type, b.index)
    if has_offsets:
        offsets = vectors[0] if vectors[0].type == lanes else b.value("arith.index_cast", vectors[:1], lanes)
    else:
        offsets = b.value("vector.step", [], lanes)
    if op.name in ("vector.expandload", "vector.compressstore"):  # Their elements lie side by side.
        count = _reduced(b, "add", b.value("arith.index_castui", [mask], lanes))
        mask = b.compare("ult", offsets, _spread(b, count, lanes))
    is_outside = b.compare("uge", b.binary("addi", _spread(b, start, lanes), offsets), _spread(b, span, lanes))
    _check_none(b, b.binary("andi", mask, is_outside), op, "reaches outside its buffer")


def check_lanes(checks: Checks) -> int:
    """Returns how many ops it has checked."""
    snapshot, count = checks.snapshot, 0
    vector = ir_of(snapshot.handle).VectorType
    for op in snapshot.ops:
        divides = op.name.removeprefix("arith.") in DIVISIONS and isinstance(snapshot.types[op.results[0]], vector)
        if not (divides or op.traits.masked) or (op.block.parent and op.block.parent.name == "vector.mask"):
            continue
        if op.traits.indexed is None:
            _check_division(Builder.before(op.handle), op)
        else:
            _check_access(Builder.before(op.handle), op, op.traits.indexed, checks)
        count += 1
    return count
