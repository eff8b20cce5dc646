"""Sizes of element types, and strided layouts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from .bindings import Type, ir_of


class Layout(NamedTuple):
    """Where the elements of a view lie in its buffer, counted in elements."""

    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def dense(cls, sizes: Sequence[int]) -> Layout:
        return cls(0, tuple(sizes), tuple(math.prod(sizes[d + 1 :]) for d in range(len(sizes))))

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod(self.sizes)

    @property
    def end(self) -> int:
        """One past the last element."""
        return self.offset + 1 + sum((size - 1) * stride for size, stride in zip(self.sizes, self.strides))

    def axes(self) -> list[tuple[int, int]]:
        """(stride, size) of the dimensions that are longer than one, minor first."""
        return sorted((stride, size) for size, stride in zip(self.sizes, self.strides) if size != 1)

    def is_injective(self) -> bool:
        reach = 1
        for stride, size in self.axes():
            if stride < reach:
                return False
            reach += (size - 1) * stride
        return True

    def meets(self, other: Layout) -> bool:
        """False only if the two views of one buffer share no element."""
        if self.end <= other.offset or other.end <= self.offset:
            return False
        for period in {stride for stride, _ in self.axes() + other.axes() if stride > 1}:
            (a, b), (c, d) = (
                (view.offset % period, view.offset % period + sum((n - 1) * (s % period) for s, n in view.axes()))
                for view in (self, other)
            )
            if max(b, d) < period and (b < c or d < a):
                return False
        return True

    def moved(self, source: Layout, target: Layout) -> Layout | None:
        """This view after each element of `source`, which covers the buffer, has gone to its place in `target`.

        None if strides cannot express it.
        """
        axes: list[tuple[int, int, int]] = []
        for old, size, new in sorted(
            axis for axis in zip(source.strides, source.sizes, target.strides) if axis[1] != 1
        ):
            if axes and new == axes[-1][1] * axes[-1][2]:
                axes[-1] = (axes[-1][0], axes[-1][1] * size, axes[-1][2])
            else:
                axes.append((old, size, new))

        def image(distance: int) -> int:
            return sum(distance // old % size * new for old, size, new in axes)

        for old, size, _ in axes:
            if self.offset // old % size + sum((n - 1) * (s // old % size) for s, n in self.axes()) >= size:
                return None
        strides = [image(stride) if size != 1 else 0 for size, stride in zip(self.sizes, self.strides)]
        for d in reversed(range(len(strides))):  # Any stride will do for a size of one; this one keeps dense dense.
            if self.sizes[d] == 1:
                strides[d] = strides[d + 1] * self.sizes[d + 1] if d + 1 < len(strides) else 1
        return (
            Layout(target.offset + image(self.offset), self.sizes, tuple(strides)) if self.end <= source.count else None
        )

    def covers(self, count: int) -> bool:
        """Whether the view holds each element of a buffer of `count` elements exactly once."""
        return self.offset == 0 and self.count == count == self.end and self.is_injective()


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


def strides_of(type_: Type) -> tuple[int | None, list[int | None]] | None:
    """The offset and strides of a memref type, None standing for dynamic. None if it is not strided."""
    ir = ir_of(type_)
    if not isinstance(type_, ir.MemRefType):
        return None
    if isinstance(type_.layout, ir.StridedLayoutAttr):
        offset, strides = type_.layout.offset, type_.layout.strides
    elif is_identity(type_):
        strides, offset = type_.get_strides_and_offset()
    else:
        return None
    dynamic = ir.ShapedType.get_dynamic_stride_or_offset()
    return None if offset == dynamic else offset, [None if stride == dynamic else stride for stride in strides]


def static_layout(type_: Type) -> Layout | None:
    """The layout of a memref type, if it is wholly static, not empty, and runs forwards."""
    found = strides_of(type_)
    if found is None or found[0] is None or any(size <= 0 for size in type_.shape):
        return None
    strides = tuple(stride for stride in found[1] if stride is not None and stride >= 0)
    return Layout(found[0], tuple(type_.shape), strides) if len(strides) == type_.rank else None


def _power_of_two_bytes(bits: int) -> int:
    return 1 << max(0, (bits - 1).bit_length() - 3)


def element_bytes(type_: Type, pointer_width: int = 64) -> int | None:
    """Bytes from one element to the next in memory, as LLVM lays them out. An `i1` takes one."""
    ir = ir_of(type_)
    if isinstance(type_, ir.IndexType):
        return pointer_width // 8
    if isinstance(type_, ir.IntegerType | ir.FloatType):
        return _power_of_two_bytes(type_.width)
    if str(type_) in ("f80", "f128"):  # The bindings give these no class.
        return 16
    if isinstance(type_, ir.MemRefType):
        return (3 + 2 * type_.rank) * pointer_width // 8
    is_vector = isinstance(type_, ir.VectorType) and not type_.scalable
    if not (is_vector or isinstance(type_, ir.ComplexType)):
        return None
    inner = element_bytes(type_.element_type, pointer_width)
    if inner is None:
        return None
    *rows, lanes = (type_.shape or [1]) if is_vector else [2]
    return math.prod(rows) * _power_of_two_bytes(8 * inner * lanes)


def element_alignment(type_: Type, pointer_width: int = 64) -> int:
    """The alignment that an access to one element may rely on."""
    ir = ir_of(type_)
    if isinstance(type_, ir.ComplexType):
        return element_alignment(type_.element_type, pointer_width)
    size = pointer_width // 8 if isinstance(type_, ir.MemRefType) else element_bytes(type_, pointer_width) or 1
    return size & -size


def static_bytes(type_: Type, pointer_width: int = 64) -> int | None:
    """Bytes of a dense tensor or memref of static shape."""
    element = element_bytes(type_.element_type, pointer_width)
    return None if element is None or not type_.has_static_shape else element * math.prod(type_.shape)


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


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
