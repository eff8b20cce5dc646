from ...analysis.flow.program import Program
from ...analysis.sizes.symbolic import sizes_of
from .._base import Pass, register_pass
from ..rewrite.linalg.decompose import decompose
from ..rewrite.linalg.gathers import resolve_gathers
from ..rewrite.shapes.folds import simplify
from ..rewrite.shapes.plain_shapes import regroup_reshapes, share_sizes
from ..rewrite.shapes.prologue import assert_on_entry
from ..rewrite.shapes.static_types import refine_types


@register_pass("resolve-sizes")
class ResolveSizes(Pass):
    """Work out the arithmetic on tensors' sizes: equal sizes become one value, and constant ones static."""

    def run(self, program: Program) -> None:
        if not program.uses_tensors:
            return
        decompose(program)
        dynamic = [function for function in program.functions if sizes_of(function).has_dynamic_tensors]
        for function in dynamic:
            for step in (assert_on_entry, share_sizes, regroup_reshapes, refine_types):
                step(function)
        if dynamic:
            simplify(program)
        for function in program.functions:
            regroup_reshapes(function)
            resolve_gathers(function)
