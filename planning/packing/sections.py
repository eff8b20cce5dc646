"""A packing problem as arrays, with time cut into *sections* in which the live set does not change."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...base.profile import profile
from .model import Buffer


class Sections:
    """Piece p belongs to the buffer `owner[p]`, and covers the sections `lower[p]` to `upper[p]`.

    Only the sections whose live set is in no neighbour's are kept: the others add no constraint.
    """

    def __init__(self, buffers: Sequence[Buffer]) -> None:
        rows = [(*piece, b) for b, buffer in enumerate(buffers) for piece in buffer.pieces if piece.start < piece.stop]
        lower, upper, self.start, self.stop, self.owner = np.array(rows, np.int64).reshape(-1, 5).T.copy()
        starts = np.unique(lower)
        last_starts = np.unique(starts[np.searchsorted(starts, upper) - 1])
        self.count = len(last_starts)
        self.lower, self.upper = np.searchsorted(last_starts, lower), np.searchsorted(last_starts, upper)
        facts = [(b.size, b.alignment, -1 if b.pin is None else b.pin) for b in buffers]
        self.size, self.alignment, self.pin = np.array(facts, np.int64).reshape(-1, 3).T.copy()
        self.is_exact = bool(np.all(self.stop - self.start == self.size[self.owner]))
        """Whether every piece takes its buffer's whole size."""
        self.first, self.last = np.full(len(buffers), self.count), np.zeros(len(buffers), np.int64)
        np.minimum.at(self.first, self.owner, self.lower)
        np.maximum.at(self.last, self.owner, self.upper)
        self.duration = np.bincount(self.owner, upper - lower, len(buffers))
        self.width = np.bincount(self.owner, self.upper - self.lower, len(buffers))

    @cached_property
    def load(self) -> np.ndarray:
        """The bytes in each section."""
        spans = zip(self.lower.tolist(), self.upper.tolist(), (self.stop - self.start).tolist())
        return np.array(profile(spans, range(self.count)), np.int64)

    def highest(self, values: np.ndarray) -> np.ndarray:
        """For each buffer, the largest of the values of the sections from its first to its last."""
        bounds = np.stack([np.minimum(self.first, self.last), self.last], 1).ravel()
        return np.maximum.reduceat(np.append(values, 0), bounds)[::2]

    @cached_property
    def pairs(self) -> int:
        """About how many pairs of pieces meet."""
        begun = int(np.searchsorted(np.sort(self.lower), self.upper).sum())
        return begun - len(self.lower) * (len(self.lower) + 1) // 2
