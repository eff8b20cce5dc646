"""Loops whose iterations may run at once, and how many of them can."""

from ..dialect.bindings import constant_of, defining_op
from ..dialect.handles import Operation, Value
from .snapshot import Op

PARALLEL_LOOPS = ("scf.parallel", "scf.forall", "affine.parallel")
MOST_WORKERS = 1024


def is_parallel_loop(op: Op) -> bool:
    """One that is mapped to a device's threads is not ours to share out."""
    return op.name in PARALLEL_LOOPS and "mapping" not in op.handle.attributes


def _most(value: Value) -> int | None:
    """Of a constant, or of a minimum or a choice that constants bound."""
    if isinstance(number := constant_of(value), int):
        return number
    op = defining_op(value)
    if op is None or op.name not in ("arith.minsi", "arith.select"):
        return None
    bounds = [bound for operand in list(op.operands)[-2:] if (bound := _most(operand)) is not None]
    if op.name == "arith.minsi":
        return min(bounds, default=None)
    return max(bounds) if len(bounds) == 2 else None


def enclosing_scopes(op: Op) -> list[Op]:
    """The ops around it that may run it several times at once, from the inside out."""
    scope = op.block.concurrent
    return [scope, *enclosing_scopes(scope)] if scope else []


def worker_count(loop: Operation) -> int | None:
    """If a loop just numbers its workers, from zero: the most that it has."""
    if loop.name != "scf.parallel" or loop.attributes["operandSegmentSizes"][0] != 1:
        return None
    lower, upper, step, *_ = loop.operands
    return _most(upper) if (constant_of(lower), constant_of(step)) == (0, 1) else None
