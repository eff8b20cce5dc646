from ...analysis.flow.program import Function
from .._base import Pass, register_pass
from ..rewrite.frees.allocas import spill_allocas


@register_pass("spill-allocas")
class SpillAllocas(Pass):
    """Turn allocas that could overflow the stack into allocs. The JIT and `bufplan-compile` run this first."""

    def run_on_function(self, function: Function) -> None:
        function.program.statistics["allocas spilled"] += spill_allocas(function)
