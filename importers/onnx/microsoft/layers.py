"""Normalizations, activations and products that the optimizer has fused. Our own fusion joins them again."""

import operator
from collections.abc import Sequence
from functools import reduce

from onnx import TensorProto

from ..facts import attributes_of
from ..ops import forms
from ..rewriting import Site, Value

_ACTIVATION_SETTINGS = ("alpha", "beta", "gamma")


def _plus(x: Value, bias: Value) -> Value:
    return x + bias if bias else x


def gelu(site: Site, is_exact: bool) -> str:
    return forms.gelu(site, _plus(*site.inputs(2)), is_exact)


def quick_gelu(site: Site) -> str:
    (x,) = site.inputs(1)
    return x * site("Sigmoid", x * site.attribute("alpha", 1.702))


def _by_mean_square(site: Site, x: Value, scale: Value, axis: int, epsilon: float) -> Value:
    real = site.real(x)
    mean = site.reduce("ReduceMean", real * real, range(axis % site.rank(x), site.rank(x)))
    return site.cast(real / site("Sqrt", mean + epsilon), site.element(scale)) * scale


def simplified_normalization(site: Site) -> str:
    x, scale = site.inputs(2)
    return _by_mean_square(site, x, scale, site.attribute("axis", -1), site.attribute("epsilon", 1e-5))


def _skipped(site: Site, bias: Value) -> Value:
    x, skip = site.inputs(2)
    return _plus(x + skip, bias)


def skip_normalization(site: Site) -> list[str]:
    *_, scale, shift, bias = site.inputs(5)
    total = _skipped(site, bias)
    return [site("LayerNormalization", total, scale, shift, epsilon=site.attribute("epsilon", 1e-12)), "", "", total]


def simplified_skip_normalization(site: Site) -> list[str]:
    *_, scale, bias = site.inputs(4)
    total = _skipped(site, bias)
    return [_by_mean_square(site, total, scale, -1, site.attribute("epsilon", 1e-12)), "", "", total]


def embedding(site: Site, tables: Sequence[Value], scale: Value, shift: Value, mask: Value, places: Value) -> list[str]:
    """`tables` are those of the words, the positions and the segments. The second result counts each text's tokens."""
    tokens, segments = site.inputs(2)
    indices = tokens, places or site.numbers(site.dim(tokens, 1)), segments
    total = reduce(operator.add, (site("Gather", table, at) for table, at in zip(tables, indices) if table and at))
    lengths = (
        site.squeeze(site.reduce("ReduceSum", mask, [1]), 1)
        if mask
        else site.zeros(TensorProto.INT32, site.dim(tokens, 0))
    )
    return [site("LayerNormalization", total, scale, shift, epsilon=site.attribute("epsilon", 1e-12)), lengths, total]


def embed_and_normalize(site: Site) -> list[str]:
    operands = site.inputs(9)
    return embedding(site, operands[2:5], *operands[5:])


def _own_settings(site: Site) -> dict[str, object]:
    return {name: value for name, value in attributes_of(site.node).items() if not name.startswith("activation")}


def fused_convolution(site: Site) -> str:
    *operands, addend = site.inputs(4)
    y, activation = _plus(site("Conv", *operands, **_own_settings(site)), addend), site.attribute("activation")
    settings = site.attribute("activation_params", [])
    if activation == "Clip":
        return site("Clip", y, *settings)
    return site(activation, y, **dict(zip(_ACTIVATION_SETTINGS, settings))) if activation else y


def fused_gemm(site: Site) -> str:
    y, activation = site("Gemm", *site.inputs(3), **_own_settings(site)), site.attribute("activation")
    settings = {name: site.attribute(f"activation_{name}") for name in _ACTIVATION_SETTINGS}
    return site(activation, y, **settings) if activation else y


def fused_product(site: Site) -> str:
    """To transpose the batch is to move the first dimension behind it."""
    factors = []
    for factor, letter in zip(site.inputs(2), "AB"):
        order = [*range(site.rank(factor))]
        if site.attribute(f"transBatch{letter}"):
            order.insert(len(order) - 2, order.pop(0))
        if site.attribute(f"trans{letter}"):
            order[-2:] = order[:-3:-1]
        factors.append(factor if order == sorted(order) else site("Transpose", factor, perm=order))
    product, alpha = site("MatMul", *factors), site.attribute("alpha", 1.0)
    return product if alpha == 1 else product * alpha
