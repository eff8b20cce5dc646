from collections.abc import Collection
from dataclasses import dataclass

from ..analysis.needed import needed_points
from ..analysis.program import Function
from ..analysis.snapshot import Op
from ..dialect.bindings import has_uses
from ..dialect.builder import Builder
from ._base import register_pass
from ._frees import BufferRewrite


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


@register_pass("remove-dead-writes")
@dataclass(frozen=True)
class RemoveDeadWrites(BufferRewrite):
    """Remove buffers that nothing reads, with all that only serves to write them."""

    def rewrite(self, function: Function) -> None:
        erased = erase_all_but(function, needed_points(function.points_to, ()))
        function.program.statistics["ops erased"] += erased
