from ...analysis.program import Function
from ...analysis.sizes import SizeExpressions
from ...dialect.bindings import signature_of
from .._base import Pass, register_pass
from ..rewrite.signatures import lift_alloc, returned_alloc


@register_pass("lift-results")
class LiftResults(Pass):
    """Make callers allocate the buffers that private functions return, so that they can plan them."""

    def run_on_function(self, function: Function) -> None:
        _, results = signature_of(function.handle)
        for result in range(len(results)) if function.program.is_internal(function) else ():
            buffer = returned_alloc(function, result)
            if buffer is None or buffer in function.points_to.pinned:
                continue
            sizes = SizeExpressions(function).dynamic_extents(buffer)
            if all(size.known_at_entry for size in sizes):
                lift_alloc(function, function.allocs[buffer].handle, sizes, result)
                function.program.statistics["results lifted"] += 1
                function.changed()
