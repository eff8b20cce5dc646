"""The ops that sort, or whose results have a size that data decides, in terms of the primitives `top` and `chosen`."""

import math

import numpy as np
from onnx import TensorProto

from ....base.polynomial import Size
from ..numbers.unsigned import SIGN_BIT
from ..numbers.wide_types import UNSIGNED, widened
from ..rewriting import Count, Refusal, Site, Value

BOOL, INT64 = TensorProto.BOOL, TensorProto.INT64
_MOST_COLUMNS = 64  # Of the slices that `Unique` compares. Each takes a sort.


def _order(site: Site, x: Value, count: Count, axis: int, descends: bool = False) -> Value:
    """The indices of the first so many along an axis. Equal elements keep their order."""
    if site.element(x) == TensorProto.UINT64:
        x = site.cast(x, INT64) + SIGN_BIT
    elif site.element(x) in (*UNSIGNED, BOOL):
        x = site.cast(widened(site, x), INT64)
    shape: list[Size | None] = [*site.sizes(x)]
    known = site.scope.facts.contents.get(count) if isinstance(count, str) else np.array(count)
    shape[axis] = None if known is None else known.item()
    return site.primitive("top", [(site.element(x), shape), (INT64, shape)], x, count, axis, int(descends))[1]


def top_k(site: Site) -> list[str]:
    x, count = site.inputs(2)
    axis = site.attribute("axis", -1) % site.rank(x)
    order = _order(site, x, site.reshape(count), axis, site.attribute("largest", 1))
    return [site("GatherElements", x, order, axis=axis), order]


def _flat(site: Site, x: Value) -> Value:
    return x if site.rank(x) == 1 else site.reshape(x, -1)


def _chosen(site: Site, flags: Value) -> Value:
    return site.primitive("chosen", [(INT64, [None])], _flat(site, flags))[0]


def _coordinates(site: Site, positions: Value, sizes: list[Count]) -> list[Value]:
    found = []
    for size in sizes[:0:-1]:
        found.append(positions % size)
        positions //= size
    return [positions, *found[::-1]]


def non_zero(site: Site) -> str:
    (x,) = site.inputs(1)
    positions = _chosen(site, x if site.element(x) == BOOL else site("Not", site("Equal", x, 0)))
    return site("Concat", *(site.unsqueeze(row, 0) for row in _coordinates(site, positions, site.dims(x))), axis=0)


def compress(site: Site) -> str:
    (x, flags), axis = site.inputs(2), site.attribute("axis")
    return site("Gather", _flat(site, x) if axis is None else x, _chosen(site, flags), axis=axis or 0)


def _inverse(site: Site, permutation: Value) -> Value:
    return _order(site, permutation, site.dim(permutation, 0), 0)


def unique(site: Site) -> list[str]:
    """Slices are sorted by each of their elements, the last first. A *run* of equal ones is one result."""
    (x,), axis = site.inputs(1), site.attribute("axis")
    x, axis = (_flat(site, x), 0) if axis is None else (x, axis % site.rank(x))
    others, count = [d for d in range(site.rank(x)) if d != axis], site.dim(x, axis)
    if (width := math.prod(site.static(x, d) for d in others)) > _MOST_COLUMNS:
        raise Refusal(f"its slices have more than {_MOST_COLUMNS} elements")
    rows, order = site.reshape(site("Transpose", x, perm=[axis, *others]), -1, width), site.numbers(count)
    for column in reversed(range(width)):
        order = site("Gather", order, _order(site, site("Gather", site.item(rows, column, 1), order), count, 0))
    before = site("Gather", order, site("Max", site.numbers(count) - 1, 0))
    equal = site.cast(site("Equal", site("Gather", rows, order), site("Gather", rows, before)), INT64)
    starts_a_run = (site.squeeze(site.reduce("ReduceSum", equal, [1]), 1) < width) | (site.numbers(count) < 1)
    starts = _chosen(site, starts_a_run)
    runs = site.dim(starts, 0)
    ends = site("Gather", site("Concat", starts, site.vector(count), axis=0), site.numbers(runs) + 1)
    firsts, counts = site("Gather", order, starts), ends - starts
    numbers = site("Gather", site("CumSum", site.cast(starts_a_run, INT64), np.int64(0)) - 1, _inverse(site, order))
    if not site.attribute("sorted", 1):
        as_they_come = _order(site, firsts, runs, 0)
        firsts, counts = (site("Gather", vector, as_they_come) for vector in (firsts, counts))
        numbers = site("Gather", _inverse(site, as_they_come), numbers)
    return [site("Gather", x, firsts, axis=axis), firsts, numbers, counts]


def non_maximum_suppression(site: Site) -> str:
    boxes, scores, most, overlap, least = site.inputs(5)
    first, second = site.part(boxes, 2, 0, 2), site.part(boxes, 2, 2, 4)
    if site.attribute("center_point_box"):
        low, high = first - second * 0.5, first + second * 0.5
    else:
        low, high = site("Min", first, second), site("Max", first, second)
    order = _order(site, scores, site.dim(scores, 2), 2, descends=True)
    if least:
        order = site("Where", site("GatherElements", scores, order, axis=2) > site.reshape(least), order, -1)
    limits = site.reshape(most) if most else 0, site.reshape(overlap) if overlap else site.value(site.like(boxes, 0))
    (kept,) = site.primitive("suppress", [(INT64, site.sizes(scores))], low, high, order, *limits)
    positions = _chosen(site, kept >= 0)
    image, kind, _ = _coordinates(site, positions, site.dims(scores))
    columns = image, kind, site("Gather", _flat(site, kept), positions)
    return site("Concat", *(site.unsqueeze(column, 1) for column in columns), axis=1)
