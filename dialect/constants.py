"""Constant tensors as NumPy arrays."""

import binascii
import re
from weakref import WeakValueDictionary

import numpy as np

from ..base.errors import BufplanError, Location
from .bindings import attribute, defining_op, ir_of
from .builder import Builder
from .handles import Attribute, Type, Value
from .traits import traits_of

_CONTENTS = {"arith.constant": "value", "tosa.const": "values"}
_SHARED: WeakValueDictionary[tuple[int, str], np.ndarray] = WeakValueDictionary()
"""The bytes of the resources that we made, by the address and the text of each. Only the resource keeps them alive."""
_LEAST_SHARED = 1024  # Elements. A smaller constant is a list, which passes can read and fold.
_BLOB, _ALIGNMENT_DIGITS = b': "0x', 8
_DTYPES = {f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)} | {"index": "int64"}


def array_of(value: Value) -> np.ndarray | None:
    """None unless it is a constant that is written out, or a reshape or a transpose of one."""
    op, dtype = defining_op(value), _DTYPES.get(str(getattr(value.type, "element_type", None)))
    if op is None or dtype is None or not value.type.has_static_shape:
        return None
    if op.name in _CONTENTS:
        contents = attribute(op, _CONTENTS[op.name])
        if contents is None or not isinstance(contents, ir_of(op).DenseIntElementsAttr):
            return None
        elements = contents.get_splat_value().value if contents.is_splat else np.array(contents)
        return np.broadcast_to(np.asarray(elements).astype(dtype), value.type.shape)
    is_view = traits_of(op.name).reshapes or op.name in ("tosa.reshape", "tosa.transpose")
    if not is_view or (source := array_of(op.operands[0])) is None:
        return None
    order = attribute(op, "perms")
    return source.reshape(value.type.shape) if order is None else source.transpose(list(order))


def resource_bytes(contents: Attribute, place: Location) -> bytes | memoryview | None:
    """None unless it is a `dense_resource`, to which the bindings give no class of its own."""
    ir = ir_of(contents)
    if type(contents) not in (ir.Attribute, ir.DenseResourceElementsAttr) or not str(contents).startswith(
        "dense_resource<"
    ):
        return None
    if (shared := _SHARED.get((hash(contents), str(contents)))) is not None:
        return shared.data
    holder = ir.Module.create()  # Printing is the only way to the bytes of any other.
    holder.operation.attributes["bufplan.data"] = contents
    text = holder.operation.get_asm(binary=True)
    if (start := text.find(_BLOB)) < 0:
        raise BufplanError("the data of this dense resource is missing", place)
    start += len(_BLOB) + _ALIGNMENT_DIGITS
    return binascii.unhexlify(memoryview(text)[start : text.index(b'"', start)])


def floats_of(value: Value) -> np.ndarray | None:
    """Of a constant of f32, or a reshape of one. None for a splat, which takes no room as it is."""
    op = defining_op(value)
    if op is None or not value.type.has_static_shape:
        return None
    if op.name != "arith.constant":
        source = floats_of(op.operands[0]) if traits_of(op.name).reshapes else None
        return None if source is None else source.reshape(value.type.shape)
    contents = op.attributes["value"]
    if (data := resource_bytes(contents, op.location)) is not None:
        return np.frombuffer(data, "<f4").reshape(value.type.shape)
    is_listed = isinstance(contents, ir_of(op).DenseElementsAttr) and not contents.is_splat
    return np.asarray(contents) if is_listed else None


def shared_constant(b: Builder, array: np.ndarray, type_: Type, name: str) -> Value:
    """One of many floats uses the array's own memory, if that is dense. So the array must not change meanwhile."""
    dense = np.require(array, requirements=["C", "A"])
    if dense.dtype == bool:
        contents = b.ir.DenseElementsAttr.get(dense, shape=list(type_.shape))
    elif dense.size < _LEAST_SHARED or not isinstance(type_.element_type, b.ir.FloatType):
        bits = dense.reshape(-1).view(f"u{min(dense.itemsize, 8)}")
        contents = b.ir.DenseElementsAttr.get(bits, type=type_.element_type, shape=list(type_.shape))
    else:
        data, key = dense.reshape(-1).view(np.uint8), "w_" + re.sub(r"[^\w.]", "_", name, flags=re.ASCII)
        contents = b.ir.DenseResourceElementsAttr.get_from_buffer(data, key, type_, alignment=dense.itemsize)
        _SHARED[hash(contents), str(contents)] = data
    return b.value("arith.constant", [], type_, value=contents)


def constant_tensor(b: Builder, array: np.ndarray) -> Value:
    contents = b.ir.DenseElementsAttr.get(np.ascontiguousarray(array), shape=list(array.shape))
    return b.value("arith.constant", [], contents.type, value=contents)
