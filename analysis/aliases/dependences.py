"""Which ops of a block must run before which."""

from collections import defaultdict
from collections.abc import Mapping

from ...base.accesses import FREE, READ, WRITE
from ..flow.ops import Block, Op, Position, ValueId
from ..flow.program import Function, analysis
from ..flow.snapshot import Snapshot
from .points_to import PointsTo, points_to_of

Modes = dict[ValueId, int]
"""The access flags of an op, for each thing that it accesses."""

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
    return bool(points_to.root) and not all(map(points_to.is_local, points_to.accessed(op, READ | WRITE | FREE)))


def _relies_on_guards(snapshot: Snapshot, op: Op) -> bool:
    if op.body_may_trap or op.traits.may_trap:
        return True
    shapes = [*map(snapshot.shape, op.operands + op.results)]
    dynamic_offset = (op.traits.view or op.traits.sliced) and () in shapes
    return dynamic_offset or any(shape is None or (shape and min(shape) < 0) for shape in shapes)


class Effects:
    """What each op, with all that it holds, does to the buffers that others can reach, and to the three above."""

    def __init__(self, points_to: PointsTo) -> None:
        self._points_to, self._snapshot = points_to, points_to.snapshot
        self._modes: dict[Op, Modes] = {}
        for op in reversed(self._snapshot.ops):
            modes = self._modes[op] = self._own(op)
            for inner in (inner for region in op.regions for block in region for inner in block.ops):
                for buffer, mode in self._modes[inner].items():
                    modes[buffer] |= mode
            if op.regions:
                for buffer in [buffer for buffer in modes if self._is_inside(buffer, op)]:
                    del modes[buffer]

    def _is_inside(self, buffer: ValueId, op: Op) -> bool:
        maker = self._snapshot.defining_op(buffer) if buffer >= 0 else None
        return maker is not None and op.encloses(maker) and not self._points_to.carriers[buffer]

    def _own(self, op: Op) -> Modes:
        points_to, snapshot, modes = self._points_to, self._snapshot, defaultdict[ValueId, int](int)
        if points_to.root:
            for operand, mode in zip(op.operands, points_to.modes(op)):
                for buffer in points_to.buffers(operand):
                    precedes_free = READ if buffer in points_to.frees else 0  # Even a look at its shape must.
                    modes[buffer if points_to.is_local(buffer) else _WORLD] |= mode or precedes_free
        if points_to.has_side_effects(op):
            modes[_WORLD] |= WRITE
            modes[_GUARD] |= WRITE
        elif _relies_on_guards(snapshot, op):
            modes[_GUARD] |= READ
        if snapshot.has_tensors and _WORLD in modes and is_tensor_barrier(points_to, op):
            modes[_TENSORS] |= WRITE
        elif snapshot.has_tensors and any(map(snapshot.is_tensor.__getitem__, op.operands)):
            modes[_TENSORS] |= READ
        return modes

    def holds_tensor_barrier(self, op: Op) -> bool:
        return bool(self._modes[op].get(_TENSORS, 0) & WRITE)

    def dependences(self, block: Block) -> list[set[Position]]:
        """Through values, memory and side effects."""
        return dependences(self._snapshot, block, self._modes)


def dependences(snapshot: Snapshot, block: Block, modes: Mapping[Op, Modes]) -> list[set[Position]]:
    """For each op, the positions of the earlier ops that it needs, for a value or for what it accesses."""
    result = []
    writer: dict[ValueId, Position] = {}
    readers: dict[ValueId, list[Position]] = defaultdict(list)
    for op in block.ops:
        definers = map(snapshot.definer.__getitem__, snapshot.inputs_of(op))
        needs = {definer.position for definer in definers if isinstance(definer, Op) and definer.block is block}
        for buffer, mode in modes[op].items():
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


@analysis
def effects_of(function: Function) -> Effects:
    return Effects(points_to_of(function))
