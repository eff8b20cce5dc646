from dataclasses import dataclass

from ...analysis.flow.ops import Op
from ...analysis.flow.program import Function
from ...analysis.tensors.layers import Layers, layers_in
from ...analysis.tensors.tensor_graph import TensorGraph
from ...dialect.handles import Value
from ...dialect.plan import pages_weights
from ...planning.bands.limits import DEEPEST
from ...planning.bands.through import bands_through
from .._base import Pass, option, register_pass
from ..rewrite.erasing import erase_unused
from ..rewrite.linalg.layer_loops import make_again_behind, picks_a_weight, roll

_MOST_LEVEL = 512  # Stages. The search finds no longer band, also where none slides.


def _fits_a_result(read: TensorGraph, layers: Layers) -> bool:
    """Results serve as scratch, so there it takes no room."""
    carried = [read.tensors[own.results[0]] for own in layers.carried]
    room = (t.bytes for t in read.graph.nodes[-1].inputs if all(own.unit == t.unit for own in carried))
    return sum(tensor.bytes for tensor in carried) <= max(room, default=0)


def _costs_no_memory(read: TensorGraph, layers: Layers) -> bool:
    """What a loop carries is whole. Without one it would be whole too, unless one band could run through all layers."""
    for own in layers.carried:
        taken, given = (read.tensors.get(value) for value in own.results[:2])
        if taken not in read.graph.producer or given not in read.graph.producer:
            return False
        for band in bands_through(read.graph, taken, given):
            is_in_reach = len(band.stages) * len(layers.ops) <= (_MOST_LEVEL if band.is_level else DEEPEST)
            if is_in_reach and not _fits_a_result(read, layers):
                return False
    return True


@register_pass("roll-layers")
@dataclass(frozen=True)
class RollLayers(Pass):
    """On tensors, make a loop of layers that are equal but for their weights, so that later passes see only one."""

    least_ops: int = option(48, "leave layers alone that have fewer ops in all: those are compiled in no time")

    def run_on_function(self, function: Function) -> None:
        if not function.program.uses_tensors or len(function.snapshot.blocks) > 1:
            return
        block, read = function.snapshot.blocks[0], None
        chosen, taken = list[Layers](), set[Op]()
        for layers in layers_in(function, block, self.least_ops):
            ops = {op for layer in layers.ops for op in layer}
            if not taken.isdisjoint(ops):
                continue
            # A read of weights may fail, and a loop would need a backup of each whole cache for that.
            if pages_weights(function.program.root) and (layers.caches or picks_a_weight(function, layers)):
                continue
            if _costs_no_memory(read := read or TensorGraph(function, block, {}), layers):
                chosen.append(layers)
                taken |= ops
        replaced: dict[Value, Value] = {}
        in_order = sorted(chosen, key=lambda layers: layers.ops[0][0].point)
        unused = [op for layers in in_order for op in roll(function, layers, replaced)]
        for layers in reversed(in_order):
            make_again_behind(function, layers, taken)
        erase_unused(unused)
        if chosen:
            function.program.statistics["layers"] += sum(len(layers.ops) for layers in chosen)
            function.changed()
