"""The rule for each op. onnxruntime's `ContribOperators.md` defines them."""

from functools import partial

from ..facts import attributes_of
from ..rewriting import OnnxRule, Site
from . import attention, blocks, layers, quantized


def _as_standard(site: Site) -> list[str]:
    """They differ only in the types that they take."""
    return [*site.several(site.node.op_type, len(site.node.output), *site.node.input, **attributes_of(site.node))]


OF_ONNXRUNTIME: dict[str, OnnxRule] = {"SimplifiedLayerNormalization": layers.simplified_normalization}
"""Those that it puts into the standard's domain."""
MICROSOFT: dict[str, OnnxRule] = {
    "Attention": attention.attention,
    "DynamicQuantizeMatMul": quantized.dynamic_product,
    "EmbedLayerNormalization": layers.embed_and_normalize,
    "FastGelu": partial(layers.gelu, is_exact=False),
    "FusedConv": layers.fused_convolution,
    "FusedGemm": layers.fused_gemm,
    "FusedMatMul": layers.fused_product,
    "GatherBlockQuantized": blocks.gather,
    "GroupQueryAttention": attention.group_query_attention,
    "MatMulIntegerToFloat": quantized.product_to_floats,
    "MatMulNBits": blocks.product,
    "MultiHeadAttention": attention.multi_head_attention,
    "QAttention": quantized.attention,
    "QEmbedLayerNormalization": quantized.embed_and_normalize,
    "QGemm": quantized.gemm,
    "QLinearConcat": quantized.concatenation,
    "QLinearSoftmax": quantized.softmax,
    "QLinearWhere": quantized.where,
    "QuickGelu": layers.quick_gelu,
    "RotaryEmbedding": attention.rotary_embedding,
    "SkipLayerNormalization": layers.skip_normalization,
    "SkipSimplifiedLayerNormalization": layers.simplified_skip_normalization,
    **dict.fromkeys(("BiasGelu", "Gelu"), partial(layers.gelu, is_exact=True)),
    **dict.fromkeys(("DequantizeLinear", "QuantizeLinear"), _as_standard),
    **{f"QLinear{op}": quantized.like(op, 2) for op in ("Add", "Mul")},
    **{f"QLinear{op}": quantized.like(op) for op in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid")},
}
