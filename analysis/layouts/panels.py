"""The constant weights whose kernels are faster if they lie in *panels*.

A *column* is the weights of one output channel. A panel holds as many columns as a vector has lanes, term by term. A
kernel then reads one run of memory, and its lanes need not run along the rows of an image, which may be short.
Integers lie in groups of terms too, and if their columns fill no whole vectors, all in one panel.
"""

import math
from collections import defaultdict
from typing import NamedTuple

from ...base.layout import Layout
from ...base.polynomial import usual
from ...base.weights import LEAST_ELEMENTS
from ...dialect.builder import uses_of
from ...dialect.plan import SUM
from ...dialect.structured import Structured
from ...planning.kernel_cost import EXTENSIONS, Loop, tilings
from ...planning.machine import PAIR, Machine
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from .op_nests import loops_of, nest_of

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
    lanes: int
    """The columns of a panel."""
    group: int = 1
    """The terms of the last loop that a lane has side by side, and adds at once. Zeros fill the last group."""


def constant_makers(function: Function, value: ValueId) -> list[Op]:
    """The reshapes that lead to a value, and last their constant. Nothing if there is none, or others use it."""
    op = function.snapshot.defining_op(value)
    if op is None or not op.traits.reshapes:
        return [op] if op and op.name == "arith.constant" else []
    earlier = constant_makers(function, op.operands[0]) if function.snapshot.users[op.operands[0]] == [op] else []
    return [op, *earlier] if earlier else []


def summed_loops(function: Function, op: Op, position: int, columns: int) -> list[int]:
    """The other loops through an op's weights, in the order in which they go through its largest other input."""
    structured, loops = function.structured[op], loops_of(function, op)
    image = max(
        (i for i in range(structured.inputs) if i != position), key=lambda i: len(structured.maps[i]), default=position
    )
    terms = sorted(
        {subscript.loop for subscript in structured.maps[position] if subscript.loop is not None} - {columns}
    )
    return sorted(terms, key=lambda d: (loops[d].size != 1, -usual(loops[d].strides[image])))


def may_split(op: Structured, loop: int) -> bool:
    """Whether the loop is only ever the whole subscript of a static dimension."""
    dimensions = (pair for map_, shape in zip(op.maps, op.shapes) for pair in zip(map_, shape))
    return all(subscript.loop == loop and size > 0 for subscript, size in dimensions if loop in dict(subscript.terms))


def _use_of(function: Function, op: Op, position: int, lanes: int) -> WeightUse | None:
    """If it is a constant with columns, each of which has several terms."""
    structured, value = function.structured[op], op.operands[position]
    if not constant_makers(function, value) or not structured.covers(position) or op.operands.count(value) > 1:
        return None
    loops = [subscript.loop for subscript in structured.maps[position]]
    moving = [loop for loop, size in zip(loops, structured.shapes[position]) if loop is not None and size > 1]
    columns = [loop for loop in moving if any(subscript.loop == loop for subscript in structured.maps[-1])]
    is_static = all(structured.shapes[o][d] > 0 for loop in moving for o, d in structured.form.dimensions_of(loop))
    if len(columns) != 1 or moving == columns or not is_static or not may_split(structured, columns[0]):
        return None
    terms = summed_loops(function, op, position, columns[0])
    return WeightUse(op, position, columns[0], tuple(terms), tuple(map(loops.index, columns + terms)), lanes)


def _is_a_factor(op: Structured, position: int) -> bool:
    """Whether an input is only widened, multiplied and added, so that a zero in it adds nothing."""
    value = op.arguments[position]
    for names in (EXTENSIONS, ("arith.muli",), ("arith.addi", SUM)):
        users = [user for user, _ in uses_of(value)]
        if len(users) != 1 or users[0].name not in names:
            return False
        value = users[0].result
    return True


def _grouped(function: Function, use: WeightUse, machine: Machine) -> list[WeightUse]:
    """For a sum of integers: the ways to take its terms in groups."""
    op, loops = function.structured[use.op], loops_of(function, use.op)
    nest, last, columns = nest_of(function, use.op, loops), loops[use.terms[-1]], op.sizes[use.columns]
    if last.number is not None or nest.widths[use.position] != 1:
        return []
    may_fill = bool(nest.body.signs) and _is_a_factor(op, use.position)
    sizes = dict.fromkeys((machine.group_for(nest.byte_signs), PAIR))
    groups = (size for size in sizes if may_fill or last.size % size == 0)
    return [use._replace(lanes=columns if columns % use.lanes else use.lanes, group=size) for size in groups]


def _weights_of(function: Function, op: Op, lanes: int) -> list[WeightUse]:
    """The largest first, and then any scales of its blocks. No other input may differ by both column and term."""
    structured = function.structured[op]
    if len(op.results) != 1 or structured.is_elementwise or not structured.is_pure or not structured.covers(-1):
        return []
    uses = [*filter(None, (_use_of(function, op, position, lanes) for position in range(structured.inputs)))]
    uses.sort(key=lambda use: -math.prod(structured.shapes[use.position]))
    if not uses:
        return []
    first, loops = uses[0], loops_of(function, op)
    uses = [use for use in uses if use.columns == first.columns]
    others = {*range(structured.inputs)} - {use.position for use in uses}
    by_column = (m for m in others if loops[first.columns].strides[m])
    if loops[first.columns].number is not None or any(loops[first.terms[-1]].strides[m] for m in by_column):
        return []
    return uses


def _options(function: Function, uses: list[WeightUse], machine: Machine) -> list[list[WeightUse]]:
    first, op = uses[0], function.structured[uses[0].op]
    nest = nest_of(function, first.op, loops_of(function, first.op))
    if "f" not in nest.element:
        return [[use] for use in _grouped(function, first, machine)] if len(uses) == 1 else []
    is_large = math.prod(op.shapes[first.position]) >= LEAST_ELEMENTS
    return [uses] if is_large and nest.width == F32_BYTES and op.sizes[first.columns] % first.lanes == 0 else []


def _in_panels(loops: list[Loop], uses: list[WeightUse]) -> list[Loop]:
    """One more loop runs along the lanes of a panel, and another through a group."""
    first = uses[0]
    split = [*loops]
    for d, inner in ((first.columns, first.lanes), (first.terms[-1], first.group)):
        trips = -(-usual(loops[d].size) // inner)
        split[d] = loops[d]._replace(size=trips, strides=tuple(s * inner for s in loops[d].strides))
        split.append(loops[d]._replace(size=inner))
    for use in uses:
        order = [use.columns, *use.terms, len(loops), len(loops) + 1]
        for d, stride in zip(order, Layout.dense(tuple(split[d].size for d in order)).strides):
            strides = (stride if i == use.position else own for i, own in enumerate(split[d].strides))
            split[d] = split[d]._replace(strides=tuple(strides))
    return split


def _cycles_in_panels(function: Function, uses: list[WeightUse], machine: Machine) -> float:
    """Infinite unless the kernel's lanes would run along them."""
    first = uses[0]
    nest = nest_of(function, first.op, _in_panels(loops_of(function, first.op), uses))
    cycles, tiling = tilings(machine, nest)[0]
    runs_along_lanes = tiling.vector is not None and nest.loops[tiling.vector].strides[first.position] == 1
    return cycles if (tiling.group is not None if first.group > 1 else runs_along_lanes) else math.inf


def _fastest(function: Function, uses: list[WeightUse], machine: Machine) -> list[WeightUse]:
    """Nothing if the weights are best as they are."""
    priced = [(_cycles_in_panels(function, option, machine), option) for option in _options(function, uses, machine)]
    if not priced:
        return []
    cycles, best = min(priced, key=lambda pair: pair[0])
    plain, _ = tilings(machine, nest_of(function, uses[0].op, loops_of(function, uses[0].op)))[0]
    return best if cycles <= _NO_WORSE * plain else []


def weights_to_pack(function: Function, machine: Machine, lanes: int) -> dict[ValueId, list[WeightUse]]:
    """Each with all its uses, which want the same panels. So no constant is there twice."""
    found: dict[ValueId, list[WeightUse]] = defaultdict(list)
    for uses in filter(None, (_weights_of(function, op, lanes) for op in function.structured)):
        for use in _fastest(function, uses, machine):
            found[use.op.operands[use.position]].append(use)
    alike = ((value, uses) for value, uses in found.items() if len({(use.axes, use.group) for use in uses}) == 1)
    return {value: uses for value, uses in alike if len(uses) == len(function.snapshot.users[value])}
