"""What a core can do in a cycle. Schedules and kernels are both priced by it."""

from dataclasses import dataclass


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
    call: int = 100
    """Cycles to call a kernel, start its loops and mispredict their ends."""

    def lanes(self, width: int) -> int:
        """Bodies widen elements of under four bytes, and their vectors must still fit the registers."""
        return max(1, self.vector_bytes // max(4, width))

    def traffic(self, size: int) -> float:
        """Cycles to go through this many bytes again."""
        return size / (self.cached_bytes if size <= self.cache_size else self.stream_bytes)
