"""Loops whose iterations may run at once, and how many of them can."""

from ...dialect.bindings import constant_of, defining_op
from ...dialect.handles import Operation, Value
from ...dialect.loops import Bounds, bounds_of
from .ops import Op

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
    match bounds_of(loop) if loop.name == "scf.parallel" else None:
        case [Bounds(lower=0, step=1, upper=upper)]:
            return upper if isinstance(upper, int) else _most(upper)
    return None
