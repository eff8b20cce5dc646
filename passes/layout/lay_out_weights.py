"""Weights of bytes, in the order that their kernel reads.

    linalg.generic ins(%x[k], %w[k, n])

becomes, if that kernel is faster,

    linalg.generic ins(%x[k], %transposed[n, k])
"""

from dataclasses import dataclass, replace
from functools import partial

from ...analysis.flow.ops import Block, Op
from ...analysis.flow.program import Function
from ...analysis.tensors.tensor_graph import TensorGraph
from ...base.layout import Layout
from ...dialect.constants import integers_of
from ...planning.graph.cost import Costs
from ...planning.graph.nodes import Node, Operand
from ...planning.kernel_cost import EXTENSIONS
from .._base import ForMachine, Pass, register_pass
from ..rewrite.erasing import erase_unused
from ..rewrite.linalg.dimension_orders import lay_out

_LoopOrder = tuple[int, ...]
"""The loops that move through the weights, outermost first."""


def _weights_of(function: Function, op: Op) -> int | None:
    """The position of a constant of bytes that a reduction moves through, and that no other op needs as it is."""
    structured, snapshot = function.structured[op], function.snapshot
    parallel = {subscript.loop for subscript in structured.maps[-1]}
    for position, value in enumerate(op.operands[: structured.inputs]):
        is_summed = any(s.loop is not None and s.loop not in parallel for s in structured.maps[position])
        if is_summed and structured.covers(position) and structured.reads(position) and snapshot.users[value] == [op]:
            bytes_ = integers_of(snapshot.values[value])
            if bytes_ is not None and bytes_.weight.width == 1:
                return position
    return None


def _cycles(costs: Costs, node: Node, index: int, order: _LoopOrder) -> float:
    *others, task = node.tasks
    dense = Layout.dense(tuple(task.sizes[loop] for loop in order))
    weights = Operand(task.inputs[index].tensor, 0, dense.strides, tuple(((loop, 1),) for loop in order))
    inputs = (*task.inputs[:index], weights, *task.inputs[index + 1 :])
    return costs.of_node(replace(node, tasks=(*others, replace(task, inputs=inputs)))).cached


@register_pass("lay-out-weights")
@dataclass(frozen=True)
class LayOutWeights(Pass, ForMachine):
    """On tensors, store constant 8-bit weights in the order in which their kernel is fastest."""

    def run_on_function(self, function: Function) -> None:
        if not function.program.uses_tensors or not function.holds(*EXTENSIONS):
            return
        found = {op: at for op in function.structured if op.results and (at := _weights_of(function, op)) is not None}
        blocks: dict[Block, None] = dict.fromkeys(op.block for op in found)
        nodes = {node.source: node for block in blocks for node in TensorGraph(function, block, {}).graph.nodes}
        chosen = [(op, at, self._order(function, op, at, nodes[op])) for op, at in found.items() if nodes[op].tasks]
        old = [function.snapshot.defining_op(op.operands[at]) for op, at, _ in chosen]
        for op, at, order in chosen:
            lay_out(function.structured[op], at, order)
        erase_unused(filter(None, old))
        if chosen:
            function.program.statistics["weights"] += len(chosen)
            function.changed()

    def _order(self, function: Function, op: Op, position: int, node: Node) -> _LoopOrder:
        """The terms of each sum side by side, or else the sums side by side for each term."""
        maps = function.structured[op].maps
        own = {subscript.loop for subscript in maps[position]}
        sums = [subscript.loop for subscript in maps[-1] if subscript.loop is not None and subscript.loop in own]
        terms = sorted(loop for loop in own if loop is not None and loop not in sums)
        index = sum(function.snapshot.is_tensor[value] for value in op.operands[:position])
        price = partial(_cycles, Costs(self.machine), node, index)
        return min((*sums, *terms), (*terms, *sums), key=price)
