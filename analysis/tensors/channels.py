"""The temporaries around convolutions that are faster with their channels as the last dimension.

A kernel's lanes run along its output channels. Only with those last does it store whole vectors, and is the window of
its input a few long runs, however narrow the image is.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...dialect.bindings import body_of, has_uses
from ...dialect.structured import Structured
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from .panels import constant_makers

Channels = dict[ValueId, int]
"""The dimension of each tensor that holds its channels."""


class Convolution(NamedTuple):
    """Of constant weights. A depthwise one has one loop for both kinds of channels."""

    weights: int
    """Their position."""
    outputs: int
    """The loop along the output channels."""


def convolution_of(function: Function, op: Op) -> Convolution | None:
    """A product counts too, if its results have other dimensions behind the columns."""
    structured = function.structured[op]
    results = [subscript.loop for subscript in structured.maps[-1]]
    if len(op.results) != 1 or structured.is_elementwise or len(results) < 3 or not structured.is_pure:
        return None
    for position in (i for i in range(structured.inputs) if constant_makers(function, op.operands[i])):
        sizes = zip(structured.maps[position], structured.shapes[position])
        loops = {subscript.loop for subscript, size in sizes if size > 1}
        if structured.covers(position) and len(shared := loops.intersection(results)) == 1 and loops - shared:
            return Convolution(position, min(loop for loop in shared if loop is not None))
    return None


def _dimension(structured: Structured, position: int, loops: set[int | None]) -> int | None:
    """The only one that runs along one of some loops."""
    sizes = zip(structured.maps[position], structured.shapes[position])
    found = [d for d, (subscript, size) in enumerate(sizes) if subscript.loop in loops and size != 1]
    return found[0] if len(found) == 1 else None


def _of_convolutions(function: Function) -> Iterator[tuple[ValueId, int | None]]:
    for op, structured in function.structured.items():
        if convolution := convolution_of(function, op):
            yield op.results[0], _dimension(structured, -1, {convolution.outputs})
            loops = {subscript.loop for subscript in structured.maps[convolution.weights]} - {None}
            for position in (i for i in range(structured.inputs) if len(structured.shapes[i]) > 2):
                yield op.operands[position], _dimension(structured, position, loops)


def _alike(function: Function, op: Op) -> list[list[ValueId]] | None:
    """Its tensors, in groups that need one order. None unless it can take them in any."""
    if any(function.snapshot.is_tensor[value] for value in op.operands[len(op.handle.operands) :]):
        return None  # Its body looks into them.
    if op in function.structured and op.results:
        inputs = function.structured[op].inputs
        return [*([value] for value in op.operands[:inputs]), *map(list, zip(op.operands[inputs:], op.results))]
    if op.name == "tensor.pad":
        is_plain = len(op.handle.operands) == 1 and len(body_of(op.handle).operations) == 1
        is_plain = is_plain and not any(map(has_uses, body_of(op.handle).arguments))
        return [[op.operands[0], *op.results]] if is_plain else None
    return [[*op.operands, *op.results]] if op.name == "tensor.concat" else None


def _neighbours(function: Function, op: Op, value: ValueId, dimension: int) -> Iterator[tuple[ValueId, int | None]]:
    """The op's other tensors, with the dimension that goes with this one's."""
    if (structured := function.structured.get(op)) is None:
        yield from ((other, dimension) for group in _alike(function, op) or () for other in group)
    elif op.results:
        operands = op.operands[: len(structured.maps)]
        pairs = [*enumerate(operands), *enumerate(op.results, structured.inputs)]
        loops = {structured.maps[position][dimension].loop for position, own in pairs if own == value} - {None}
        yield from ((own, _dimension(structured, position, loops)) for position, own in pairs)


def _ops_at(function: Function, value: ValueId) -> list[Op]:
    return [*filter(None, [function.snapshot.defining_op(value)]), *function.snapshot.users[value]]


def _find_channels(function: Function) -> Channels:
    found, waiting, snapshot = Channels(), [*_of_convolutions(function)], function.snapshot
    for value, dimension in waiting:  # It grows.
        if dimension is not None and value not in found and len(snapshot.shape(value) or ()) > 2:
            found[value] = dimension
            if not _is_blank(function, value):
                waiting += (
                    pair for op in _ops_at(function, value) for pair in _neighbours(function, op, value, dimension)
                )
    return found


def _is_blank(function: Function, value: ValueId) -> bool:
    """Each of its users can have one of its own."""
    return (maker := function.snapshot.defining_op(value)) is not None and maker.name == "tensor.empty"


def _stuck(function: Function, channels: Mapping[ValueId, int]) -> set[ValueId]:
    """Those whose order some other op, or the caller, relies on."""
    stuck, snapshot = set[ValueId](), function.snapshot
    groups: list[list[ValueId]] = []
    for value in (value for value in channels if not _is_blank(function, value)):
        needs = [_alike(function, op) for op in _ops_at(function, value)]
        own = [group for alike in needs for group in alike or () if value in group]
        if snapshot.defining_op(value) is None or None in needs or snapshot.types[value].encoding is not None:
            stuck.add(value)
        groups += ([other for other in group if not _is_blank(function, other)] for group in own)
    while True:
        mixed = (g for g in groups if not stuck.isdisjoint(g) or len({channels.get(value) for value in g}) > 1)
        if stuck.issuperset(more := {value for group in mixed for value in group}):
            return stuck
        stuck |= more


def channels_to_move(function: Function) -> Channels:
    """No `tensor.empty` is among them."""
    channels, shape = _find_channels(function), function.snapshot.shape
    stuck = _stuck(function, channels)
    return {
        value: dimension
        for value, dimension in channels.items()
        if value not in stuck and not _is_blank(function, value) and dimension + 1 < len(shape(value) or ())
    }
