"""A factor of a product, with the dimension last along which the results lie.

    %k = linalg.generic ... -> tensor<128x32xf32>
    %scores = linalg.generic ins(%q[i, d], %k[j, d])

becomes

    %k = linalg.generic ... -> tensor<32x128xf32>
    %scores = linalg.generic ins(%q[i, d], %k[d, j])
"""

from dataclasses import dataclass

from ...analysis.flow.program import Function
from ...analysis.layouts.factors import factors_to_transpose
from .._base import ForMachine, Pass, register_pass
from ..rewrite.linalg.dimension_orders import move_last


@register_pass("transpose-factors")
@dataclass(frozen=True)
class TransposeFactors(Pass, ForMachine):
    """On tensors, store a temporary transposed where a product of short sums is then faster, as in attention."""

    def run_on_function(self, function: Function) -> None:
        applies = self.machine.has_cache and function.program.uses_tensors
        if factors := applies and factors_to_transpose(function, self.machine):
            move_last(function, factors)
            function.program.statistics["tensors"] += len(factors)
