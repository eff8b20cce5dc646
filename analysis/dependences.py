"""Which ops of a block must run before which."""

from collections import defaultdict

from ..dialect.semantics import FREE, READ, SAME_BASE_VIEWS, WRITE, may_trap
from .points_to import PointsTo
from .snapshot import Block, Op, Snapshot

_WORLD = -1
"""Stands for all memory that is not local, and for the order of side effects."""
_GUARD = -2
"""Keeps what may trap behind the assertions that guard it."""


def _relies_on_guards(snapshot: Snapshot, op: Op) -> bool:
    if op.body_may_trap or may_trap(op.name):
        return True
    shapes = [snapshot.shape(value) for value in (*op.operands, *op.results)]
    dynamic_offset = (op.name in SAME_BASE_VIEWS or op.name.endswith("_slice")) and () in shapes
    return dynamic_offset or any(shape is None or min(shape, default=0) < 0 for shape in shapes)


def dependences(points_to: PointsTo, block: Block) -> list[set[int]]:
    """For each op, the positions of the earlier ops that it needs through a value, memory or a side effect."""
    snapshot = points_to.snapshot
    writer: dict[int, int] = {}
    readers: dict[int, list[int]] = defaultdict(list)
    result = []
    for op in block.ops:
        needs: set[int] = set()
        touched: dict[int, int] = defaultdict(int)
        for inner in snapshot.ops[op.point : op.end + 1]:
            for operand, mode in zip(inner.operands, points_to.modes(inner)):
                definer = snapshot.definer[operand]
                if isinstance(definer, Op) and definer.block is block:
                    needs.add(definer.position)
                for buffer in points_to.buffers(operand):
                    touched[buffer if points_to.is_local(buffer) else _WORLD] |= mode or (
                        READ if buffer in points_to.frees else 0
                    )
            if points_to.has_side_effects(inner):
                touched[_WORLD] |= WRITE
                touched[_GUARD] |= WRITE
            elif _relies_on_guards(snapshot, inner):
                touched[_GUARD] |= READ
        for buffer, mode in touched.items():
            if mode and buffer in writer:
                needs.add(writer[buffer])
            if mode & (WRITE | FREE):
                needs.update(readers.pop(buffer, ()))
                writer[buffer] = op.position
            elif mode:
                readers[buffer].append(op.position)
        needs.discard(op.position)
        result.append(needs)
    return result
