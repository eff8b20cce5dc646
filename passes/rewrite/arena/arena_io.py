"""Puts the arguments and results of a function into its arena. They become allocs, and their slots tell the offsets.

    func.func @main(%x) { use(%x) }

becomes

    func.func @main(%x) { %own = memref.alloc(); "bufplan.move"(%x, %own); use(%own) }
"""

from ....analysis.aliases.points_to import points_to_of, summary_of
from ....analysis.flow.ops import ValueId
from ....analysis.flow.program import Function
from ....base.accesses import CAPTURE, FREE, WRITE
from ....base.errors import BufplanError
from ....dialect.bindings import mark_arguments
from ....dialect.builder import Builder, uses_of
from ....dialect.handles import Attribute
from ....dialect.plan import ARENA, DONATED, IN_ARENA, KEEP, MOVE, SLOT, Slot, donations
from ....dialect.state import positions_outside_the_arena, updated_positions
from ....dialect.types import is_identity
from .moves import flat_view


def _error(function: Function, what: str, reason: str) -> BufplanError:
    return BufplanError(f"{what} of @{function.name} cannot lie in the arena: {reason}", function.handle.location)


def _memref_arguments(function: Function) -> dict[int, ValueId]:
    snapshot, outside = function.snapshot, positions_outside_the_arena(function.handle)
    return {i: value for i, value in enumerate(snapshot.arguments) if snapshot.is_memref[value] and i not in outside}


def _memref_results(function: Function) -> dict[int, ValueId]:
    snapshot, (end,) = function.snapshot, function.snapshot.named("func.return")
    seen = end.operands[: len(end.operands) - len(updated_positions(function.handle))]
    return {position: value for position, value in enumerate(seen) if snapshot.is_memref[value]}


def _starts_its_buffer(function: Function, value: ValueId) -> bool:
    """Whether a dense result is always the start of one alloc or argument."""
    snapshot = function.snapshot
    while (op := snapshot.defining_op(value)) and op.traits.view:
        value = op.operands[0]
    return value in function.allocs or value in snapshot.arguments


def take_into_arena(function: Function) -> None:
    """Moves at the start bring the arguments in, and moves at the end return what the caller sees written in them."""
    snapshot, returns, donated = function.snapshot, function.snapshot.named("func.return"), donations(function.handle)
    if len(returns) != 1:
        raise _error(function, "the results", "it does not return in just one place")
    arguments, modes, (end,) = _memref_arguments(function), summary_of(function).modes, returns
    for position, value in arguments.items():
        if not is_identity(snapshot.types[value]) or modes[position] & (FREE | CAPTURE):
            raise _error(function, f"argument {position}", "it is not dense, or something frees or keeps it")
    last, first = Builder.before(end.handle), Builder.at_start(function.handle)
    for position, value in _memref_results(function).items():
        if not is_identity(snapshot.types[value]):
            raise _error(function, f"result {position}", "it is not dense")
        if not _starts_its_buffer(function, value):
            end.handle.operands[position] = last.copy_of(snapshot.values[value], aligned=False)
    outside, inside = {}, {}
    for position, value in arguments.items():
        argument = snapshot.values[value]
        uses = uses_of(argument)
        buffer = first.alloc(argument.type, first.dynamic_sizes(argument))
        outside[position], inside[position] = flat_view(first, argument), flat_view(first, buffer)
        for user, number in uses:
            user.operands[number] = buffer
    for position in arguments:
        first.op(MOVE, [outside[position], inside[position]])
        if modes[position] & WRITE and position not in donated:
            last.op(MOVE, [inside[position], outside[position]])
    for buffer in inside.values():  # The caller writes them all before the call, so they must all be live at once.
        first.op(KEEP, [buffer])
    mark_arguments(function.handle, DONATED, {position: None for position, result in donated.items() if result is None})
    function.changed()


def _offset(function: Function, value: ValueId, what: str) -> Attribute:
    maker = function.snapshot.defining_op(points_to_of(function).root[value])
    if maker is None or maker.name != SLOT:
        raise _error(function, what, "its buffer has not been planned")
    slot = Slot.read(maker.handle)
    if slot.shifts or not slot.arena.type.has_static_shape:
        raise _error(function, what, "some sizes have no bound; see 'bufplan.max_shape'")
    if slot.pool is not None or len(function.snapshot.named(ARENA)) > 1:
        raise _error(function, what, "it has no one place, or there are several memory spaces")
    return Builder.before(maker.handle).attr(slot.offsets[0])


def publish_offsets(function: Function) -> None:
    """Of a plan: says of each argument and result where it lies."""
    snapshot, arguments = function.snapshot, _memref_arguments(function)
    first = [op for op in snapshot.ops if any(op.modes)][: 2 * len(arguments)]
    if [op.name for op in first] != [MOVE] * len(arguments) + [KEEP] * len(arguments):
        raise _error(function, "the arguments", f"its plan does not start with a '{MOVE}' and a '{KEEP}' of each")
    offsets = {i: _offset(function, op.operands[1], f"argument {i}") for i, op in zip(arguments, first)}
    mark_arguments(function.handle, IN_ARENA, offsets)
    offsets = {i: _offset(function, value, f"result {i}") for i, value in _memref_results(function).items()}
    mark_arguments(function.handle, IN_ARENA, offsets, "res_attrs")
