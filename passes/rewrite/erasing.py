"""Erases ops, users before what they use."""

from collections.abc import Collection

from ...analysis.program import Function
from ...analysis.snapshot import Op
from ...dialect.bindings import has_uses
from ...dialect.builder import Builder


def erase_all_but(function: Function, needed: Collection[int]) -> int:
    """Erases the ops that do not matter, and returns how many there were."""
    snapshot = function.snapshot
    dead = [
        op for op in snapshot.ops if op.point not in needed and (not op.block.parent or op.block.parent.point in needed)
    ]
    for op in dead:
        for result in op.results:
            if any(user.point in needed for user in snapshot.users[result]):  # As a flag that nobody looks at.
                nothing = Builder.before(op.handle).constant(0, snapshot.types[result])
                snapshot.values[result].replace_all_uses_with(nothing)
    pending, count = dead[::-1], 0
    while pending:
        waiting: list[Op] = []
        for op in pending:
            if any(has_uses(snapshot.values[result]) for result in op.results):
                waiting.append(op)
            else:
                op.handle.erase()
                count += 1
        pending = waiting if len(waiting) < len(pending) else []
    if dead:
        function.changed()
    return count
