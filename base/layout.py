"""Strided storage, with sizes that are static or symbolic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Generic, NamedTuple, TypeVar, cast

from .polynomial import Size, at_most, exact_quotient, is_natural, typical

_N = TypeVar("_N", bound=Size, covariant=True)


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
        """One past the last element, if no stride is negative. `covers` assumes that too."""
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
        if self == other:
            return True
        strides = [stride for stride, _ in self.axes + other.axes]
        if not all(map(is_natural, strides)):
            return True
        if at_most(self.end, other.offset) or at_most(other.end, self.offset):
            return False
        return not any(_interleave(self, other, period) for period in strides if period not in (0, 1))

    def run_in(self, period: Size, nonzero: Size) -> tuple[Size, Size] | None:
        """The start and the stop of the stretch that it keeps to in each period. None if it may leave one.

        It need only be right where `nonzero` is not zero.
        """
        start, inner = self.offset % period, [(stride % period, size) for stride, size in self.axes]
        stop = start + 1 + sum((size - 1) * stride for stride, size in inner)
        runs_forwards = all(at_most(0, n, nonzero) for n in (start, *(stride for stride, _ in inner)))
        return (start, stop) if runs_forwards and at_most(stop, period, nonzero) else None


def _interleave(a: Layout[Size], b: Layout[Size], period: Size) -> bool:
    """Whether the two keep to different stretches of each period."""
    first, second = (view.run_in(period, a.count * b.count) for view in (a, b))
    return bool(first and second and (at_most(first[1], second[0]) or at_most(second[1], first[0])))


def reshaped(source: Layout[Size], shape: tuple[Size, ...]) -> Layout[Size] | None:
    """The same elements in the same order. None if strides cannot express it."""
    axes = [axis for axis in zip(source.strides, source.sizes) if axis[1] != 1]
    strides: list[Size] = []
    stride: Size = 1
    left: Size = 1
    for size in reversed(shape):
        while exact_quotient(left, size) is None:
            if not axes or (left != 1 and axes[-1][0] != stride * left):
                return None
            following, count = axes.pop()
            stride, left = following if left == 1 else stride, left * count
        strides.append(stride)
        stride, left = stride * size, left // size
    return Layout(source.offset, shape, tuple(reversed(strides))) if left == 1 and not axes else None


def sliced(source: Layout[Size], offsets: Sequence[Size], sizes: Sequence[Size], steps: Sequence[Size]) -> Layout[Size]:
    start = source.offset + sum(offset * stride for offset, stride in zip(offsets, source.strides))
    return Layout(start, tuple(sizes), tuple(step * stride for step, stride in zip(steps, source.strides)))


class _Run(NamedTuple):
    """Dimensions along which two walks both run on without a gap."""

    old_stride: Size
    size: Size
    new_stride: Size


def _runs(source: Layout[Size], target: Layout[Size]) -> list[_Run]:
    """Major first."""
    runs: list[_Run] = []
    moving = (_Run(*axis) for axis in zip(source.strides, source.sizes, target.strides) if axis[1] != 1)
    for run in sorted(moving, key=lambda run: typical(run.old_stride))[::-1]:
        joins = runs and runs[-1].new_stride == run.size * run.new_stride
        runs.append(run._replace(size=runs.pop().size * run.size) if joins else run)
    return runs


def moved(view: Layout[Size], source: Layout[Size], target: Layout[Size]) -> Layout[Size] | None:
    """A view after each element of `source`, which covers the buffer, has gone to its place in `target`.

    None if strides cannot express it.
    """
    runs = _runs(source, target) or [_Run(1, 1, 1)]

    def digits(distance: Size) -> list[Size]:
        found = []
        for run in runs:
            found.append(distance // run.old_stride)
            distance %= run.old_stride
        return found

    def image(distance: Size) -> Size:
        return sum(digit * run.new_stride for digit, run in zip(digits(distance), runs))

    steps, count = [digits(stride) for stride, _ in view.axes], source.count
    if at_most(count + 1, view.end):
        return None
    for r, first in enumerate(digits(view.offset)[1:], 1):  # No digit may carry into the one above.
        last = first + sum((size - 1) * step[r] for (_, size), step in zip(view.axes, steps))
        runs_forwards = all(at_most(0, digit, count) for digit in (first, *(step[r] for step in steps)))
        if not runs_forwards or not at_most(last + 1, runs[r].size, count):
            return None
    strides = [*map(image, view.strides)]
    for d in reversed(range(len(strides))):  # A size of one may have any stride; this one keeps dense dense.
        if view.sizes[d] == 1:
            strides[d] = strides[d + 1] * view.sizes[d + 1] if d + 1 < len(strides) else 1
    return Layout(target.offset + image(view.offset), view.sizes, tuple(strides))


def descriptor_fields(rank: int) -> list[list[int]]:
    """Where a memref's LLVM struct has its two pointers, its offset, its sizes and its strides."""
    return [[0], [1], [2], *([array, d] for array in (3, 4) for d in range(rank))]
