"""Arguments that a call updates for its caller, who never sees the results that hold their new values.

    func.func @step(%x, %sum {bufplan.state, bufplan.name = "sum", bufplan.donated = 1}) -> (%y, %new_sum)

To passes they are donated arguments like any other. A caller passes one that is *in-out*, and not one that is *state*.
"""

from ..base.errors import BufplanError
from .bindings import argument_attribute, argument_name, signature_of, symbol_name
from .handles import Attribute, Operation
from .plan import DONATED, NAME, STREAMED, donations, marked_positions
from .types import is_tensor

STATE = "bufplan.state"
"""On an argument that lasts from call to call: its initial value, or a unit for zeros."""
IN_OUT = "bufplan.in_out"
"""On an argument that its caller finds updated."""


def state_positions(function: Operation) -> list[int]:
    return marked_positions(function, STATE)


def updated_positions(function: Operation) -> list[int]:
    """Those of the state, and of the in-out arguments."""
    return marked_positions(function, STATE, IN_OUT)


def positions_outside_the_arena(function: Operation) -> list[int]:
    """Even with `io-in-arena`. What is updated must outlast the arena's next use, and a stream is never whole."""
    return marked_positions(function, STATE, IN_OUT, STREAMED)


def initial_value(function: Operation, position: int) -> Attribute | None:
    """Of state. None for zeros."""
    value = argument_attribute(function, position, STATE)
    return None if type(value).__name__ == "UnitAttr" else value


def _problem(function: Operation, position: int) -> str | None:
    (inputs, outputs), updated, states = signature_of(function), updated_positions(function), state_positions(function)
    type_, results = inputs[position], donations(function)
    if not is_tensor(type_) or not type_.has_rank:
        return "it is no ranked tensor"
    result = results.get(position)
    if result not in range(len(outputs) - len(updated), len(outputs)) or [*results.values()].count(result) > 1:
        return f"its '{DONATED}' must give a result of its own, and those must be the last {len(updated)}"
    new = outputs[result or 0]
    is_alike = is_tensor(new) and new.has_rank and (new.element_type, new.rank) == (type_.element_type, type_.rank)
    if not is_alike or any(min(sizes) >= 0 and sizes[0] != sizes[1] for sizes in zip(new.shape, type_.shape)):
        return f"it is a {type_}, and its new value a {new}"
    if position not in states:
        return None
    if position < len(inputs) - len(states):
        return "state must follow all other arguments"
    names = [argument_name(function, other) for other in states]
    if not type_.has_static_shape or not (name := argument_name(function, position)) or names.count(name) > 1:
        return f"state needs a static shape, and a '{NAME}' of its own"
    initial = initial_value(function, position)
    return None if initial is None or getattr(initial, "type", None) == type_ else f"its initial value is no {type_}"


def verify_updates(function: Operation) -> None:
    """On tensors."""
    for position in updated_positions(function):
        if problem := _problem(function, position):
            message = f"argument {position} of @{symbol_name(function)} cannot be updated: {problem}"
            raise BufplanError(message, function.location)
