"""Integer sums that are only made to be narrowed again, as those of a quantized layer are."""

from ...dialect.bindings import defining_op
from ...dialect.handles import Value
from ...dialect.structured import Structured
from ...dialect.types import element_bytes
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from ..sizes.symbolic import sizes_of

_FEW = 16
"""Sums that take less than one part in so many of what they read stay whole: a band can then make that in pieces."""


def term_of(op: Structured) -> Value | None:
    """What an iteration adds, if the body is `out + term` on integers, and nothing else."""
    if len(op.maps) != op.inputs + 1 or not op.body or not op.is_pure or len(op.arguments) < len(op.maps):
        return None
    out, last = op.arguments[-1], defining_op(op.body[-1].operands[0])
    if last is None or last.name != "arith.addi" or len(list(out.uses)) != 1 or len(list(last.result.uses)) != 1:
        return None
    others = [operand for operand in last.operands if operand != out]
    return others[0] if len(others) == 1 else None


def _width(function: Function, value: ValueId) -> int:
    return element_bytes(function.snapshot.types[value].element_type) or 0


def _varies(function: Function, value: ValueId) -> bool:
    """Whether it is neither a constant, nor a reshape of one, nor only gives a shape."""
    maker = function.snapshot.defining_op(value)
    if maker and maker.traits.reshapes:
        return _varies(function, maker.operands[0])
    return not maker or not (maker.name == "arith.constant" or maker.traits.blank)


def _varying_inputs(function: Function, op: Op) -> list[ValueId]:
    inputs = op.operands[: function.structured[op].inputs]
    return [value for value in inputs if function.snapshot.is_tensor[value] and _varies(function, value)]


def _is_worth_fusing(function: Function, op: Op) -> bool:
    structured, size = function.structured[op], sizes_of(function).typical_bytes
    parallel = {subscript.loop for subscript in structured.maps[-1]}
    depths = [trips for loop, trips in enumerate(structured.sizes) if loop not in parallel]
    if len(op.results) != 1 or min(depths, default=0) < 1 or max(depths) == 1 or term_of(structured) is None:
        return False
    return all(size(v) // _width(function, v) < _FEW * size(op.results[0]) for v in _varying_inputs(function, op))


def _only_user(function: Function, value: ValueId) -> Op | None:
    """Behind any reshapes: the elementwise op that computes one result from it."""
    users = function.snapshot.users[value]
    if len(users) != 1 or len(users[0].results) != 1:
        return None
    if users[0].traits.reshapes:
        return _only_user(function, users[0].results[0])
    structured = function.structured.get(users[0])
    is_plain = structured and structured.is_elementwise and structured.is_pure and not structured.is_copy
    return users[0] if is_plain else None


def _last_of_epilogue(function: Function, op: Op) -> Op | None:
    """The op that narrows the sums, or the last after it that needs nothing else, such as a clamp."""
    wide, last = _width(function, op.results[0]), _only_user(function, op.results[0])
    while last and _width(function, last.results[0]) >= wide:
        last = _only_user(function, last.results[0])
    while last and (following := _only_user(function, last.results[0])):
        is_wider = _width(function, following.results[0]) > _width(function, last.results[0])
        if is_wider or len(_varying_inputs(function, following)) > 1:
            break
        last = following
    return last


def narrowed_sums(function: Function) -> dict[Op, Op]:
    """Each with the last op of its epilogue."""
    sums = (op for op in function.structured if _is_worth_fusing(function, op))
    return {op: last for op in sums if (last := _last_of_epilogue(function, op))}
