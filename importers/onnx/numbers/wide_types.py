"""Has each node compute in a type that torch-mlir is right about.

The converter takes unsigned integers for signed ones, and rounds a narrow float after each step of an op. So a
`MaxPool` of `uint8` runs on `int32`, and a `LogSoftmax` of `float16` on `float`, between casts that fuse with their
neighbours.
"""

from collections.abc import Container

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ..rewriting import Refusal, Site
from .unsigned import SIGNED, is_float, of_uint64, to_uint64

_FLOATS: dict[int, int] = dict.fromkeys((TensorProto.FLOAT16, TensorProto.BFLOAT16), TensorProto.FLOAT)
_INTEGERS: dict[int, int] = dict.fromkeys((TensorProto.UINT8, TensorProto.INT8, TensorProto.UINT16), TensorProto.INT32)
_INTEGERS[TensorProto.UINT32] = TensorProto.INT64
UNSIGNED = (TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64)
_MOVERS = """
BitCast Concat Constant ConstantOfShape DepthToSpace Dropout Expand EyeLike Flatten Gather GatherElements GatherND
Identity If Loop Reshape ReverseSequence Scan Shape Size Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze
Where
""".split()
"""Those that only move bits, or hold a graph."""
_QUANTIZED = "ConvInteger DequantizeLinear MatMulInteger QLinearConv QuantizeLinear".split()
_RIGHT_ON_FLOATS = "Cast CastLike Conv ConvTranspose Gemm MatMul Pad".split()
"""Those that round once at most. The sums of products are widened later, so that their weights stay narrow."""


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


def _moves_constant_bytes(site: Site) -> bool:
    """The converter's folders make a constant of unsigned bytes a signed one, and then refuse it."""
    (source,) = site.inputs(1)
    are_bytes = site.element(source) == site.element(site.node.output[0]) == TensorProto.UINT8
    return are_bytes and site.constant(source) is not None


def cast_returned_bytes(site: Site, returned: Container[str]) -> str | None:
    """Likewise for such a constant that a graph returns. None of them folds `Abs`."""
    if site.node.op_type != "Constant" or site.node.output[0] not in returned:
        return None
    tensor = site.node.attribute[0].t
    if tensor.data_type != TensorProto.UINT8:
        return None
    return site.cast(site("Abs", numpy_helper.to_array(tensor).astype(np.int32)), TensorProto.UINT8)


def compute_in_wide_types(site: Site) -> str | list[str] | None:
    node = site.node
    elements, first = [*map(site.element, node.input)], site.element(node.output[0])
    if node.op_type in _QUANTIZED and not SIGNED.keys().isdisjoint([*elements, first]):
        raise Refusal("its integers are unsigned, and wider than 8 bits")
    if (node.op_type in _MOVERS and not _moves_constant_bytes(site)) or node.op_type in _QUANTIZED:
        return None
    if node.op_type in ("Cast", "CastLike") and first == TensorProto.UINT64 and is_float(elements[0]):
        return to_uint64(site, node.input[0])
    if TensorProto.UINT64 in elements and (elements[0] == TensorProto.UINT64 or node.op_type != "CastLike"):
        return of_uint64(site)
    wider = _INTEGERS | ({} if node.op_type in _RIGHT_ON_FLOATS else _FLOATS)
    if wider.keys().isdisjoint([*elements, site.attribute("to")]):
        return None
    operands = [widened(site, value) if element in wider else value for value, element in zip(node.input, elements)]
    changes = {"to": wider.get(to, to)} if (to := site.attribute("to")) else {}
    results = [*zip(site.again(*operands, **changes), map(site.element, node.output))]
    for (result, element), old in zip(results, node.output):
        if not site.element(result):  # The standard does not have the op for the wider type.
            site.scope.facts.declare(result, wider.get(element, element), site.scope.facts.shape(old))
    return [site.cast(result, element) if element in wider else result for result, element in results]
