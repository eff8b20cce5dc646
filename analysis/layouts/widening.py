"""Products that make a float of each integer weight again for every few rows, where once for all is faster."""

from collections.abc import Iterator
from typing import NamedTuple

from ...base.layout import Layout
from ...dialect.bindings import defining_op
from ...dialect.handles import Operation, Value
from ...planning.kernel_cost import Loop, Nest, Work, coalesced, tilings
from ...planning.machine import Machine
from ..flow.ops import Op
from ..flow.program import Function
from .op_nests import loops_of, nest_of
from .panels import F32_BYTES

_FROM_INTEGERS = {"arith.sitofp", "arith.uitofp"}


class Widening(NamedTuple):
    op: Op
    factor: Value
    """In the op's body."""
    inputs: list[int]
    steps: list[Operation]
    """Those that make the factor of these inputs."""
    loops: list[int]
    """Those along which it varies, in the order in which it is to be stored."""


def _widening_of(function: Function, op: Op, factor: Value) -> Widening | None:
    structured = function.structured[op]
    inputs, steps = structured.needed_for([factor])
    are_plain = all(position < structured.inputs and structured.covers(position) for position in inputs)
    if not inputs or not are_plain or _FROM_INTEGERS.isdisjoint(step.name for step in steps):
        return None
    own = sorted(([s.loop for s in structured.maps[m] if s.loop is not None] for m in inputs), key=len, reverse=True)
    indexed = [step.attributes["dim"].value for step in steps if step.name == "linalg.index"]
    parallel = {subscript.loop for subscript in structured.maps[-1]}
    lanes = [loop for loop in own[0][-1:] if loop in parallel]
    loops = [*dict.fromkeys(loop for order in (*own, indexed) for loop in order if loop not in lanes), *lanes]
    return Widening(op, factor, inputs, steps, loops) if all(structured.sizes[d] > 0 for d in loops) else None


def _is_faster(function: Function, found: Widening, machine: Machine) -> bool:
    loops = loops_of(function, found.op)
    fused = nest_of(function, found.op, loops)
    strides = dict(zip(found.loops, Layout.dense(tuple(loops[d].size for d in found.loops)).strides))
    both = [loop._replace(strides=(strides.get(d, 0), *loop.strides)) for d, loop in enumerate(loops)]

    def cycles(own: list[Loop], body: Work) -> float:
        nest = Nest(coalesced([loop for loop in own if loop.size != 1]), (F32_BYTES, *fused.widths), "f32", body)
        return tilings(machine, nest)[0][0]

    sources, names = [m + 1 for m in found.inputs], [step.name for step in found.steps]
    others = (m + 1 for m in fused.body.inputs if m not in found.inputs)
    once = cycles([both[d]._replace(parallel=True) for d in found.loops], Work.of(names, sources, [0]))
    product = Work.of(["arith.mulf", "arith.addf"], [0, *others], is_reduction=True)
    return once + cycles([loop._replace(number=None) for loop in both], product) < tilings(machine, fused)[0][0]


def widenings_to_hoist(function: Function, machine: Machine) -> Iterator[Widening]:
    for op, structured in function.structured.items():
        is_product = [step.name for step in structured.body[-3:-1]] == ["arith.mulf", "arith.addf"]
        if not is_product or len(op.results) != 1 or not structured.is_pure or not structured.covers(-1):
            continue
        factors = (
            value
            for value in structured.body[-3].operands
            if (maker := defining_op(value)) and maker in structured.body
        )
        found = next(filter(None, (_widening_of(function, op, factor) for factor in factors)), None)
        if found and not structured.is_elementwise and _is_faster(function, found, machine):
            yield found
