"""Unsigned integers of 16 bits or more, which torch-mlir hardly knows. It gets signed ones with the same bits.

By then, `wide_types.py` has left only nodes that do not look at the sign. No type is wider than `uint64`, so its ops
are spelled out here in `int64`.
"""

from functools import partial

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..rewriting import Refusal, Site, graphs_in, rewrite

INT64, UINT64 = TensorProto.INT64, TensorProto.UINT64
SIGNED: dict[int, int] = {TensorProto.UINT16: TensorProto.INT16, TensorProto.UINT32: TensorProto.INT32, UINT64: INT64}
_BLIND_TO_THE_SIGN = "Add Sub Mul Equal BitwiseAnd BitwiseOr BitwiseXor BitwiseNot".split()
_COMPARISONS, _ORDERING = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual"), ("Max", "Min", "Clip")
SIGN_BIT, _ZERO, _ONE = np.int64(-(1 << 63)), np.int64(0), np.int64(1)


def _in_order(site: Site, bits: str) -> str:
    """With the sign bit flipped, signed numbers compare as unsigned ones do."""
    return bits and site("Add", bits, SIGN_BIT)


def _split(site: Site, bits: str, low_bits: int) -> tuple[str, str]:
    """Its upper and lower bits as two numbers. Older versions of the standard have no bitwise ops."""
    unit = np.int64(1 << low_bits)
    low = site("Mod", bits, unit)
    high = site("Div", site("Sub", bits, low), unit)
    span = np.uint64(1 << 64 - low_bits).view(np.int64)
    return site("Where", site("Less", high, _ZERO), site("Add", high, span), high), low


def _halved(site: Site, bits: str) -> str:
    return _split(site, bits, 1)[0]


def _shifted_right(site: Site, bits: str, amount: str) -> str:
    rest = site("Max", site("Sub", amount, _ONE), _ZERO)
    shifted = site("BitShift", _halved(site, bits), rest, direction="RIGHT")
    return site("Where", site("Equal", amount, _ZERO), bits, shifted)


def _quotient(site: Site, a: str, b: str) -> str:
    """Twice that of half the dividend is short by one at most."""
    half = site("Where", site("Less", b, _ZERO), _ZERO, site("Div", _halved(site, a), b))
    near = site("Add", half, half)
    rest = site("Sub", a, site("Mul", near, b))
    return site("Where", site("Less", _in_order(site, rest), _in_order(site, b)), near, site("Add", near, _ONE))


def _as_double(site: Site, bits: str) -> str:
    high, low = (site.cast(half, TensorProto.DOUBLE) for half in _split(site, bits, 32))
    return site("Add", site("Mul", high, np.float64(1 << 32)), low)


def is_float(element: int) -> bool:
    return element in (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)


def of_uint64(site: Site) -> str | None:
    """In the place of a node that has such an operand."""
    op, result = site.node.op_type, site.element(site.node.output[0])
    if op in _BLIND_TO_THE_SIGN:
        return None
    bits = [site.cast(value, INT64) if site.element(value) == UINT64 else value for value in site.node.input]
    if op in _COMPARISONS:
        return site.again(*map(partial(_in_order, site), bits))[0]
    if op in _ORDERING:
        return site.cast(_in_order(site, site.again(*map(partial(_in_order, site), bits))[0]), result)
    if op in ("Div", "Mod"):
        quotient = _quotient(site, *bits)
        return site.cast(quotient if op == "Div" else site("Sub", bits[0], site("Mul", quotient, bits[1])), result)
    if op == "BitShift":
        return None if site.attribute("direction") == "LEFT" else site.cast(_shifted_right(site, *bits), result)
    if op in ("Cast", "CastLike"):
        return site.cast(_as_double(site, bits[0]), result) if is_float(result) else None
    if op == "Pow" and is_float(result):
        return site("Pow", bits[0], site.cast(_as_double(site, bits[1]), result))
    raise Refusal("its operands are uint64")


def to_uint64(site: Site, real: str) -> str:
    wide, half = site.cast(real, TensorProto.DOUBLE), np.float64(1 << 63)
    large = _in_order(site, site.cast(site("Sub", wide, half), INT64))
    return site.cast(site("Where", site("Less", wide, half), site.cast(wide, INT64), large), UINT64)


def _retype(tensor: TensorProto) -> None:
    if tensor.data_type in SIGNED:
        signed = numpy_helper.to_array(tensor).view(helper.tensor_dtype_to_np_dtype(SIGNED[tensor.data_type]))
        tensor.CopyFrom(numpy_helper.from_array(signed, tensor.name))


def _cast_to_int16(site: Site) -> str | None:
    """The converter knows that type only by an example."""
    is_such = site.node.op_type == "Cast" and site.attribute("to") == TensorProto.INT16
    return site("CastLike", site.node.input[0], np.int16(0)) if is_such else None


def as_signed(model: onnx.ModelProto) -> None:
    for graph in graphs_in(model.graph):
        for type_ in (value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)):
            if type_.elem_type in SIGNED:
                type_.elem_type = SIGNED[type_.elem_type]
        for tensor in graph.initializer:
            _retype(tensor)
        for attribute in (attribute for node in graph.node for attribute in node.attribute):
            if attribute.HasField("t"):
                _retype(attribute.t)
            elif attribute.name in ("to", "dtype") and attribute.i in SIGNED:
                attribute.i = SIGNED[attribute.i]
    rewrite(model, _cast_to_int16)
