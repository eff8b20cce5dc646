"""The table of a compiled function's buffers, encoded as tfcompile's. All sizes and indices derive from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from ...base.errors import BufplanError
from ...base.units import round_up

ALIGNMENT = 64
_NO_PARAMETER = (1 << 64) - 1


class BufferKind(IntEnum):
    CONSTANT = 0
    TEMP = 1
    ENTRY_PARAMETER = 2
    ON_STACK = 3


@dataclass(frozen=True)
class BufferInfo:
    kind: BufferKind
    size: int
    parameter: int | None = None
    """The number of an entry parameter."""

    def __post_init__(self) -> None:
        if not 0 <= self.size < 1 << 62:
            raise BufplanError(f"a buffer size of {self.size} cannot be encoded")
        is_numbered = self.parameter is not None and 0 <= self.parameter < _NO_PARAMETER
        if (self.kind == BufferKind.ENTRY_PARAMETER) != is_numbered:
            raise BufplanError("entry parameters, and no other buffers, have a parameter number")

    def encode(self) -> tuple[int, int]:
        return self.size << 2 | self.kind, _NO_PARAMETER if self.parameter is None else self.parameter

    @classmethod
    def decode(cls, first: int, second: int) -> BufferInfo:
        return cls(BufferKind(first & 3), first >> 2, None if second == _NO_PARAMETER else second)


@dataclass(frozen=True)
class BufferTable:
    buffers: Sequence[BufferInfo]
    result_indices: Sequence[int]
    """Results are temps, as in tfcompile."""

    def __post_init__(self) -> None:
        if any(not 0 <= index < len(self.buffers) for index in self.result_indices):
            raise BufplanError(f"a result index is outside the table of {len(self.buffers)} buffers")
        if [self.buffers[i].parameter for i in self.arg_indices] != list(range(len(self.arg_indices))):
            raise BufplanError("the parameter numbers must be 0, 1, ... with none missing or repeated")

    @property
    def arg_indices(self) -> list[int]:
        """For each argument, its place in the table."""
        return [i for _, i in sorted((b.parameter, i) for i, b in enumerate(self.buffers) if b.parameter is not None)]

    @property
    def arg_sizes(self) -> list[int]:
        return [self.buffers[i].size for i in self.arg_indices]

    def total_bytes(self, kind: BufferKind) -> int:
        return sum(b.size for b in self.buffers if b.kind == kind)

    def aligned_bytes(self, kind: BufferKind) -> int:
        return sum(round_up(b.size, ALIGNMENT) for b in self.buffers if b.kind == kind)
