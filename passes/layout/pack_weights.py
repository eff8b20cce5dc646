"""Weights, in panels.

    linalg.matmul ins(%x, %w : tensor<64x32xf32>)

becomes, with eight lanes,

    linalg.generic ins(%x, %panels : tensor<4x64x8xf32>)
"""

from dataclasses import dataclass

import numpy as np

from ...analysis.flow.ops import Op
from ...analysis.flow.program import Function
from ...analysis.layouts.panels import F32_BYTES, WeightUse, constant_makers, weights_to_pack
from ...base.weights import Weight
from ...dialect.builder import Builder, replace_op
from ...dialect.constants import any_weight_of, weight_constant
from ...dialect.handles import Value
from .._base import ForMachine, Pass, register_pass
from ..rewrite.erasing import erase_unused
from ..rewrite.linalg.split_loops import Split, split_loop


def _in_panels(weight: Weight, use: WeightUse) -> Weight:
    """The axes that its use leaves out have a size of one."""
    columns, *terms = (weight.shape[axis] for axis in use.axes)
    by_column = weight.transposed([*use.axes, *(d for d in range(len(weight.shape)) if d not in use.axes)])
    if missing := -terms[-1] % use.group:
        by_column = Weight.of(np.pad(by_column.array(np.uint8).reshape(-1, terms[-1]), [(0, 0), (0, missing)]))
    groups = [(terms[-1] + missing) // use.group, *[use.group] * (use.group > 1)]
    split = by_column.reshaped([columns // use.lanes, use.lanes, *terms[:-1], *groups])
    return split.transposed([0, *range(2, len(terms) + 2), 1, *range(len(terms) + 2, len(split.shape))])


def _use_panels(function: Function, op: Op, panels: dict[WeightUse, Value]) -> None:
    first, new = next(iter(panels)), function.structured[op].loops
    inner = [new, new + 1] if first.group > 1 else [new]
    given = {use.position: (value, [use.columns, *use.terms, *inner]) for use, value in panels.items()}
    group = Split(first.terms[-1], first.group) if first.group > 1 else None
    replace_op(op.handle, [split_loop(op.handle, Split(first.columns, first.lanes), given, group)])


@register_pass("pack-weights")
@dataclass(frozen=True)
class PackWeights(Pass, ForMachine):
    """On tensors, store constant weights in panels one vector wide, where their kernel is then faster."""

    def run_on_function(self, function: Function) -> None:
        lanes, machine = self.vector_bits // 8 // F32_BYTES, self.machine
        if not machine.has_cache or lanes < 2 or not function.program.uses_tensors:
            return
        snapshot, stale, packed = function.snapshot, list[Op](), dict[Op, dict[WeightUse, Value]]()
        for value, uses in weights_to_pack(function, machine, lanes).items():
            if weight := any_weight_of(snapshot.values[value]):
                stale += constant_makers(function, value)
                b, stored = Builder.before(stale[-1].handle), _in_panels(weight, uses[0])
                type_ = b.ir.RankedTensorType.get(list(stored.shape), snapshot.types[value].element_type)
                panels = weight_constant(b, stored, type_, "panels")
                for use in uses:
                    packed.setdefault(use.op, {})[use] = panels
        starts = (snapshot.defining_op(op.operands[function.structured[op].inputs]) for op in packed)
        stale += (op for op in starts if op and op in function.structured and not op.side_effects and op not in packed)
        for op, own in packed.items():
            _use_panels(function, op, own)
        erase_unused(stale)
        if packed:
            function.program.statistics["weights"] += len(packed)
            function.changed()
