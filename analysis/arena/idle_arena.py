"""Whether an arena, which is held for a whole call, would lie idle while other buffers take memory from the heap."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from ...base.accesses import FREE
from ...base.profile import profile
from ...dialect.types import static_bytes
from ..aliases.obstacles import Obstacle
from ..aliases.points_to import is_access, points_to_of
from ..flow.ops import Op, ValueId
from .demands import Demand, Demands


class _HeapBlock(NamedTuple):
    op: Op
    span: slice
    """The points at which it surely holds the memory."""
    size: int | None
    """None if only the run tells."""


def _use_by(problem: Demands, alloc: Op) -> _HeapBlock:
    """What we cannot follow may be freed at any time, and where it is made again, have any number of instances."""
    function, points_to, buffer = problem.function, points_to_of(problem.function), alloc.results[0]
    points = [op.point for op, _, mode in points_to.uses[buffer] if mode == FREE or is_access(op, mode)] or [
        alloc.point
    ]
    if alloc.block is not function.snapshot.blocks[0] and (buffer in points_to.captured or points_to.carriers[buffer]):
        return _HeapBlock(alloc, slice(min(points), min(points) + 1), None)
    size = static_bytes(function.snapshot.types[buffer], problem.pointer_width)
    return _HeapBlock(alloc, slice(min(points), max(points) + 1), size)


def _heap_uses(problem: Demands, lenders: Collection[ValueId | None]) -> Iterator[_HeapBlock]:
    """What an entry returns is no temporary."""
    function, program = problem.function, problem.function.program
    results = points_to_of(function).returned if program.is_entry(function) else ()
    yield from (_use_by(problem, function.allocs[b]) for b in problem.skipped if b not in lenders and b not in results)
    for call in function.snapshot.named("func.call"):
        if program.may_allocate(call.callee) and not program.is_fallback(call.callee):
            yield _HeapBlock(call, slice(call.point, call.point + 1), None)


def why_no_arena(problem: Demands, demands: list[Demand], lenders: Collection[ValueId | None]) -> str | None:
    """The reason, if the peak is lower with these demands on the heap too."""
    if not demands or not (uses := list(_heap_uses(problem, lenders))):
        return None
    points = range(len(problem.function.snapshot.ops) + 1)
    planned = np.array(profile(((*span, d.size) for d in demands for span in d.spans), points), float)
    known = np.array(profile(((use.span.start, use.span.stop, use.size or 0) for use in uses), points), float)
    full = planned.max() - problem.alignment
    blamed = next((use for use in uses if use.size is None and planned[use.span].max() < full), None)
    if not blamed and (planned + known).max() < full + known.max():
        worst = int(known.argmax())
        blamed = max((use for use in uses if use.span.start <= worst < use.span.stop), key=lambda use: use.size or 0)
    return Obstacle.IDLE_ARENA.reason(blamed.op) if blamed else None
