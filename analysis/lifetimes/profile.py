"""About how many bytes of temporaries are in use at each point, before there is a plan."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ...base.profile import profile
from ..aliases.points_to import points_to_of
from ..flow.ops import Block, ValueId
from ..flow.program import Function, analysis
from ..sizes.symbolic import sizes_of
from .userange import useranges_of


def bytes_of(function: Function, buffers: Iterable[ValueId], points: range) -> np.ndarray:
    """What these allocs take at each of some points, by their useranges. Results take nothing."""
    points_to, useranges, sizes = points_to_of(function), useranges_of(function), sizes_of(function)
    distinct = (b for b in dict.fromkeys(map(points_to.first_twin, buffers)) if b not in points_to.returned)
    spans = ((first, last + 1, sizes.typical_bytes(b)) for b in distinct for first, last in useranges.of(b).intervals)
    return np.array(profile(spans, points), float)


@analysis
def bytes_in_use(function: Function) -> np.ndarray:
    """With what each call takes meanwhile."""
    program, found = function.program, bytes_of(function, function.allocs, range(len(function.snapshot.ops)))
    for call in function.snapshot.named("func.call"):
        found[call.point] += bytes_in_use(program[call.callee]).max() if program.can_follow(call.callee) else 0
    return found


def bytes_beside(function: Function, block: Block, buffers: list[ValueId]) -> np.ndarray:
    """For each op of a block, the most that all but these allocs take while it runs."""
    if len(buffers) == len(function.allocs) and not function.calls:
        return np.zeros(len(block.ops))
    points = range(block.ops[0].point, block.ops[-1].end + 1)
    others = bytes_in_use(function)[points.start : points.stop] - bytes_of(function, buffers, points)
    return np.maximum.reduceat(others, [op.point - points.start for op in block.ops])
