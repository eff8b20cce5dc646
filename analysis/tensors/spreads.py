"""Finds the convolutions whose input is *spread*: its elements lie some steps apart, in a tensor of one other number.

That is how a transposed convolution is written. Only every so many taps meet an element, and which ones do depends on
the *phase* of a result: its index modulo the step.
"""

from __future__ import annotations

from typing import NamedTuple, cast

from ...base.polynomial import Size
from ...dialect.bindings import constant_of, defining_op
from ...dialect.handles import Operation, Value
from ...dialect.structured import Structured
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from ..sizes.symbolic import sizes_of

_WIDENINGS = ("arith.extsi", "arith.extf")


class Phases(NamedTuple):
    """Some that follow each other, and have equally many taps."""

    first: int
    count: int  # type: ignore[assignment]
    taps: int


class Axis(NamedTuple):
    """Counted from `crop` before the first, result `step * q + p` has phase p, and reads the padded input from q."""

    loop: int
    """Along the results."""
    tap: int
    """The loop along the taps."""
    step: int
    taps: int
    crop: int
    rows: Size
    """Of each phase."""

    @property
    def most_taps(self) -> int:
        return -(-self.taps // self.step)

    @property
    def groups(self) -> list[Phases]:
        longer = self.taps % self.step or self.step
        both = Phases(0, longer, self.most_taps), Phases(longer, self.step - longer, self.most_taps - 1)
        return [phases for phases in both if phases.count]


class Spread(NamedTuple):
    op: Op
    source: ValueId
    filler: Value
    pads: list[tuple[int, int]]
    """Of the source, for each of its dimensions."""
    axes: list[Axis]
    columns: int
    """The last loop that moves through the weights and the results alone."""


class Reversal(NamedTuple):
    """Where a tensor has its elements from: for each dimension, that of the source and whether it is flipped."""

    source: Value
    dimensions: list[tuple[int, bool]]


def _is_sum_of_products(op: Structured) -> bool:
    def widened(value: Value) -> Value:
        maker = defining_op(value)
        return maker.operands[0] if maker and maker.name in _WIDENINGS else value

    if op.inputs != 2 or len(op.arguments) != 3 or not op.is_pure or not (op.covers(1) and op.covers(2)):
        return False
    total = defining_op(op.body[-1].operands[0])
    if total is None or total.name not in ("arith.addi", "arith.addf") or op.arguments[2] not in [*total.operands]:
        return False
    product = defining_op(total.operands[total.operands[0] == op.arguments[2]])
    is_product = product is not None and product.name in ("arith.muli", "arith.mulf")
    return product is not None and is_product and {*map(widened, product.operands)} == {*op.arguments[:2]}


def _filler(function: Function, value: ValueId) -> Value | None:
    """The constant that fills a tensor: zero, or any integer."""
    maker = function.snapshot.defining_op(value)
    if (fill := function.structured.get(maker) if maker else None) is None or not fill.is_fill:
        return None
    yielded = fill.body[-1].operands[0]
    scalar = fill.op.operands[fill.arguments.index(yielded)] if yielded in fill.arguments else yielded
    number, is_outside = constant_of(scalar), defining_op(scalar) not in fill.body
    return scalar if is_outside and (isinstance(number, int) or number == 0) else None


def is_alike_along(op: Structured, loops: set[int | None], but: int | None = None) -> bool:
    """Whether an elementwise op reads nothing that changes along some loops, apart from one of its inputs."""
    inputs = (op.maps[position] for position in range(op.inputs) if position != but)
    is_plain = len(op.maps) == op.inputs + 1 and op.is_elementwise and op.is_pure and not op.reads(op.inputs)
    is_plain = (
        is_plain and all(s.loop is not None for s in op.maps[-1]) and all(o.name != "linalg.index" for o in op.body)
    )
    return is_plain and not any(loop in loops for map_ in inputs for s in map_ for loop, _ in s.terms)


def _starts_alike(function: Function, op: Op, axes: list[Axis]) -> bool:
    """Whether the sums start from a fill or a bias."""
    maker, results = function.snapshot.defining_op(op.operands[2]), function.structured[op].maps[2]
    if (start := function.structured.get(maker) if maker else None) is None:
        return False
    spatial = {own.loop for own, theirs in zip(start.maps[-1], results) if theirs.loop in {axis.loop for axis in axes}}
    return is_alike_along(start, spatial) and len(start.body) == 1


def _axis(
    op: Structured, dimension: int, trips: tuple[Size, ...], offset: int, size: Size, step: int
) -> tuple[Axis, int, int] | None:
    """With the padding that it needs."""
    subscript, (weights, results) = op.maps[0][dimension], ([s.loop for s in map_] for map_ in op.maps[1:])
    loops = sorted((loop for loop, _ in subscript.terms), key=lambda loop: loop not in results)
    others = {loop for d, own in enumerate(op.maps[0]) if d != dimension for loop, _ in own.terms}
    if subscript.constant or [c for _, c in subscript.terms] != [1, 1] or not others.isdisjoint(loops):
        return None
    (loop, tap), taps = loops, op.sizes[loops[1]]
    if loop not in results or loop in weights or tap in results or tap not in weights:
        return None
    if not isinstance(beyond := trips[loop] - step * size, int):
        return None
    crop = (taps - 1 - offset) % step
    axis = Axis(loop, tap, step, taps, crop, size + (more := -(-(beyond + crop) // step)))
    low = (offset + crop - taps + 1) // step + axis.most_taps - 1
    return axis, low, more + axis.most_taps - 1 - low


def spread_of(function: Function, op: Op) -> Spread | None:
    snapshot, sizes, structured = function.snapshot, sizes_of(function), function.structured[op]
    insertion = snapshot.defining_op(op.operands[0])
    if insertion is None or insertion.name != "tensor.insert_slice" or not _is_sum_of_products(structured):
        return None
    (source, blank, *_), (offsets, extents, steps) = insertion.operands, sizes.slice_lists(insertion)
    weights, results = ([subscript.loop for subscript in map_] for map_ in structured.maps[1:])
    moving = {loop for subscript in structured.maps[0] for loop, _ in subscript.terms}
    columns = [loop for loop in results if loop is not None and loop in weights and loop not in moving]
    is_plain = (
        len(snapshot.shape(source) or ()) == len(steps)
        and min(structured.shapes[1]) > 0
        and None not in weights + results
    )
    if not is_plain or not columns or (filler := _filler(function, blank)) is None:
        return None
    axes, pads, trips = list[Axis](), list[tuple[int, int]](), sizes.trips(op.operands, structured)
    for dimension, (offset, size, step, whole) in enumerate(zip(offsets, extents, steps, sizes.shape(blank))):
        if not isinstance(offset, int) or not isinstance(step, int):
            return None
        if step == 1 and isinstance(high := whole - offset - size, int):
            pads.append((offset, high))
        elif step > 1 and (found := _axis(structured, dimension, trips, offset, size, step)):
            axes.append(found[0])
            pads.append(found[1:])
        else:
            return None
    if not axes or min(map(min, pads)) < 0 or not _starts_alike(function, op, axes):
        return None
    return Spread(op, source, filler, pads, sorted(axes, key=lambda axis: results.index(axis.loop)), columns[-1])


def reversal_of(tensor: Value) -> Reversal:
    """It sees through a gather that only permutes and flips. Any other tensor is its own source."""
    itself = Reversal(tensor, [(d, False) for d in range(tensor.type.rank)])
    op = Structured.of(maker) if (maker := defining_op(tensor)) is not None else None
    extract = defining_op(op.body[-1].operands[0]) if op and len(op.maps) == op.inputs + 1 and op.body else None
    if (
        op is None
        or extract is None
        or extract.name != "tensor.extract"
        or extract not in op.body
        or not op.is_elementwise
    ):
        return itself
    (source, *indices), found = extract.operands, dict[int | None, tuple[int, bool]]()
    for dimension, (index, size) in enumerate(zip(indices, source.type.shape)):
        step = defining_op(index)
        if is_flipped := step is not None and step.name == "arith.subi" and constant_of(step.operands[0]) == size - 1:
            step = defining_op(cast(Operation, step).operands[1])
        if step is not None and step.name == "linalg.index" and op.sizes[loop := step.attributes["dim"].value] == size:
            found[loop] = dimension, is_flipped
    loops = [subscript.loop for subscript in op.maps[-1]]
    return (
        Reversal(source, [found[loop] for loop in loops])
        if len(found) == len(indices) and {*found} == {*loops}
        else itself
    )
