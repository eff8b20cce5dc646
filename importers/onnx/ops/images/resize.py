"""`Resize`, one axis after the other. Each index of the result is a weighted sum of a few *taps* along that axis."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from onnx import NodeProto, TensorProto, helper

from ...numbers.unsigned import is_float
from ...rewriting import Count, Refusal, Site, Value

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
_MOST_TAPS = 256  # They are unrolled.
_AS_IN_VERSION_10 = "ceil_if_it_shrinks"
"""A `nearest_mode` of our own."""


def keep_old_rounding(node: NodeProto) -> None:
    """For a node that was of version 10. The version converter makes it round down, also where it shrinks."""
    for attribute in node.attribute:
        if (node.op_type, attribute.name) == ("Resize", "nearest_mode"):
            attribute.s = _AS_IN_VERSION_10.encode()


def linear(distance: Value) -> Value:
    return distance.site("Max", 1 - distance, 0)


def cubic(a: float, distance: Value) -> Value:
    """Keys's kernel, of a distance that is not negative."""
    site, square = distance.site, distance * distance
    near, far = (distance * (a + 2) - (a + 3)) * square + 1, ((distance - 5) * square + distance * 8 - 4) * a
    return site("Where", distance <= 1, near, site("Where", distance < 2, far, 0))


@dataclass(frozen=True)
class _Axis:
    number: int
    old: Count
    new: Count
    scale: Value
    region: tuple[Value, Value] | None


def _count(site: Site, value: Value) -> Count:
    return value if (known := site.constant(value)) is None else int(known)


def _scaled(site: Site, old: Count, scale: Value, rounding: float = 0) -> Count:
    known = site.constant(scale)
    if known is not None and known == int(known):
        return old * int(known)
    return _count(site, site.cast(site("Floor", site.cast(old, FLOAT) * scale + rounding), INT64))


def _axes(site: Site) -> list[_Axis]:
    """Those that may change."""
    x, region, scales, sizes = site.inputs(4)
    numbers = [axis % site.rank(x) for axis in site.attribute("axes", range(site.rank(x)))]
    olds, policy = [site.dim(x, axis) for axis in numbers], site.attribute("keep_aspect_ratio_policy", "stretch")
    if sizes and site.shape(sizes) != [0]:
        news = [_count(site, site.item(sizes, i)) for i in range(len(numbers))]
        factors = [site.cast(new, FLOAT) / site.cast(old, FLOAT) for new, old in zip(news, olds)]
        if policy != "stretch":
            factors = [site("Min" if policy == "not_larger" else "Max", *factors)] * len(numbers)
            news = [_scaled(site, old, factors[0], 0.5) for old in olds]
        contents = site.scope.facts.contents
        stay = [
            policy == "stretch" and sizes in contents and contents[sizes][i] == site.sizes(x)[axis]
            for i, axis in enumerate(numbers)
        ]
    else:
        factors = [site.item(scales, i) for i in range(len(numbers))]
        news = [_scaled(site, old, factor) for old, factor in zip(olds, factors)]
        stay = [site.constant(factor) == 1 for factor in factors]
    found = []
    for i, (axis, old, new, factor) in enumerate(zip(numbers, olds, news, factors)):
        if site.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
            start, end = (site.cast(site.item(region, at), FLOAT) for at in (i, len(numbers) + i))
            found.append(_Axis(axis, old, new, factor, (start, end)))
        elif not stay[i]:
            found.append(_Axis(axis, old, new, factor, None))
    return found


def _positions(site: Site, axis: _Axis) -> Value:
    """In the input, of each index of the result."""
    mode = site.attribute("coordinate_transformation_mode", "half_pixel")
    at, old, new, scale = *(site.cast(n, FLOAT) for n in (site.numbers(axis.new), axis.old, axis.new)), axis.scale
    if axis.region:
        (start, end), last = axis.region, old - 1
        return site(
            "Where",
            new > 1,
            start * last + at * (end - start) * last / site("Max", new - 1, 1),
            (start + end) * last * 0.5,
        )
    formulas: dict[str, Callable[[], Value]] = {
        "asymmetric": lambda: at / scale,
        "half_pixel": lambda: (at + 0.5) / scale - 0.5,
        "half_pixel_symmetric": lambda: old * 0.5 * (1 - new / (scale * old)) + (at + 0.5) / scale - 0.5,
        "pytorch_half_pixel": lambda: site("Where", new > 1, (at + 0.5) / scale - 0.5, 0),
        "tf_half_pixel_for_nn": lambda: (at + 0.5) / scale,
        "align_corners": lambda: at * (old - 1) / site("Max", new - 1, 1),
    }
    if mode not in formulas:
        raise Refusal(f"it has the coordinate transformation '{mode}'")
    return formulas[mode]()


def _taken(site: Site, x: Value, axis: _Axis, index: Value) -> Value:
    """Past its ends, the input goes on with its first and its last element."""
    inside = site("Min", site("Max", site.cast(index, INT64), 0), site.value(axis.old - 1))
    return site("Gather", x, inside, axis=axis.number)


def _repeats(site: Site, axis: _Axis) -> int | None:
    """How often each element comes, if that is all that the nearest ones amount to. Bands can run through that."""
    scale, mode = site.constant(axis.scale), site.attribute("coordinate_transformation_mode", "half_pixel")
    rounding = site.attribute("nearest_mode", "round_prefer_floor")
    is_centred = mode in ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric") and rounding.startswith("round")
    is_plain = is_centred or (mode == "asymmetric" and rounding in ("floor", _AS_IN_VERSION_10))
    return int(scale) if is_plain and scale is not None and scale == int(scale) >= 1 else None


def _nearest(site: Site, x: Value, axis: _Axis) -> Value:
    if count := _repeats(site, axis):
        sizes, d = site.dims(x), axis.number
        spread = site("Expand", site.unsqueeze(x, d + 1), site.vector(*sizes[: d + 1], count, *sizes[d + 1 :]))
        return site.reshape(spread, *sizes[:d], axis.new, *sizes[d + 1 :])
    at, rounding = _positions(site, axis), site.attribute("nearest_mode", "round_prefer_floor")
    if rounding == _AS_IN_VERSION_10:
        return _taken(site, x, axis, site("Where", axis.scale < 1, site("Ceil", at), site("Floor", at)))
    op, shift = {"floor": ("Floor", 0), "ceil": ("Ceil", 0), "round_prefer_ceil": ("Floor", 0.5)}.get(
        rounding, ("Ceil", -0.5)
    )
    return _taken(site, x, axis, site(op, at + shift))


def _interpolated(site: Site, x: Value, axis: _Axis) -> Value:
    """To smooth what it shrinks, the kernel is stretched."""
    is_cubic, stretch = site.attribute("mode") == "cubic", 1.0
    if site.attribute("antialias"):
        if (scale := site.constant(axis.scale)) is None:
            raise Refusal("with antialiasing, its scales must follow from constants and static sizes")
        stretch = min(float(scale), 1.0)
    if 2 * (reach := math.ceil((1 + is_cubic) / stretch)) > _MOST_TAPS:
        raise Refusal(f"its antialiasing would join more than {_MOST_TAPS} elements along an axis")
    kernel = partial(cubic, site.attribute("cubic_coeff_a", -0.75)) if is_cubic else linear
    at = _positions(site, axis)
    taps = [site("Floor", at) + offset for offset in range(1 - reach, reach + 1)]
    weights = [kernel(site("Abs", tap - at) * stretch) for tap in taps]
    if site.attribute("exclude_outside"):
        weights = [
            site("Where", (tap >= 0) & (tap < site.cast(axis.old, FLOAT)), w, 0) for tap, w in zip(taps, weights)
        ]
    if stretch < 1 or site.attribute("exclude_outside"):
        total = reduce(operator.add, weights)
        weights = [weight / site("Where", site("Equal", total, 0), 1, total) for weight in weights]
    spread = (site.along(site.cast(weight, site.element(x)), site.rank(x), axis.number) for weight in weights)
    return reduce(operator.add, (_taken(site, x, axis, tap) * weight for tap, weight in zip(taps, spread)))


def resize(site: Site) -> str:
    (x,), axes, is_nearest = site.inputs(1), _axes(site), site.attribute("mode", "nearest") == "nearest"
    element = site.element(x)
    if not is_nearest:
        x = site.real(x)
    for axis in reversed(axes):
        x = (_nearest if is_nearest else _interpolated)(site, x, axis)
    for axis in (axis for axis in axes if axis.region):
        at = site.along(_positions(site, axis), site.rank(x), axis.number)
        is_inside = (at >= 0) & (at <= site.cast(axis.old - 1, FLOAT))
        x = site("Where", is_inside, x, site.attribute("extrapolation_value", 0.0))
    if not is_nearest and not is_float(element):
        limits = np.iinfo(helper.tensor_dtype_to_np_dtype(element))
        x = site("Clip", site("Round", x), limits.min, limits.max)
    return site.cast(x, element)
