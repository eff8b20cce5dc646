"""Updates the history of a streaming layer in place.

    %window = tosa.concat %state, %rows;  %new_state = tosa.slice %window

becomes, on a state that is longer by those rows,

    %window = %new_state = shift_in(%state, %rows)

So the layer reads its state, and the window is no temporary.
"""

import numpy as np

from ...base.weights import Weight
from ...dialect.bindings import body_of, defining_op, ops_in, update_signature
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Operation, Value
from ..primitives.updates import shift_in
from .repairs import maker_of, shape_numbers


def _only_user(value: Value) -> Operation | None:
    users = [use.owner.operation for use in value.uses]
    return users[0] if len(users) == 1 else None


def _is_tail(part: Value, whole: Value, axis: int) -> bool:
    """Whether it is a slice of the last rows along that axis."""
    if (cut := maker_of(part, "tosa.slice")) is None or cut.operands[0] != whole:
        return False
    starts = [long - short for long, short in zip(whole.type.shape, part.type.shape)]
    return shape_numbers(cut.operands[1]) == starts and sum(starts) == starts[axis] > 0


def _joining(first: Value) -> Operation | None:
    """Its only user, if that appends one other tensor to it."""
    user = _only_user(first)
    is_such = user is not None and user.name == "tosa.concat" and len(user.operands) == 2 and user.operands[0] == first
    return user if is_such else None


def _shift(join: Operation, history: Value) -> Value:
    shifted = shift_in(Builder.before(join), history, join.operands[1], join.attributes["axis"].value)
    replace_op(join, [shifted])
    return shifted


def shift_history(function: Operation, position: int, result: int, initial: Weight) -> Weight:
    """For the state at that position, which has its new value in that result. It gives the initial value."""
    state, end = body_of(function).arguments[position], ops_in(body_of(function))[-1]
    new, user = end.operands[result], _only_user(state)
    if user is not None and user.name == "tosa.slice" and (join := _joining(user.result)) is not None:
        if join == defining_op(new) and _is_tail(user.result, state, join.attributes["axis"].value):
            _shift(join, state)  # The state is the window already.
            user.erase()
        return initial
    if (join := _joining(state)) is None or not _is_tail(new, join.result, axis := join.attributes["axis"].value):
        return initial
    pads = [(join.operands[1].type.shape[axis] * (d == axis), 0) for d in range(state.type.rank)]
    state.set_type(join.result.type)
    end.operands[result] = _shift(join, state)
    update_signature(function, [value.type for value in end.operands])
    return Weight.of(np.pad(initial.array(f"u{initial.width}"), pads, "edge"))
