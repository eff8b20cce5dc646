"""Gives a streamed argument one copy, which all its users take. Bands can cut that like any other op.

    func.func @main(%x {bufplan.streamed}) { first(%x); second(%x) }

becomes

    func.func @main(%x {bufplan.streamed}) { %own = linalg.copy ins(%x); first(%own); second(%own) }

On memrefs that copy, or each of its tiles, is then a `bufplan.read`.
"""

from ....analysis.aliases.weight_uses import streamed_arguments
from ....analysis.flow.ops import Op
from ....analysis.flow.program import Function
from ....base.errors import BufplanError, remark
from ....dialect.builder import Builder, uses_of
from ....dialect.plan import STREAMED, WEIGHTS_READ, donations, marked_positions
from ....dialect.traits import traits_of
from ..linalg.copies import tileable_copy


def _obstacle(function: Function, position: int) -> str | None:
    snapshot, value = function.snapshot, function.snapshot.arguments[position]
    if not snapshot.is_tensor[value] or snapshot.shape(value) is None or snapshot.types[value].encoding is not None:
        return "it is no dense, ranked tensor"
    if position in donations(function.handle):
        return "it is donated, or the program updates it"
    return None if function.program.is_entry(function) else "the program itself calls the function"


def _refusal(function: Function, position: int, reason: str) -> BufplanError:
    return BufplanError(
        f"argument {position} of @{function.name} cannot be streamed: {reason}", function.handle.location
    )


def copy_streams(function: Function) -> None:
    """Each copy stands just ahead of its first user."""
    snapshot, entry = function.snapshot, function.snapshot.blocks[0]
    for position in (positions := marked_positions(function.handle, STREAMED)):
        if reason := _obstacle(function, position):
            raise _refusal(function, position, reason)
        argument = snapshot.values[value := snapshot.arguments[position]]
        users = (user.ancestor_in(entry) or entry.ops[-1] for user in snapshot.users[value] if not user.traits.measures)
        if first := min(users, key=lambda op: op.position, default=None):
            uses = [(user, number) for user, number in uses_of(argument) if not traits_of(user.name).measures]
            own = tileable_copy(Builder.before(first.handle, argument.location), argument)
            for user, number in uses:
                user.operands[number] = own
    if positions:
        function.changed()


def _say_that_it_is_whole(function: Function, position: int) -> None:
    reason = "reading it in parts, along its first dimension of more than one, would not lower the peak"
    remark(f"the streamed argument {position} is read all at once: {reason}", function.handle.location)


def read_streams(function: Function) -> None:
    copies: list[Op] = []
    for position, uses in streamed_arguments(function).items():
        for use in uses:
            if not use.is_plain_copy:
                raise _refusal(function, position, f"'{use.op.name}' uses it, and not its copy")
            copies.append(use.op)
            if use.op.block.parent is None:
                _say_that_it_is_whole(function, position)
    for op in copies:
        Builder.before(op.handle).op(WEIGHTS_READ, op.handle.operands)
        op.handle.erase()
    if copies:
        function.changed()
