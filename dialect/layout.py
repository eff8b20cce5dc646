"""Strided storage, with sizes that are static or symbolic. What cannot be shown of a symbol is taken to be false."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Generic, TypeVar, cast

from .bindings import ir_of
from .handles import Type
from .types import TYPICAL_SIZE, is_identity

_Term = tuple[tuple[str, ...], int]
"""Sorted symbols, and the coefficient of their product."""


@dataclass(frozen=True)
class Polynomial:
    """A number that only the run tells. Arithmetic gives an int again where the symbols cancel."""

    terms: frozenset[_Term]

    def __add__(self, other: Size) -> Size:
        return _sum([*self.terms, *_terms(other)]) if other else self

    def __mul__(self, other: Size) -> Size:
        products = ((tuple(sorted(a + b)), x * y) for a, x in self.terms for b, y in _terms(other))
        return 0 if other == 0 else self if other == 1 else _sum(products)

    def __sub__(self, other: Size) -> Size:
        return self + other * -1

    __radd__, __rmul__ = __add__, __mul__


Size = int | Polynomial
_N = TypeVar("_N", bound=Size, covariant=True)


def symbol(name: str) -> Polynomial:
    return Polynomial(frozenset([((name,), 1)]))


def _terms(size: Size) -> Iterable[_Term]:
    return [((), size)] if isinstance(size, int) else size.terms


def _sum(terms: Iterable[_Term]) -> Size:
    total: dict[tuple[str, ...], int] = defaultdict(int)
    for symbols, coefficient in terms:
        total[symbols] += coefficient
    kept = frozenset(term for term in total.items() if term[1])
    return Polynomial(kept) if any(symbols for symbols, _ in kept) else total[()]


def constant(size: Size) -> int | None:
    return size if isinstance(size, int) else None


def typical(size: Size) -> int:
    return size if isinstance(size, int) else sum(c * TYPICAL_SIZE ** len(symbols) for symbols, c in size.terms)


def at_most(a: Size, b: Size) -> bool:
    return a == b or (isinstance(margin := b + a * -1, int) and margin >= 0)


@dataclass(frozen=True)
class Layout(Generic[_N]):
    """Where the elements of a view lie in its buffer, counted in elements."""

    offset: _N
    sizes: tuple[_N, ...]
    strides: tuple[_N, ...]

    @staticmethod
    @lru_cache
    def dense(sizes: tuple[Size, ...], offset: Size = 0) -> Layout[Size]:
        return Layout(offset, sizes, tuple(math.prod(sizes[d + 1 :]) for d in range(len(sizes))))

    @cached_property
    def static(self) -> Layout[int] | None:
        """Itself, if it has no symbols, is not empty, and runs forwards."""
        runs_forwards = all(isinstance(n, int) and n >= 0 for n in (*self.sizes, *self.strides))
        is_static = runs_forwards and isinstance(self.offset, int) and 0 not in self.sizes
        return cast("Layout[int]", self) if is_static else None

    @property
    def count(self) -> Size:
        return math.prod(self.sizes)

    @cached_property
    def end(self) -> Size:
        """One past the last element, if no stride is negative. `covers` and `meets` assume that too."""
        return self.offset + 1 + sum((size - 1) * stride for stride, size in self.axes)

    @cached_property
    def axes(self) -> list[tuple[_N, _N]]:
        """(stride, size) of the dimensions that are longer than one, minor first."""
        return sorted((axis for axis in zip(self.strides, self.sizes) if axis[1] != 1), key=lambda a: typical(a[0]))

    def is_injective(self) -> bool:
        reach: Size = 1
        for stride, size in self.axes:
            if not at_most(reach, stride):
                return False
            reach += (size - 1) * stride
        return True

    def covers(self, count: Size) -> bool:
        """Whether the view holds each element of a buffer of `count` elements exactly once."""
        return self.offset == 0 and self.count == count == self.end and self.is_injective()

    def meets(self, other: Layout[Size]) -> bool:
        """False only if the two views of one buffer share no element."""
        if at_most(self.end, other.offset) or at_most(other.end, self.offset):
            return False
        a, b = self.static, other.static
        return not (a and b and any(_interleave(a, b, period) for period, _ in a.axes + b.axes if period > 1))


def _interleave(a: Layout[int], b: Layout[int], period: int) -> bool:
    """Whether the two keep to different stretches of each period."""
    a_low, b_low = a.offset % period, b.offset % period
    a_high, b_high = (v.offset % period + sum((n - 1) * (s % period) for s, n in v.axes) for v in (a, b))
    return max(a_high, b_high) < period and (a_high < b_low or b_high < a_low)


def moved(view: Layout[int], source: Layout[int], target: Layout[int]) -> Layout[int] | None:
    """A view after each element of `source`, which covers the buffer, has gone to its place in `target`.

    None if strides cannot express it.
    """
    runs: list[tuple[int, int, int]] = []  # (old stride, size, new stride), joined where both walks run on.
    for old, size, new in sorted(axis for axis in zip(source.strides, source.sizes, target.strides) if axis[1] != 1):
        if runs and new == runs[-1][1] * runs[-1][2]:
            runs[-1] = (runs[-1][0], runs[-1][1] * size, runs[-1][2])
        else:
            runs.append((old, size, new))

    def image(distance: int) -> int:
        return sum(distance // old % size * new for old, size, new in runs)

    def carries(old: int, size: int) -> bool:
        return view.offset // old % size + sum((n - 1) * (s // old % size) for s, n in view.axes) >= size

    if any(carries(old, size) for old, size, _ in runs) or not at_most(view.end, source.count):
        return None
    strides = [*map(image, view.strides)]
    for d in reversed(range(len(strides))):  # A size of one may have any stride; this one keeps dense dense.
        if view.sizes[d] == 1:
            strides[d] = strides[d + 1] * view.sizes[d + 1] if d + 1 < len(strides) else 1
    return Layout(target.offset + image(view.offset), view.sizes, tuple(strides))


def layout_of(type_: Type, owner: object = "") -> Layout[Size] | None:
    """Of a memref type, if it is strided. Each dynamic number is a symbol, named after `owner`."""
    ir = ir_of(type_)
    if not isinstance(type_, ir.MemRefType):
        return None
    sizes = tuple(n if n >= 0 else symbol(f"{owner}.size{d}") for d, n in enumerate(type_.shape))
    if not isinstance(type_.layout, ir.StridedLayoutAttr):
        return Layout.dense(sizes) if is_identity(type_) else None
    dynamic, numbers = ir.ShapedType.get_dynamic_stride_or_offset(), (type_.layout.offset, *type_.layout.strides)
    offset, *strides = (symbol(f"{owner}.step{i}") if n == dynamic else n for i, n in enumerate(numbers))
    return Layout(offset, sizes, tuple(strides))


def static_layout(type_: Type) -> Layout[int] | None:
    return layout.static if (layout := layout_of(type_)) else None


def descriptor_fields(rank: int) -> list[list[int]]:
    """Where a memref's LLVM struct has its two pointers, its offset, its sizes and its strides."""
    return [[0], [1], [2], *([array, d] for array in (3, 4) for d in range(rank))]
