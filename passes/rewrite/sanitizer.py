"""Poisons each slot when it dies, and asserts that no op writes past its end, unless it rotates or moves."""

from ...analysis.program import Function
from ...analysis.snapshot import Op
from ...analysis.userange import Userange
from ...dialect.builder import Builder, Index
from ...dialect.errors import place_of
from ...dialect.handles import Value
from ...dialect.plan import MOVE, SLOT, Slot
from ...dialect.semantics import WRITE

_POISON, _GUARD = -1, 0x5A  # All ones is a NaN in every float type.


def _fill(b: Builder, arena: Value, start: Index, stop: Index, byte: int) -> None:
    value = b.constant(byte, b.integer(8))
    b.loop(start, stop, 1, lambda inner, i, _: inner.store(value, arena, [i]))


def _deaths(function: Function, slot: Op, userange: Userange) -> list[Op]:
    """The ops after which the slot is dead, whichever way control came."""
    found, guard = [], function.guards.of(slot.results[0]).items()
    for first, last in userange.intervals:
        op = function.snapshot.ops[last]
        while op is op.block.ops[-1] and (loop := op.block.parent) and loop.semantics.regions != "once":
            if first > loop.point + 1 or loop.end != last:
                break
            op = loop
        # In a call that takes another way, the bytes may be those of an alternative.
        is_ours = guard <= function.guards.of_block(op.block).items()
        if op is not op.block.ops[-1] and op.end == last and is_ours and function.dominance.visible(slot, [op]):
            found.append(op)
    return found


def sanitize(function: Function, guard: int) -> None:
    slots, points_to = function.snapshot.named(SLOT), function.points_to
    for op in slots:
        slot, buffer, type_ = Slot.read(op.handle), op.results[0], op.handle.result.type
        is_moved = any(user.name == MOVE for user, _, _ in points_to.uses_of(buffer))
        if slot.pool is not None or buffer in points_to.returned or is_moved:
            continue
        b = Builder.before(op.handle)
        (start,) = slot.starts(b)
        end = b.add(start, b.byte_size(type_, [*(n for n in type_.shape if n >= 0), *slot.sizes]))
        limit = b.add(end, guard)
        for death in _deaths(function, op, function.contents.of(buffer)):
            _fill(Builder.after(death.handle), slot.arena, start, end, _POISON)
        writers = dict.fromkeys(user for user, _, mode in points_to.uses[buffer] if mode & WRITE)
        for writer in writers if guard and (slot.shifts or slot.reserved) else ():
            if writer.block.concurrent is None:
                _fill(Builder.before(writer.handle), slot.arena, end, limit, _GUARD)
                _check(Builder.after(writer.handle), slot.arena, end, limit, op)
    if slots:
        function.changed()


def _check(b: Builder, arena: Value, start: Index, stop: Index, slot: Op) -> None:
    def check(inner: Builder, i: Value, _: list[Value]) -> None:
        intact = inner.compare("eq", inner.load(arena, [i]), inner.constant(_GUARD, inner.integer(8)))
        inner.check(intact, f"write past the end of the buffer from {place_of(slot.location)}")

    b.loop(start, stop, 1, check)
