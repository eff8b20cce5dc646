"""Sorts, and the first few of an order. A heap of indices in the result itself does both, with no other memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...dialect.builder import Builder, Index
from ...dialect.handles import Value
from .tensors import as_index, changed_if, clamped, element, generate, insert, nest, repeat, setting, sizes_of

Precedes = Callable[[Builder, list[Index], list[Index]], Value]
"""Whether the element at the first place comes strictly before that at the second."""


@dataclass(frozen=True)
class _Heap:
    """Of one line of the keys. Its root is the last in order of those that it keeps."""

    outer: list[Value]
    axis: int
    length: Index
    count: Index
    precedes: Precedes

    def _at(self, b: Builder, index: Index, size: Index) -> list[Index]:
        return [*self.outer[: self.axis], clamped(b, index, size), *self.outer[self.axis :]]

    def get(self, b: Builder, heap: Value, slot: Index) -> Value:
        return b.cast_index(element(b, heap, self._at(b, slot, self.count)), b.index)

    def put(self, b: Builder, heap: Value, slot: Index, index: Value) -> Value:
        return insert(b, b.cast_index(index, heap.type.element_type), heap, self._at(b, slot, self.count))

    def is_before(self, b: Builder, i: Value, j: Value) -> Value:
        """Equal keys keep their order: the later of two comes first only if its key does."""
        early, late = (self._at(b, b.binary(name, i, j), self.length) for name in ("minsi", "maxsi"))
        return b.binary("xori", self.precedes(b, late, early), b.compare("slt", i, j))

    def sink(self, b: Builder, heap: Value, hole: Index, size: Index, index: Value) -> Value:
        """Puts an index into a hole, or below it. Ends with the hole at `size`."""

        def descend(b: Builder, carried: list[Value]) -> list[Value]:
            heap, hole = carried
            left = b.materialize(b.add(b.mul(hole, 2), 1))
            right = b.binary("minsi", b.add(left, 1), b.add(size, -1))
            child = b.select(self.is_before(b, self.get(b, heap, left), self.get(b, heap, right)), right, left)
            rising = self.get(b, heap, child)
            goes_on = b.binary("andi", b.compare("slt", left, size), self.is_before(b, index, rising))
            return [self.put(b, heap, hole, b.select(goes_on, rising, index)), b.select(goes_on, child, size)]

        return repeat(b, [heap, b.materialize(hole)], lambda b, now: [b.compare("slt", now[1], size)], descend)[0]

    def fill(self, b: Builder, heap: Value) -> Value:
        def build(b: Builder, done: Value, heaps: list[Value]) -> list[Value]:
            slot = b.binary("subi", b.add(self.count, -1), done)
            return [self.sink(b, heaps[0], slot, self.count, slot)]

        def offer(b: Builder, index: Value, heaps: list[Value]) -> list[Value]:
            is_kept = self.is_before(b, index, self.get(b, heaps[0], 0))
            return changed_if(b, is_kept, heaps, lambda b, heaps: [self.sink(b, heaps[0], 0, self.count, index)])

        def unwind(b: Builder, done: Value, heaps: list[Value]) -> list[Value]:
            last = b.binary("subi", self.count, done)
            root, moved = self.get(b, heaps[0], 0), self.get(b, heaps[0], last)
            return [self.sink(b, self.put(b, heaps[0], last, root), 0, last, moved)]

        offered = b.select(b.compare("sgt", self.count, 0), self.length, 0)
        heaps = b.loop(self.count, offered, 1, offer, b.loop(0, self.count, 1, build, [heap]))
        return b.loop(1, self.count, 1, unwind, heaps)[0]


def first_in_order(b: Builder, sizes: Sequence[Index], axis: int, count: Index, precedes: Precedes) -> Value:
    """Along an axis, the indices of the first `count` elements."""
    order = b.empty([*sizes[:axis], count, *sizes[axis + 1 :]], b.integer(64))
    if 0 in order.type.shape:
        return order

    def line(b: Builder, outer: list[Value], orders: list[Value]) -> list[Value]:
        return [_Heap(outer, axis, sizes[axis], count, precedes).fill(b, orders[0])]

    return nest(b, [*sizes[:axis], *sizes[axis + 1 :]], [order], line)[0]


def taken(b: Builder, tensor: Value, axis: int, order: Value) -> Value:
    length = b.dim(tensor, axis)

    def take(b: Builder, at: list[Value]) -> Value:
        index = clamped(b, b.cast_index(element(b, order, at), b.index), length)
        return element(b, tensor, [*at[:axis], index, *at[axis + 1 :]])

    return generate(b, sizes_of(b, order), tensor.type.element_type, take)


def _is_less(b: Builder, x: Value, y: Value) -> Value:
    """A NaN is above all numbers."""
    if not isinstance(x.type, b.ir.FloatType):
        return b.compare("slt", x, y)
    return b.binary("andi", b.compare_floats("ult", x, y), b.compare_floats("ord", x, x))


def top(b: Builder, keys: Value, wanted: Value, axis: Value, descends: Value) -> list[Value]:
    """The first so many of the sorted keys, and their indices."""
    count, sizes = as_index(b, wanted), sizes_of(b, keys)
    b.check(b.compare("ule", count, sizes[setting(axis)]), "k is negative, or more than there are elements")

    def precedes(b: Builder, first: list[Index], second: list[Index]) -> Value:
        x, y = element(b, keys, first), element(b, keys, second)
        return _is_less(b, y, x) if setting(descends) else _is_less(b, x, y)

    order = first_in_order(b, sizes, setting(axis), count, precedes)
    return [taken(b, keys, setting(axis), order), order]
