from ...analysis.flow.program import Program
from ...analysis.tensors.fusion import Fusion
from ...analysis.tensors.sums import narrowed_sums
from .._base import Pass, register_pass
from ..rewrite.linalg.decompose import decompose
from ..rewrite.linalg.group_writer import write_groups
from ..rewrite.linalg.inits import detach_inits
from ..rewrite.shapes.folds import simplify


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
