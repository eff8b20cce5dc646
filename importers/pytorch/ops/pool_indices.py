"""The indices of a max pool. PyTorch's is that of a window's last NaN, or else of its first maximum.

torch-mlir looks for an element that equals the maximum. It finds no NaN, and finds the padding when that is `-inf`.
Its adaptive pools of `f64` also start from the least finite number, so their maxima are computed here too.
"""

import math
import operator
from functools import partial, reduce
from typing import NamedTuple

import torch
from torch.fx import Node

from .rewriting import Rewriter, aten, dtype_of

POOLS = {
    aten.max_pool1d_with_indices.default: 1,
    aten.max_pool2d_with_indices.default: 2,
    aten.max_pool3d_with_indices.default: 3,
    aten.adaptive_max_pool1d.default: 1,
    aten.adaptive_max_pool2d.default: 2,
    aten.adaptive_max_pool3d.default: 3,
}
"""With the number of dimensions that each one pools."""


class _Windows(NamedTuple):
    """Along one axis. Each has a row for a result, and a column for a place in its window."""

    places: Node
    are_inside: Node


def _setting(emit: Rewriter, position: int, axis: int, default: int) -> int:
    given = emit.node.args[position] if position < len(emit.node.args) else ()
    numbers = [given] if isinstance(given, int) else [*given]
    return numbers[axis % len(numbers)] if numbers else default


def _count(emit: Rewriter, length: Node | int) -> Node:
    return emit(aten.arange.default, length, dtype=torch.int64)


def _sliding(emit: Rewriter, axis: int, size: Node | int, results: Node) -> _Windows:
    width = _setting(emit, 1, axis, 1)
    stride, padding, dilation = (_setting(emit, at, axis, usual) for at, usual in ((2, width), (3, 0), (4, 1)))
    starts = emit(aten.sub.Scalar, emit(aten.mul.Scalar, results, stride), padding)
    places = emit(aten.add.Tensor, starts, emit(aten.mul.Scalar, _count(emit, width), dilation))
    ends = emit(aten.ge.Scalar, places, 0), emit(aten.lt.Scalar, places, size)
    return _Windows(places, emit(aten.logical_and.default, *ends))


def _adaptive(emit: Rewriter, axis: int, size: Node | int, results: Node) -> _Windows:
    """Window `i` of `n` starts at `floor(i * size / n)`, and has each place `p` with `p * n < (i + 1) * size`."""
    count, scaled = _setting(emit, 1, axis, 1), emit(aten.mul.Scalar, results, size)
    starts = emit(aten.div.Scalar_mode, scaled, count, rounding_mode="trunc")
    places = emit(aten.add.Tensor, starts, _count(emit, size // count + 2 if isinstance(size, int) else size))
    inside = emit(aten.lt.Tensor, emit(aten.mul.Scalar, places, count), emit(aten.add.Scalar, scaled, size))
    return _Windows(places, inside)


def _spread(emit: Rewriter, table: Node, axis: int, rank: int) -> Node:
    """Over the dimensions of all results, and then those of a window."""
    for dimension in (d for d in range(2 * rank) if d % rank != axis):
        table = emit(aten.unsqueeze.default, table, dimension)
    return table


def with_exact_indices(emit: Rewriter) -> list[Node] | None:
    node, rank = emit.node, POOLS[emit.node.target]
    x, windows_of = node.args[0], _adaptive if "adaptive" in str(node.target) else _sliding
    starts_finite = windows_of is _adaptive and dtype_of(x) == torch.float64
    if not starts_finite and not any(item.args[1] == 1 and item.users for item in node.users):
        return None
    maxima = emit(operator.getitem, emit(node.target, *node.args, **node.kwargs), 0)
    leading = x.meta["val"].ndim - rank
    places, inside, flat = [], [], None
    for axis in range(rank):
        size = emit.size(x, leading + axis)
        results = emit(aten.unsqueeze.default, _count(emit, emit.size(maxima, leading + axis)), 1)
        place, is_inside = (_spread(emit, table, axis, rank) for table in windows_of(emit, axis, size, results))
        places.append(emit(aten.where.ScalarOther, is_inside, place, 0))
        inside.append(is_inside)
        flat = place if flat is None else emit(aten.add.Tensor, emit(aten.mul.Scalar, flat, size), place)
    elements, window = emit(aten.index.Tensor, x, [*[None] * leading, *places]), [*range(-rank, 0)]
    if starts_finite:
        counts = reduce(partial(emit, aten.logical_and.default), inside)
        maxima = emit(aten.amax.default, emit(aten.where.ScalarOther, counts, elements, -math.inf), window)
    largest = reduce(partial(emit, aten.unsqueeze.default), [-1] * rank, maxima)

    def places_of(found: Node, otherwise: int) -> Node:
        counts = reduce(partial(emit, aten.logical_and.default), inside, found)
        return emit(aten.where.ScalarOther, counts, flat, otherwise)

    last_nan = emit(aten.amax.default, places_of(emit(aten.ne.Tensor, elements, elements), -1), window)
    first = emit(aten.amin.default, places_of(emit(aten.eq.Tensor, elements, largest), 1 << 62), window)
    return [maxima, emit(aten.where.self, emit(aten.ge.Scalar, last_nan, 0), last_nan, first)]
