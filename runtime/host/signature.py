"""An entry function's arguments and results, as callers outside MLIR see them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

RESET = "__bufplan_reset"
"""The function that gives a block of state its initial value."""


@dataclass(frozen=True)
class Parameter:
    """An argument or result."""

    type: str
    dtype: np.dtype
    shape: tuple[int | None, ...] | None
    """None for a scalar. A dynamic dimension is None."""
    offset: int | None = 0
    strides: tuple[int | None, ...] | None = None
    """None for the identity layout."""
    name: str | None = None
    arena_offset: int | None = None
    scale: float | None = None
    zero_point: int | None = None
    is_value: bool = False
    """Whether it was a tensor, beside memrefs that may be written."""
    is_streamed: bool = False
    """Whether a caller in C passes its source."""


@dataclass(frozen=True)
class ArenaParameter:
    size: int | str
    """In bytes, or the name of the function that computes it."""
    alignment: int


@dataclass(frozen=True)
class Signature:
    name: str
    place: str
    arguments: list[Parameter]
    results: list[Parameter]
    arenas: list[ArenaParameter]
    """These follow the arguments, and the state."""
    donations: dict[int, int | None]
    """The donated arguments, each with the result that it becomes."""
    in_out: list[int]
    """Those of them that the caller finds updated."""

    @property
    def aliases(self) -> dict[int, int]:
        """For each result that lies in an argument, that argument."""
        return {result: argument for argument, result in self.donations.items() if result is not None}


@dataclass(frozen=True)
class StatePart:
    parameter: Parameter
    offset: int


@dataclass(frozen=True)
class StateBlock:
    """What the entries of one module keep from call to call."""

    size: int
    alignment: int
    parts: list[StatePart]

    def part(self, name: str) -> StatePart:
        return {part.parameter.name: part for part in self.parts}[name]
