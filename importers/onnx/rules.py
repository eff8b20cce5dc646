"""The first rewrite: each op that the converter lacks becomes ones that it has. `ops/repairs.py` then sees to those."""

from collections.abc import Sequence

from .facts import STANDARD, schema_of
from .functions import inline_definition
from .microsoft.rules import DOMAIN, MICROSOFT
from .numbers import integer_layers
from .numbers.quantized import quantized_product
from .ops import control, forms, movement, random, reductions, selection
from .ops.einsum import einsum
from .ops.fourier import fourier, short_time_fourier
from .ops.images import pools, windows
from .ops.images.grid_sample import deformable_convolution, grid_sample
from .ops.images.regions import align_regions
from .ops.images.resize import resize
from .ops.recurrent import recurrent
from .rewriting import OnnxRule, Refusal, Site

_STANDARD: dict[str, OnnxRule] = {
    "AveragePool": pools.average,
    "Bernoulli": random.bernoulli,
    "BitCast": forms.bit_cast,
    "CastLike": forms.cast_like,
    "Col2Im": windows.columns_to_image,
    "Compress": selection.compress,
    "Conv": integer_layers.convolution,
    "ConvInteger": integer_layers.integer_convolution,
    "ConvTranspose": windows.transposed_convolution,
    "CumProd": control.cumulative_product,
    "DFT": fourier,
    "DeformConv": deformable_convolution,
    "DepthToSpace": movement.depth_to_space,
    "Dropout": random.dropout,
    "Einsum": einsum,
    "Equal": forms.equal,
    "Expand": movement.broadcast,
    "GatherND": movement.gather_in_batches,
    "Gemm": integer_layers.product,
    "GridSample": grid_sample,
    "If": control.branch,
    "InstanceNormalization": forms.instance_normalization,
    "LRN": reductions.normalize_over_channels,
    "Loop": control.repeat,
    "LpNormalization": reductions.normalize,
    "LpPool": pools.norm,
    "MatMul": lambda site: integer_layers.product(site) or forms.product(site),
    "MatMulInteger": lambda site: integer_layers.product_sums(site, *site.inputs(4)),
    "MaxPool": pools.maximum,
    "MaxUnpool": windows.unpool,
    "Multinomial": random.multinomial,
    "NonMaxSuppression": selection.non_maximum_suppression,
    "NonZero": selection.non_zero,
    "Pow": forms.power,
    "QLinearConv": integer_layers.quantized_convolution,
    "QLinearMatMul": quantized_product,
    "Range": forms.scalar_range,
    "Reshape": forms.reshape,
    "Resize": resize,
    "RoiAlign": align_regions,
    "STFT": short_time_fourier,
    "Scan": control.scan,
    "SpaceToDepth": movement.space_to_depth,
    "Split": forms.split,
    "Squeeze": forms.squeeze,
    "TensorScatter": windows.scatter_to_cache,
    "TopK": selection.top_k,
    "Unique": selection.unique,
    **dict.fromkeys(("ArgMax", "ArgMin"), forms.last_extremum),
    **dict.fromkeys(("Max", "Mean", "Min", "Sum"), reductions.of_many_operands),
    **dict.fromkeys(reductions.REDUCTIONS, reductions.reduction),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), recurrent),
    **dict.fromkeys(("RandomNormal", "RandomNormalLike"), random.normal),
    **dict.fromkeys(("RandomUniform", "RandomUniformLike"), random.uniform),
}
_DOMAINS: dict[str, dict[str, OnnxRule]] = {
    **dict.fromkeys(STANDARD, _STANDARD),
    "ai.onnx.ml": {"ArrayFeatureExtractor": forms.features, "Binarizer": forms.binarize},
    DOMAIN: MICROSOFT,
}


def expand(site: Site) -> str | Sequence[str] | None:
    if rule := _DOMAINS.get(site.node.domain, {}).get(site.node.op_type):
        return rule(site)
    if site.node.domain not in STANDARD or schema_of(site.node.op_type, site.opset) is None:
        raise Refusal("")
    return inline_definition(site)
