"""Has each node compute in a type that torch-mlir is right about.

The converter takes unsigned integers for signed ones, and rounds a narrow float after each step of an op. So a `MaxPool`
of `uint8` runs on `int32`, and a `LogSoftmax` of `float16` on `float`, between casts that fuse with their neighbours.
"""

import numpy as np
from onnx import TensorProto, helper

from .rewriting import Refusal, Site

_FLOATS = dict.fromkeys((TensorProto.FLOAT16, TensorProto.BFLOAT16), TensorProto.FLOAT)
_INTEGERS = dict.fromkeys((TensorProto.UINT8, TensorProto.INT8, TensorProto.UINT16), TensorProto.INT32)
_INTEGERS[TensorProto.UINT32] = TensorProto.INT64
UNSIGNED = (TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64)
_AS_THEY_ARE = """
BitCast Concat Constant ConstantOfShape DepthToSpace Dropout Expand EyeLike Flatten Gather GatherElements GatherND Identity
If Loop Reshape ReverseSequence Scan Shape Size Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze Where
ConvInteger DequantizeLinear MatMulInteger QLinearConv QuantizeLinear
""".split()
"""Those that only move bits or hold a graph, and those that are there for narrow integers."""
_RIGHT_ON_FLOATS = "Cast CastLike Conv ConvTranspose Gemm MatMul Pad".split()
"""Those that round once at most. The sums of products are widened later, so that their weights stay narrow."""
_RIGHT_ON_UINT64 = "Add Sub Mul Equal BitwiseAnd BitwiseOr BitwiseXor BitwiseNot".split()


def widened(site: Site, value: str) -> str:
    """An integer of any narrow type as one of at least 32 bits with a sign, or a float as one of at least 32."""
    old = site.element(value)
    if (new := (_INTEGERS | _FLOATS).get(old)) is None:
        return value
    wide = site.cast(value, new)
    if old not in UNSIGNED:
        return wide
    span = np.array(np.iinfo(helper.tensor_dtype_to_np_dtype(old)).max + 1, helper.tensor_dtype_to_np_dtype(new))
    return site("Where", site("Less", wide, span * 0), site("Add", wide, span), wide)


def compute_in_wide_types(site: Site) -> list[str] | None:
    node = site.node
    if node.op_type in _AS_THEY_ARE:
        return None
    wider, elements = (
        _INTEGERS | ({} if node.op_type in _RIGHT_ON_FLOATS else _FLOATS),
        [*map(site.element, node.input)],
    )
    if TensorProto.UINT64 in elements and node.op_type not in _RIGHT_ON_UINT64:
        raise Refusal("its operands are uint64")
    if wider.keys().isdisjoint([*elements, site.attribute("to")]):
        return None
    operands = [widened(site, value) if element in wider else value for value, element in zip(node.input, elements)]
    changes = {"to": wider.get(to, to)} if (to := site.attribute("to")) else {}
    results = zip(site.again(*operands, **changes), map(site.element, node.output))
    return [site.cast(result, element) if element in wider else result for result, element in results]
