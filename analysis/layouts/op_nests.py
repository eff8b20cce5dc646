"""A linalg op on tensors as the loop nest that its kernel will be, so that the cost model can compare layouts."""

from collections.abc import Mapping, Sequence

from ...base.layout import Layout
from ...base.polynomial import Size, usual
from ...dialect.plan import SUM
from ...dialect.types import element_bytes
from ...planning.kernel_cost import Loop, Nest, Work, coalesced, in_memory_order
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from ..sizes.symbolic import sizes_of


def _layout(shape: Sequence[int], last: int | None) -> Layout[Size]:
    """Dense, with one dimension moved to the end."""
    order = sorted(range(len(shape)), key=lambda d: d == last)
    strides = dict(zip(order, Layout.dense(tuple(shape[d] for d in order)).strides))
    return Layout(0, tuple(shape), tuple(strides[d] for d in range(len(shape))))


def loops_of(function: Function, op: Op, last: Mapping[ValueId, int] | None = None) -> list[Loop]:
    """At the usual sizes. `last` has the tensors that are to be stored with another dimension as their last."""
    structured, sizes = function.structured[op], sizes_of(function)
    trips = [*map(usual, sizes.trips(op.operands, structured))]
    stored = (*op.operands[: structured.inputs], *op.results)
    layouts = (_layout([*map(usual, sizes.shape(value))], (last or {}).get(value)) for value in stored)
    walks = [structured.over_loops(i, layout, trips).strides for i, layout in enumerate(layouts)]
    parallel = {subscript.loop for subscript in structured.maps[-1]}
    indexed = {step.attributes["dim"].value for step in structured.body if step.name == "linalg.index"}
    return [
        Loop(size, tuple(walk[d] for walk in walks), d in parallel, d if d in indexed else None)
        for d, size in enumerate(trips)
    ]


def nest_of(function: Function, op: Op, loops: Sequence[Loop]) -> Nest:
    """Without the ops that narrow a sum."""
    structured, types = function.structured[op], function.snapshot.types
    elements = [getattr(types[value], "element_type", types[value]) for value in op.operands[: len(structured.maps)]]
    steps, terms = structured.body[:-1], [loop for loop in loops if not loop.parallel]
    if total := next((step for step in steps if step.name == SUM), None):
        steps, elements[-1] = structured.needed_for([total.operands[1]])[1] + [total], total.result.type
    inputs = [m for m in range(structured.inputs) if not terms or any(loop.strides[m] for loop in terms)]
    body = Work.of([step.name for step in steps], inputs, is_reduction=bool(terms))
    joined = coalesced(in_memory_order([loop for loop in loops if loop.size != 1]))
    return Nest(joined, tuple(element_bytes(element) or 1 for element in elements), str(elements[-1]), body)
