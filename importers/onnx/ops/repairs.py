"""The ops that torch-mlir gets wrong. Each is rewritten into ones that it is right about, or is refused."""

from collections.abc import Sequence

import numpy as np
import onnx

from ..numbers import quantized
from ..numbers.unsigned import is_float
from ..rewriting import OnnxRule, Refusal, Site
from .determinant import determinant
from .forms import gelu
from .padding import pad

_COMPARING = "Celu Elu HardSigmoid HardSwish LeakyRelu Mish PRelu Selu Shrink Softplus ThresholdedRelu".split()
"""The converter lowers these to comparisons with integers."""


def _gelu(site: Site) -> str | None:
    """The converter's `tanh` form takes 22/7 for pi."""
    return gelu(site, site.inputs(1)[0], is_exact=False) if site.attribute("approximate") == "tanh" else None


def _scaled_product(site: Site) -> str | None:
    """Without an addend, the converter leaves out `alpha`."""
    (a, b, addend), alpha = site.inputs(3), site.attribute("alpha", 1.0)
    if not is_float(site.element(a)) and (alpha % 1 or site.attribute("beta", 1.0) % 1):
        raise Refusal("it scales integers by a fraction")
    return None if addend or alpha == 1 else site.again(a, b, alpha=None)[0] * alpha


def _range(site: Site) -> str | None:
    """One that would run the wrong way is empty. One between sizes is left to the analysis of sizes, and its check."""
    start, limit, step = site.inputs(3)
    known = [site.constant(value) for value in (start, limit, step)]
    if all(number is not None for number in known):
        first, last, stride = (np.asarray(number).item() for number in known)
        return site("Identity", np.zeros(0, site.like(start, 0).dtype)) if (last - first) * stride <= 0 else None
    if not site.depends_on_data(*site.node.input):
        return None
    rises = site("Greater", step, site.like(step, 0))
    return site.again(start, site("Where", rises, site("Max", start, limit), site("Min", start, limit)), step)[0]


def _slice(site: Site) -> str | None:
    """One that runs backwards starts at the last element at most."""
    x, starts, ends, chosen, steps = site.inputs(5)
    given, strides = site.constant(starts), site.constant(steps)
    if strides is None or not (may_be_past := (strides < 0) & (given is None or given > 0)).any():
        return None
    sizes = site("Gather", site("Shape", x), chosen or np.arange(strides.size))
    lasts = site.cast(site("Sub", sizes, np.int64(1)), site.element(starts))
    return site.again(x, site("Where", may_be_past, site("Min", starts, lasts), starts), ends, chosen, steps)[0]


def _power(site: Site) -> str | None:
    """That of an integer to a float is cut off, and the converter rounds it."""
    base, exponent = site.inputs(2)
    if not site.element(base) or is_float(site.element(base)) or not is_float(site.element(exponent)):
        return None
    real = site("Pow", *(site.cast(value, onnx.TensorProto.DOUBLE) for value in (base, exponent)))
    return site.cast(real, site.element(base))


def _sign(site: Site) -> str:
    """That of a NaN is a NaN."""
    (x,) = site.inputs(1)
    zero = site.like(x, 0)
    below = x if zero.dtype.kind == "u" else site("Where", site("Less", x, zero), site.like(x, -1), x)
    return site("Where", site("Greater", x, zero), site.like(x, 1), below)


def _hide_constant(site: Site) -> Sequence[str] | None:
    """The converter's folders read a float constant that is compared with an integer as integers. None folds `Neg`."""
    x, *others = site.node.input
    if not is_float(site.element(x)) or site.depends_on_data(x):
        return None
    return site.again(site("Neg", site("Neg", x)), *others)


def _shift(site: Site) -> str:
    """By the width or more, or by a negative number, all bits are shifted out."""
    x, amount = site.inputs(2)
    zero = site.like(x, 0)
    bits, is_signed = 8 * zero.itemsize, zero.dtype.kind == "i"
    fits = site("And", site("GreaterOrEqual", amount, zero), site("Less", amount, site.like(x, bits)))
    if is_signed and site.attribute("direction") == "RIGHT":
        return site.again(x, site("Where", fits, amount, site.like(x, bits - 1)))[0]
    return site("Where", fits, site.again(x, site("Where", fits, amount, zero))[0], zero)


def _scatter(site: Site) -> None:
    if site.attribute("reduction") == "mean":
        raise Refusal("its reduction is 'mean'")


_RULES: dict[str, OnnxRule] = {
    "BitShift": _shift,
    "ConvInteger": quantized.integer_convolution,
    "DequantizeLinear": quantized.dequantize,
    "Det": determinant,
    "DynamicQuantizeLinear": quantized.quantize_dynamically,
    "Gelu": _gelu,
    "Gemm": _scaled_product,
    "MatMulInteger": quantized.integer_product,
    "Pad": pad,
    "Pow": _power,
    "QuantizeLinear": quantized.quantize,
    "Range": _range,
    "Sign": _sign,
    "Slice": _slice,
    **dict.fromkeys(_COMPARING, _hide_constant),
    **dict.fromkeys(("ScatterElements", "ScatterND"), _scatter),
}


def repair(site: Site) -> str | Sequence[str] | None:
    rule = _RULES.get(site.node.op_type)
    return None if rule is None else rule(site)
