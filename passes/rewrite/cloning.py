"""Clones ops to where they are used.

    %zeros = linalg.fill ...; first(%zeros); second(%zeros)

becomes

    first(linalg.fill ...); second(linalg.fill ...)
"""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from functools import partial

from ...analysis.flow.ops import Op, ValueId
from ...analysis.flow.program import Function
from ...analysis.flow.snapshot import Snapshot
from ...base.errors import Location
from ...dialect.builder import Builder
from ...dialect.handles import Value
from .erasing import erase_unused


@dataclass
class Clones:
    """Copies of the ops that define the `chosen` values. Each is made once, when a user first needs it."""

    snapshot: Snapshot
    chosen: Container[ValueId]
    place: Callable[[Op], Op]
    """For an op, the one before which its copy goes."""
    made: dict[Value, Value] = field(default_factory=dict)
    location: Location | None = None
    """That of the copies. By default they keep their own."""

    def of(self, value: ValueId) -> Value:
        old, op = self.snapshot.values[value], self.snapshot.defining_op(value)
        if op and old not in self.made:
            self._copy_operands(op)
            copy = Builder.before(self.place(op).handle).clone(op.handle, self.made)
            if self.location is not None:
                copy.location = self.location
        return self.made[old]

    def give_to(self, user: Op) -> None:
        Builder.remap(user.handle, self._copy_operands(user))

    def _copy_operands(self, op: Op) -> dict[Value, Value]:
        return {self.snapshot.values[value]: self.of(value) for value in op.operands if value in self.chosen}


def _is_leaf(function: Function, op: Op) -> bool:
    """Whether an op makes a tensor out of nothing."""
    if len(op.results) != 1 or not function.snapshot.is_tensor[op.results[0]] or not function.is_fill(op):
        return False
    init = op.destination(0)
    return init is None or bool((maker := function.snapshot.defining_op(init)) and maker.traits.blank)


def _open_place(user: Op, producer: Op) -> Op:
    """The user, or the nearest op around it, before which a copy of the producer may stand."""
    while (parent := user.block.parent) and parent is not producer.block.parent and not parent.traits.open_regions:
        user = parent
    return user


def unshare_fills(function: Function) -> int:
    """Gives each use of an empty or filled tensor its own, so that none is kept or copied. Counts the shared ones.

    It gets its user's location, since the buffer that it starts is where that op computes.
    """
    snapshot, count = function.snapshot, 0
    producers = {op.results[0]: op for op in snapshot.ops if _is_leaf(function, op)}
    for op in snapshot.ops:
        if op.traits.measures or (op.results and op.results[0] in producers):
            continue
        for position, value in enumerate(op.operands):
            if value in producers:
                own = Clones(snapshot, producers, partial(_open_place, op), location=op.location).of(value)
                if position < len(op.handle.operands):
                    op.handle.operands[position] = own
                else:
                    Builder.remap(op.handle, {snapshot.values[value]: own})
                count += len(snapshot.users[value]) > 1
    erase_unused(producers.values())
    if producers:
        function.changed()
    return count
