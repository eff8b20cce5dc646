"""Tensors that a loop makes a row in each trip, and the elementwise ops behind it that could run in those trips."""

from collections.abc import Iterator
from typing import NamedTuple

from ...dialect.loops import for_bounds
from ..aliases.dependences import effects_of
from ..aliases.points_to import points_to_of
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from ..sizes.expressions import Expr, in_order
from ..sizes.intervals import Interval, interval_of
from ..sizes.reader import SizeExpressions

_MOST_ROWS = 4096  # Each is worked out.


class Row(NamedTuple):
    """One index along one axis of a tensor, and all along the others."""

    axis: int
    offset: Expr


class Stack(NamedTuple):
    position: int
    """Among the results of the loop."""
    insertion: Op
    row: Row


class Update(NamedTuple):
    op: Op
    along: int
    """Its loop that goes through the rows."""
    stacks: dict[ValueId, Stack]
    """Those that it reads."""
    scalars: set[ValueId]
    """What it needs that is made behind the loop, and could as well be made ahead."""
    old: ValueId | None
    """The input that it may overwrite, row by row."""


def _is_static(function: Function, value: ValueId) -> bool:
    shape = function.snapshot.shape(value)
    return function.snapshot.is_tensor[value] and shape is not None and min(shape, default=1) > 0


def _row(function: Function, op: Op, sizes: SizeExpressions) -> Row | None:
    """Of a slice, or of the insertion of one."""
    first = (op.traits.sliced or 0) + 1
    offsets = sizes.mixed(op, "static_offsets", first)
    moving = [axis for axis, offset in enumerate(offsets) if offset.constant != 0]
    if len(moving) != 1 or set(op.handle.attributes["static_strides"]) != {1}:
        return None
    whole = function.snapshot.shape(op.operands[first - 1]) or ()
    is_row = list(op.handle.attributes["static_sizes"]) == [1 if d in moving else n for d, n in enumerate(whole)]
    return Row(moving[0], offsets[moving[0]]) if is_row else None


def _values(index: Expr, counter: Expr, trips: range) -> Iterator[Interval]:
    order = in_order([index])
    for trip in trips:
        known = {counter: Interval(trip, trip)}
        for node in (node for node in order if node is not counter):
            known[node] = interval_of(node, [known[operand] for operand in node.operands], pointer_width=64)
        yield known[index]


def _stacks(function: Function, loop: Op, sizes: SizeExpressions) -> Iterator[Stack]:
    """Each row is written once, and the loop reads none."""
    snapshot, body, bounds = function.snapshot, loop.regions[0][0], for_bounds(loop.handle)
    if not bounds or not (trips := bounds.static) or len(trips[: _MOST_ROWS + 1]) > _MOST_ROWS:
        return
    for position, (state, new) in enumerate(zip(body.arguments[1:], body.ops[-1].operands)):
        insertion = snapshot.defining_op(new)
        if not insertion or insertion.name != "tensor.insert_slice" or not _is_static(function, state):
            continue
        is_alone = snapshot.users[state] == [insertion] and snapshot.users[new] == [body.ops[-1]]
        is_once = insertion.operands[1] == state and body.ops[-1].operands.count(new) == 1
        if is_alone and is_once and (row := _row(function, insertion, sizes)):
            rows = sorted(_values(row.offset, sizes.number(body.arguments[0]), trips))
            if rows == [Interval(n, n) for n in range(snapshot.types[state].shape[row.axis])]:
                yield Stack(position, insertion, row)


def _made_ahead(function: Function, values: list[ValueId], loop: Op) -> set[ValueId] | None:
    """Those that must be made again for that. None if one is no scalar, or rests on the loop."""
    snapshot, found, pending = function.snapshot, set[ValueId](), list(values)
    while pending:
        maker = snapshot.defining_op(value := pending.pop())
        if maker is None or maker.point < loop.point or value in found:
            continue
        structured = function.structured.get(maker)
        is_plain = maker.traits.pure or maker.traits.blank or (structured and structured.is_pure)
        if not is_plain or maker.regions or maker.traits.may_trap or snapshot.shape(value) != ():
            return None
        found.add(value)
        pending += maker.operands
    return found


def _may_overwrite(function: Function, op: Op, position: int, loop: Op, row: Row, sizes: SizeExpressions) -> bool:
    """Whether an operand is ours, and from the loop on only this op and the trip of each row read it."""
    snapshot, structured, value = function.snapshot, function.structured[op], op.operands[position]
    maker = snapshot.defining_op(value)
    if snapshot.types[value] != snapshot.types[op.results[0]] or not structured.reads(position):
        return False
    if value in snapshot.arguments and value not in points_to_of(function).donated:
        return False
    if maker and (maker.traits.view or maker.name in ("arith.constant", "bufferization.to_tensor")):
        return False

    def is_done(user: Op) -> bool:
        is_slice = user.name == "tensor.extract_slice" and loop.encloses(user)
        return user is op or user.point < loop.point or (is_slice and _row(function, user, sizes) == row)

    maps = {map_ for operand, map_ in zip(op.operands, structured.maps) if operand == value}
    is_here = snapshot.block_of(value) is loop.block and value not in op.operands[len(structured.maps) :]
    return is_here and len(maps) == 1 and maps == {structured.maps[-1]} and all(map(is_done, snapshot.users[value]))


def _update(
    function: Function, op: Op, loop: Op, stacks: dict[ValueId, Stack], sizes: SizeExpressions
) -> Update | None:
    snapshot, structured = function.snapshot, function.structured.get(op)
    if not structured or op.block is not loop.block or len(op.results) != 1 or not structured.is_pure:
        return None
    read = [i for i in range(len(structured.maps)) if structured.reads(i)]
    rows = [(i, stacks[op.operands[i]].row) for i in read if op.operands[i] in stacks]
    places = {(structured.maps[i][row.axis].loop, row.offset) for i, row in rows}
    if len(places) != 1 or not structured.is_elementwise or not all(structured.spans(i) for i, _ in rows):
        return None
    ((along, index),) = places
    tensors = [op.results[0], *(op.operands[i] for i in read if snapshot.is_tensor[op.operands[i]])]
    if along is None or not all(map(structured.covers, read)) or not all(_is_static(function, v) for v in tensors):
        return None
    others = [*(op.operands[i] for i in read if op.operands[i] not in stacks), *op.operands[len(structured.maps) :]]
    if (scalars := _made_ahead(function, others, loop)) is None:
        return None
    row = Row([subscript.loop for subscript in structured.maps[-1]].index(along), index)
    olds = (i for i in read if op.operands[i] in others and _may_overwrite(function, op, i, loop, row, sizes))
    own = {op.operands[i]: stacks[op.operands[i]] for i, _ in rows}
    return Update(op, along, own, scalars, next((op.operands[i] for i in olds), None))


def _costs_nothing(function: Function, update: Update) -> bool:
    """Whether its result, which would be whole during the loop, takes the place of something that is."""
    snapshot, result = function.snapshot, update.op.results[0]
    is_returned = any(user.name == "func.return" for user in snapshot.users[result])
    ending = (value for value in update.stacks if snapshot.users[value] == [update.op])
    return update.old is not None or is_returned or any(snapshot.types[v] == snapshot.types[result] for v in ending)


def first_update(function: Function, loop: Op) -> Update | None:
    """Of those that may run in an `scf.for`. A tensor that stands for a buffer must not change on the way."""
    snapshot, sizes = function.snapshot, SizeExpressions(function)
    stacks = {loop.results[stack.position]: stack for stack in _stacks(function, loop, sizes)}
    users = sorted({user for value in stacks for user in snapshot.users[value]}, key=lambda user: user.point)
    for update in filter(None, (_update(function, user, loop, stacks, sizes) for user in users)):
        between = loop.block.ops[loop.position : update.op.position]
        if _costs_nothing(function, update) and not any(map(effects_of(function).holds_tensor_barrier, between)):
            return update
    return None
