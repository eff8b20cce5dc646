"""The temporaries around convolutions that are faster with their channels as the last dimension.

A kernel's lanes run along its output channels. Only with those last does it store whole vectors, and is the window of
its input a few long runs, however narrow the image is.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ...dialect.structured import Structured
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from .orders import Last, is_blank, movable, ops_at, ties_in
from .panels import constant_makers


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


def _neighbours(function: Function, op: Op, value: ValueId, dimension: int) -> Iterator[tuple[ValueId, int | None]]:
    """The op's other tensors, with the dimension that goes with this one's."""
    if (structured := function.structured.get(op)) is None:
        yield from ties_in(function, op, value, dimension) or ()
    elif op.results:
        operands = op.operands[: len(structured.maps)]
        pairs = [*enumerate(operands), *enumerate(op.results, structured.inputs)]
        loops = {structured.maps[position][dimension].loop for position, own in pairs if own == value} - {None}
        yield from ((own, _dimension(structured, position, loops)) for position, own in pairs)


def _find_channels(function: Function) -> Last:
    found, waiting, snapshot = Last(), [*_of_convolutions(function)], function.snapshot
    for value, dimension in waiting:  # It grows.
        if dimension is not None and value not in found and len(snapshot.shape(value) or ()) > 2:
            found[value] = dimension
            if not is_blank(function, value):
                waiting += (
                    pair for op in ops_at(function, value) for pair in _neighbours(function, op, value, dimension)
                )
    return found


def channels_to_move(function: Function) -> Last:
    return movable(function, _find_channels(function))
