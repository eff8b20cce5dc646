from ...analysis.fusion import Fusion
from ...analysis.program import Program
from ...analysis.sums import narrowed_sums
from ...dialect.bindings import collect
from .._base import Pass, register_pass
from ..rewrite.folds import simplify
from ..rewrite.group_writer import write_groups


@register_pass("fuse-sums")
class FuseSums(Pass):
    """Fuse an integer sum on tensors with the ops that narrow it, so that no wide sum is ever stored."""

    def run(self, program: Program) -> None:
        if not program.uses_tensors:
            return
        found = {f: sums for f in program.functions if collect(f.handle, "arith.addi") and (sums := narrowed_sums(f))}
        for function, sums in found.items():
            write_groups(function, Fusion(function, sums))
        if found:
            simplify(program)
