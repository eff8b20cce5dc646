"""Products and convolutions of quantized operands, as sums of integers. Their weights stay bytes.

Files have them as ops of their own, or as the ordinary op between `DequantizeLinear` and `QuantizeLinear`.
"""

import math
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto

from ..facts import attributes_of
from ..rewriting import Site, Value
from .quantized import BYTES

FLOAT, INT32 = TensorProto.FLOAT, TensorProto.INT32
_MOST_TERMS = (1 << 31) // 255**2  # With more, a sum that the file does in floats could overflow.


class Quantized(NamedTuple):
    integers: Value
    scale: Value
    zero: Value
    """It may be left out."""


def _is_scalar(site: Site, value: str) -> bool:
    return not value or site.scope.facts.shape(value) in ([], [1])


def _has_static_weights(site: Site, x: Value, weights: Value) -> bool:
    shape = site.scope.facts.shape(weights)
    are_bytes = site.element(x) in BYTES and site.element(weights) in BYTES and bool(site.scope.facts.shape(x))
    return are_bytes and bool(shape) and all(isinstance(size, int) and size > 0 for size in shape or ())


def _is_not_zero(site: Site, zero: Value) -> bool:
    return bool(zero) and ((known := site.constant(zero)) is None or bool(known.any()))


def as_bytes(site: Site, value: Value) -> Value:
    """For a primitive. The converter refuses a constant that says that it is unsigned."""
    return value if (known := site.constant(value)) is None else site.value(known.view(np.int8))


def _bytes(site: Site, value: Value) -> tuple[Value, int]:
    """And whether they are unsigned."""
    return as_bytes(site, value), int(site.element(value) == TensorProto.UINT8)


def _activations(site: Site, x: Value, zero: Value) -> tuple[Value, int, Value]:
    """Their bytes, whether those are unsigned, and the zero point as a scalar."""
    known = site.constant(zero) if zero else np.int8(0)
    return *_bytes(site, x), site.reshape(zero) if known is None else site.value(known.view(np.int8).reshape(()))


def product_sums(site: Site, x: Value, weights: Value, x_zero: Value, zero: Value) -> Value | None:
    """None unless the weights are one matrix, with a zero point for all of it or for each column."""
    if not _has_static_weights(site, x, weights) or site.rank(weights) != 2 or not _is_scalar(site, x_zero):
        return None
    like = INT32, [*site.sizes(x)[:-1], site.static(weights, 1)]
    (sums,) = site.primitive("multiply_integers", [like], *_activations(site, x, x_zero), *_bytes(site, weights))
    if not _is_not_zero(site, zero):
        return sums
    wide = site.cast(x, INT32)
    centered = wide - site.reshape(site.cast(x_zero, INT32)) if _is_not_zero(site, x_zero) else wide
    return sums - site.reduce("ReduceSum", centered, [-1]) * site.reshape(site.cast(zero, INT32), -1)


def _padding(site: Site, x: Value, reaches: list[int], steps: list[int]) -> list[int] | None:
    mode, sizes = site.attribute("auto_pad", "NOTSET"), site.shape(x)[2:]
    if not mode.startswith("SAME"):
        return site.attribute("pads", [0] * 2 * len(steps))
    if None in sizes and max(steps) > 1:
        return None
    totals = [max(reach - ((size or 1) - 1) % step, 0) for size, reach, step in zip(sizes, reaches, steps)]
    lows = [(total + (mode == "SAME_LOWER")) // 2 for total in totals]
    return [*lows, *(total - low for total, low in zip(totals, lows))]


def convolution_sums(site: Site, x: Value, weights: Value, x_zero: Value, zero: Value) -> Value | None:
    """None unless it has one group, or one for each channel."""
    if not _has_static_weights(site, x, weights) or not _is_scalar(site, x_zero):
        return None
    (outputs, inputs, *taps), groups = (
        (site.static(weights, d) for d in range(site.rank(weights))),
        site.attribute("group", 1),
    )
    steps, gaps = (site.attribute(name, [1] * len(taps)) for name in ("strides", "dilations"))
    reaches = [(count - 1) * gap for count, gap in zip(taps, gaps)]
    pads = _padding(site, x, reaches, steps)
    if pads is None or min(pads) < 0 or (groups != 1 and (groups, inputs) != (outputs, 1)):
        return None
    sizes = site.shape(x)[2:]
    counts = [
        size and (size + low + high - reach - 1) // step + 1
        for size, low, high, reach, step in zip(sizes, pads, pads[len(taps) :], reaches, steps)
    ]
    activations, settings = _activations(site, x, x_zero), (groups, *steps, *gaps, *pads)

    def sums_with(factors: Value) -> Value:
        like = INT32, [site.sizes(x)[0], site.static(factors, 0), *counts]
        return site.primitive("convolve_integers", [like], *activations, *_bytes(site, factors), *settings)[0]

    if not _is_not_zero(site, zero):
        return sums_with(weights)
    windows = sums_with(site.value(np.ones([groups, inputs, *taps], np.int8)))
    return sums_with(weights) - windows * _of_channels(site, site.cast(zero, INT32), x)


def _of_channels(site: Site, vector: Value, image: Value) -> Value:
    return site.along(site.reshape(vector, -1), site.rank(image), 1)


def integer_convolution(site: Site) -> Value | None:
    return convolution_sums(site, *site.inputs(4))


def _real_convolution(site: Site, x: Quantized, weights: Quantized, bias: Value | None = None) -> Value | None:
    """The bias is in the units of the sums."""
    if (sums := convolution_sums(site, x.integers, weights.integers, x.zero, weights.zero)) is None:
        return None
    real = site.cast(sums, FLOAT)
    real = real + _of_channels(site, site.cast(bias, FLOAT), real) if bias else real
    return real * _of_channels(site, x.scale * weights.scale, real)


def quantized_convolution(site: Site) -> Value | None:
    *operands, scale, zero, bias = site.inputs(9)
    real = _real_convolution(site, Quantized(*operands[:3]), Quantized(*operands[3:]), bias)
    return real and site("QuantizeLinear", real, scale, zero)


def _dequantized(site: Site, value: str, axis: int | None) -> Quantized | None:
    """If it is made of bytes with one scale, or with one for each index of that axis."""
    maker = site.maker(value)
    while isinstance(maker, onnx.NodeProto) and maker.op_type == "Identity":
        maker = site.maker(maker.input[0])
    if not isinstance(maker, onnx.NodeProto) or maker.op_type != "DequantizeLinear" or site.element(value) != FLOAT:
        return None
    found, settings = Quantized(*map(site.value, [*maker.input, ""][:3])), attributes_of(maker)
    if settings.get("block_size") or site.element(found.scale) != FLOAT or not site.scope.facts.shape(found.integers):
        return None
    return (
        found if _is_scalar(site, found.scale) or settings.get("axis", 1) % site.rank(found.integers) == axis else None
    )


def _factors(site: Site, columns: int) -> tuple[Quantized, Quantized] | None:
    """`columns` is the axis of the weights that is not summed over."""
    x, weights = (_dequantized(site, *pair) for pair in zip(site.inputs(2), (None, columns)))
    if not x or not weights or not _has_static_weights(site, x.integers, weights.integers):
        return None
    terms = math.prod(site.static(weights.integers, d) for d in range(site.rank(weights.integers)) if d != columns)
    return (x, weights) if terms <= _MOST_TERMS else None


def convolution(site: Site) -> Value | None:
    real, bias = (factors := _factors(site, 0)) and _real_convolution(site, *factors), site.inputs(3)[2]
    return real + _of_channels(site, bias, real) if real and bias else real or None


def product(site: Site) -> Value | None:
    """A `MatMul` or a `Gemm`."""
    is_transposed, addend = site.attribute("transB", 0), site.inputs(3)[2]
    if site.attribute("transA") or (factors := _factors(site, 1 - is_transposed)) is None:
        return None
    x, weights = factors
    matrix = site("Transpose", weights.integers) if is_transposed else weights.integers
    if (sums := product_sums(site, x.integers, matrix, x.zero, weights.zero)) is None:
        return None
    real = site.cast(sums, FLOAT) * site.reshape(x.scale * weights.scale * site.attribute("alpha", 1.0), -1)
    return real + addend * site.attribute("beta", 1.0) if addend else real
