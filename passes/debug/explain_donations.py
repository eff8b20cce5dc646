from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.ops import Op, ValueId
from ...analysis.flow.program import Function
from ...base.accesses import READ, WRITE
from ...base.errors import place_of, remark
from ...dialect.plan import donations
from .._base import Pass, register_pass


def _whole_copy_into(function: Function, state: ValueId) -> Op | None:
    """One from a temporary, just before the function returns."""
    points_to = points_to_of(function)
    for op, position, _ in points_to.uses[state]:
        is_whole = op.name == "memref.copy" and position == 1 and op.operands[1] == state
        if is_whole and not function.allocs.keys().isdisjoint(points_to.buffers(op.operands[0])):
            return op
    return None


@register_pass("explain-donations")
class ExplainDonations(Pass):
    """Print a remark for each result that needs a second buffer before it can go into its donated argument."""

    def run_on_function(self, function: Function) -> None:
        for argument, result in donations(function.handle).items():
            state, points_to = function.snapshot.arguments[argument], points_to_of(function)
            if result is None or state not in points_to.root or not (copy := _whole_copy_into(function, state)):
                continue
            uses = (use for buffer in points_to.buffers(copy.operands[0]) for use in points_to.uses_of(buffer))
            writer = min((op for op, _, mode in uses if mode & WRITE), key=lambda op: op.point, default=copy)
            readers = [op for op, _, mode in points_to.uses_of(state) if mode & READ and op.point >= writer.point]
            reason = "it is not made in a way that can be redirected"
            if readers:
                reason = f"the old value is still read at {place_of(readers[-1].location)}"
            message = f"result {result} is made in a second buffer, and then copied into argument {argument}"
            remark(f"{message}: {reason}", writer.location)
