"""Poisons each slot when it dies, and asserts that no op writes past its end, unless it rotates or moves.

    read(%slot)

becomes

    read(%slot)
    scf.for %i = %start to %end { memref.store -1, %arena[%i] }
"""

from ....analysis.aliases.points_to import points_to_of
from ....analysis.flow.dominance import dominance_of
from ....analysis.flow.ops import Op
from ....analysis.flow.program import Function
from ....analysis.lifetimes.contents import contents_of
from ....analysis.lifetimes.guards import guards_of
from ....analysis.lifetimes.userange import Userange
from ....base.accesses import WRITE
from ....base.errors import place_of
from ....dialect.builder import Builder, Index
from ....dialect.handles import Value
from ....dialect.plan import MOVE, SLOT, Slot

_POISON, _GUARD = -1, 0x5A  # All ones is a NaN in every float type.


def _fill(b: Builder, arena: Value, start: Index, stop: Index, byte: int) -> None:
    value = b.constant(byte, b.integer(8))
    b.loop(start, stop, 1, lambda inner, i, _: inner.store(value, arena, [i]))


def _deaths(function: Function, slot: Op, userange: Userange) -> list[Op]:
    """The ops after which the slot is dead, whichever way control came."""
    found, guard = [], guards_of(function).of(slot.results[0]).items()
    for first, last in userange.intervals:
        op = function.snapshot.ops[last]
        while op is op.block.ops[-1] and (loop := op.block.parent) and loop.semantics.regions != "once":
            if first > loop.point + 1 or loop.end != last:
                break
            op = loop
        # In a call that takes another way, the bytes may be those of an alternative.
        is_ours = guard <= guards_of(function).of_block(op.block).items()
        is_alone = op.block.concurrent is slot.block.concurrent  # Or else other trips may still need it.
        is_last = op is not op.block.ops[-1] and op.end == last
        if is_last and is_ours and is_alone and dominance_of(function).visible(slot, [op]):
            found.append(op)
    return found


def sanitize(function: Function, guard: int) -> None:
    slots, points_to = function.snapshot.named(SLOT), points_to_of(function)
    for op in slots:
        slot, buffer, type_ = Slot.read(op.handle), op.results[0], op.handle.result.type
        is_moved = any(user.name == MOVE for user, _, _ in points_to.uses_of(buffer))
        if slot.pool is not None or buffer in points_to.returned or is_moved:
            continue
        b = Builder.before(op.handle)
        (start,) = slot.starts(b)
        end = b.add(start, b.byte_size(type_, [*(n for n in type_.shape if n >= 0), *slot.sizes]))
        limit = b.add(end, guard)
        for death in _deaths(function, op, contents_of(function).of(buffer)):
            _fill(Builder.after(death.handle), slot.arena, start, end, _POISON)
        writers = dict.fromkeys(user for user, _, mode in points_to.uses[buffer] if mode & WRITE)
        if guard and (slot.shifts or slot.reserved):
            for writer in writers:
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
