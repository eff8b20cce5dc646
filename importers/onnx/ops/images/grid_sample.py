"""`GridSample` and `DeformConv`, as gathers. torch-mlir rounds ties wrongly, and reads outside the image."""

import itertools
import math
import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from ...rewriting import Count, Site, Value
from .resize import cubic, linear
from .windows import window_settings

_CUBIC = partial(cubic, -0.75)


class _Tap(NamedTuple):
    """Along one axis, for each sample."""

    place: Value
    weight: Value
    is_inside: Value


def _padded(site: Site, at: Value, size: Value) -> Value:
    """Where the pixel lies that a position outside the image shows."""
    padding = site.attribute("padding_mode", "zeros")
    if padding == "reflection":
        span, start = (site("Max", size - 1, 0.5), 0) if site.attribute("align_corners") else (size, -0.5)
        distance, period = site("Abs", at - start), span * 2
        phase = distance - site("Floor", distance / period) * period
        at = site("Min", phase, period - phase) + start
    return at if padding == "zeros" else site("Min", site("Max", at, 0), size - 1)


def _tap(site: Site, place: Value, weight: Value, size: Value) -> _Tap:
    """One outside the image reads the first pixel."""
    is_inside = (place >= 0) & (place < size)
    return _Tap(site.cast(site("Where", is_inside, place, 0), TensorProto.INT64), weight, is_inside)


def _taps(site: Site, at: Value, size: Value, mode: str) -> list[_Tap]:
    """`at` is in pixels."""
    if "cubic" in mode:
        places = [site("Floor", at) + offset for offset in range(-1, 3)]
        return [_tap(site, _padded(site, place, size), _CUBIC(site("Abs", place - at)), size) for place in places]
    if mode == "nearest":
        return [_tap(site, site("Round", _padded(site, at, size)), site.value(site.like(at, 1)), size)]
    before = site("Floor", at := _padded(site, at, size))
    return [_tap(site, place, linear(site("Abs", place - at)), size) for place in (before, before + 1)]


def _sample(site: Site, image: Value, positions: Sequence[Value], mode: str) -> Value:
    """Each of the positions has a row of samples for each image of the batch. So has each channel of the result."""
    real, (batch, channels, *sizes) = site.element(positions[0]), site.dims(image)
    pixels, shape, terms = site.reshape(image, 0, 0, -1), site.vector(batch, channels, site.dim(positions[0], 1)), []
    axes = [_taps(site, at, site.cast(size, real), mode) for at, size in zip(positions, sizes)]
    for taps in itertools.product(*axes):
        place = taps[0].place
        for tap, size in zip(taps[1:], sizes[1:]):
            place = place * size + tap.place
        read = site("GatherElements", pixels, site("Expand", site.unsqueeze(place, 1), shape), axis=2)
        weight = reduce(operator.mul, (tap.weight for tap in taps))
        is_inside = site.unsqueeze(reduce(operator.and_, (tap.is_inside for tap in taps)), 1)
        term = site.cast(read, real) * (weight if mode == "nearest" else site.unsqueeze(weight, 1))
        terms.append(site("Where", is_inside, term, 0))
    return reduce(operator.add, terms)


def grid_sample(site: Site) -> str:
    image, grid = site.inputs(2)
    (batch, channels, *sizes), (_, *places, _) = site.dims(image), site.dims(grid)
    points, positions = site.reshape(site.real(grid), 0, math.prod(places), len(sizes)), []
    for part, count in zip(reversed(range(len(sizes))), sizes):
        share, size = (site.item(points, part, 2) + 1) * 0.5, site.cast(count, site.element(points))
        positions.append(share * (size - 1) if site.attribute("align_corners") else share * size - 0.5)
    samples = _sample(site, image, positions, site.attribute("mode", "linear"))
    return site.cast(site.reshape(samples, batch, channels, *places), site.element(image))


def deformable_convolution(site: Site) -> str:
    """Each offset group is an image of the batch, and each term of each result one of its samples."""
    x, weights, offsets, bias, mask = site.inputs(5)
    (batch, channels, *sizes), (_, _, *places), rank = site.dims(x), site.dims(offsets), site.rank(x) - 2
    kernel, groups = [site.static(weights, 2 + d) for d in range(rank)], site.attribute("offset_group", 1)
    steps, gaps, pads = window_settings(site, rank)
    images, terms, count = batch * groups, math.prod(kernel), math.prod(places)
    shifts, positions = site.reshape(site.real(offsets), images, terms, rank, *places), []
    for d, within in enumerate(np.indices(kernel).reshape(rank, terms)):
        starts = site.along(site.numbers(places[d]) * steps[d] - pads[d], rank, d)
        plain = starts + site.along(site.value(within * gaps[d]), rank + 1, 0)
        positions.append(site.reshape(site.item(shifts, d, 2) + site.cast(plain, site.element(shifts)), images, -1))
    samples = site.cast(
        _sample(site, site.reshape(x, images, channels // groups, *sizes), positions, "linear"), site.element(x)
    )
    samples = samples * site.reshape(mask, images, 1, -1) if mask else samples
    parts = site.attribute("group", 1)
    rows: Count = site.dim(weights, 0)
    sums = site(
        "MatMul", site.reshape(weights, 1, parts, rows // parts, -1), site.reshape(samples, batch, parts, -1, count)
    )
    result = site.reshape(sums, batch, rows, *places)
    return result + site.along(bias, rank + 2, 1) if bias else result
