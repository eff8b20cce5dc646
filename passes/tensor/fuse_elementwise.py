from ...analysis.flow.program import Function, Program
from ...analysis.tensors.fusion import Fusion
from .._base import Pass, register_pass, run_upstream
from ..rewrite.cloning import unshare_fills
from ..rewrite.linalg.decompose import decompose
from ..rewrite.linalg.group_writer import write_groups
from ..rewrite.linalg.inits import detach_inits
from ..rewrite.shapes.folds import simplify


def _fuse(function: Function) -> None:
    write_groups(function, Fusion(function))


@register_pass("fuse-elementwise")
class FuseElementwise(Pass):
    """Fuse elementwise ops on tensors, and fold transposes into indexing maps, without repeating real work."""

    def run(self, program: Program) -> None:
        if not program.uses_tensors:
            return
        decompose(program)
        for step in (detach_inits, _fuse):
            for function in program.functions:
                step(function)
            simplify(program)
            run_upstream(program, "cse")
        for function in program.functions:
            unshare_fills(function)
