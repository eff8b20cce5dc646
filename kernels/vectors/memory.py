"""Vectors to and from strided memory. No access touches a byte outside the elements that it is for."""

from collections.abc import Sequence

from ...dialect.builder import PREDICATES, Builder, Index
from ...dialect.handles import Type, Value

_DYNAMIC_INDEX, _INLINE_LIMIT = -(1 << 31), 1 << 28  # `llvm.getelementptr` keeps 29 bits of a constant index.


def advance(b: Builder, pointer: Value, count: Index, element: Type) -> Value:
    """`pointer` plus `count` elements."""
    if isinstance(count, int) and count == 0:
        return pointer
    inline = isinstance(count, int) and abs(count) < _INLINE_LIMIT
    operands = [pointer] if inline else [pointer, b.cast_index(b.materialize(count), b.integer(64))]
    indices = b.ir.DenseI32ArrayAttr.get([count if inline else _DYNAMIC_INDEX])
    return b.value("llvm.getelementptr", operands, pointer.type, rawConstantIndices=indices, elem_type=element)


def shuffle(b: Builder, left: Value, right: Value, mask: Sequence[int]) -> Value:
    type_ = b.ir.VectorType.get([len(mask)], left.type.element_type)
    return b.value("vector.shuffle", [left, right], type_, mask=list(mask))


def constant_vector(b: Builder, numbers: Sequence[int], element: Type) -> Value:
    type_ = b.ir.VectorType.get([len(numbers)], element)
    value = b.ir.DenseElementsAttr.get([b.ir.IntegerAttr.get(element, number) for number in numbers], type=type_)
    return b.value("arith.constant", [], type_, value=value)


def first_lanes(b: Builder, count: Index, lanes: int) -> Value:
    """The mask that is true in the first `count` lanes."""
    numbers = constant_vector(b, range(lanes), b.integer(32))
    limit = b.value("vector.broadcast", [b.cast_index(b.materialize(count), b.integer(32))], numbers.type)
    type_ = b.ir.VectorType.get([lanes], b.integer(1))
    return b.value("arith.cmpi", [numbers, limit], type_, predicate=PREDICATES.index("ult"))


def overlapped_halves(count: int) -> list[int]:
    """The elements of a run whose length is no power of two, as its start and its end: two runs whose length is one."""
    half = 1 << count.bit_length() - 1
    return [*range(half), *range(count - half, count)]


class VectorMemory:
    """Memory of one element type. An `i1` is stored as a byte, and a `bf16` moves as an integer.

    A `count` of elements is at least one, and may be known only at run time.
    """

    def __init__(self, b: Builder, element: Type, size: int) -> None:
        """An element starts at a multiple of `size`."""
        self.element, self._size = element, size
        self.stored = b.integer(8 * size) if str(element) in ("i1", "bf16") else element
        self._mask_alignment = b.ir.IntegerAttr.get(b.integer(32), size)
        self._conversions = ("arith.trunci", "arith.extui") if size == 1 else ("arith.bitcast", "arith.bitcast")

    def in_groups(self, b: Builder, group: int) -> "VectorMemory":
        """The same memory, with so many neighbours as one integer."""
        return VectorMemory(b, b.integer(8 * self._size * group), self._size)

    def ungrouped(self, b: Builder, groups: Value) -> Value:
        """The elements in a vector that was loaded `in_groups`."""
        lanes = groups.type.shape[0] * groups.type.element_type.width // (8 * self._size)
        return self._converted(b, b.value("vector.bitcast", [groups], b.ir.VectorType.get([lanes], self.stored)))

    def _read(self, b: Builder, pointer: Value, type_: Type) -> Value:
        return b.value("llvm.load", [pointer], type_, alignment=self._size)

    def load(self, b: Builder, pointer: Value, stride: Index, count: Index, lanes: int) -> Value:
        """`count` elements, in a vector of `lanes` whose other lanes hold anything."""
        vector = b.ir.VectorType.get
        type_, step = vector([lanes], self.stored), stride if isinstance(stride, int) else None
        if step == 0 or (isinstance(count, int) and count == 1):
            value = b.value("vector.broadcast", [self._read(b, pointer, self.stored)], type_)
        elif step == 1:
            value = self._run(b, pointer, count, lanes)
        elif step == 2 and isinstance(count, int):
            # Two runs: the second ends at the last element, and so stays inside.
            span = 2 * count - 1
            second = max(0, span - lanes)
            low = self._run(b, pointer, min(span, lanes), lanes)
            high = self._run(b, advance(b, pointer, second, self.stored), lanes, lanes) if second else low
            mask = [2 * i if 2 * i < lanes else lanes + 2 * i - second for i in range(count)]
            value = shuffle(b, low, high, mask + [-1] * (lanes - count))
        else:
            parts = [self._read(b, place, self.stored) for place in self._places(b, pointer, stride, count, lanes)]
            value = b.value("vector.from_elements", parts + parts[:1] * (lanes - len(parts)), type_)
        return self._converted(b, value)

    def _converted(self, b: Builder, stored: Value) -> Value:
        type_ = b.ir.VectorType.get(stored.type.shape, self.element)
        return stored if self.stored == self.element else b.value(self._conversions[0], [stored], type_)

    def load_halves(self, b: Builder, pointer: Value, stride: Index, count: int, lanes: int) -> Value:
        """In the order of `overlapped_halves`. That needs no mask, which is slow or missing on many cores."""
        half = len(overlapped_halves(count)) // 2
        if isinstance(stride, int) and stride == 0:
            return self.load(b, pointer, 0, count, lanes)
        last = advance(b, pointer, b.mul(stride, count - half), self.stored)
        low, high = (self.load(b, start, stride, half, half) for start in (pointer, last))
        return shuffle(b, low, high, [*range(2 * half), *[-1] * (lanes - 2 * half)])

    def store_halves(self, b: Builder, value: Value, pointer: Value, stride: Index, count: int) -> None:
        half = len(overlapped_halves(count)) // 2
        last = advance(b, pointer, b.mul(stride, count - half), self.stored)
        for start, first in ((pointer, 0), (last, half)):
            self.store(b, shuffle(b, value, value, range(first, first + half)), start, stride, half)

    def _places(self, b: Builder, pointer: Value, stride: Index, count: Index, lanes: int) -> list[Value]:
        """One for each element. Where the run tells how many there are, the spare lanes repeat the last."""
        numbers: list[Index] = [*range(count if isinstance(count, int) else lanes)]
        if not isinstance(count, int):
            numbers = [b.binary("minui", number, b.add(count, -1)) for number in numbers]
        return [advance(b, pointer, b.mul(stride, number), self.stored) for number in numbers]

    def _run(self, b: Builder, pointer: Value, count: Index, lanes: int) -> Value:
        type_ = b.ir.VectorType.get([lanes], self.stored)
        if isinstance(count, int) and count == lanes:
            return self._read(b, pointer, type_)
        operands = [pointer, first_lanes(b, count, lanes), b.constant(0, type_)]
        return b.value("llvm.intr.masked.load", operands, type_, alignment=self._mask_alignment)

    def store(self, b: Builder, value: Value, pointer: Value, stride: Index, count: Index) -> None:
        """The first `count` lanes."""
        lanes = value.type.shape[0]
        if self.stored != self.element:
            value = b.value(self._conversions[1], [value], b.ir.VectorType.get([lanes], self.stored))
        if not (isinstance(stride, int) and stride == 1):
            # The last lane goes first, so that the last element is written after the spare lanes that repeat it.
            for i, place in reversed([*enumerate(self._places(b, pointer, stride, count, lanes))]):
                lane = b.value("vector.extract", [value], self.stored, static_position=[i])
                b.op("llvm.store", [lane, place], attributes={"alignment": self._size})
        elif isinstance(count, int):
            run = shuffle(b, value, value, range(count)) if count < lanes else value
            b.op("llvm.store", [run, pointer], attributes={"alignment": self._size})
        else:
            operands = [value, pointer, first_lanes(b, count, lanes)]
            b.op("llvm.intr.masked.store", operands, attributes={"alignment": self._mask_alignment})
