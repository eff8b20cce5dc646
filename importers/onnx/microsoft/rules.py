"""The rule for each op. onnxruntime's `ContribOperators.md` defines them."""

from functools import partial

import onnx

from ..facts import STANDARD, attributes_of, schema_of
from ..rewriting import OnnxRule, Site, graphs_in
from . import attention, blocks, layers, quantized

DOMAIN = "com.microsoft"


def _as_standard(site: Site) -> list[str]:
    """They differ at most in the types that they take."""
    return [*site.several(site.node.op_type, len(site.node.output), *site.node.input, **attributes_of(site.node))]


OF_ONNXRUNTIME: dict[str, OnnxRule] = {
    "LayerNormalization": _as_standard,
    "SimplifiedLayerNormalization": layers.simplified_normalization,
}
"""Those that it puts into the standard's domain, whether the file's version of that has them or not."""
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
    **OF_ONNXRUNTIME,
    **dict.fromkeys(("BiasGelu", "Gelu"), partial(layers.gelu, is_exact=True)),
    **dict.fromkeys(("DequantizeLinear", "QuantizeLinear"), _as_standard),
    **{f"QLinear{op}": quantized.like(op, 2) for op in ("Add", "Mul")},
    **{f"QLinear{op}": quantized.like(op) for op in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid")},
}


def claim_own_ops(model: onnx.ModelProto, version: int) -> None:
    """Moves them to onnxruntime's domain, where the version converter lets them pass."""
    nodes = [node for graph in graphs_in(model.graph) for node in graph.node]
    for node in (node for node in nodes if node.domain in STANDARD and node.op_type in OF_ONNXRUNTIME):
        if schema_of(node.op_type, version) is None:
            node.domain = DOMAIN
    if any(node.domain == DOMAIN for node in nodes) and all(opset.domain != DOMAIN for opset in model.opset_import):
        model.opset_import.append(onnx.helper.make_opsetid(DOMAIN, 1))
