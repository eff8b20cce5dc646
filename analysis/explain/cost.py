"""All the memory that one call of a planned function needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ...dialect.bindings import collect, symbol_name
from ...dialect.plan import ARENA, SLOT, STREAMED, Arena, arena_argument, has_io_in_arena, marked_positions
from ...dialect.state import positions_outside_the_arena, state_positions, updated_positions
from ...dialect.types import static_bytes
from ..aliases.weight_uses import global_weights
from ..flow.ops import ValueId
from ..flow.program import Function
from .dry_run import heap_use
from .frames import Frame, Leaf, frames_from


@dataclass
class Cost:
    """In bytes. No byte is counted twice."""

    arena: int
    heap: int
    """At its peak."""
    stack: int
    """Of `memref.alloca`. Only code generation tells the frames."""
    results: int
    """Those that lie neither in the arena nor in an argument."""
    arguments: int
    constants: int
    """All that are in memory, the mapped ones too."""
    globals: int
    """Those that the program may write."""
    allocations: int
    """An arena is one."""
    scratch_buffers: int
    """How many temporaries lie in results, before those are written."""
    io_in_arena: bool
    doubt: str | None
    """Why the heap of a real call may differ."""
    mapped: int = 0
    """The large constants, which lie in a file or in flash. Processes share them."""
    looked_up: int = 0
    """Those of them of which a call loads only the rows that it looks up."""
    paged: int = 0
    """The weights that pass through the arena, and take no memory of their own."""
    state: int = 0
    streamed: int = 0
    """The arguments that pass through the arena."""
    heap_padding: int = 0
    """The part of the heap that only aligns its blocks."""
    inputs_in_arena: int = 0
    outputs_in_arena: int = 0
    """Those two are parts of the arena, before and after the call."""

    @property
    def peak(self) -> int:
        """Of the temporaries, as an allocator sees it."""
        return self.arena + self.heap

    @property
    def total(self) -> int:
        return self.peak + self.stack + self.results + self.arguments + self.constants + self.globals + self.state

    @property
    def least(self) -> int:
        """Of the memory that a call writes or is given, what no plan can do without."""
        outside = self.arguments + self.results + self.globals + self.state
        return outside + max(self.inputs_in_arena, self.outputs_in_arena)

    @classmethod
    def of(cls, entry: Function, given: Mapping[Leaf, int | None], pointer_width: int = 64) -> Cost:
        frames, snapshot = frames_from(entry, given), entry.snapshot
        heap, is_inside = heap_use(entry, given, pointer_width), has_io_in_arena(entry.handle)

        def total(frame: Frame, buffers: Iterable[ValueId]) -> int:
            return sum(frame.bytes(buffer, pointer_width) or 0 for buffer in buffers)

        def allocas(frame: Frame) -> list[ValueId]:
            return [op.results[0] for op in frame.function.snapshot.named("memref.alloca")]

        passed = {value for i, value in enumerate(snapshot.arguments) if arena_argument(entry.handle, i)}
        declared = [op for op in snapshot.named(ARENA) if entry.program.is_entry(entry)]
        arenas = passed | {op.results[0] for op in declared if not Arena.read(op.handle).is_result}
        state = {snapshot.arguments[i] for i in state_positions(entry.handle)}
        outside = (
            [snapshot.arguments[i] for i in positions_outside_the_arena(entry.handle)]
            if is_inside
            else snapshot.arguments
        )
        streamed = {snapshot.arguments[i] for i in marked_positions(entry.handle, STREAMED)}
        counted_apart = passed | state | streamed
        arguments = [value for value in outside if snapshot.is_memref[value] and value not in counted_apart]
        not_in_arena = {*outside, *passed}
        inputs = [value for value in snapshot.arguments if snapshot.is_memref[value] and value not in not_in_arena]
        in_globals = _globals(entry, frames.values(), pointer_width)
        return cls(
            arena=total(frames[entry.name], arenas),
            heap=heap.peak,
            stack=sum(total(frame, allocas(frame)) for frame in frames.values()),
            results=heap.results,
            arguments=total(frames[entry.name], arguments),
            **in_globals._asdict(),
            allocations=heap.allocations + len(arenas),
            scratch_buffers=_scratch_buffers(entry),
            io_in_arena=is_inside,
            doubt=heap.doubt,
            state=total(frames[entry.name], state),
            streamed=total(frames[entry.name], streamed),
            heap_padding=heap.padding,
            inputs_in_arena=total(frames[entry.name], inputs),
            outputs_in_arena=total(frames[entry.name], _outputs(entry)) if is_inside else 0,
        )


def _outputs(entry: Function) -> set[ValueId]:
    """The memrefs that it returns, but for the new values of its state."""
    hidden = len(updated_positions(entry.handle))
    seen = (end.operands[: len(end.operands) - hidden] for end in entry.snapshot.named("func.return"))
    return {value for values in seen for value in values if entry.snapshot.is_memref[value]}


def _scratch_buffers(entry: Function) -> int:
    snapshot = entry.snapshot
    lenders = {op.results[0] for op in snapshot.named(ARENA) if Arena.read(op.handle).is_result}
    return sum(op.operands[0] in lenders for op in snapshot.named(SLOT)) - len(lenders)


class _InGlobals(NamedTuple):
    constants: int
    globals: int
    mapped: int
    looked_up: int
    paged: int


def _globals(entry: Function, frames: Iterable[Frame], pointer_width: int) -> _InGlobals:
    """The bytes of those that a call uses."""
    uses = (op for frame in frames for op in frame.function.snapshot.named("memref.get_global"))
    names, sizes = {op.handle.attributes["name"].value for op in uses}, Counter[str]()
    weights = global_weights(entry.program)
    for op in (op for op in collect(entry.program.root, "memref.global") if symbol_name(op) in names):
        kinds, weight = ["constants" if "constant" in op.attributes else "globals"], weights.get(symbol_name(op))
        if weight and weight.is_paged:
            kinds = ["paged"]
        elif weight:
            kinds += ["mapped", "looked_up"] if all(use.is_lookup for use in weight.uses) else ["mapped"]
        sizes.update(dict.fromkeys(kinds, static_bytes(op.attributes["type"].value, pointer_width) or 0))
    return _InGlobals(*(sizes[kind] for kind in _InGlobals._fields))
