"""Whether an arena, which is held for a whole call, would lie idle while other buffers take memory from the heap."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from ..dialect.errors import place_of
from ..dialect.types import static_bytes
from .demands import Demand, Demands
from .program import Function
from .snapshot import Op, ValueId


class _HeapUse(NamedTuple):
    op: Op
    span: slice
    size: int | None
    """None if only the run tells."""


def _span(function: Function, op: Op, buffers: Collection[ValueId]) -> slice:
    """From the first use to the last use or free that we can see."""
    points = [point for buffer in buffers for interval in function.useranges.of(buffer).intervals for point in interval]
    points += [free.point for buffer in buffers for free in function.points_to.frees.get(buffer, ())]
    points += [op.point] if op.name == "func.call" or not points else []
    return slice(min(points), max(points) + 1)


def _heap_uses(problem: Demands, lenders: Collection[ValueId | None]) -> Iterator[_HeapUse]:
    """What an entry returns is no temporary."""
    function, points_to, program = problem.function, problem.function.points_to, problem.function.program
    for buffer in problem.skipped:
        if buffer not in lenders and not (buffer in points_to.returned and program.is_entry(function)):
            alloc, size = function.allocs[buffer], static_bytes(function.snapshot.types[buffer], problem.pointer_width)
            has_one_instance = not function.useranges.holders(buffer, alloc.point)
            yield _HeapUse(alloc, _span(function, alloc, [buffer]), size if has_one_instance else None)
    for call in function.snapshot.named("func.call"):
        if program.may_allocate(call.callee):
            yield _HeapUse(call, _span(function, call, [r for r in call.results if r in points_to.carriers]), None)


def why_no_arena(problem: Demands, demands: list[Demand], lenders: Collection[ValueId | None]) -> str | None:
    """The reason, if the peak is lower with these demands on the heap too."""
    if not demands or not (uses := list(_heap_uses(problem, lenders))):
        return None
    planned, known = (np.zeros(len(problem.function.snapshot.ops) + 1, np.float64) for _ in range(2))
    for demand in demands:
        for start, stop in demand.spans:
            planned[start:stop] += demand.size
    for use in uses:
        known[use.span] += use.size or 0
    full = planned.max() - problem.alignment
    blamed = next((use for use in uses if use.size is None and planned[use.span].max() < full), None)
    if not blamed and (planned + known).max() < full + known.max():
        worst = int(known.argmax())
        blamed = max((use for use in uses if use.span.start <= worst < use.span.stop), key=lambda use: use.size or 0)
    if not blamed:
        return None
    return f"an arena would lie idle while '{blamed.op.name}' at {place_of(blamed.op.location)} uses the heap"
