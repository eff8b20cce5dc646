"""Integer weights as floats, ahead of a product of many rows. A band then makes them a few panels at a time.

    %y = linalg.generic ins(%x, %bytes, %scales) { arith.sitofp; arith.mulf; arith.mulf; arith.addf }

becomes

    %w = linalg.generic ins(%bytes, %scales) { arith.sitofp; arith.mulf }
    %y = linalg.generic ins(%x, %w) { arith.mulf; arith.addf }
"""

from dataclasses import dataclass

from ...analysis.flow.program import Function
from ...analysis.layouts.widening import Widening, widenings_to_hoist
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Value
from ...dialect.structured import Structured, pass_on_attributes
from .._base import ForMachine, Pass, register_pass


def _floats(b: Builder, op: Structured, found: Widening) -> Value:
    number = {loop: position for position, loop in enumerate(found.loops)}
    rows = [["0" if s.loop is None else number[s.loop] for s in op.maps[position]] for position in found.inputs]
    inputs = [op.op.operands[position] for position in found.inputs]
    empty = b.empty([op.sizes[loop] for loop in found.loops], found.factor.type)
    new, body, elements = b.generic(inputs, [empty], [*rows, range(len(number))], len(number))
    mapping = dict(zip((op.arguments[position] for position in found.inputs), elements))
    for step in found.steps:
        if (copy := body.clone(step, mapping)).name == "linalg.index":
            copy.attributes["dim"] = b.attr(number[step.attributes["dim"].value])
    body.op("linalg.yield", [mapping[found.factor]])
    return new.result


def _product(b: Builder, op: Structured, found: Widening, floats: Value) -> Value:
    read, steps = op.needed_for(op.body[-1].operands, known=[found.factor])
    kept = [p for p in range(op.inputs) if p in read or p not in found.inputs]
    inputs, rows = [op.op.operands[p] for p in kept], [op.maps[p] for p in kept]
    init = op.op.operands[op.inputs]
    new, body, elements = b.generic([*inputs, floats], [init], [*rows, found.loops, op.maps[-1]], op.loops)
    mapping = dict(zip([*(op.arguments[p] for p in kept), found.factor, op.arguments[-1]], elements))
    for step in (*steps, op.body[-1]):
        body.clone(step, mapping)
    pass_on_attributes(op.op, new)
    return new.result


@register_pass("widen-once")
@dataclass(frozen=True)
class WidenOnce(Pass, ForMachine):
    """On tensors, make floats of integer weights ahead of their product, where it has rows enough to repay that."""

    def run_on_function(self, function: Function) -> None:
        if not self.machine.has_cache or not function.program.uses_tensors:
            return
        hoisted = [(function.structured[found.op], found) for found in widenings_to_hoist(function, self.machine)]
        for op, found in hoisted:
            b = Builder.before(op.op)
            replace_op(op.op, [_product(b, op, found, _floats(b, op, found))])
        if hoisted:
            function.program.statistics["products"] += len(hoisted)
            function.changed()
