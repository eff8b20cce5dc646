"""The first rewrite: each op that the converter lacks becomes ones that it has. `repairs.py` then sees to those."""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, helper

from ..facts import STANDARD, schema_of
from ..microsoft.rules import MICROSOFT, OF_ONNXRUNTIME
from ..rewriting import OnnxRule, Refusal, Site
from . import control, random, selection, windows
from .functions import inline_definition
from .grid_sample import deformable_convolution, grid_sample
from .recurrent import recurrent
from .resize import resize
from .unsigned import is_float


def _cast_like(site: Site) -> str:
    x, like = site.inputs(2)
    if not site.element(like):
        raise Refusal("the type of an operand is not known")
    return site.cast(x, site.element(like))


def _bit_cast(site: Site) -> str:
    (x,), element = site.inputs(1), site.attribute("to")
    widths = {helper.tensor_dtype_to_np_dtype(own).itemsize for own in (element, site.element(x))}
    if len(widths) > 1 or {element, site.element(x)} & {TensorProto.BOOL, TensorProto.COMPLEX64}:
        raise Refusal("its types are not numbers of one width")
    if not is_float(element) and not is_float(site.element(x)):
        return site.cast(x, element)
    return site.primitive("same_bits", [(element, site.sizes(x))], x, site.zeros(element))[0]


def _with_static_batches(site: Site, a: str, b: str) -> str | None:
    """The converter fails if a dimension of the batch is static in one factor, and dynamic in the other."""

    def refined(own: str, other: str) -> str:
        pairs = zip(site.shape(own)[-3::-1], site.shape(other)[-3::-1])
        sizes = [theirs if mine is None and theirs is not None else 1 for mine, theirs in pairs]
        return site("Expand", own, site.vector(*sizes[::-1], 1, 1)) if max(sizes) > 1 else own

    factors = refined(a, b), refined(b, a)
    return None if factors == (a, b) else site.again(*factors)[0]


def _split(site: Site) -> list[str] | None:
    """A vector whose contents are known, such as a shape, is cut by ops that can be folded."""
    x, given = site.inputs(2)
    if x not in site.scope.facts.contents or site.rank(x) != 1 or (given and site.constant(given) is None):
        return None
    count = len(site.node.output)
    ends = np.cumsum([0, *(site.constant(given) if given else [-(-site.static(x, 0) // count)] * count)]).tolist()  # type: ignore[misc]
    return [site.part(x, 0, start, stop) for start, stop in zip(ends, ends[1:])]


def _product(site: Site) -> str | None:
    """The converter takes no vector beside a batch of matrices."""
    a, b = site.inputs(2)
    ranks = [len(site.scope.facts.shape(x) or ()) for x in (a, b)]
    if min(ranks) >= 3:
        return _with_static_batches(site, a, b)
    if min(ranks) != 1 or max(ranks) < 3:
        return None
    if ranks[0] == 1:
        return site.squeeze(site("MatMul", site.unsqueeze(a, 0), b), -2)
    return site.squeeze(site("MatMul", a, site.unsqueeze(b, 1)), -1)


def _range(site: Site) -> str | None:
    """The standard's own functions give it vectors of one element."""
    operands = site.inputs(3)
    return site("Range", *map(site.reshape, operands)) if any(map(site.scope.facts.shape, operands)) else None


def _squeeze(site: Site) -> str | None:
    """The converter cannot drop a dimension that is dynamic."""
    x, given = site.inputs(2)
    if (axes := site.constant(given)) is None or site.scope.facts.shape(x) is None:
        return None
    if all(site.shape(x)[axis] is not None for axis in axes.flat):
        return None
    for axis in sorted((axes.reshape(-1) % site.rank(x)).tolist(), reverse=True):
        site.check(site("Equal", site.value(site.dim(x, axis)), 1), "it drops a dimension whose size is not 1")
        x = site("Gather", x, np.int64(0), axis=axis)
    return x


def _binarize(site: Site) -> str:
    (x,) = site.inputs(1)
    return site.cast(site.cast(x, TensorProto.DOUBLE) > site.attribute("threshold", 0.0), site.element(x))


def _features(site: Site) -> str:
    x, indices = site.inputs(2)
    return site("Gather", site.unsqueeze(x, 0) if site.rank(x) == 1 else x, site.reshape(indices, -1), axis=-1)


_STANDARD: dict[str, OnnxRule] = {
    "Bernoulli": random.bernoulli,
    "BitCast": _bit_cast,
    "CastLike": _cast_like,
    "Col2Im": windows.columns_to_image,
    "Compress": selection.compress,
    "ConvTranspose": windows.transposed_convolution,
    "CumProd": control.cumulative_product,
    "DeformConv": deformable_convolution,
    "Dropout": random.dropout,
    "GridSample": grid_sample,
    "If": control.branch,
    "Loop": control.repeat,
    "LpPool": windows.norm_pool,
    "MatMul": _product,
    "MaxUnpool": windows.unpool,
    "Multinomial": random.multinomial,
    "NonMaxSuppression": selection.non_maximum_suppression,
    "NonZero": selection.non_zero,
    "Range": _range,
    "Resize": resize,
    "Scan": control.scan,
    "Split": _split,
    "Squeeze": _squeeze,
    "TensorScatter": windows.scatter_to_cache,
    "TopK": selection.top_k,
    "Unique": selection.unique,
    **dict.fromkeys(("LSTM", "GRU", "RNN"), recurrent),
    **dict.fromkeys(("RandomNormal", "RandomNormalLike"), random.normal),
    **dict.fromkeys(("RandomUniform", "RandomUniformLike"), random.uniform),
    **OF_ONNXRUNTIME,
}
_DOMAINS: dict[str, dict[str, OnnxRule]] = {
    **dict.fromkeys(STANDARD, _STANDARD),
    "ai.onnx.ml": {"ArrayFeatureExtractor": _features, "Binarizer": _binarize},
    "com.microsoft": MICROSOFT,
}


def expand(site: Site) -> str | Sequence[str] | None:
    if rule := _DOMAINS.get(site.node.domain, {}).get(site.node.op_type):
        return rule(site)
    if site.node.domain not in STANDARD or schema_of(site.node.op_type, site.opset) is None:
        raise Refusal("")
    return inline_definition(site)
