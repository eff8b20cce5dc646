"""The packing problem, its answers, and a validator that is naive on purpose."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...base.profile import profile


class Piece(NamedTuple):
    """During `lower <= t < upper`, a buffer occupies its bytes `start <= b < stop`."""

    lower: int
    upper: int
    start: int
    stop: int


@dataclass(frozen=True)
class Buffer:
    """A block of bytes that is live during its pieces, which are sorted and disjoint in time."""

    size: int
    pieces: tuple[Piece, ...]
    alignment: int = 1
    pin: int | None = None
    name: str = ""

    @classmethod
    def live(
        cls, size: int, *spans: tuple[int, int], alignment: int = 1, pin: int | None = None, name: str = ""
    ) -> Buffer:
        """A buffer that occupies all of its bytes during each half-open span."""
        return cls(size, tuple(Piece(lower, upper, 0, size) for lower, upper in spans), alignment, pin, name)


@dataclass(frozen=True)
class Solution:
    offsets: list[int]
    height: int
    lower_bound: int
    """No packing is lower than this."""

    @property
    def optimal(self) -> bool:
        return self.height == self.lower_bound


class PackingError(Exception):
    """A capacity or a pin cannot be met."""

    def __init__(self, message: str, proven: bool, culprits: Sequence[int], best: Solution | None = None) -> None:
        super().__init__(message)
        self.proven = proven
        """True for "impossible", False for "not found"."""
        self.culprits = culprits
        """The buffers that are live at the worst point, or whose pins collide."""
        self.best = best


def peak(buffers: Sequence[Buffer]) -> tuple[int, int]:
    """The most bytes that are live at once, and the first time at which they are."""
    pieces = [piece for buffer in buffers for piece in buffer.pieces]
    times = sorted({piece.lower for piece in pieces})  # Nothing grows in between.
    spans = ((bisect_left(times, p.lower), bisect_left(times, p.upper), p.stop - p.start) for p in pieces)
    live = profile(spans, range(len(times)))
    return (most, times[live.index(most)]) if (most := max(live, default=0)) else (0, 0)


def live_at(buffers: Sequence[Buffer], time: int) -> list[int]:
    """The buffers that are live at `time`, largest first."""
    live = [i for i, buffer in enumerate(buffers) if any(p.lower <= time < p.upper for p in buffer.pieces)]
    return sorted(live, key=lambda i: -buffers[i].size)


def height_of(buffers: Sequence[Buffer], offsets: Sequence[int]) -> int:
    return max((offset + buffer.size for buffer, offset in zip(buffers, offsets)), default=0)


def validate(buffers: Sequence[Buffer], offsets: Sequence[int], capacity: int | None = None) -> None:
    """Raises PackingError unless the offsets are a packing."""
    rows = []
    for i, (buffer, offset) in enumerate(zip(buffers, offsets, strict=True)):
        outside = offset < 0 or (capacity is not None and offset + buffer.size > capacity)
        if outside or offset % buffer.alignment or buffer.pin not in (None, offset):
            raise PackingError(f"offset {offset} of {buffer.name or i} is misaligned or out of bounds", True, [i])
        rows += [(p.lower, p.upper, offset + p.start, offset + p.stop, i) for p in buffer.pieces if p.start < p.stop]
    lower, upper, start, stop, owner = np.array(sorted(rows), np.int64).reshape(-1, 5).T.copy()
    for i, last in enumerate(np.searchsorted(lower, upper).tolist()):
        later = slice(i + 1, last)  # The pieces that begin while this one is live.
        if last > i + 1 and (hits := (start[later] < stop[i]) & (stop[later] > start[i])).any():
            pair = [int(owner[i]), int(owner[later][hits][0])]
            raise PackingError(" and ".join(buffers[b].name or str(b) for b in pair) + " overlap", True, pair)
