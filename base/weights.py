"""A weight is a source and a recipe. A step of the recipe only changes strides: no byte is read until the end."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from .layout import Layout, reshaped
from .sources import InMemory, Source
from .units import round_up

Chunks = Iterable[bytes | memoryview]
"""The contents of a file, made as it is written."""
LEAST_ELEMENTS = 1024
"""A smaller constant stays in the IR, where folds can see it."""
_SHORTEST_PIECE, _LONGEST_PIECE, _PIECES = 4 << 20, 32 << 20, 16
"""Bytes. A piece of a transposed weight takes a read for each row of its source, so a large weight has large ones."""


@dataclass(frozen=True)
class Weight:
    source: Source
    width: int
    """Bytes of an element."""
    walk: Layout[int]
    """The elements of the source, in the order in which the weight has them."""
    shape: tuple[int, ...] = field(compare=False)
    """It changes no byte."""

    @classmethod
    def dense(cls, source: Source, width: int, shape: Sequence[int]) -> Weight:
        return cls(source, width, cast("Layout[int]", Layout.dense(tuple(shape))), tuple(shape))

    @classmethod
    def of(cls, array: np.ndarray) -> Weight:
        return cls.dense(InMemory(array), array.itemsize, array.shape)

    @classmethod
    def repeating(cls, element: bytes, shape: Sequence[int]) -> Weight:
        source = InMemory(np.frombuffer(element, np.uint8))
        return cls(source, len(element), Layout(0, (math.prod(shape),), (0,)), tuple(shape))

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> int:
        return self.count * self.width

    def reshaped(self, shape: Sequence[int]) -> Weight:
        assert math.prod(shape) == self.count
        return replace(self, shape=tuple(shape))

    def transposed(self, axes: Sequence[int]) -> Weight:
        """As NumPy's `transpose`. After a reshape that cuts across an earlier one, the bytes must be read."""
        if not self.count or (walk := reshaped(self.walk, self.shape)) is None:
            return Weight.of(self.array(self._element).transpose(axes))
        sizes, strides = (tuple(numbers[d] for d in axes) for numbers in (walk.sizes, walk.strides))
        moved = cast("Layout[int]", Layout(walk.offset, sizes, strides))
        return replace(self, walk=moved, shape=moved.sizes)

    @property
    def _element(self) -> str:
        return f"u{self.width}" if self.width in (1, 2, 4, 8) else f"V{self.width}"

    def pieces(self, dtype: DTypeLike = np.uint8) -> Iterator[np.ndarray]:
        """Runs the recipe. The pieces are flat and in order. Each is whole rows of the walk, or part of one."""
        if isinstance(self.source, _Stack) and self.walk == self.dense(self.source, self.width, self.source.shape).walk:
            yield from (piece for member in self.source.members for piece in member.pieces(dtype))
            return
        most = min(max(self.size // _PIECES, _SHORTEST_PIECE), _LONGEST_PIECE) // self.width
        for box in _boxes(self.walk, most) if self.count else ():
            yield self._read(box).reshape(-1).view(dtype)

    def array(self, dtype: DTypeLike) -> np.ndarray:
        """All of it at once."""
        return self._read(self.walk).reshape(self.shape).view(dtype) if self.count else np.empty(self.shape, dtype)

    def _read(self, box: Layout[int]) -> np.ndarray:
        """The source is read in its own order, in runs that are as long as they can be, and then rearranged."""
        moving = (d for d, (size, stride) in enumerate(zip(box.sizes, box.strides)) if size > 1 and stride)
        run, starts, strides = 1, np.array([box.offset]), [0] * len(box.sizes)
        for d in sorted(moving, key=box.strides.__getitem__):
            strides[d] = run * len(starts) * self.width
            if box.strides[d] == run and len(starts) == 1:
                run *= box.sizes[d]
            else:
                starts = (np.arange(box.sizes[d])[:, None] * box.strides[d] + starts).reshape(-1)
        runs = np.empty((len(starts), run * self.width), np.uint8)
        self.source.read_runs(starts * self.width, runs)
        return np.ascontiguousarray(np.ndarray(box.sizes, self._element, runs, strides=strides))


@dataclass(frozen=True)
class _Stack:
    """Weights of one shape, one after the other. Only a later transpose of them all needs `read_runs`."""

    members: tuple[Weight, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.members), *self.members[0].shape

    @property
    def size(self) -> int:
        return len(self.members) * self.members[0].size

    def read_runs(self, starts: np.ndarray, into: np.ndarray) -> None:
        InMemory(np.concatenate([piece for own in self.members for piece in own.pieces()])).read_runs(starts, into)


def stacked(weights: Sequence[Weight]) -> Weight:
    source = _Stack(tuple(weights))
    return Weight.dense(source, weights[0].width, source.shape)


def _boxes(walk: Layout[int], most: int) -> Iterator[Layout[int]]:
    """The parts of a walk, in order, each of at most so many elements."""
    if (count := math.prod(walk.sizes)) <= most:
        yield walk
        return
    d, size = next((d, size) for d, size in enumerate(walk.sizes) if size > 1)
    step = max(most // (count // size), 1)
    for start in range(0, size, step):
        sizes = (*walk.sizes[:d], min(step, size - start), *walk.sizes[d + 1 :])
        yield from _boxes(Layout(walk.offset + start * walk.strides[d], sizes, walk.strides), most)


@dataclass
class Image:
    """Weights one after the other, as they will lie in a file."""

    placed: list[tuple[int, Weight]] = field(default_factory=list)
    size: int = 0
    alignment: int = 1
    _offsets: dict[Weight, int] = field(default_factory=dict)

    def add(self, weight: Weight, alignment: int, may_share: bool = True) -> int:
        """Its offset. One that is there already, as tied weights are, is not stored again."""
        offset = self._offsets.get(weight) if may_share else None
        if offset is None or offset % alignment:
            offset = self._offsets[weight] = round_up(self.size, alignment)
            self.placed.append((offset, weight))
            self.size = offset + weight.size
        self.alignment = max(self.alignment, alignment)
        return offset

    def chunks(self) -> Chunks:
        end = 0
        for offset, weight in self.placed:
            yield bytes(offset - end)
            yield from (piece.data for piece in weight.pieces())
            end = offset + weight.size
