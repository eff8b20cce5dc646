"""The constant weights whose kernels are faster if they lie in *panels*.

A *column* is the weights of one output channel. A panel holds as many columns as a vector has lanes, term by term. A
kernel then reads one run of memory, and its lanes need not run along the rows of an image, which may be short.
"""

import math
from collections import defaultdict
from typing import NamedTuple

from ...base.layout import Layout
from ...base.polynomial import usual
from ...base.weights import LEAST_ELEMENTS
from ...dialect.structured import Structured
from ...planning.kernel_cost import Loop, Nest, Work, coalesced, tilings
from ...planning.machine import Machine
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from ..sizes.symbolic import sizes_of

F32_BYTES = 4
_NO_WORSE = 1.02  # The model counts no cache misses, of which a panel has fewer. So it wins a near tie.


class WeightUse(NamedTuple):
    op: Op
    position: int
    columns: int
    """The one parallel loop that moves through the weights."""
    terms: tuple[int, ...]
    """The others that do: reductions, and loops of one trip."""
    axes: tuple[int, ...]
    """The dimensions of the weights for all those."""


def constant_makers(function: Function, value: ValueId) -> list[Op]:
    """The reshapes that lead to a value, and last their constant. Nothing if there is none, or others use it."""
    op = function.snapshot.defining_op(value)
    if op is None or not op.traits.reshapes:
        return [op] if op and op.name == "arith.constant" else []
    earlier = constant_makers(function, op.operands[0]) if function.snapshot.users[op.operands[0]] == [op] else []
    return [op, *earlier] if earlier else []


def _use_of(op: Op, structured: Structured, position: int) -> WeightUse | None:
    """If each column of the weights gives sums of its own, from inputs that all columns share."""
    loops, shape = [subscript.loop for subscript in structured.maps[position]], structured.shapes[position]
    if (
        not structured.covers(position)
        or math.prod(shape) < LEAST_ELEMENTS
        or op.operands.count(op.operands[position]) > 1
    ):
        return None
    moving = [loop for loop, size in zip(loops, shape) if loop is not None and size > 1]
    columns = [loop for loop in moving if any(subscript.loop == loop for subscript in structured.maps[-1])]
    if len(columns) != 1 or moving == columns:
        return None
    others = (subscript for i, map_ in enumerate(structured.maps[:-1]) if i != position for subscript in map_)
    is_static = all(structured.shapes[o][d] > 0 for loop in moving for o, d in structured.form.dimensions_of(loop))
    if not is_static or any(loop in columns for subscript in others for loop, _ in subscript.terms):
        return None
    terms = sorted(loop for loop in loops if loop is not None and loop not in columns)
    return WeightUse(op, position, columns[0], tuple(terms), tuple(map(loops.index, columns + terms)))


def _weights_of(function: Function, op: Op, structured: Structured) -> WeightUse | None:
    types = [function.snapshot.types[value] for value in op.operands[: structured.inputs]]
    floats = (i for i, type_ in enumerate(types) if str(getattr(type_, "element_type", None)) == "f32")
    constants = [i for i in floats if constant_makers(function, op.operands[i])] if len(op.results) == 1 else []
    if not constants or not structured.is_pure or not structured.covers(-1):
        return None
    if any(step.name == "linalg.index" for step in structured.body):
        return None
    return next(filter(None, (_use_of(op, structured, position) for position in constants)), None)


def _loops(function: Function, op: Op) -> list[Loop]:
    structured, sizes = function.structured[op], sizes_of(function)
    trips = [*map(usual, sizes.trips(op.operands, structured))]
    layouts = (Layout.dense(tuple(map(usual, sizes.shape(value)))) for value in op.operands[: len(structured.maps)])
    walks = [structured.over_loops(i, layout, trips).strides for i, layout in enumerate(layouts)]
    parallel = {subscript.loop for subscript in structured.maps[-1]}
    return [Loop(size, tuple(walk[d] for walk in walks), d in parallel) for d, size in enumerate(trips)]


def _in_panels(loops: list[Loop], use: WeightUse, lanes: int) -> list[Loop]:
    """The last loop runs along the lanes of a panel."""
    columns = loops[use.columns]
    split = [*loops, columns._replace(size=lanes)]
    split[use.columns] = columns._replace(size=columns.size // lanes, strides=tuple(s * lanes for s in columns.strides))
    order = (use.columns, *use.terms, len(loops))
    for d, stride in zip(order, Layout.dense(tuple(split[d].size for d in order)).strides):
        strides = (stride if i == use.position else own for i, own in enumerate(split[d].strides))
        split[d] = split[d]._replace(strides=tuple(strides))
    return split


def _gains(function: Function, use: WeightUse, machine: Machine, lanes: int) -> bool:
    structured, plain = function.structured[use.op], _loops(function, use.op)
    steps = [step.name for step in structured.body[:-1]]
    body = Work.of(steps, range(structured.inputs), is_reduction=True)
    before, after = (
        Nest(coalesced([loop for loop in own if loop.size != 1]), F32_BYTES, "f32", body)
        for own in (plain, _in_panels(plain, use, lanes))
    )
    cycles, tiling = tilings(machine, after)[0]
    runs_along_lanes = tiling.vector is not None and after.loops[tiling.vector].strides[use.position] == 1
    return runs_along_lanes and cycles <= _NO_WORSE * tilings(machine, before)[0][0]


def weights_to_pack(function: Function, machine: Machine, lanes: int) -> dict[ValueId, list[WeightUse]]:
    """Each with all its uses, which want the same panels. So no constant is there twice."""
    found: dict[ValueId, list[WeightUse]] = defaultdict(list)
    for use in filter(None, (_weights_of(function, *item) for item in function.structured.items())):
        if function.structured[use.op].sizes[use.columns] % lanes == 0 and _gains(function, use, machine, lanes):
            found[use.op.operands[use.position]].append(use)
    alike = ((value, uses) for value, uses in found.items() if len({use.axes for use in uses}) == 1)
    return {value: uses for value, uses in alike if len(uses) == len(function.snapshot.users[value])}
