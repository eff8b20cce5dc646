"""Which ops of a block must run before which."""

from collections import defaultdict

from ..dialect.semantics import FREE, READ, WRITE
from .points_to import PointsTo
from .snapshot import Block, Op, Position, Snapshot, ValueId

_WORLD = ValueId(-1)
"""Stands for all memory that is not local, and for the order of side effects."""
_GUARD = ValueId(-2)
"""Keeps what may trap behind the assertions that guard it."""
_TENSORS = ValueId(-3)
"""Keeps the ops on tensors between the same barriers."""


def is_tensor_barrier(points_to: PointsTo, op: Op) -> bool:
    """Whether an op may access a buffer that a tensor stands for, so that no op on tensors may cross it.

    Bufferization makes a tensor that comes from `to_tensor` that very buffer, and any argument may be such a tensor.
    """
    if points_to.has_hidden_effects(op):
        return op.name != "bufferization.to_tensor"
    return not all(map(points_to.is_local, points_to.accessed(op, READ | WRITE | FREE)))


def _relies_on_guards(snapshot: Snapshot, op: Op) -> bool:
    if op.body_may_trap or op.traits.may_trap:
        return True
    shapes = [snapshot.shape(value) for value in (*op.operands, *op.results)]
    dynamic_offset = (op.traits.view or op.traits.sliced) and () in shapes
    return dynamic_offset or any(shape is None or min(shape, default=0) < 0 for shape in shapes)


def dependences(points_to: PointsTo, block: Block) -> list[set[Position]]:
    """For each op, the positions of the earlier ops that it needs through a value, memory or a side effect."""
    snapshot = points_to.snapshot
    writer: dict[ValueId, Position] = {}
    readers: dict[ValueId, list[Position]] = defaultdict(list)
    has_tensors = snapshot.has_tensors
    result = []
    for op in block.ops:
        needs: set[Position] = set()
        touched: dict[ValueId, int] = defaultdict(int)
        for inner in snapshot.within(op):
            for operand, mode in zip(inner.operands, points_to.modes(inner)):
                definer = snapshot.definer[operand]
                if isinstance(definer, Op) and definer.block is block:
                    needs.add(definer.position)
                for buffer in points_to.buffers(operand):
                    precedes_free = READ if buffer in points_to.frees else 0  # Even a look at its shape must.
                    touched[buffer if points_to.is_local(buffer) else _WORLD] |= mode or precedes_free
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
