"""Which ops may run at once, if a flow keeps only the dependences between them.

An op of a block depends on an earlier one if it uses its result, or if both access one root and one of them writes.
Regions count as part of their op. Blocks, and the trips of a loop, run one after the other.

These are the dependences that any flow must keep. One that keeps more, as between side effects or between buffers that
only may be the same, is no less safe.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import or_

from ...base.accesses import READ, WRITE
from ..flow.ops import Block, Op
from .dependences import Modes, dependences
from .points_to import PointsTo


def points_of(op: Op) -> int:
    """As a bitset, with those inside it."""
    return (2 << op.end) - (1 << op.point)


class Precedence:
    def __init__(self, points_to: PointsTo) -> None:
        self._snapshot = snapshot = points_to.snapshot
        self._modes: dict[Op, Modes] = defaultdict(lambda: defaultdict(int))
        joins = set(snapshot.tasks.joins.values())
        for root, uses in points_to.uses.items():
            for op, _, mode in (use for use in uses if use[0] not in joins):
                owner: Op | None = op
                while owner and mode & (READ | WRITE) & ~self._modes[owner][root]:
                    self._modes[owner][root] |= mode & (READ | WRITE)
                    owner = owner.block.parent
        self._loose: dict[Block, list[int]] = {}

    def unfinished_at(self, ops: Iterable[Op]) -> int:
        """The earlier points that one of these ops need not wait for."""
        return reduce(or_, (self._of_block(op.block)[op.position] for op in ops), 0)

    def _of_block(self, block: Block) -> list[int]:
        if block not in self._loose:
            outside, finished = self.unfinished_at(filter(None, [block.parent])), list[int]()
            for needs in dependences(self._snapshot, block, self._modes):
                finished.append(reduce(or_, (finished[i] | points_of(block.ops[i]) for i in needs), 0))
            earlier = ((1 << op.point) - (1 << block.ops[0].point) for op in block.ops)
            self._loose[block] = [outside | points & ~done for points, done in zip(earlier, finished)]
        return self._loose[block]
