"""Where the contents of each buffer matter: at its accesses, and from a write to the reads that may see it.

That is a userange with more gaps. It has one from a last read to the next full overwrite, also round a loop.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ...base.accesses import READ, WRITE
from ..aliases.points_to import is_access, points_to_of
from ..flow.ops import Point, ValueId
from ..flow.program import Function, analysis
from .overwrites import find_overwrites
from .userange import Touch, Touches, UserangeAnalysis

_ROUNDS = 4  # Each is sound, and sees through one more level of carriers whose contents are never read.


@analysis
def contents_of(function: Function) -> UserangeAnalysis:
    """Handing a buffer on to a carrier is a read only if the carrier's first contents are read."""
    points_to, unread = points_to_of(function), set[ValueId]()
    for _ in range(_ROUNDS):
        touches = {root: _touches(function, root, unread) for root in points_to.uses}
        ranges = UserangeAnalysis(points_to, touches=touches)
        if not (found := {root for root in touches if points_to.is_carrier(root)} - ranges.born_live - unread):
            break
        unread |= found
    return ranges


@analysis
def overwrites_of(function: Function) -> dict[ValueId, set[Point]]:
    return find_overwrites(function, renewed_arguments)


@analysis
def renewed_arguments(function: Function) -> set[int]:
    """The positions of the arguments that each call overwrites wholly, before it reads them."""
    snapshot, points_to = function.snapshot, points_to_of(function)
    arguments = [value for value in snapshot.arguments if value in overwrites_of(function)]
    ends = [(op.point, Touch.READ) for op in snapshot.named("func.return")]
    touches = {value: sorted([*_touches(function, value, ()), *ends]) for value in arguments}
    kept = UserangeAnalysis(points_to, touches=touches).born_live | points_to.captured.keys() if touches else ()
    return {snapshot.arguments.index(value) for value in arguments if value not in kept}


def _touches(function: Function, root: ValueId, unread: Collection[ValueId]) -> Touches:
    found = dict(sorted(_of_uses(function, root, unread)))  # The strongest at a point comes last.
    if overwrites := overwrites_of(function).get(root):
        return sorted((found | dict.fromkeys(overwrites, Touch.OVERWRITE)).items())
    return list(found.items())


def _of_uses(function: Function, root: ValueId, unread: Collection[ValueId]) -> Iterator[tuple[Point, Touch]]:
    points_to, task = points_to_of(function), function.snapshot.block_of(root).concurrent
    is_observed = points_to.observed and any(buffer in points_to.observed for buffer in points_to.buffers(root))
    for op, position, mode in points_to.uses[root]:
        if not is_access(op, mode):
            continue
        # Trips that run at once have no order, and what is told by its address must stay apart throughout.
        if mode & READ or op.name in ("func.call", "func.return") or op.block.concurrent is not task or is_observed:
            yield op.point, Touch.READ
        elif mode & WRITE:
            yield op.point, Touch.WRITE
        elif takers := points_to.takers.get(op.operands[position]):
            yield op.point, Touch.HAND_ON_UNREAD if all(taker in unread for taker in takers) else Touch.HAND_ON
        else:
            yield op.point, Touch.READ
