"""Which buffers may share memory, under a choice of ordering.

liveness = BufferLiveness(function, ordering="dependency")
liveness.may_interfere(a, b)
liveness.maybe_live_out(a)
"""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Literal

from ..dialect.handles import Value
from ..dialect.semantics import FREE
from ..dialect.types import space_name
from .program import Function
from .snapshot import Block, Op, ValueId

Ordering = Literal["sequential", "dependency"]
Colorer = Callable[[Value], Hashable]


def color_by_memory_space(buffer: Value) -> Hashable:
    return space_name(buffer.type)


class BufferLiveness:
    """Under the "dependency" ordering, ops that do not depend on each other may run at once."""

    def __init__(
        self, function: Function, ordering: Ordering = "sequential", colorer: Colorer = color_by_memory_space
    ) -> None:
        self._function = function
        self._ordering = ordering
        self._colorer = colorer
        self._ancestors: dict[Block, list[int]] = {}

    def color(self, buffer: ValueId) -> Hashable:
        return self._colorer(self._function.snapshot.values[buffer])

    @cached_property
    def live_out_buffers(self) -> frozenset[ValueId]:
        """The buffers that may outlive the call: returned, or captured."""
        points_to = self._function.points_to
        return frozenset(points_to.returned) | frozenset(points_to.captured)

    def maybe_live_out(self, buffer: ValueId) -> bool:
        return buffer in self.live_out_buffers

    def may_interfere(self, a: ValueId, b: ValueId) -> bool:
        """Whether the two cannot share memory. Buffers of different colours never can."""
        useranges, points_to = self._function.useranges, self._function.points_to
        if a == b:
            return useranges.interferes_with_itself(a)
        if self.color(a) != self.color(b) or not all(
            points_to.is_local(x) and x not in points_to.donated for x in (a, b)
        ):
            return True
        if useranges.of(a).interferes(useranges.of(b)):
            return True
        if self._task(a) is not self._task(b):
            return True
        return self._ordering == "dependency" and not self._ordered(a, b)

    def _task(self, buffer: ValueId) -> Op | None:
        maker = self._function.snapshot.defining_op(buffer)
        return maker and maker.block.concurrent

    def _ordered(self, a: ValueId, b: ValueId) -> bool:
        """Whether each use of one depends on each use of the other, or they are in different blocks."""
        left, right = ([op for op, _, mode in self._function.points_to.uses_of(x) if mode != FREE] for x in (a, b))
        for first in left:
            for second in right:
                x, y = first, second.ancestor_in(first.block)
                while y is None and x.block.parent:
                    x = x.block.parent
                    y = second.ancestor_in(x.block)
                if y is not None and y is not x:
                    early, late = sorted((x.position, y.position))
                    if not self._before(x.block)[late] >> early & 1:
                        return False
        return True

    def _before(self, block: Block) -> list[int]:
        """For each op of the block, the bitset of the ops that must finish before it."""
        if block not in self._ancestors:
            masks = self._ancestors[block] = []
            for direct in self._function.effects.dependences(block):
                mask = 0
                for position in direct:
                    mask |= masks[position] | 1 << position
                masks.append(mask)
        return self._ancestors[block]
