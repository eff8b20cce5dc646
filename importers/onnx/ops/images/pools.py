"""Pools as those that the converter is right about: of an input that is padded already, with whole windows only.

It works out `auto_pad` from its mark for a dynamic size, with `ceil_mode` keeps a window past the input, and counts
the indices of maxima in one padded image.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ...numbers.unsigned import is_float
from ...rewriting import Count, Site, Value, integers
from .windows import window_settings


class _Axis(NamedTuple):
    size: Count
    taps: int
    step: int
    gap: int
    low: Count
    high: Count
    """The padding, as the node has it."""
    needed: Count
    """At the high end, for the last window to be whole."""

    @property
    def windows(self) -> Count:
        return (self.size + self.low + self.needed - (self.taps - 1) * self.gap - 1) // self.step + 1

    @property
    def is_padded(self) -> bool:
        return (self.low, self.needed) != (0, 0)


def _at_least_zero(site: Site, count: Count) -> Count:
    return max(count, 0) if isinstance(count, int) else site("Max", count, 0)


def _least(site: Site, first: Count, second: Count) -> Count:
    return min(first, second) if isinstance(first, int) and isinstance(second, int) else site("Min", first, second)


def _axis(site: Site, size: Count, taps: int, step: int, gap: int, low: int, high: int) -> _Axis:
    mode, reach = site.attribute("auto_pad", "NOTSET"), (taps - 1) * gap
    if mode.startswith("SAME"):
        total = _at_least_zero(site, reach - ((size - 1) % step if step > 1 else 0))
        before = (total + int(mode == "SAME_LOWER")) // 2
        return _Axis(size, taps, step, gap, before, total - before, total - before)
    if step == 1 or not site.attribute("ceil_mode"):
        return _Axis(size, taps, step, gap, low, high, high)
    last_start = _least(site, size + (low + high - reach + step - 2), size + (low - 1)) // step * step
    return _Axis(size, taps, step, gap, low, high, _at_least_zero(site, last_start + (reach + 1 - low) - size))


def _axes(site: Site) -> list[_Axis]:
    kernel = site.attribute("kernel_shape")
    rank, sizes = len(kernel), site.dims(site.node.input[0])[2:]
    steps, gaps, pads = window_settings(site, rank)
    return [_axis(site, *numbers) for numbers in zip(sizes, kernel, steps, gaps, pads, pads[rank:])]


def _padded(site: Site, x: Value, axes: list[_Axis], filler: float = 0) -> Value:
    if not any(axis.is_padded for axis in axes):
        return x
    amounts = site.vector(0, 0, *(axis.low for axis in axes), 0, 0, *(axis.needed for axis in axes))
    return site("Pad", x, amounts, site.like(x, filler))


def _pooled(site: Site, op: str, padded: Value) -> Value:
    return site(op, padded, **{name: site.attribute(name) for name in ("kernel_shape", "strides", "dilations")})


def _is_plain(site: Site) -> bool:
    shape = site.scope.facts.shape(site.node.input[0]) or []
    is_static = all(isinstance(size, int) for size in shape[2:])
    implies_padding = site.attribute("auto_pad", "").startswith("SAME") or site.attribute("ceil_mode")
    return not implies_padding and (is_static or not any(site.attribute("pads", ())))


def _indices(site: Site, padded: Value, maxima: Value, axes: list[_Axis]) -> Value:
    """Of the first maximum of each window, in all of the input. `storage_order` reverses only the axes of an image."""
    (batch, channels, *sizes), rank = site.dims(site.node.input[0]), len(axes)
    strides = [math.prod(sizes[:d] if site.attribute("storage_order") else sizes[d + 1 :]) for d in range(rank)]
    starts = [site.along(site.numbers(axis.windows) * axis.step - axis.low, rank, d) for d, axis in enumerate(axes)]
    found = site.value(0)
    for taps in itertools.product(*(reversed(range(axis.taps)) for axis in axes)):
        offsets = [tap * axis.gap for tap, axis in zip(taps, axes)]
        ends = (offset + (axis.windows - 1) * axis.step + 1 for offset, axis in zip(offsets, axes))
        steps = integers(*(axis.step for axis in axes))
        read = site("Slice", padded, integers(*offsets), site.vector(*ends), 2 + np.arange(rank), steps)
        is_it, index = site("Not", read < maxima), site.value(0)
        for start, offset, axis, stride in zip(starts, offsets, axes, strides):
            place = start + offset
            is_it, index = is_it & (place >= 0) & (place < axis.size), index + place * stride
        found = site("Where", is_it, index, found)
    images = site.reshape(site.numbers(batch * channels), batch, channels, *[1] * rank)
    return images * math.prod(sizes) + found


def maximum(site: Site) -> list[Value] | None:
    has_indices = any(site.node.output[1:])
    if _is_plain(site) and not has_indices:
        return None
    (x,), axes = site.inputs(1), _axes(site)
    padded = _padded(site, x, axes, -np.inf if is_float(site.element(x)) else np.iinfo(site.like(x, 0).dtype).min)
    maxima = _pooled(site, "MaxPool", padded)
    return [maxima, _indices(site, padded, maxima, axes)] if has_indices else [maxima]


def _counted_taps(site: Site, axis: _Axis) -> Value:
    """For each window."""
    start, stop = axis.low, axis.low + axis.size
    if site.attribute("count_include_pad"):
        start, stop = 0, stop + axis.high
    places = site.unsqueeze(site.numbers(axis.windows) * axis.step, 1) + np.arange(axis.taps) * axis.gap
    counts = site.cast((places >= start) & (places < stop), site.element(site.node.input[0]))
    return site("ReduceSum", counts, integers(1), keepdims=0)


def average(site: Site) -> str | None:
    if _is_plain(site):
        return None
    axes = _axes(site)
    mean = _pooled(site, "AveragePool", _padded(site, site.inputs(1)[0], axes))
    for position, axis in enumerate(axes):
        if axis.is_padded:
            mean = mean * site.along(axis.taps / _counted_taps(site, axis), len(axes), position)
    return mean


def norm(site: Site) -> str:
    power, axes = site.attribute("p", 2), _axes(site)
    powers = site("Pow", site("Abs", *site.inputs(1)), power)
    mean = _pooled(site, "AveragePool", _padded(site, powers, axes))
    return site("Pow", mean * math.prod(axis.taps for axis in axes), 1 / power)
