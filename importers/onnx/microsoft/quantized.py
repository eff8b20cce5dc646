"""Ops on quantized integers. Products sum integers; the others work on the real numbers that those stand for."""

from collections.abc import Callable

from onnx import TensorProto

from ..facts import attributes_of
from ..numbers.quantized import saturated
from ..rewriting import OnnxRule, Site, Value
from .attention import self_attention
from .layers import embedding

FLOAT = TensorProto.FLOAT


def _real(site: Site, x: Value, scale: Value, zero: Value) -> Value:
    return (site.cast(x, FLOAT) - site.cast(zero, FLOAT) if zero else site.cast(x, FLOAT)) * scale


def _rounded(site: Site, real: Value, scale: Value, zero: Value, like: Value) -> Value:
    return saturated(site, real / scale, zero and site.cast(zero, FLOAT), site.element(zero or like))


def _settings(site: Site) -> dict[str, object]:
    return {name: value for name, value in attributes_of(site.node).items() if name not in ("channels_last", "opset")}


def _on_reals(site: Site, count: int, compute: Callable[..., Value], first: int = 0) -> Value:
    """From `first` on, each of so many operands has a scale and a zero point behind it. The result's are last."""
    operands = site.inputs(first + 3 * count + 2)[first:]
    reals = (_real(site, *operands[start : start + 3]) for start in range(0, 3 * count, 3))
    return _rounded(site, compute(*reals), operands[-2], operands[-1], operands[0])


def like(op: str, count: int = 1) -> OnnxRule:
    """The quantized form of a standard op."""

    def rule(site: Site) -> str:
        def compute(*reals: Value) -> Value:
            if not site.attribute("channels_last"):
                return site(op, *reals, **_settings(site))
            first, *pixels, last = range(site.rank(reals[0]))
            result = site(op, site("Transpose", *reals, perm=[first, last, *pixels]), **_settings(site))
            return site("Transpose", result, perm=[first, *(d + 1 for d in pixels), 1])

        return _on_reals(site, count, compute)

    return rule


def softmax(site: Site) -> str:
    """Before version 13, it runs over all dimensions from its axis on."""

    def compute(x: Value) -> Value:
        axis = site.attribute("axis", -1) % site.rank(x)
        if site.attribute("opset") >= 13:
            return site("Softmax", x, axis=axis)
        return site.reshape(site("Softmax", site("Flatten", x, axis=axis)), *site.dims(x))

    return _on_reals(site, 1, compute)


def where(site: Site) -> str:
    return _on_reals(site, 2, lambda *reals: site("Where", site.node.input[0], *reals), first=1)


def concatenation(site: Site) -> str:
    scale, zero, *parts = site.inputs(len(site.node.input))
    reals = (_real(site, *parts[start : start + 3]) for start in range(0, len(parts), 3))
    return site("Concat", *(_rounded(site, real, scale, zero, parts[0]) for real in reals), axis=site.attribute("axis"))


def _product(site: Site, a: Value, b: Value, scales: Value, a_zero: Value, b_zero: Value, bias: Value) -> Value:
    zeros = a_zero or site.value(site.like(a, 0)), b_zero or site.value(site.like(b, 0))
    real = site.cast(site("MatMulInteger", a, b, *zeros), site.element(scales)) * scales
    return real + bias if bias else real


def product_to_floats(site: Site) -> str:
    a, b, a_scale, b_scale, *rest = site.inputs(7)
    return _product(site, a, b, a_scale * b_scale, *rest)


def dynamic_product(site: Site) -> str:
    x, b, b_scale, b_zero, bias = site.inputs(5)
    a, a_scale, a_zero = site.several("DynamicQuantizeLinear", 3, x)
    return _product(site, a, b, a_scale * b_scale, a_zero, b_zero, bias)


def gemm(site: Site) -> str:
    """Its bias is in the units of the sums."""
    a, a_scale, a_zero, b, b_scale, b_zero, bias, scale, zero = site.inputs(9)
    a, b = (site("Transpose", x) if site.attribute(name) else x for x, name in ((a, "transA"), (b, "transB")))
    scales = a_scale * b_scale * site.attribute("alpha", 1.0)
    real = _product(site, a, b, scales, a_zero, b_zero, bias and site.cast(bias, FLOAT) * scales)
    return _rounded(site, real, scale, zero, a) if scale else real


def attention(site: Site) -> list[str]:
    x, weights, bias, scale, weight_scale, mask, zero, weight_zero, past = site.inputs(9)
    projected = _product(site, x, weights, scale * weight_scale, zero, weight_zero, bias)
    return self_attention(site, projected, mask, past, site.value(""))


def embed_and_normalize(site: Site) -> list[str]:
    operands = site.inputs(18)
    *tables, scale, shift = (
        x and _real(site, x, *rest) for x, *rest in zip(operands[2:7], operands[8:13], operands[13:])
    )
    return embedding(site, tables, scale, shift, operands[7], site.value(""))[:2]
