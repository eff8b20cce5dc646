"""Splits a parallel loop of a linalg op on tensors in two. The inner one becomes the op's last loop.

    %y = linalg.generic outs(%init : tensor<4x64xf32>)

becomes

    %split = linalg.generic outs(%expanded : tensor<4x8x8xf32>)
    %y = tensor.collapse_shape %split [[0], [1, 2]]
"""

from collections.abc import Mapping
from typing import NamedTuple

from ....analysis.layouts.panels import may_split
from ....dialect.bindings import defining_op
from ....dialect.builder import Builder
from ....dialect.handles import Operation, Value
from ....dialect.structured import Linear, Structured

SplitOperand = tuple[Value, list[int]]
"""A tensor, and the loop of each of its dimensions."""


class Split(NamedTuple):
    loop: int
    inner: int
    """The trips of the new loop."""


def _counts(rank: int, dimension: int) -> list[int]:
    return [2 if d == dimension else 1 for d in range(rank)]


def _expanded(b: Builder, tensor: Value, dimension: int, inner: int) -> Value:
    maker, shape = defining_op(tensor), list(tensor.type.shape)
    shape[dimension : dimension + 1] = shape[dimension] // inner, inner
    type_ = b.ir.RankedTensorType.get(shape, tensor.type.element_type)
    if maker and maker.name == "tensor.empty":
        return b.value("tensor.empty", list(maker.operands), type_)
    return b.expand_shape(tensor, _counts(tensor.type.rank, dimension), type_, b.dynamic_sizes(tensor))


def _start(b: Builder, init: Value, dimension: int, inner: int) -> Value:
    """A fill or a broadcast is split too, so that it stays next to the op that it starts."""
    maker = defining_op(init)
    op = Structured.of(maker) if maker and maker.name.startswith("linalg.") and len(maker.results) == 1 else None
    if op and (op.is_fill or (op.is_copy and not op.spans(0))) and len(list(init.uses)) == 1:
        loop = op.maps[-1][dimension].loop
        if loop is not None and may_split(op, loop):
            return _split(Builder.before(op.op), op, loop, inner, {})
    return _expanded(b, init, dimension, inner)


def _in_groups(subscript: Linear, group: Split | None, within: int) -> Linear:
    """The old loop counts the groups, and `within` runs through one."""
    terms = ([(d, c * group.inner), (within, c)] if group and d == group.loop else [(d, c)] for d, c in subscript.terms)
    return subscript._replace(terms=tuple(term for own in terms for term in own))


def _to_whole_groups(b: Builder, op: Structured, position: int, group: Split) -> Value:
    """An input, with zeros where a last group that is not full reaches past its end."""
    tensor, missing = op.op.operands[position], -op.sizes[group.loop] % group.inner
    high = [missing * dict(subscript.terms).get(group.loop, 0) for subscript in op.maps[position]]
    return b.padded(tensor, [0] * len(high), high, b.zero(tensor.type.element_type)) if any(high) else tensor


def _split(
    b: Builder, op: Structured, loop: int, inner: int, given: Mapping[int, SplitOperand], group: Split | None = None
) -> Value:
    operands = list(op.op.operands)
    if group:
        others = (position for position in range(op.inputs) if position not in given)
        for position in others:
            operands[position] = _to_whole_groups(b, op, position, group)
    rows = [list[object](_in_groups(subscript, group, op.loops + 1) for subscript in map_) for map_ in op.maps]
    for position, dimension in op.form.dimensions_of(loop):
        if position not in given:
            expand = _start if position == op.inputs and op.reads(position) else _expanded
            operands[position] = expand(b, operands[position], dimension, inner)
            rows[position].insert(dimension + 1, op.loops)
    for position, (tensor, loops) in given.items():
        operands[position], rows[position] = tensor, [*loops]
    return op.rebuilt(b, operands, rows, op.loops + 1 + (group is not None)).result


def split_loop(op: Operation, parallel: Split, given: Mapping[int, SplitOperand], group: Split | None) -> Value:
    """What replaces the one result. The `given` operands are already split; the others have the loop as a subscript.

    With a `group`, that reduction is split too, by a further loop.
    """
    structured, b = Structured.of(op), Builder.before(op)
    assert structured is not None
    dimension = [subscript.loop for subscript in structured.maps[-1]].index(parallel.loop)
    split = _split(b, structured, *parallel, given, group)
    return b.cast_tensor(b.collapse_shape(split, _counts(op.result.type.rank, dimension)), op.result.type)
