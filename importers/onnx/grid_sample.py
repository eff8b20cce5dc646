"""`GridSample` on images, as gathers. torch-mlir rounds ties wrongly, and reads outside the image."""

import itertools
from functools import partial, reduce

import numpy as np
from onnx import TensorProto

from .rewriting import Refusal, Site, integers

_Tap = tuple[str, str]
"""The index of a row or a column that each sample reads, and its weight."""


def _position(site: Site, coordinate: str, size: str, grid: str) -> str:
    """In pixels."""
    one, half = site.like(grid, 1), site.like(grid, 0.5)
    last, share = site("Sub", size, one), site("Mul", site("Add", coordinate, one), half)
    has_corners, padding = site.attribute("align_corners", 0), site.attribute("padding_mode", "zeros")
    at = site("Mul", share, last) if has_corners else site("Sub", site("Mul", share, size), half)
    if padding == "reflection":
        span, start = (site("Max", last, half), site.like(grid, 0)) if has_corners else (size, -half)
        period, distance = site("Add", span, span), site("Abs", site("Sub", at, start))
        phase = site("Sub", distance, site("Mul", site("Floor", site("Div", distance, period)), period))
        at = site("Add", site("Min", phase, site("Sub", period, phase)), start)
    return at if padding == "zeros" else site("Min", site("Max", at, site.like(grid, 0)), last)


def _taps(site: Site, at: str, size: str, grid: str) -> list[_Tap]:
    """One outside the image has no weight, and reads the first pixel."""
    zero, one = site.like(grid, 0), site.like(grid, 1)
    if site.attribute("mode") == "nearest":
        taps = [(site("Round", at), site("Constant", value_float=1.0))]
    else:
        before = site("Floor", at)
        past = site("Sub", at, before)
        taps = [(before, site("Sub", one, past)), (site("Add", before, one), past)]
    found = []
    for index, weight in taps:
        is_inside = site("And", site("GreaterOrEqual", index, zero), site("Less", index, size))
        kept = site("Where", is_inside, site.cast(weight, site.element(grid)), zero)
        found.append((site.cast(site("Where", is_inside, index, zero), TensorProto.INT64), kept))
    return found


def grid_sample(site: Site) -> str:
    image, grid = site.inputs(2)
    if len(site.shape(image)) != 4 or "cubic" in site.attribute("mode", ""):
        raise Refusal("only linear and nearest sampling of images is lowered")
    sizes = [site("Gather", site("Shape", image), np.int64(d)) for d in (2, 3)]
    taps = []
    for size, part in zip(sizes, (1, 0)):
        real = site.cast(size, site.element(grid))
        taps.append(_taps(site, _position(site, site("Gather", grid, np.int64(part), axis=3), real, grid), real, grid))
    pixels, terms = site("Reshape", image, integers(0, 0, -1)), []
    channels = site("Concat", site("Shape", image, end=2), integers(1), axis=0)
    for (row, row_weight), (column, column_weight) in itertools.product(*taps):
        at, weight = site("Add", site("Mul", row, sizes[1]), column), site("Mul", row_weight, column_weight)
        at, weight = (site("Reshape", value, integers(0, 1, -1)) for value in (at, weight))
        read = site("GatherElements", pixels, site("Expand", at, channels), axis=2)
        term = site("Mul", site.cast(read, site.element(grid)), weight)
        terms.append(site("Where", site("Equal", weight, site.like(grid, 0)), site.like(grid, 0), term))
    shape = site("Concat", site("Shape", image, end=2), site("Shape", grid, start=1, end=3), axis=0)
    return site.cast(site("Reshape", reduce(partial(site, "Add"), terms), shape), site.element(image))
