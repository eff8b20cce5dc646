from ...analysis.fusion import Fusion
from ...analysis.program import Program
from ...analysis.sums import narrowed_sums
from .._base import Pass, register_pass
from ..rewrite.decompose import decompose
from ..rewrite.folds import simplify
from ..rewrite.group_writer import write_groups
from ..rewrite.inits import detach_inits


@register_pass("fuse-sums")
class FuseSums(Pass):
    """Fuse an integer sum on tensors with the ops that narrow it, so that no wide sum is ever stored."""

    def run(self, program: Program) -> None:
        if not program.uses_tensors or not program.holds("arith.trunci"):
            return
        decompose(program)
        for function in program.functions:
            detach_inits(function)
            if sums := narrowed_sums(function):
                write_groups(function, Fusion(function, sums))
        simplify(program)
