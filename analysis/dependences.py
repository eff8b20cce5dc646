"""Which ops of a block must run before which."""

from collections import defaultdict

from ..dialect.semantics import FREE, READ, WRITE
from .points_to import PointsTo
from .snapshot import Block, Op

_WORLD = -1
"""Stands for all memory that is not local, and for the order of side effects."""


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
                    touched[buffer if points_to.is_local(buffer) else _WORLD] |= mode or (READ if buffer in points_to.frees else 0)
            if points_to.has_side_effects(inner):
                touched[_WORLD] |= WRITE
            elif inner.name.startswith(("arith.div", "arith.rem", "arith.ceildiv", "arith.floordiv", "tensor.extract")):
                touched[_WORLD] |= READ  # It may trap, so it stays behind the assertions that guard it.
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
