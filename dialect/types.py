"""Kinds of type, and their sizes."""

import math
from collections.abc import Iterable

from ..base.layout import Layout
from ..base.polynomial import TYPICAL_SIZE, Size, symbol
from ..base.units import Bytes
from .bindings import ir_of
from .handles import Type


def is_memref(type_: Type) -> bool:
    ir = ir_of(type_)
    return isinstance(type_, ir.MemRefType | ir.UnrankedMemRefType)


def is_tensor(type_: Type) -> bool:
    ir = ir_of(type_)
    return isinstance(type_, ir.RankedTensorType | ir.UnrankedTensorType)


def shape_of(type_: Type) -> tuple[int, ...] | None:
    """The shape of a memref or tensor; None if it is unranked. Anything else is a scalar."""
    if not (is_memref(type_) or is_tensor(type_)):
        return ()
    return tuple(type_.shape) if type_.has_rank else None


def element_of(type_: Type) -> Type:
    """Of a vector. A scalar is its own."""
    return type_.element_type if isinstance(type_, ir_of(type_).VectorType) else type_


def with_element(type_: Type, element: Type) -> Type:
    """A vector or a scalar like `type_`, of another element type."""
    vector = ir_of(type_).VectorType
    return vector.get(type_.shape, element, scalable=type_.scalable_dims) if isinstance(type_, vector) else element


def is_identity(type_: Type) -> bool:
    """Whether a ranked memref type has the default layout."""
    ir = ir_of(type_)
    return isinstance(type_.layout, ir.AffineMapAttr) and type_.layout.value == ir.AffineMap.get_identity(type_.rank)


def _power_of_two_bytes(bits: int) -> Bytes:
    return Bytes(1 << max(0, (bits - 1).bit_length() - 3))


def element_bytes(type_: Type, pointer_width: int = 64) -> Bytes | None:
    """Bytes from one element to the next in memory, as LLVM lays them out. An `i1` takes one."""
    ir = ir_of(type_)
    if isinstance(type_, ir.IndexType):
        return Bytes(pointer_width // 8)
    if isinstance(type_, ir.IntegerType | ir.FloatType):
        return _power_of_two_bytes(type_.width)
    if str(type_) in ("f80", "f128"):  # The bindings give these no class.
        return Bytes(16)
    if isinstance(type_, ir.MemRefType):
        return Bytes((3 + 2 * type_.rank) * pointer_width // 8)
    is_vector = isinstance(type_, ir.VectorType) and not type_.scalable
    if not (is_vector or isinstance(type_, ir.ComplexType)):
        return None
    inner = element_bytes(type_.element_type, pointer_width)
    if inner is None:
        return None
    *rows, lanes = (type_.shape or [1]) if is_vector else [2]
    return Bytes(math.prod(rows) * _power_of_two_bytes(8 * inner * lanes))


def element_alignment(type_: Type, pointer_width: int = 64) -> int:
    """The alignment that an access to one element may rely on."""
    ir = ir_of(type_)
    if isinstance(type_, ir.ComplexType):
        return element_alignment(type_.element_type, pointer_width)
    size = pointer_width // 8 if isinstance(type_, ir.MemRefType) else element_bytes(type_, pointer_width) or 1
    return size & -size


def static_bytes(type_: Type, pointer_width: int = 64) -> Bytes | None:
    """Bytes of a dense tensor or memref of static shape."""
    element = element_bytes(type_.element_type, pointer_width)
    return None if element is None or not type_.has_static_shape else Bytes(element * math.prod(type_.shape))


def typical_count(shape: Iterable[int]) -> int:
    return math.prod(size if size >= 0 else TYPICAL_SIZE for size in shape)


def space_name(type_: Type) -> str:
    """A memref's memory space as text: "0" for the default, "1" for `1` and for `1 : i32`."""
    space = type_.memory_space
    if space is None:
        return "0"
    name = getattr(space, "value", space)
    return str(space if isinstance(name, str) and name.isdigit() else name)  # The string "1" is not the number.


def byte_buffer_type(like: Type, size: int | None) -> Type:
    """`memref<size x i8>` in the memory space of `like`. None makes it dynamic."""
    ir = ir_of(like)
    shape = [ir.ShapedType.get_dynamic_size() if size is None else size]
    return ir.MemRefType.get(shape, ir.IntegerType.get_signless(8), memory_space=like.memory_space)


def in_space_of(like: Type, type_: Type) -> Type:
    """A memref type of identity layout, in the memory space of `like`."""
    return ir_of(like).MemRefType.get(type_.shape, type_.element_type, memory_space=like.memory_space)


def layout_of(type_: Type) -> Layout[Size] | None:
    """Of a memref type, if it is strided. Each dynamic number is a symbol, which says nothing of any other type's."""
    ir = ir_of(type_)
    if not isinstance(type_, ir.MemRefType):
        return None
    sizes = tuple(n if n >= 0 else symbol(f"size{d}", least=0) for d, n in enumerate(type_.shape))
    if not isinstance(type_.layout, ir.StridedLayoutAttr):
        return Layout.dense(sizes) if is_identity(type_) else None
    dynamic, numbers = ir.ShapedType.get_dynamic_stride_or_offset(), (type_.layout.offset, *type_.layout.strides)
    offset, *strides = (symbol(f"step{i}") if n == dynamic else n for i, n in enumerate(numbers))
    return Layout(offset, sizes, tuple(strides))


def static_layout(type_: Type) -> Layout[int] | None:
    return layout.static if (layout := layout_of(type_)) else None


def is_scalar(type_: Type) -> bool:
    """Whether it is a number that `arith` or `complex` computes on."""
    ir = ir_of(type_)
    is_signless = isinstance(type_, ir.IntegerType) and type_.is_signless
    return is_signless or isinstance(type_, ir.IndexType | ir.FloatType | ir.ComplexType)
