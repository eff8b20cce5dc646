"""Constant tensors. In a context that *names* its weights, a large one is a `dense_resource` without data.

    %w = arith.constant dense_resource<w_fc> : tensor<4096x4096xf32>

The context's table says where the bytes of `w_fc` lie. Whatever forgets to ask it finds no data, and not wrong data.
In any other context, such as that of `bufplan-opt` or of a user's own flow, the IR holds all of its bytes.
"""

import binascii
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..base.errors import BufplanError, Location
from ..base.sources import InMemory, Source
from ..base.weights import LEAST_ELEMENTS, Weight
from .bindings import attribute, defining_op, ir_of
from .builder import Builder
from .handles import Attribute, Context, Type, Value
from .traits import traits_of
from .types import element_bytes

WeightTable = dict[str, Weight | Source]
"""By the key of a resource. A source is one whose type only the IR knows."""

_TABLE = "bufplan_weights"
_CONTENTS = {"arith.constant": "value", "tosa.const": "values"}
_RESOURCE = re.compile(r"dense_resource<(.*?)> : ")
_HEX, _ALIGNMENT_DIGITS = b'"0x', 8
_MOST_DECIMAL = 100  # Elements. A longer list is printed as hex digits.
_INTEGERS = {f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)} | {"index": "int64"}
_IN_NUMPY = (*_INTEGERS, "i1", "f16", "f32", "f64")


def name_weights(context: Context) -> None:
    setattr(context, _TABLE, {})


def table_of(context: Context) -> WeightTable | None:
    """None unless it names its weights."""
    return getattr(context, _TABLE, None)


def _key_of(contents: Attribute) -> str | None:
    """None unless it is a `dense_resource`, to which the bindings give no class of its own."""
    ir = ir_of(contents)
    match = type(contents) in (ir.Attribute, ir.DenseResourceElementsAttr) and _RESOURCE.match(str(contents))
    return match[1].strip('"') if match else None


def is_resource(contents: Attribute) -> bool:
    return _key_of(contents) is not None


def has_bytes(contents: Attribute) -> bool:
    """Whether `weight_in` can give them. A splat takes no room as it is."""
    if not isinstance(contents, ir_of(contents).DenseElementsAttr):
        return is_resource(contents)
    element = str(contents.type.element_type)
    return not contents.is_splat and (element in _IN_NUMPY or (element == "bf16" and len(contents) > _MOST_DECIMAL))


def is_weight(contents: Attribute | None) -> bool:
    return contents is not None and has_bytes(contents) and math.prod(contents.type.shape) >= LEAST_ELEMENTS


def _printed_bytes(contents: Attribute, place: Location, skipped: int = 0) -> Source:
    """The bindings have no other way to the bytes of a resource, or of a list in a type that NumPy lacks."""
    holder = ir_of(contents).Module.create(place)
    holder.operation.attributes["bufplan.data"] = contents
    text = holder.operation.get_asm(binary=True)
    if (start := text.rfind(_HEX)) < 0:
        raise BufplanError("the data of this dense resource is missing", place)
    digits = memoryview(text)[start + len(_HEX) + skipped : text.rindex(b'"')]
    return InMemory(np.frombuffer(binascii.unhexlify(digits), np.uint8))


def weight_in(contents: Attribute, place: Location) -> Weight:
    """Of what `has_bytes`. An `index` has 64 bits here, on any target."""
    type_, key = contents.type, _key_of(contents)
    width = element_bytes(type_.element_type) or 1
    if key is None and str(type_.element_type) in _IN_NUMPY:
        return Weight.of(np.array(contents))
    found = (table_of(contents.context) or {}).get(key or "")
    found = found or _printed_bytes(contents, place, _ALIGNMENT_DIGITS if key else 0)
    if found.size != (size := width * math.prod(type_.shape)):
        raise BufplanError(f"this dense resource has {found.size:,} bytes, and {type_} has {size:,}", place)
    return found.reshaped(type_.shape) if isinstance(found, Weight) else Weight.dense(found, width, type_.shape)


def weight_of(value: Value) -> Weight | None:
    """Of a constant of integers or a large one, and of a reshape or a transpose of such."""
    op = defining_op(value)
    if op is None or not hasattr(value.type, "has_static_shape") or not value.type.has_static_shape:
        return None
    if op.name in _CONTENTS:
        contents, dtype = attribute(op, _CONTENTS[op.name]), _INTEGERS.get(str(value.type.element_type))
        if contents is not None and is_weight(contents):
            return weight_in(contents, op.location)
        if contents is None or dtype is None or not isinstance(contents, ir_of(op).DenseIntElementsAttr):
            return None
        if contents.is_splat:
            element = np.array(contents.get_splat_value().value).astype(dtype)
            return Weight.repeating(element.tobytes(), value.type.shape)
        return Weight.of(np.array(contents))
    is_view = traits_of(op.name).reshapes or op.name in ("tosa.reshape", "tosa.transpose")
    if not is_view or (source := weight_of(op.operands[0])) is None:
        return None
    order = attribute(op, "perms")
    return source.reshaped(value.type.shape) if order is None else source.transposed(list(order))


class Integers(NamedTuple):
    """A constant tensor of them."""

    weight: Weight
    dtype: str

    def pieces(self) -> Iterator[np.ndarray]:
        return self.weight.pieces(self.dtype)


def integers_of(value: Value) -> Integers | None:
    dtype = _INTEGERS.get(str(getattr(value.type, "element_type", None)))
    weight = weight_of(value) if dtype else None
    return Integers(weight, dtype) if weight and dtype else None


def array_of(value: Value) -> np.ndarray | None:
    """For integers that are few, such as a shape or a bias."""
    found = integers_of(value)
    return None if found is None else found.weight.array(found.dtype)


def numbers_of(value: Value) -> np.ndarray | None:
    """All of a constant whose elements NumPy has, be they floats or integers."""
    op, element = defining_op(value), str(value.type.element_type)
    if element not in ("f16", "f32", "f64"):
        return array_of(value)
    contents = attribute(op, _CONTENTS[op.name]) if op is not None and op.name in _CONTENTS else None
    weight = (
        weight_in(contents, op.location) if op and contents is not None and has_bytes(contents) else weight_of(value)
    )
    return None if weight is None else weight.array(f"f{weight.width}")


def any_weight_of(value: Value) -> Weight | None:
    """Also of a small constant of floats."""
    return weight_of(value) or (None if (numbers := numbers_of(value)) is None else Weight.of(numbers))


def _only_element(weight: Weight) -> np.ndarray | None:
    """If all are equal, as in a buffer of zeros. It seldom reads more than one piece."""
    first = None
    for piece in weight.pieces(f"u{weight.width}"):
        first = piece[:1].copy() if first is None else first
        if (piece != first).any():
            return None
    return first


def weight_contents(weight: Weight, type_: Type, name: str) -> Attribute:
    """Booleans stay a list of bits: equal lists are one, as the masks of a model's layers are."""
    ir, table, key = ir_of(type_), table_of(type_.context), "w_" + re.sub(r"[^\w.]", "_", name, flags=re.ASCII)
    shape, element = list(type_.shape), type_.element_type
    if str(element) == "i1":
        contents = ir.DenseElementsAttr.get(weight.array(bool), shape=shape)
    elif isinstance(element, ir.IntegerType) and (only := _only_element(weight)) is not None:
        contents = ir.DenseElementsAttr.get(only, type=element, shape=shape)
    elif weight.count >= LEAST_ELEMENTS and table is not None:
        contents = ir.Attribute.parse(f"dense_resource<{key}> : {type_}")
        table[str(_key_of(contents))] = weight
    else:
        data = np.concatenate([np.empty(0, np.uint8), *weight.pieces()])
        if weight.count >= LEAST_ELEMENTS and isinstance(element, ir.FloatType):
            contents = ir.DenseResourceElementsAttr.get_from_buffer(data, key, type_, alignment=weight.width)
        else:
            contents = ir.DenseElementsAttr.get(data.view(f"u{min(weight.width, 8)}"), type=element, shape=shape)
    return contents


def weight_constant(b: Builder, weight: Weight, type_: Type, name: str) -> Value:
    return b.value("arith.constant", [], type_, value=weight_contents(weight, type_, name))


def constant_tensor(b: Builder, array: np.ndarray) -> Value:
    contents = b.ir.DenseElementsAttr.get(np.ascontiguousarray(array), shape=list(array.shape))
    return b.value("arith.constant", [], contents.type, value=contents)
