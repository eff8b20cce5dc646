"""The ops that torch-mlir gets wrong. Each is rewritten into ones that it is right about, or is refused."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx

from ..numbers import quantized
from ..numbers.unsigned import is_float
from ..rewriting import OnnxRule, Operand, Refusal, Site, integers
from .determinant import determinant
from .forms import gelu

_PAST_THE_END = 1 << 62
_COMPARING = "Celu Elu HardSigmoid HardSwish LeakyRelu Mish PRelu Selu Shrink Softplus ThresholdedRelu".split()
"""The converter lowers these to comparisons with integers."""


def _gelu(site: Site) -> str | None:
    """The converter's `tanh` form takes 22/7 for pi."""
    return gelu(site, site.inputs(1)[0], is_exact=False) if site.attribute("approximate") == "tanh" else None


def _normalize(site: Site) -> str:
    """Zeros stay zeros."""
    (x,), axes = site.inputs(1), [site.attribute("axis", -1)]
    norm, zero = site.reduce("ReduceL1" if site.attribute("p", 2) == 1 else "ReduceL2", x, axes), site.like(x, 0)
    return site("Where", site("Equal", norm, zero), zero, site("Div", x, norm))


def _space_to_depth(site: Site) -> str | None:
    (x,), block = site.inputs(1), site.attribute("blocksize")
    if site.attribute("mode") != "CRD":
        return None
    height, width = site.shape(x)[2:]
    if height is None or width is None:
        raise Refusal("in the mode CRD, its height and width must be static")
    parts = site("Reshape", x, integers(0, 0, height // block, block, width // block, block))
    return site(
        "Reshape", site("Transpose", parts, perm=[0, 1, 3, 5, 2, 4]), integers(0, -1, height // block, width // block)
    )


def _wrapped(site: Site, x: str, axis: int, before: int, after: int) -> str:
    size = site("Gather", site("Shape", x), np.int64(axis))
    places = site("Range", np.int64(-before), site("Add", size, np.int64(after)), np.int64(1))
    return site("Gather", x, site("Mod", places, size), axis=axis)


def _pad_and_crop(site: Site, pads: Operand, crop: Callable[[str], str]) -> str:
    """A constant is padded first, since one end may crop what the other adds. The other modes see only what is left."""
    x, _, value, chosen = site.inputs(4)
    settings = [value, chosen][: 2 if chosen else bool(value)]
    if site.attribute("mode", "constant") == "constant":
        return crop(site.again(x, pads, *settings)[0])
    return site.again(crop(x), pads, *settings)[0]


def _pad_by_data(site: Site, amounts: str, axes: np.ndarray) -> str:
    zero = np.int64(0)
    cuts = site("Max", site("Neg", amounts), zero)
    starts, stops = (site("Slice", cuts, integers(first), integers(first + axes.size)) for first in (0, axes.size))
    ends = site("Where", site("Greater", stops, zero), site("Neg", stops), np.int64(_PAST_THE_END))
    return _pad_and_crop(site, site("Max", amounts, zero), lambda x: site("Slice", x, starts, ends, axes))


def _pad_by_constants(site: Site, amounts: np.ndarray, axes: np.ndarray) -> str | None:
    (starts, stops), pads = np.maximum(-amounts, 0).reshape(2, -1), np.maximum(amounts, 0)
    crops = amounts.min(initial=0) < 0

    def crop(x: str) -> str:
        return site("Slice", x, starts, np.where(stops > 0, -stops, _PAST_THE_END), axes) if crops else x

    if site.attribute("mode") != "wrap":
        return _pad_and_crop(site, pads, crop) if crops else None
    x = crop(site.node.input[0])
    for axis, before, after in zip(axes.tolist(), *pads.reshape(2, -1).tolist()):
        x = _wrapped(site, x, axis, before, after) if before or after else x
    return x


def _pad(site: Site) -> str | None:
    """A negative amount crops. Amounts that follow from sizes are left to the analysis of sizes, and its check."""
    x, given, _, chosen = site.inputs(4)
    amounts, axes = site.constant(given), site.constant(chosen)
    if amounts is not None and (axes is not None or not chosen):
        return _pad_by_constants(site, amounts, np.arange(amounts.size // 2) if axes is None else axes.astype(np.int64))
    if site.attribute("mode") == "wrap":
        raise Refusal("to wrap, its amounts and axes must be constants")
    if (chosen and axes is None) or not _depends_on_data(site, [given]):
        return None
    return _pad_by_data(site, given, np.arange(len(site.shape(x))) if axes is None else axes.astype(np.int64))


def _depends_on_data(site: Site, values: Sequence[str]) -> bool:
    pending, seen = [*values], set[str]()
    while pending:
        if (value := pending.pop()) and value not in seen:
            seen.add(value)
            if (maker := site.maker(value)) is None:
                return True
            if isinstance(maker, onnx.NodeProto) and maker.op_type not in ("Shape", "Size"):
                pending += maker.input
    return False


def _range(site: Site) -> str | None:
    """One that would run the wrong way is empty. One between sizes is left to the analysis of sizes, and its check."""
    start, limit, step = site.inputs(3)
    known = [site.constant(value) for value in (start, limit, step)]
    if all(number is not None for number in known):
        first, last, stride = (np.asarray(number).item() for number in known)
        return site("Identity", np.zeros(0, site.like(start, 0).dtype)) if (last - first) * stride <= 0 else None
    if not _depends_on_data(site, site.node.input):
        return None
    rises = site("Greater", step, site.like(step, 0))
    return site.again(start, site("Where", rises, site("Max", start, limit), site("Min", start, limit)), step)[0]


def _slice(site: Site) -> str | None:
    """One that runs backwards starts at the last element at most."""
    x, starts, ends, chosen, steps = site.inputs(5)
    given, strides = site.constant(starts), site.constant(steps)
    if given is None or strides is None or not (may_be_past := (strides < 0) & (given > 0)).any():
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
    if not is_float(site.element(x)) or _depends_on_data(site, [x]):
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
    "LpNormalization": _normalize,
    "MatMulInteger": quantized.integer_product,
    "Pad": _pad,
    "Pow": _power,
    "QuantizeLinear": quantized.quantize,
    "Range": _range,
    "Sign": _sign,
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    **dict.fromkeys(_COMPARING, _hide_constant),
    **dict.fromkeys(("ScatterElements", "ScatterND"), _scatter),
}


def repair(site: Site) -> str | Sequence[str] | None:
    rule = _RULES.get(site.node.op_type)
    return None if rule is None else rule(site)
