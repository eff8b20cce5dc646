"""About how many bytes of temporaries are in use at each point, before there is a plan."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from .snapshot import Block, ValueId

if TYPE_CHECKING:
    from .program import Function


def bytes_of(function: Function, buffers: Iterable[ValueId], points: range) -> np.ndarray:
    """What these allocs take at each of some points, by their useranges. Results take nothing."""
    changes = np.zeros(len(points) + 1)
    distinct = dict.fromkeys(map(function.points_to.first_twin, buffers))
    for buffer in (buffer for buffer in distinct if buffer not in function.points_to.returned):
        size = function.sizes.typical_bytes(buffer)
        for first, last in function.useranges.of(buffer).intervals:
            changes[min(max(first - points.start, 0), len(points))] += size
            changes[min(max(last + 1 - points.start, 0), len(points))] -= size
    return changes[:-1].cumsum()


def bytes_in_use(function: Function) -> np.ndarray:
    """With what each call takes meanwhile."""
    program, found = function.program, bytes_of(function, function.allocs, range(len(function.snapshot.ops)))
    for call in function.snapshot.named("func.call"):
        found[call.point] += program[call.callee].bytes_in_use.max() if program.summary(call.callee) else 0
    return found


def bytes_beside(function: Function, block: Block, buffers: list[ValueId]) -> np.ndarray:
    """For each op of a block, the most that all but these allocs take while it runs."""
    if len(buffers) == len(function.allocs) and not function.calls:
        return np.zeros(len(block.ops))
    points = range(block.ops[0].point, block.ops[-1].end + 1)
    others = function.bytes_in_use[points.start : points.stop] - bytes_of(function, buffers, points)
    return np.maximum.reduceat(others, [op.point - points.start for op in block.ops])
