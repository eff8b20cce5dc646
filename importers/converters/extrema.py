"""torch-mlir finds extrema by comparisons that lose a NaN. PyTorch and ONNX keep it, and give the first one's index.

    %larger = arith.cmpf ugt, %a, %b
    %maximum = arith.select %larger, %a, %b

in one body becomes `arith.maximumf %a, %b`. A model's own `where` is not mistaken for that: each of its ops has a body.
"""

import math

from ...dialect.bindings import collect, constant_of, defining_op, has_uses
from ...dialect.builder import FLOAT_PREDICATES, Builder, replace_op
from ...dialect.handles import Operation, Value

_GREATER, _LESS = ("ogt", "oge", "ugt", "uge"), ("olt", "ole", "ult", "ule")
_EXTREMA = ("arith.maximumf", "arith.minimumf")


def _predicate(test: Operation) -> str:
    return FLOAT_PREDICATES[test.attributes["predicate"].value]


def _is_a_number(value: Value) -> bool:
    while (maker := defining_op(value)) is not None and maker.name in ("arith.truncf", "arith.extf"):
        value = maker.operands[0]
    return (number := constant_of(value)) is not None and not math.isnan(number)


def _repair_extremum(test: Operation, select: Operation) -> None:
    """The comparison is right as it is if the arm that it never takes for a NaN cannot be one."""
    predicate, (first, second), (_, taken, other) = _predicate(test), test.operands, select.operands
    passed_over = other if predicate.startswith("u") else taken
    if predicate in _GREATER + _LESS and {taken, other} == {first, second} and not _is_a_number(passed_over):
        is_maximum = (predicate in _GREATER) == (taken == first)
        replace_op(select, [Builder.before(select).value(_EXTREMA[not is_maximum], [first, second])])


def _repair_position(test: Operation, select: Operation) -> None:
    """Beside a running extremum, the index is updated if the new element beats the old one."""
    predicate, (new, old) = _predicate(test), test.operands
    beside = (use.owner.operation for use in old.uses)
    if predicate in ("ogt", "olt") and any(op.name in _EXTREMA and new in list(op.operands) for op in beside):
        b = Builder.before(select)
        beats = b.compare_floats("ugt" if predicate == "ogt" else "ult", new, old)
        select.operands[0] = b.binary("andi", beats, b.compare_floats("ord", old, old))


def keep_nans(root: Operation) -> None:
    for select in collect(root, "arith.select"):
        if (test := defining_op(select.operands[0])) is not None and test.name == "arith.cmpf":
            repair = _repair_extremum if select.result.type == test.operands[0].type else _repair_position
            repair(test, select)
            if not has_uses(test.result):
                test.erase()
