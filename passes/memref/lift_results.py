from dataclasses import dataclass

from ...analysis.program import Function
from ...analysis.sizes import SizeExpressions
from ...dialect.bindings import attributes_of
from ...dialect.builder import replace_op
from ...dialect.types import is_identity
from .._base import Pass, register_pass
from ..rewrite.signatures import take_from_callers


def _liftable(function: Function, result: int) -> int | None:
    """The alloc that a result always is, if the caller could just as well make it."""
    points_to, returns = function.points_to, function.snapshot.named("func.return")
    buffers = {buffer for op in returns for buffer in points_to.buffers(op.operands[result])}
    if len(buffers) != 1 or (buffer := buffers.pop()) not in function.allocs:
        return None
    if buffer in points_to.captured or buffer in points_to.frees or function.useranges.interferes_with_itself(buffer):
        return None
    plain = is_identity(function.snapshot.types[buffer]) and buffer not in points_to.pinned
    return buffer if plain else None


@register_pass("lift-results")
@dataclass(frozen=True)
class LiftResults(Pass):
    """Make callers allocate the buffers that private functions return, so that they can plan them."""

    def run_on_function(self, function: Function) -> None:
        count = len(function.handle.attributes["function_type"].value.results)
        for result in range(count) if function.program.is_internal(function) else ():
            if (buffer := _liftable(function, result)) is None:
                continue
            alloc, type_ = function.allocs[buffer].handle, function.snapshot.types[buffer]
            expressions = SizeExpressions(function)
            sizes = [expressions.dimension(buffer, d) for d, size in enumerate(type_.shape) if size < 0]
            if None not in sizes:
                aligned = {name: value for name, value in attributes_of(alloc).items() if name == "alignment"}
                replace_op(alloc, [take_from_callers(function, type_, [s for s in sizes if s], aligned, result)])
                function.program.statistics["results lifted"] += 1
                function.changed()
