from dataclasses import dataclass

from ...analysis.flow.program import Function
from .._base import Pass, option, register_pass
from ..rewrite.frees.allocas import spill_allocas


@register_pass("spill-allocas")
@dataclass(frozen=True)
class SpillAllocas(Pass):
    """Turn allocas that could overflow the stack into allocs. The JIT and `bufplan-compile` run this first."""

    arrays: bool = option(False, "also each of 1 KiB or more that can be planned, so that those share bytes")

    def run_on_function(self, function: Function) -> None:
        function.program.statistics["allocas spilled"] += spill_allocas(function, self.arrays)
