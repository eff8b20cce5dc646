"""Which ops of a block must run before which."""

from collections import defaultdict

from ..dialect.semantics import FREE, READ, SAME_BASE_VIEWS, WRITE, may_trap
from .points_to import PointsTo
from .snapshot import Block, Op, Snapshot

_WORLD = -1
"""Stands for all memory that is not local, and for the order of side effects."""
_GUARD = -2
"""Keeps what may trap behind the assertions that guard it."""
_TENSORS = -3
"""Keeps the ops on tensors between the same barriers."""


def is_tensor_barrier(points_to: PointsTo, op: Op) -> bool:
    """Whether an op may access a buffer that a tensor stands for, so that no op on tensors may cross it.

    Bufferization makes a tensor that comes from `to_tensor` that very buffer, and any argument may be such a tensor.
    """
    only_asserts = op.name == "cf.assert" or op.name.startswith(("linalg.", "tensor."))
    if points_to.has_side_effects(op) and not only_asserts:
        return op.name != "bufferization.to_tensor"
    accessed = (operand for operand, mode in zip(op.operands, points_to.modes(op)) if mode)
    return any(not points_to.is_local(buffer) for operand in accessed for buffer in points_to.buffers(operand))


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
    has_tensors = snapshot.has_tensors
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
            if has_tensors and is_tensor_barrier(points_to, inner):
                touched[_TENSORS] |= WRITE
            elif has_tensors and any(snapshot.is_tensor[operand] for operand in inner.operands):
                touched[_TENSORS] |= READ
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
