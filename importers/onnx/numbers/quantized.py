"""The quantized ops that torch-mlir gets wrong, as the arithmetic that the standard gives for them."""

import numpy as np
from onnx import TensorProto, helper

from ..facts import attributes_of
from ..rewriting import Refusal, Site, Value, integers
from .wide_types import widened

FLOAT, BYTES = TensorProto.FLOAT, (TensorProto.INT8, TensorProto.UINT8)


def _is_scalar(site: Site, value: str) -> bool:
    return not value or all(size == 1 for size in site.shape(value))


def _along(site: Site, value: str, rank: int, axis: int) -> str:
    """A scale or a zero point for each index of one axis, or for all, in a shape that broadcasts."""
    return site("Reshape", value, integers(-1, *[1] * (rank - 1 - axis % rank))) if rank else site.reshape(value)


def _for_each_element(site: Site, setting: str) -> str:
    """A scale or a zero point of the node, as floats that broadcast to its first operand."""
    x, real = site.node.input[0], _as_float(site, setting)
    axis, size = site.attribute("axis", 1), site.attribute("block_size")
    if not size or not setting:
        return setting and _along(site, real, 0 if _is_scalar(site, setting) else site.rank(x), axis)
    axis, counts = axis % site.rank(x), site.dims(setting)
    before, after = counts[: axis + 1], counts[axis + 1 :]
    blocks = site("Expand", site.unsqueeze(real, axis + 1), site.vector(*before, size, *after))
    return site.part(site.reshape(blocks, *before[:-1], counts[axis] * size, *after), axis, 0, site.dim(x, axis))


def saturated(site: Site, real: str, zero_point: str, element: int) -> Value:
    limits = np.iinfo(helper.tensor_dtype_to_np_dtype(element))
    shifted = site("Add", site("Round", real), zero_point) if zero_point else site("Round", real)
    return site.cast(site("Clip", shifted, np.float32(limits.min), np.float32(limits.max)), element)


def _as_float(site: Site, value: str) -> str:
    return value and site.cast(widened(site, value), FLOAT)


def dequantize(site: Site) -> str | None:
    x, *settings = site.inputs(3)
    if site.element(x) not in (*BYTES, TensorProto.INT16, TensorProto.INT32):
        return None
    real, (scale, zero_point) = _as_float(site, x), (_for_each_element(site, setting) for setting in settings)
    real = site("Sub", real, zero_point) if zero_point else real
    return site.cast(site("Mul", real, scale), site.element(site.node.output[0]))


def quantize(site: Site) -> str | None:
    (x, *settings), element = site.inputs(3), site.element(site.node.output[0])
    if element not in (*BYTES, TensorProto.INT16):
        return None
    scale, zero_point = (_for_each_element(site, setting) for setting in settings)
    return saturated(site, site("Div", _as_float(site, x), scale), zero_point, element)


def integer_convolution(site: Site) -> str | None:
    """With a zero point for each output channel, or `auto_pad`."""
    x, weights, x_zero, zero = site.inputs(4)
    if _is_scalar(site, zero) and site.attribute("auto_pad", "NOTSET") == "NOTSET":
        return None
    image = site("Sub", widened(site, x), widened(site, x_zero)) if x_zero else widened(site, x)
    kernel = widened(site, weights)
    kernel = site("Sub", kernel, _along(site, widened(site, zero), site.rank(weights), 0)) if zero else kernel
    wide = (site.cast(operand, TensorProto.DOUBLE) for operand in (image, kernel))
    return site.cast(site("Conv", *wide, **attributes_of(site.node)), TensorProto.INT32)


def quantize_dynamically(site: Site) -> list[str]:
    """A tensor of zeros has a scale of one."""
    (x,), zero = site.inputs(1), np.float32(0)
    low, high = (site(name, site(f"Reduce{name}", x, keepdims=0), zero) for name in ("Min", "Max"))
    scale = site("Where", site("Equal", low, high), np.float32(1), site("Div", site("Sub", high, low), np.float32(255)))
    zero_point = site("Round", site("Clip", site("Div", site("Neg", low), scale), zero, np.float32(255)))
    y = saturated(site, site("Div", x, scale), zero_point, TensorProto.UINT8)
    return [y, scale, site.cast(zero_point, TensorProto.UINT8)]


def _of_rows(site: Site, value: str, given: str) -> str:
    """`value` is made of `given`, which is a setting of the left factor of a product."""
    return (
        site("Unsqueeze", value, integers(-1)) if len(site.shape(given)) == 1 and not _is_scalar(site, given) else value
    )


def _integer_product(site: Site, a: str, b: str, a_zero: str, b_zero: str) -> str:
    if len(site.shape(b)) == 2 and _is_scalar(site, a_zero) and _is_scalar(site, b_zero):
        return site("MatMulInteger", a, b, *[a_zero, b_zero][: 2 if b_zero else bool(a_zero)])
    left = site("Sub", widened(site, a), _of_rows(site, widened(site, a_zero), a_zero)) if a_zero else widened(site, a)
    return site("MatMul", left, site("Sub", widened(site, b), widened(site, b_zero)) if b_zero else widened(site, b))


def integer_product(site: Site) -> str:
    return _integer_product(site, *site.inputs(4))


def quantized_product(site: Site) -> str:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero_point = site.inputs(8)
    if not all(site.element(value) in BYTES for value in (a, b, zero_point)):
        raise Refusal("its operands are not integers")
    scales = site("Mul", _of_rows(site, _as_float(site, a_scale), a_scale), _as_float(site, b_scale))
    sums = site.cast(_integer_product(site, a, b, a_zero, b_zero), FLOAT)
    real = site("Mul", sums, site("Div", scales, _as_float(site, scale)))
    return saturated(site, real, _as_float(site, zero_point), site.element(zero_point))
