"""Erases ops, users before what they use."""

from collections.abc import Collection, Iterable

from ...analysis.flow.ops import Op, Point
from ...analysis.flow.program import Function
from ...dialect.bindings import has_uses, int_attribute
from ...dialect.builder import Builder


def erase_unused(ops: Iterable[Op]) -> int:
    """Erases those of the ops whose results only others of them use, and returns how many."""
    pending, count = sorted(set(ops), key=lambda op: -op.point), 0
    while pending:
        waiting = []
        for op in pending:
            if any(map(has_uses, op.handle.results)):
                waiting.append(op)
            else:
                op.handle.erase()
                count += 1
        pending = waiting if len(waiting) < len(pending) else []
    return count


def erase_all_but(function: Function, needed: Collection[Point]) -> int:
    """Erases the ops that do not matter, and returns how many there were."""
    snapshot = function.snapshot
    reached = (op for op in snapshot.ops if not op.block.parent or op.block.parent.point in needed)
    dead = [op for op in reached if op.point not in needed]
    for op in dead:
        for result in op.results:
            if any(user.point in needed for user in snapshot.users[result]):  # As a flag that nobody looks at.
                nothing = Builder.before(op.handle).constant(0, snapshot.types[result])
                snapshot.values[result].replace_all_uses_with(nothing)
    count = erase_unused(dead)
    if dead:
        function.changed()
    return count


def keep_alignment(keeper: Op, replaced: Iterable[Op]) -> None:
    """Makes an alloc as aligned as those that it is about to replace."""
    if alignment := max(int_attribute(alloc.handle, "alignment") for alloc in (keeper, *replaced)):
        keeper.handle.attributes["alignment"] = Builder.before(keeper.handle).attr(alignment)
