"""Weights of floats, in panels.

    linalg.matmul ins(%x, %w : tensor<64x32xf32>)

becomes, with eight lanes,

    linalg.generic ins(%x, %panels : tensor<4x64x8xf32>)
"""

from dataclasses import dataclass

from ...analysis.flow.ops import Op
from ...analysis.flow.program import Function
from ...analysis.tensors.panels import F32_BYTES, WeightUse, constant_makers, weights_to_pack
from ...base.weights import Weight
from ...dialect.builder import Builder, replace_op
from ...dialect.constants import weight_constant, weight_of
from ...dialect.handles import Value
from .._base import ForMachine, Pass, register_pass
from ..rewrite.erasing import erase_unused
from ..rewrite.linalg.split_loops import split_loop


def _in_panels(weight: Weight, axes: tuple[int, ...], lanes: int) -> Weight:
    """The axis of the columns comes first in `axes`. Those that are left out have a size of one."""
    shape = [weight.shape[axis] for axis in axes]
    by_column = weight.transposed([*axes, *(d for d in range(len(weight.shape)) if d not in axes)])
    split = by_column.reshaped([shape[0] // lanes, lanes, *shape[1:]])
    return split.transposed([0, *range(2, len(shape) + 1), 1])


@register_pass("pack-weights")
@dataclass(frozen=True)
class PackWeights(Pass, ForMachine):
    """On tensors, store constant f32 weights in panels that are one vector wide, where their kernel is then faster."""

    def run_on_function(self, function: Function) -> None:
        lanes, machine = self.vector_bits // 8 // F32_BYTES, self.machine
        if not machine.has_cache or lanes < 2 or not function.program.uses_tensors:
            return
        snapshot, stale, packed = function.snapshot, list[Op](), dict[WeightUse, Value]()
        for value, uses in weights_to_pack(function, machine, lanes).items():
            if weight := weight_of(snapshot.values[value]):
                stale += constant_makers(function, value)
                b, stored = Builder.before(stale[-1].handle), _in_panels(weight, uses[0].axes, lanes)
                type_ = b.ir.RankedTensorType.get(list(stored.shape), snapshot.types[value].element_type)
                packed |= dict.fromkeys(uses, weight_constant(b, stored, type_, "panels"))
        replaced = {use.op for use in packed}
        starts = (snapshot.defining_op(use.op.operands[function.structured[use.op].inputs]) for use in packed)
        stale += (
            op for op in starts if op and op in function.structured and not op.side_effects and op not in replaced
        )
        for (op, position, columns, terms, _), panels in packed.items():
            loops = [columns, *terms, function.structured[op].loops]
            replace_op(op.handle, [split_loop(op.handle, columns, lanes, {position: (panels, loops)})])
        erase_unused(stale)
        if packed:
            function.program.statistics["weights"] += len(packed)
            function.changed()
