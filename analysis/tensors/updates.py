"""The ops on tensors that should run in the buffer of an operand, and so after all its other readers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from ...dialect.plan import donations
from ...dialect.state import updated_positions
from ..aliases.points_to import points_to_of
from ..flow.ops import Block, Op, ValueId
from ..flow.program import Function, analysis
from ..sizes.symbolic import sizes_of

Chain = list[tuple[Op, ValueId]]
"""Ops that each update what the one before has made, each with that operand."""


def _kept_operand(function: Function, op: Op, result: int) -> ValueId | None:
    """The tensor of which a result keeps some elements, or on which it goes on."""
    if op.name == "scf.for":
        return op.initial_value(result)
    structured, destination = function.structured.get(op), op.destination(result)
    position = structured.inputs + result if structured else 0
    return None if structured and structured.spans(position) and not structured.reads(position) else destination


def _updated(function: Function, op: Op, result: int) -> Iterator[ValueId]:
    """The tensors whose buffer a result could have."""
    snapshot, structured = function.snapshot, function.structured.get(op)
    if (kept := _kept_operand(function, op, result)) is not None:
        yield kept
    if op.traits.reshapes:
        yield op.operands[0]
    elif structured and structured.is_elementwise:
        output = structured.inputs + result
        yield from (op.operands[i] for i in range(structured.inputs) if structured.maps[i] == structured.maps[output])
    elif op.traits.chooses:
        yield from (region[0].ops[-1].operands[result] for region in op.regions if region)
    elif op.name == "func.call":
        yield from (value for value in op.operands if snapshot.types[value] == snapshot.types[op.results[result]])


def chain_between(function: Function, state: ValueId, result: ValueId) -> Chain | None:
    """The updates that lead from one tensor to another. None if there is no such way."""
    snapshot, element = function.snapshot, function.snapshot.types[state].element_type
    following: dict[ValueId, ValueId | None] = {result: None}
    pending = [result]
    while pending and state not in following:
        op = snapshot.defining_op(value := pending.pop())
        if op:
            for source in _updated(function, op, op.results.index(value)):
                if (
                    source not in following
                    and snapshot.is_tensor[source]
                    and snapshot.types[source].element_type == element
                ):
                    following[source] = value
                    pending.append(source)
    if state not in following:
        return None
    chain = []
    while (made := following[state]) is not None:
        chain.append((snapshot.definer[made], state))
        state = made
    return [(op, operand) for op, operand in chain if isinstance(op, Op)]


def why_not_aliased(function: Function, argument: int, result: int) -> str | None:
    """What keeps a result, on tensors, out of the buffer of an argument."""
    snapshot, sizes = function.snapshot, sizes_of(function)
    state = snapshot.arguments[argument]
    if argument in updated_positions(function.handle):  # The call asserts that it keeps its shape.
        return None
    for value in (end.operands[result] for end in snapshot.named("func.return")):
        wanted, given = snapshot.types[value], snapshot.types[state]
        if not snapshot.is_tensor[value] or snapshot.shape(value) is None or wanted.element_type != given.element_type:
            return f"it is a {wanted}, and the argument a {given}"
        if sizes.shape(value) != sizes.shape(state):
            return f"its shape, {wanted}, may differ from that of the argument, {given}"
    return None


@analysis
def donated_chains(function: Function) -> dict[ValueId, Chain]:
    """For each result that will lie in a donated argument, the updates that make it of that. There may be none."""
    snapshot, found = function.snapshot, {}
    for argument, result in donations(function.handle).items():
        state = snapshot.arguments[argument]
        if result is not None and snapshot.is_tensor[state] and not why_not_aliased(function, argument, result):
            for value in (end.operands[result] for end in snapshot.named("func.return")):
                found[value] = chain_between(function, state, value) or []
    return found


def updates_in(function: Function, block: Block) -> dict[Op, set[ValueId]]:
    """Each with the tensors that it would overwrite."""
    snapshot, found = function.snapshot, defaultdict(set)
    chains = list(donated_chains(function).values())
    if block.parent and block.parent.name == "scf.for":
        carried = zip(block.arguments[1:], block.ops[-1].operands)
        chains += (chain_between(function, state, new) or [] for state, new in carried if snapshot.is_tensor[state])
    for op, operand in (link for chain in chains for link in chain):
        if op.block is block and not op.traits.view and not op.traits.chooses:
            found[op].add(operand)
    read_only = set(snapshot.arguments).difference(points_to_of(function).donated)
    for op in block.ops:
        kept = (_kept_operand(function, op, i) for i, result in enumerate(op.results) if snapshot.is_tensor[result])
        for operand in (value for value in kept if value is not None and len(snapshot.users[value]) > 1):
            maker = snapshot.defining_op(operand)
            if operand not in read_only and not (maker and (function.is_fill(maker) or maker.name == "arith.constant")):
                found[op].add(operand)
    return found


def readers_of(function: Function, tensor: ValueId, block: Block) -> Iterator[Op]:
    """The ops of a block that read a tensor, or a view of it."""
    pending = [tensor]
    while pending:
        for user in function.snapshot.users[pending.pop()]:
            if user.traits.view:
                pending.append(user.results[0])
            elif not user.traits.measures and (top := user.ancestor_in(block)):
                yield top


def _takers(function: Function, value: ValueId) -> int:
    """How many uses of a tensor, or of its views, may give its buffer to another tensor."""
    count = 0
    for user in function.snapshot.users[value]:
        hands_on = user.regions or (user is user.block.ops[-1] and user.block.parent)
        if user.traits.view:
            count += _takers(function, user.results[0])
        else:
            count += bool(hands_on) or sum(user.destination(i) == value for i in range(len(user.results)))
    return count


def in_contested_buffers(function: Function, block: Block) -> set[ValueId]:
    """The tensors of a block whose buffer bufferization may give to a second one, once it sees no more reads of it."""
    snapshot, found = function.snapshot, set[ValueId]()

    @cache
    def has_rivals(value: ValueId) -> bool:
        return snapshot.is_tensor[value] and _takers(function, value) > 1

    def is_contested(value: ValueId) -> bool:
        while (maker := snapshot.defining_op(value)) and maker.traits.view:
            value = maker.operands[0]
        return value in found or has_rivals(value)

    for op in block.ops:
        inside = snapshot.inputs_of(op) if op.regions else []
        for position, result in enumerate(op.results):
            sources = inside or [value for value in [op.destination(position)] if value is not None]
            if snapshot.is_tensor[result] and any(map(is_contested, sources)):
                found.add(result)
    return found


def has_writable_buffers(function: Function) -> bool:
    """Whether some tensor stands for a buffer in which the user may expect a result."""
    return any("writable" in op.handle.attributes for op in function.snapshot.named("bufferization.to_tensor"))
