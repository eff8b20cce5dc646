"""Code that never runs would still count in a plan.

    %x = scf.if %true { scf.yield %a } else { scf.yield %b }
    use(%x)

becomes

    use(%a)
"""

from ...analysis.flow.dominance import dominance_of
from ...analysis.flow.ops import Op
from ...analysis.flow.program import Function, Program
from ...analysis.sizes.symbolic import sizes_of
from ...dialect.bindings import ops_in
from ...dialect.builder import Builder, replace_op
from .._base import Pass, register_pass
from ..rewrite.shapes.folds import erase_unreachable_blocks

_BRANCHES = ("scf.if", "cf.cond_br")


def _keep_arm(branch: Op, arm: int) -> None:
    for block in branch.handle.regions[arm].blocks:
        *ops, end = ops_in(block)
        for op in ops:
            op.move_before(branch.handle)
        return replace_op(branch.handle, list(end.operands))
    branch.handle.erase()


def _keep_edge(branch: Op, edge: int) -> None:
    handle, first = branch.handle, 1 + edge * branch.handle.attributes["operandSegmentSizes"][1]
    target = handle.successors[edge]
    Builder.before(handle).jump(target, list(handle.operands)[first : first + len(target.arguments)])
    handle.erase()


def _fold_branches(function: Function) -> int:
    if not function.holds(*_BRANCHES):
        return 0
    reached = (op for op in function.snapshot.named(*_BRANCHES) if dominance_of(function).reachable(op.point))
    decided = [(op, truth) for op in reached if (truth := sizes_of(function).number(op.operands[0])) is not None]
    for branch, truth in reversed(decided):  # Inner ones first.
        (_keep_arm if branch.regions else _keep_edge)(branch, 0 if truth else 1)
    if decided:
        function.changed()
    return len(decided)


@register_pass("remove-unreachable")
class RemoveUnreachable(Pass):
    """Remove the blocks that never run, and the ways that a constant condition never takes."""

    def run(self, program: Program) -> None:
        if folded := sum(map(_fold_branches, program.functions)):
            program.statistics["branches folded"] += folded
            program.changed()  # Calls may have gone.
        erase_unreachable_blocks(program)
