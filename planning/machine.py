"""What a core can do in a cycle. Schedules and kernels are both priced by it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ..base.errors import BufplanError

Core = Literal["application", "vnni", "neon", "dotprod", "baseline", "scalar", "dsp", "helium", "riscv"]
"""The first four run a system: any such core, an x86 with VNNI, and an AArch64 without and with its dot products.

The others are microcontrollers, like the Cortex-M0, M3, M4 and M55, and a RISC-V that multiplies.
"""
PAIR, QUAD = 2, 4
Signs = tuple[bool, ...]
"""For each factor of a product of bytes, whether it is signed. Nothing for any other body."""

_WORD, _WIDEST = 4, 64
_OF_32 = 16  # Accumulators, with 32 registers. Larger tiles are no faster, and take longer to compile.
_WIDTHS: dict[Core, tuple[int, ...]] = {"vnni": (128, 256, 512), "neon": (128,), "dotprod": (128,)}


class Dot(NamedTuple):
    """Instructions that add the products of two runs to one sum: one of bytes, and one of bytes or of halfwords."""

    lanes: int
    load: int
    """Instructions to load a run."""
    product: int
    """And to add the products of two."""


@dataclass(frozen=True)
class Machine:
    """The defaults are those of a desktop or server core of the last ten years."""

    core: Core = "application"
    vector_bytes: int = 32
    issue: int = 2
    """Loads, and also vector operations, that start in one cycle."""
    latency: int = 4
    """Cycles until a sum can take its next term."""
    accumulators: int = 12
    """The vector registers, of 16, that a short loop body leaves free."""
    integer_accumulators: int = 12
    """The same for integers. A microcontroller keeps those where it keeps its pointers."""
    integer_product: int = 1
    """Operations that a product of integers takes beyond one of floats, which shares its own with a sum."""
    unrolled: int = 3
    """The innermost reduction has no loop up to this many trips: the usual width of a filter."""
    dots: tuple[Dot, ...] = ()
    """For elements of one byte, and of two."""
    group: int = PAIR
    """The products of bytes that a lane adds at once, if their signs suit it. Any integers can be added in pairs."""
    signed_factors: tuple[int, ...] = ()
    """The signs that suit it, by how many of the two factors are signed. Without any, halfwords are faster."""
    least_lanes: int = 1
    """A vector with fewer, but for one, would get wider lanes."""
    stream_bytes: int = 8
    """Read in a cycle from beyond the core's own caches, where weights and whole tensors lie."""
    cached_bytes: int = 32
    """Read in a cycle from those caches."""
    cache_size: int = 1 << 20
    line: int = 64
    """Bytes that are fetched together."""
    call: int = 100
    """Cycles to call a kernel, start its loops and mispredict their ends."""
    least_share: int = 4000
    """Cycles of work that repay handing them to another thread, and waiting for that."""
    line_transfer: int = 40
    """Cycles to take a line from the cache of another core."""
    read_call: int = 1000
    """Cycles to start a read of paged weights: a system call."""
    read_bytes: float = 4
    """What it then brings in a cycle: about 90 ms a gigabyte, from a file that the system has cached."""

    @classmethod
    def of(cls, core: Core, vector_bits: int) -> Machine:
        machine = replace(_CORES[core], core=core, vector_bytes=vector_bits // 8)
        widths = _WIDTHS.get(core)
        if widths and vector_bits not in widths:
            raise BufplanError(f"the core '{core}' has no vectors of {vector_bits} bits; its widest have {widths[-1]}")
        has_32_registers = machine.vector_bytes >= _WIDEST or core in ("neon", "dotprod")
        return replace(machine, accumulators=_OF_32, integer_accumulators=_OF_32) if has_32_registers else machine

    @property
    def has_cache(self) -> bool:
        return self.line > 0

    @property
    def is_microcontroller(self) -> bool:
        return self.issue == 1

    def takes_bytes(self, signs: Signs) -> bool:
        return bool(signs) and sum(signs) in self.signed_factors

    def group_for(self, signs: Signs) -> int:
        return self.group if self.takes_bytes(signs) else PAIR

    @property
    def has_spare_registers(self) -> bool:
        """For strides that are passed. Without them, the inner loops need theirs as immediate offsets."""
        return self.integer_accumulators == self.accumulators

    @property
    def has_fast_masks(self) -> bool:
        """Whether they have registers of their own, as with AVX-512 and Helium. Scalar cores need none."""
        return self.is_microcontroller or self.vector_bytes >= _WIDEST

    @property
    def reads_unaligned(self) -> bool:
        """Whether a word may start at any byte, at full speed."""
        return self.core not in ("baseline", "riscv")

    def lanes(self, width: int, computes: bool) -> int:
        """A body that computes widens elements of under four bytes, and its vectors must still fit the registers."""
        least = _WORD if computes or not self.reads_unaligned else 1
        return max(1, self.vector_bytes // max(least, width))

    def cycles_to_read(self, size: float, runs: float = 1) -> float:
        """For paged weights, in so many separate runs of bytes."""
        return size / self.read_bytes + runs * self.read_call

    def missed(self, working_set: float | np.ndarray) -> np.ndarray:
        """The share that is not in the cache. Misses begin when it is half full, since its sets fill unevenly."""
        return np.minimum(np.maximum(working_set / self.cache_size - 0.5, 0), 1)

    def cycles_a_byte(self, working_set: float | np.ndarray) -> np.ndarray:
        """To go through this many bytes again."""
        return 1 / self.cached_bytes + self.missed(working_set) * (1 / self.stream_bytes - 1 / self.cached_bytes)


_MICROCONTROLLER = Machine(
    issue=1,
    latency=1,
    integer_accumulators=4,
    integer_product=0,
    unrolled=7,
    signed_factors=(1, 2),
    stream_bytes=4,
    cached_bytes=4,
    line=0,
    call=50,
    read_call=2000,
    read_bytes=0.25,
)
"""An instruction takes a cycle, wherever its data lies. Paged weights are taken to come from serial flash."""
_CORES: dict[Core, Machine] = {
    "application": Machine(),
    "vnni": Machine(group=QUAD, signed_factors=(1,)),
    "neon": Machine(signed_factors=(0, 2)),
    "dotprod": Machine(group=QUAD, signed_factors=(0, 2)),
    "baseline": replace(_MICROCONTROLLER, integer_accumulators=2),
    "scalar": _MICROCONTROLLER,
    "dsp": replace(_MICROCONTROLLER, dots=(Dot(lanes=4, load=3, product=2),) * 2),
    "riscv": replace(_MICROCONTROLLER, integer_accumulators=9, integer_product=1),
    "helium": replace(
        _MICROCONTROLLER, accumulators=6, least_lanes=4, dots=(Dot(16, load=1, product=1), Dot(8, load=1, product=1))
    ),
}

VectorBits = Literal[32, 64, 128, 256, 512]
