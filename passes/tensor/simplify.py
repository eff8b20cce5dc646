from ...analysis.flow.program import Program
from .._base import Pass, register_pass
from ..rewrite.linalg.decompose import decompose
from ..rewrite.shapes.folds import simplify


@register_pass("simplify")
class Simplify(Pass):
    """Run the few folds that our pipelines trust, in place of `canonicalize`."""

    def run(self, program: Program) -> None:
        decompose(program)  # The folders of `arith` abort on some tensors of dynamic shape.
        simplify(program)
