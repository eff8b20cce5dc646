from dataclasses import dataclass

from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.ops import ValueId
from ...analysis.flow.program import Function
from ...analysis.sizes.reader import SizeExpressions
from ...dialect.bindings import signature_of
from .._base import Pass, option, register_pass
from ..rewrite.signatures import lift_alloc, returned_alloc


def _follows_a_free(function: Function, result: ValueId) -> bool:
    """Whether a result may take the place of memory that was freed. Lifted, it would be held beside that."""
    program, earlier = function.program, function.snapshot.ops[: function.allocs[result].point]
    frees = (
        op.name == "memref.dealloc" or (op.name == "func.call" and program.may_allocate(op.callee)) for op in earlier
    )
    return any(frees) and program.holds("memref.dealloc")


@register_pass("lift-results")
@dataclass(frozen=True)
class LiftResults(Pass):
    """Make callers allocate the buffers that private functions return, so that they can plan them."""

    keep_peak: bool = option(False, "leave a result on the heap if its function frees memory before it makes that")

    def run_on_function(self, function: Function) -> None:
        _, results = signature_of(function.handle)
        if function.program.is_internal(function):
            for result in range(len(results)):
                buffer = returned_alloc(function, result)
                if buffer is None or buffer in points_to_of(function).pinned:
                    continue
                if self.keep_peak and _follows_a_free(function, buffer):
                    continue
                sizes = SizeExpressions(function).dynamic_extents(buffer)
                if all(size.known_at_entry for size in sizes):
                    lift_alloc(function, function.allocs[buffer].handle, sizes, result)
                    function.program.statistics["results lifted"] += 1
                    function.changed()
