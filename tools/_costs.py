"""The cost of a call in words, which `bufplan-run` and `bufplan-report` share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..analysis.explain.cost import Cost

if TYPE_CHECKING:
    from ..runtime.llvm.footprint import Footprint


class Memory(NamedTuple):
    """One kind that a device has, with the bytes that a call needs of it."""

    name: str
    parts: dict[str, int]

    @property
    def total(self) -> int:
        return sum(self.parts.values())

    def __str__(self) -> str:
        parts = ", ".join(f"{part} {size:,}" for part, size in self.parts.items())
        return f"{self.name}: {self.total:,} bytes" + f" ({parts})" * bool(parts)


class Needs(NamedTuple):
    written: Memory
    read_only: Memory
    storage: Memory

    @classmethod
    def of(cls, cost: Cost, footprint: Footprint | None = None, is_microcontroller: bool = False) -> Needs:
        """Only an object's footprint tells its code and its frames. Parts without bytes are left out."""
        stack, data = (footprint.stack or cost.stack, footprint.data) if footprint else (cost.stack, cost.globals)
        code, constants = (footprint.code, footprint.constants) if footprint else (0, cost.constants)
        heap = {"heap": cost.heap - cost.heap_padding, "alignment on the heap": cost.heap_padding}
        callers = {"arguments": cost.arguments, "results": cost.results, "state": cost.state}
        written = {"arena": cost.arena, **heap, "stack": stack, **callers, "globals": data}
        small = "other constants" if cost.mapped else "constants"
        read_only = {"code": code, "weights": cost.mapped, small: max(constants - cost.mapped, 0)}
        read_only["initial values of globals"] = data * is_microcontroller
        names = ("RAM", "flash") if is_microcontroller else ("private memory", "mapped memory")
        kinds = zip((*names, "storage"), (written, read_only, {"paged weights": cost.paged}))
        return cls(*(Memory(name, {part: size for part, size in parts.items() if size}) for name, parts in kinds))

    @property
    def memories(self) -> list[Memory]:
        return [self.written, self.read_only, *[self.storage] * bool(self.storage.parts)]


def cost_notes(cost: Cost) -> Iterator[str]:
    if cost.io_in_arena:
        yield "the arguments and the results lie in the arena"
    if count := cost.scratch_buffers:
        yield f"results serve as scratch for {count} {'buffer' if count == 1 else 'buffers'}, before they are written"
    if cost.looked_up:
        yield f"{cost.looked_up:,} bytes of the weights are tables: only the rows that calls look up are loaded"
    if cost.paged:
        yield f"{cost.paged:,} bytes of paged weights pass through the arena, and take no memory of their own"
    if cost.streamed:
        yield f"{cost.streamed:,} bytes of streamed arguments pass through the arena, and take no memory of their own"
    if cost.doubt:
        yield f"the heap is an estimate: {cost.doubt}"
