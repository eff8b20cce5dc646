"""Constant tensors of integers, as NumPy arrays."""

import numpy as np

from .bindings import attribute, defining_op, ir_of
from .builder import Builder
from .handles import Value
from .traits import traits_of

_CONTENTS = {"arith.constant": "value", "tosa.const": "values"}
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


def constant_tensor(b: Builder, array: np.ndarray) -> Value:
    contents = b.ir.DenseElementsAttr.get(np.ascontiguousarray(array), shape=list(array.shape))
    return b.value("arith.constant", [], contents.type, value=contents)
