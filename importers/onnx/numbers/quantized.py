"""The quantized ops that torch-mlir gets wrong, as the arithmetic that the standard gives for them."""

import numpy as np
from onnx import TensorProto, helper

from ..facts import attributes_of
from ..rewriting import Refusal, Site, Value, integers
from .wide_types import UNSIGNED, widened

FLOAT = TensorProto.FLOAT


def _is_scalar(site: Site, value: str) -> bool:
    return not value or all(size == 1 for size in site.shape(value))


def _along(site: Site, value: str, rank: int, axis: int) -> str:
    """A scale or a zero point for each index of one axis, or for all, in a shape that broadcasts."""
    return site("Reshape", value, integers(-1, *[1] * (rank - 1 - axis % rank))) if rank else value


def saturated(site: Site, real: str, zero_point: str, element: int) -> Value:
    limits = np.iinfo(helper.tensor_dtype_to_np_dtype(element))
    shifted = site("Add", site("Round", real), zero_point) if zero_point else site("Round", real)
    return site.cast(site("Clip", shifted, np.float32(limits.min), np.float32(limits.max)), element)


def _as_float(site: Site, value: str) -> str:
    return value and site.cast(widened(site, value), FLOAT)


def dequantize(site: Site) -> str | None:
    x, scale, zero_point = site.inputs(3)
    is_plain = site.element(x) == TensorProto.UINT8 and _is_scalar(site, scale)
    if site.attribute("block_size") or is_plain or site.element(x) not in UNSIGNED:
        return None
    rank, axis = len(site.shape(x)), site.attribute("axis", 1)
    real = _as_float(site, x)
    real = site("Sub", real, _along(site, _as_float(site, zero_point), rank, axis)) if zero_point else real
    return site.cast(
        site("Mul", real, _along(site, _as_float(site, scale), rank, axis)), site.element(site.node.output[0])
    )


def quantize(site: Site) -> str | None:
    """With a scale for each index of an axis."""
    (x, scale, zero_point), element = site.inputs(3), site.element(site.node.output[0])
    if site.attribute("block_size") or _is_scalar(site, scale) or element not in (TensorProto.INT8, TensorProto.UINT8):
        return None
    rank, axis = site.rank(x), site.attribute("axis", 1)
    real = site("Div", _as_float(site, x), _along(site, _as_float(site, scale), rank, axis))
    return saturated(site, real, zero_point and _along(site, _as_float(site, zero_point), rank, axis), element)


def integer_convolution(site: Site) -> str | None:
    """With a zero point for each output channel."""
    x, weights, x_zero, zero = site.inputs(4)
    if _is_scalar(site, zero):
        return None
    image = site("Sub", widened(site, x), widened(site, x_zero)) if x_zero else widened(site, x)
    kernel = site("Sub", widened(site, weights), _along(site, widened(site, zero), site.rank(weights), 0))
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
    if not all(site.element(value) in (TensorProto.INT8, TensorProto.UINT8) for value in (a, b, zero_point)):
        raise Refusal("its operands are not integers")
    scales = site("Mul", _of_rows(site, _as_float(site, a_scale), a_scale), _as_float(site, b_scale))
    sums = site.cast(_integer_product(site, a, b, a_zero, b_zero), FLOAT)
    real = site("Mul", sums, site("Div", scales, _as_float(site, scale)))
    return saturated(site, real, _as_float(site, zero_point), site.element(zero_point))
