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
from ...dialect.plan import SUM
from ...dialect.structured import Structured
from ...planning.kernel_cost import Loop, Nest, Work, coalesced, in_memory_order, tilings
from ...planning.machine import PAIR, Machine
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
    is_paired: bool
    """Whether a lane has two terms side by side, those of the last loop. It then adds both products at once."""


def constant_makers(function: Function, value: ValueId) -> list[Op]:
    """The reshapes that lead to a value, and last their constant. Nothing if there is none, or others use it."""
    op = function.snapshot.defining_op(value)
    if op is None or not op.traits.reshapes:
        return [op] if op and op.name == "arith.constant" else []
    earlier = constant_makers(function, op.operands[0]) if function.snapshot.users[op.operands[0]] == [op] else []
    return [op, *earlier] if earlier else []


def summed_loops(function: Function, op: Op, position: int, columns: int) -> list[int]:
    """The other loops through an op's weights, in the order in which they go through its largest other input."""
    structured, loops = function.structured[op], _loops(function, op)
    image = max(
        (i for i in range(structured.inputs) if i != position), key=lambda i: len(structured.maps[i]), default=position
    )
    terms = sorted(
        {subscript.loop for subscript in structured.maps[position] if subscript.loop is not None} - {columns}
    )
    return sorted(terms, key=lambda d: (loops[d].size != 1, -usual(loops[d].strides[image])))


def _use_of(function: Function, op: Op, structured: Structured, position: int) -> WeightUse | None:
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
    inputs = ({d for s in map_ for d, _ in s.terms} for i, map_ in enumerate(structured.maps[:-1]) if i != position)
    is_shared = all(columns[0] not in own or own.isdisjoint({*moving} - {*columns}) for own in inputs)
    is_static = all(structured.shapes[o][d] > 0 for loop in moving for o, d in structured.form.dimensions_of(loop))
    if not is_static or not is_shared:
        return None
    terms, is_paired = (
        summed_loops(function, op, position, columns[0]),
        _element(function, op.operands[position]) == "i8",
    )
    if not may_split(structured, columns[0]) or (is_paired and structured.sizes[terms[-1]] % PAIR):
        return None
    return WeightUse(op, position, columns[0], tuple(terms), tuple(map(loops.index, columns + terms)), is_paired)


def may_split(op: Structured, loop: int) -> bool:
    """Whether the loop is only ever the whole subscript of a static dimension."""
    dimensions = (pair for map_, shape in zip(op.maps, op.shapes) for pair in zip(map_, shape))
    return all(subscript.loop == loop and size > 0 for subscript, size in dimensions if loop in dict(subscript.terms))


def _element(function: Function, value: ValueId) -> str:
    return str(getattr(function.snapshot.types[value], "element_type", None))


def _weights_of(function: Function, op: Op, structured: Structured) -> WeightUse | None:
    packable = (i for i in range(structured.inputs) if _element(function, op.operands[i]) in ("f32", "i8"))
    constants = [i for i in packable if constant_makers(function, op.operands[i])] if len(op.results) == 1 else []
    if not constants or not structured.is_pure or not structured.covers(-1):
        return None
    if any(step.name == "linalg.index" for step in structured.body):
        return None
    return next(filter(None, (_use_of(function, op, structured, position) for position in constants)), None)


def _loops(function: Function, op: Op) -> list[Loop]:
    structured, sizes = function.structured[op], sizes_of(function)
    trips = [*map(usual, sizes.trips(op.operands, structured))]
    layouts = (Layout.dense(tuple(map(usual, sizes.shape(value)))) for value in op.operands[: len(structured.maps)])
    walks = [structured.over_loops(i, layout, trips).strides for i, layout in enumerate(layouts)]
    parallel = {subscript.loop for subscript in structured.maps[-1]}
    return [Loop(size, tuple(walk[d] for walk in walks), d in parallel) for d, size in enumerate(trips)]


def _in_panels(loops: list[Loop], use: WeightUse, lanes: int) -> list[Loop]:
    """One more loop runs along the lanes of a panel, and another through a pair."""
    columns = loops[use.columns]
    split = [*loops, columns._replace(size=lanes)]
    split[use.columns] = columns._replace(size=columns.size // lanes, strides=tuple(s * lanes for s in columns.strides))
    order = [use.columns, *use.terms, len(loops)]
    if use.is_paired:
        term = loops[use.terms[-1]]
        split[use.terms[-1]] = term._replace(size=term.size // PAIR, strides=tuple(s * PAIR for s in term.strides))
        order.append(len(split))
        split.append(term._replace(size=PAIR))
    for d, stride in zip(order, Layout.dense(tuple(split[d].size for d in order)).strides):
        strides = (stride if i == use.position else own for i, own in enumerate(split[d].strides))
        split[d] = split[d]._replace(strides=tuple(strides))
    return split


def _gains(function: Function, use: WeightUse, machine: Machine, lanes: int) -> bool:
    structured, plain = function.structured[use.op], _loops(function, use.op)
    steps = [step.name for step in structured.body[:-1]]
    summed = [m for m in range(structured.inputs) if any(loop.strides[m] for loop in plain if not loop.parallel)]
    body = Work.of(steps[: steps.index(SUM) + 1] if SUM in steps else steps, summed, is_reduction=True)
    before, after = (
        Nest(
            coalesced(in_memory_order([loop for loop in own if loop.size != 1])),
            (F32_BYTES,) * len(structured.maps),
            "f32",
            body,
        )
        for own in (plain, _in_panels(plain, use, lanes))
    )
    cycles, tiling = tilings(machine, after)[0]
    runs_along_lanes = tiling.vector is not None and after.loops[tiling.vector].strides[use.position] == 1
    uses_the_panels = tiling.group is not None if use.is_paired else runs_along_lanes
    return uses_the_panels and cycles <= _NO_WORSE * tilings(machine, before)[0][0]


def weights_to_pack(function: Function, machine: Machine, lanes: int) -> dict[ValueId, list[WeightUse]]:
    """Each with all its uses, which want the same panels. So no constant is there twice."""
    found: dict[ValueId, list[WeightUse]] = defaultdict(list)
    for use in filter(None, (_weights_of(function, *item) for item in function.structured.items())):
        if function.structured[use.op].sizes[use.columns] % lanes == 0 and _gains(function, use, machine, lanes):
            found[use.op.operands[use.position]].append(use)
    alike = ((value, uses) for value, uses in found.items() if len({use.axes for use in uses}) == 1)
    return {value: uses for value, uses in alike if len(uses) == len(function.snapshot.users[value])}
