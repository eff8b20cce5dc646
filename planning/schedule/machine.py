"""What a core can do in a cycle. Schedules and kernels are both priced by it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Machine:
    """The defaults are those of a desktop or server core of the last ten years."""

    vector_bytes: int = 32
    issue: int = 2
    """Loads, and also vector operations, that start in one cycle."""
    latency: int = 4
    """Cycles until a sum can take its next term."""
    accumulators: int = 12
    """The vector registers, of 16, that a short loop body leaves free."""
    stream_bytes: int = 8
    """Read in a cycle from beyond the core's own caches, where weights and whole tensors lie."""
    cached_bytes: int = 32
    """Read in a cycle from those caches."""
    cache_size: int = 1 << 20
    line: int = 64
    """Bytes that are fetched together."""
    call: int = 100
    """Cycles to call a kernel, start its loops and mispredict their ends."""

    @classmethod
    def with_vectors(cls, bits: int) -> Machine:
        return cls(vector_bytes=bits // 8)

    def lanes(self, width: int) -> int:
        """Bodies widen elements of under four bytes, and their vectors must still fit the registers."""
        return max(1, self.vector_bytes // max(4, width))

    def missed(self, working_set: float | np.ndarray) -> np.ndarray:
        """The share that is not in the cache. Misses begin when it is half full, since its sets fill unevenly."""
        return np.minimum(np.maximum(working_set / self.cache_size - 0.5, 0), 1)

    def cycles_a_byte(self, working_set: float | np.ndarray) -> np.ndarray:
        """To go through this many bytes again."""
        return 1 / self.cached_bytes + self.missed(working_set) * (1 / self.stream_bytes - 1 / self.cached_bytes)
