"""Which allocs we may take over, and why not the others."""

from collections.abc import Collection, Container, Iterable

from ...dialect.plan import has_io_in_arena
from ...dialect.types import element_bytes, is_identity
from ..flow.ops import Op, ValueId
from ..flow.parallel_loops import is_parallel_loop
from ..flow.program import Function
from ..sizes.reader import SizeExpressions
from .obstacles import Obstacle
from .points_to import PointsTo, points_to_of


def is_handed_over(function: Function, buffer: ValueId) -> bool:
    """Whether it is returned, and is then the caller's."""
    return buffer in points_to_of(function).returned and not has_io_in_arena(function.handle)


def obstacles(
    function: Function, points_to: PointsTo, sizes: SizeExpressions | None, scopes: Container[Op] = ()
) -> dict[ValueId, str]:
    """For each alloc that cannot live in an arena, the reason. Without `sizes`, for each that we may not even free.

    `scopes` are the concurrent ops whose workers get arenas of their own.
    """
    reasons = {}
    odd_types: dict[int, str | None] = {}
    for buffer, op in function.allocs.items():
        type_ = function.snapshot.types[buffer]
        if id(type_) not in odd_types:
            unsized = Obstacle.UNSIZED.reason() if element_bytes(type_.element_type) is None else None
            odd_types[id(type_)] = unsized if is_identity(type_) else Obstacle.STRIDED.reason()
        frees = points_to.frees.get(buffer, ()) if points_to.first_twin(buffer) == buffer else ()
        elsewhere = [free for free in frees if free.name != "memref.dealloc"]
        if buffer in points_to.captured:
            reasons[buffer] = Obstacle.CAPTURED.reason(points_to.captured[buffer])
        elif is_handed_over(function, buffer):
            reasons[buffer] = Obstacle.RETURNED.reason()
        elif elsewhere:
            reasons[buffer] = Obstacle.FREED_ELSEWHERE.reason(elsewhere[0])
        elif sizes is None:
            continue
        elif odd := odd_types[id(type_)]:
            reasons[buffer] = odd
        elif op.operands and sizes.factors(op) is None:
            reasons[buffer] = Obstacle.DATA_DEPENDENT.reason()
        elif (scope := op.block.concurrent) and (scope not in scopes or buffer in points_to.pinned):
            hint = "; see plan-memory{workers}" * (is_parallel_loop(scope) and buffer not in points_to.pinned)
            reasons[buffer] = Obstacle.CONCURRENT.reason(scope) + hint
    share_obstacles(function, points_to, reasons)
    return reasons


def share_obstacles(function: Function, points_to: PointsTo, reasons: dict[ValueId, str]) -> None:
    """Adds the twins of a buffer that stays on the heap, and the allocs that share a dealloc with it."""
    for buffer in [buffer for buffer in reasons if buffer in points_to.twins]:
        reasons.setdefault(points_to.first_twin(buffer), reasons[buffer])
    frees = (op for op in frees_of(points_to, points_to.frees) if op.name == "memref.dealloc")
    freed = ((op, {b for b in points_to.buffers(op.operands[0]) if points_to.may_free(op, b)}) for op in frees)
    groups = [(op, buffers) for op, buffers in freed if len(buffers) > 1]
    while groups:
        stuck = {op: bs for op, bs in groups if any(b in reasons or b not in function.allocs for b in bs)}
        groups = [group for group in groups if group[0] not in stuck] if stuck else []
        for op, buffers in stuck.items():
            for buffer in sorted(buffers & function.allocs.keys()):
                reasons.setdefault(buffer, Obstacle.SHARES_A_FREE.reason(op))
    for twin in points_to.twins:
        if (first := points_to.first_twin(twin)) in reasons:
            reasons.setdefault(twin, reasons[first])


def frees_of(points_to: PointsTo, buffers: Iterable[ValueId]) -> Collection[Op]:
    distinct = dict.fromkeys(map(points_to.first_twin, buffers))
    return dict.fromkeys(op for buffer in distinct for op in points_to.frees.get(buffer, ()))


def is_simple(function: Function, buffer: ValueId) -> bool:
    """Whether an alloc is reached through plain views alone, so that a rewrite can see and change all its uses."""
    return is_movable(function, buffer) and not points_to_of(function).carriers[buffer]


def is_movable(function: Function, buffer: ValueId) -> bool:
    """Whether nothing relies on which bytes an alloc has."""
    points_to = points_to_of(function)
    held_in_place = points_to.frees, points_to.observed, points_to.twins
    return buffer in function.allocs and points_to.is_local(buffer) and not any(buffer in b for b in held_in_place)
