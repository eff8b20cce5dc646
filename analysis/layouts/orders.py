"""Which temporaries can be stored with another of their dimensions as the last.

A linalg op takes its inputs in any order. Other tensors are *tied*: an op's init to its result, and the operands of a
pad, a concatenation or a reshape to what that makes of them. Those can only move together.
"""

from collections.abc import Iterator, Mapping

from ...dialect.bindings import body_of, has_uses, reassociation
from ..flow.ops import Op, ValueId
from ..flow.program import Function

Last = dict[ValueId, int]
"""For some tensors, the dimension that is to be their last."""
Ties = list[tuple[ValueId, int]]


def is_blank(function: Function, value: ValueId) -> bool:
    """Each of its users can have one of its own."""
    return (maker := function.snapshot.defining_op(value)) is not None and maker.name == "tensor.empty"


def ops_at(function: Function, value: ValueId) -> list[Op]:
    return [*filter(None, [function.snapshot.defining_op(value)]), *function.snapshot.users[value]]


def _through_reshape(op: Op, value: ValueId, dimension: int) -> Ties | None:
    """If it leaves that dimension as it is."""
    coarse, fine = (op.operands[0], op.results[0])[:: 1 if op.name == "tensor.expand_shape" else -1]
    for number, group in enumerate(reassociation(op.handle)):
        if len(group) == 1 and dimension == (number if value == coarse else group[0]):
            return [(coarse, number), (fine, group[0])]
    return None


def ties_in(function: Function, op: Op, value: ValueId, dimension: int) -> Ties | None:
    """The op's tensors that move with this one. None if the op relies on its order."""
    if any(function.snapshot.is_tensor[outer] for outer in op.operands[len(op.handle.operands) :]):
        return None  # Its body looks into them.
    if op in function.structured and op.results:
        pairs = zip(op.operands[function.structured[op].inputs :], op.results)
        return [(own, dimension) for pair in pairs if value in pair for own in pair]
    if op.name in ("tensor.expand_shape", "tensor.collapse_shape"):
        return _through_reshape(op, value, dimension)
    if op.name == "tensor.pad":
        is_plain = len(op.handle.operands) == 1 and len(body_of(op.handle).operations) == 1
        is_plain = is_plain and not any(map(has_uses, body_of(op.handle).arguments))
        return [(op.operands[0], dimension), (op.results[0], dimension)] if is_plain else None
    return [(own, dimension) for own in (*op.operands, *op.results)] if op.name == "tensor.concat" else None


def _ties(function: Function, value: ValueId, dimension: int) -> Ties | None:
    """None if some op, or the caller, relies on its order."""
    snapshot, found = function.snapshot, [ties_in(function, op, value, dimension) for op in ops_at(function, value)]
    if snapshot.defining_op(value) is None or None in found or snapshot.types[value].encoding is not None:
        return None
    return [tie for ties in found for tie in ties or () if not is_blank(function, tie[0])]


def with_its_ties(function: Function, value: ValueId, dimension: int) -> Last:
    found, waiting = Last(), [(value, dimension)]
    for own, last in waiting:  # It grows.
        if own not in found:
            found[own] = last
            waiting += _ties(function, own, last) or ()
    return found


def _stuck(function: Function, wanted: Mapping[ValueId, int]) -> Iterator[ValueId]:
    ties = {value: _ties(function, value, dimension) for value, dimension in wanted.items()}
    stuck = [value for value, own in ties.items() if own is None or any(wanted.get(v) != d for v, d in own)]
    tied_to: dict[ValueId, list[ValueId]] = {}
    for value, own in ties.items():
        for other, _ in own or ():
            tied_to.setdefault(other, []).append(value)
    for value in stuck:  # It grows.
        stuck += tied_to.pop(value, ())
        yield value


def movable(function: Function, wanted: Mapping[ValueId, int]) -> Last:
    """Those that can move, and need to. No `tensor.empty` is among them."""
    own = {value: dimension for value, dimension in wanted.items() if not is_blank(function, value)}
    stuck, shape = {*_stuck(function, own)}, function.snapshot.shape
    return {value: d for value, d in own.items() if value not in stuck and d + 1 < len(shape(value) or ())}
