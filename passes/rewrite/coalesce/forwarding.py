"""Lets the users of a forwarded buffer name it directly, so that a merge can see and change them.

    %same = arith.select %flag, %a, %a
    use(%same)

becomes

    use(%a)

A call, select or region result that is always one value gives way to that value. One that is either of several
buffers is a place itself, or else counts as an access to each of them. Where a conditional's result is copied, its arms
first share one alloc.
"""

from ....analysis.aliases.forwarding import forwarded_values
from ....analysis.aliases.points_to import points_to_of
from ....analysis.flow.dominance import dominance_of, scope_of
from ....analysis.flow.ops import Op, ValueId
from ....analysis.flow.program import Function, Program
from ....dialect.builder import replace_op
from ....dialect.plan import OWNED, PINNED, foreign_attributes
from ..erasing import erase_unused, keep_alignment
from ..frees.heap import BufferRewrite
from ..shapes.folds import fold_upstream


def _is_copied(function: Function, value: ValueId) -> bool:
    """Whether a copy reads it, a view of it, or the result of a conditional around it that it becomes."""
    points_to = points_to_of(function)
    readers = (function.structured.get(op) for op, position, _ in points_to.uses[value] if position == 0)
    if any(reader and reader.is_copy for reader in readers):
        return True
    makers = ((taker, function.snapshot.defining_op(taker)) for taker in points_to.takers.get(value, ()))
    return any(
        _is_copied(function, taker) for taker, maker in makers if maker and maker.traits.chooses and taker < value
    )


def _twin_allocs(function: Function, branch: Op, result: int) -> list[Op]:
    """The allocs that the arms yield as a result, if each makes its own and they are all alike."""
    ends = [region[0].ops[-1] for region in branch.regions]
    allocs = [
        alloc for end in ends if (alloc := function.allocs.get(end.operands[result])) and alloc.block is end.block
    ]
    is_each = len(allocs) == len(ends) and all(end.operands.count(end.operands[result]) == 1 for end in ends)
    kinds = {(*a.operands, OWNED in a.handle.attributes, *foreign_attributes(a.handle).items()) for a in allocs}
    is_pinned = any(PINNED in alloc.handle.attributes for alloc in allocs)
    return allocs if is_each and len(allocs) > len(kinds) == 1 and not is_pinned else []


def _join_arms(function: Function) -> bool:
    """Gives the arms one alloc ahead of their conditional, which then forwards that."""
    branches = (op for op in function.snapshot.ops if op.traits.chooses)
    found = ((op, value, _twin_allocs(function, op, i)) for op in branches for i, value in enumerate(op.results))
    twins = [(op, allocs) for op, value, allocs in found if allocs and _is_copied(function, value)]
    for branch, (first, *others) in twins:
        keep_alignment(first, others)
        first.handle.move_before(branch.handle)
        for other in others:
            replace_op(other.handle, first.handle.results)
    if twins:
        function.changed()
    return bool(twins)


def _bypass_carriers(function: Function) -> bool:
    """True if that leaves a region or a block handing on a value for nothing."""
    snapshot, points_to = function.snapshot, points_to_of(function)
    makers: list[Op | None] = []
    for carrier, origin in forwarded_values(function).items():
        users, scope = snapshot.users[carrier], scope_of(snapshot.block_of(origin))
        if users and all(user.point in scope and dominance_of(function).reachable(user.point) for user in users):
            snapshot.values[carrier].replace_all_uses_with(snapshot.values[origin])
            makers.append(snapshot.defining_op(carrier))
    plain = [op for op in makers if op and not op.regions]
    erase_unused(op for op in plain if not any(points_to.modes(op)) and not points_to.has_side_effects(op))
    if makers:
        function.changed()
    return len(plain) < len(makers)


class CoalescingPass(BufferRewrite):
    """A pass that merges one buffer into another."""

    def run(self, program: Program) -> None:
        has_leftovers = False
        for function in (function for function in program.functions if function.allocs):
            has_leftovers |= _bypass_carriers(function)
            while _join_arms(function):
                has_leftovers |= _bypass_carriers(function)
        if has_leftovers:
            fold_upstream(program)
        super().run(program)
