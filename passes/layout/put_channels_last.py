"""The images between convolutions, pixel by pixel.

    %y = linalg.conv_2d_nchw_fchw ins(%x, %w) -> tensor<1x64x14x14xf32>

becomes, if only linalg ops, pads and concatenations use it,

    %y = linalg.generic ins(%x, %transposed) -> tensor<1x14x14x64xf32>
"""

from dataclasses import dataclass

from ...analysis.flow.ops import Op
from ...analysis.flow.program import Function, Program
from ...analysis.layouts.channels import channels_to_move, convolution_of
from ...analysis.layouts.panels import constant_makers, summed_loops
from ...dialect.constants import any_weight_of
from .._base import ForMachine, Pass, register_pass
from ..rewrite.erasing import erase_unused
from ..rewrite.linalg.dimension_orders import lay_out, move_last
from ..rewrite.shapes.folds import simplify


def _follow_with_weights(function: Function) -> None:
    """Where the output channels are last in the results, they become last in weights that no other op uses."""
    stale, snapshot, orders = list[Op](), function.snapshot, dict[Op, tuple[int, list[int]]]()
    for op, structured in function.structured.items():
        if (found := convolution_of(function, op)) and structured.maps[-1][-1].loop == found.outputs:
            weights = op.operands[found.weights]
            if snapshot.users[weights] == [op] and any_weight_of(snapshot.values[weights]):
                stale += constant_makers(function, weights)
                orders[op] = found.weights, [*summed_loops(function, op, found.weights, found.outputs), found.outputs]
    for op, (position, order) in orders.items():
        lay_out(function.structured[op], position, order)
    erase_unused(stale)
    function.changed()


@register_pass("put-channels-last")
@dataclass(frozen=True)
class PutChannelsLast(Pass, ForMachine):
    """On tensors, store the images around convolutions with constant weights pixel by pixel."""

    def run(self, program: Program) -> None:
        count = 0
        for function in program.functions if self.machine.has_cache and program.uses_tensors else ():
            if channels := channels_to_move(function):
                move_last(function, channels)
                _follow_with_weights(function)
                count += len(channels)
        if count:
            program.statistics["tensors"] += count
            simplify(program)
