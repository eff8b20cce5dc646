"""A plan as plain data: what lies where and when, and what makes the peak."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...base.accesses import READ
from ...base.errors import place_of
from ...base.units import Bytes
from ...dialect.bindings import attribute
from ...dialect.locations import notes_of
from ...dialect.plan import ARENA, SHARE, SKIPPED, SLOT, Arena, Slot
from ...dialect.types import space_name, static_bytes
from ...planning.packing.model import Buffer, live_at, peak
from ..aliases.obstacles import Obstacle
from ..aliases.points_to import points_to_of
from ..arena.demands import occupied
from ..check.slot_geometry import arena_facts
from ..flow.ops import Op, ValueId
from ..flow.program import Function, Program
from ..lifetimes.contents import contents_of
from ..lifetimes.userange import Held, Userange
from .dry_run import padding_of
from .frames import Frame, whole_expressions
from .loops import LoopSummary, loops_of
from .origins import Origin, computing_op, input_in, origin_of, writers_of


@dataclass
class PlacedBuffer:
    type: str
    location: str
    """Of the op that first writes it."""
    offset: int | None
    size: Bytes | None
    """None, like the offset, if it is known only at run time."""
    alignment: int
    live: list[tuple[int, int]]
    """Half-open spans of op numbers."""
    name: str
    computed_at: str
    call_offset: int | None
    call_size: Bytes | None
    """Like the offset, in the call that is explained."""
    why: str | None = None
    """Why it is whole, or else what it is kept for."""


@dataclass
class Peak:
    size: Bytes | None
    """Of the arena."""
    lower_bound: int
    peak_time: int
    at_peak: list[int]

    @classmethod
    def of(cls, size: Bytes | None, buffers: Sequence[Buffer]) -> Peak:
        most, time = peak(buffers)
        return cls(size, min(most, size or most), time, live_at(buffers, time))  # Alternatives were counted twice.


@dataclass
class ArenaSummary:
    function: str
    space: str
    kind: str
    """"arena"; "result", which is lent as scratch; or "callee" or "worker", which lie in a buffer of another."""
    size: Bytes | None
    buffers: list[PlacedBuffer]
    lower_bound: int
    peak_time: int
    at_peak: list[int]
    """These three leave out what is dynamic."""
    at_call: Peak


@dataclass
class LeftOut:
    function: str
    type: str
    location: str
    reason: str
    name: str
    computed_at: str
    call_size: Bytes | None
    remedy: str | None
    padding: int
    """What the heap takes beyond its size, to align it."""

    @classmethod
    def of(cls, frame: Frame, alloc: Op, pointer_width: int) -> LeftOut:
        function, buffer = frame.function, alloc.results[0]
        reason = getattr(attribute(alloc.handle, SKIPPED), "value", Obstacle.UNPLANNED.reason())
        origin = origin_of(function, alloc)
        padding = padding_of(alloc, pointer_width)
        told = origin.name, origin.place, frame.bytes(buffer, pointer_width), Obstacle.remedy_for(reason)
        return cls(function.name, str(alloc.handle.result.type), place_of(alloc.location), reason, *told, padding)


@dataclass
class PlanSummary:
    arenas: list[ArenaSummary] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    loops: dict[str, list[LoopSummary]] = field(default_factory=dict)
    """By function."""

    @classmethod
    def of(cls, program: Program, frames: Mapping[str, Frame] | None = None, pointer_width: int = 64) -> PlanSummary:
        """`frames` tell the sizes of the call to explain, by function."""
        summary = cls()
        for function in program.functions:
            frame = (frames or {}).get(function.name) or Frame(function, {}, whole_expressions(function))
            loops = summary.loops[function.name] = loops_of(function, frame)
            bands = [loop for loop in loops if loop.band]
            summary.arenas += [_arena(frame, base, slots, bands) for base, slots in slots_by_arena(function).items()]
            summary.left_out += [LeftOut.of(frame, op, pointer_width) for op in function.allocs.values()]
        return summary

    @property
    def arena_bytes(self) -> int | None:
        sizes = [arena.size for arena in self.arenas if arena.kind == "arena"]
        return None if None in sizes else sum(filter(None, sizes))


def slots_by_arena(function: Function) -> dict[ValueId, list[Op]]:
    slots: dict[ValueId, list[Op]] = {}
    for op in function.snapshot.named(SLOT):
        slots.setdefault(op.operands[0], []).append(op)
    return slots


def _kind(maker: Op | None) -> str:
    if maker and maker.name == ARENA:
        return "result" if Arena.read(maker.handle).is_result else "arena"
    return "worker" if maker and maker.name == SHARE else "callee"


def _members(frame: Frame, op: Op, slot: Slot, width: int) -> list[PlacedBuffer]:
    """Without their lives."""
    function, value = frame.function, op.results[0]
    type_, writers = function.snapshot.types[value], writers_of(function, value)
    origin, location = origin_of(function, op), place_of([*writers, op][0].location)
    size = static_bytes(type_, width) if slot.reserved is None else slot.reserved
    call_size = frame.bytes(value, width) if size is None else size
    shifts = [frame.number(function.snapshot.ids[shift]) for shift in slot.shifts] or [0] * len(slot.offsets)
    members = []
    for offset, shift in zip(slot.offsets, shifts):
        fixed, start = None if slot.shifts else offset, None if shift is None else offset + shift
        told = origin.name, origin.place, start, call_size
        members.append(PlacedBuffer(str(type_), location, fixed, size, slot.alignment, [], *told))
    return members


def _arena(frame: Frame, base: ValueId, slots: list[Op], bands: list[LoopSummary]) -> ArenaSummary:
    function, snapshot = frame.function, frame.function.snapshot
    width, placed = arena_facts(snapshot, base)[1], list[tuple[ValueId, PlacedBuffer]]()
    pools: dict[tuple[int, int], PlacedBuffer] = {}
    for op in slots:
        slot, value = Slot.read(op.handle), op.results[0]
        intervals = contents_of(function).of(value).intervals or [(op.point, op.point)]
        for offset, buffer in zip(slot.offsets, _members(frame, op, slot, width)):
            is_own = slot.pool is None or slot.shifts
            shared = buffer if is_own else pools.setdefault((slot.pool or 0, offset), buffer)
            pieces = [Held(a, b, 0) for a, b in (*intervals, *((a, b - 1) for a, b in shared.live))]
            shared.live = occupied(points_to_of(function), value, Userange(pieces).intervals)
            if shared is buffer:
                placed.append((value, buffer))
    buffers = [buffer for _, buffer in placed]
    static = Peak.of(static_bytes(snapshot.types[base]), [Buffer.live(b.size or 0, *b.live) for b in buffers])
    at_call = static
    if static.size is None or any(buffer.size is None for buffer in buffers):
        at_call = Peak.of(frame.bytes(base), [Buffer.live(b.call_size or 0, *b.live) for b in buffers])
    for value, buffer in placed:
        buffer.why = _why(function, value, buffer, at_call.peak_time, bands)
        if name := input_in(function, value):
            _name_an_input(function, value, buffer, name, at_call.peak_time)
    head = function.name, space_name(snapshot.types[slots[0].results[0]]), _kind(snapshot.defining_op(base))
    return ArenaSummary(*head, static.size, buffers, static.lower_bound, static.peak_time, static.at_peak, at_call)


def _name_an_input(function: Function, value: ValueId, buffer: PlacedBuffer, name: str, peak_time: int) -> None:
    """Later tensors may take its bytes. It goes by the input unless one of those has done so by the peak."""
    _, *later = (op.ancestor_in(function.snapshot.blocks[0]) or op for op in writers_of(function, value))
    if later and later[0].end < peak_time < buffer.live[-1][1]:
        buffer.name = f"{buffer.name}, in the place of {name}"
    else:
        buffer.name, buffer.computed_at = name, place_of(function.handle.location)
        buffer.why = "it is an input, which the caller writes whole before the call"


def _why(
    function: Function, value: ValueId, buffer: PlacedBuffer, peak_time: int, bands: list[LoopSummary]
) -> str | None:
    """A buffer may hold several tensors in turn. This is about the one at the peak, or else the nearest."""
    uses = [(op, mode) for op, _, mode in points_to_of(function).uses_of(value)]
    readers = sorted((op for op, mode in uses if mode & READ), key=lambda op: op.point)
    writers = writers_of(function, value)
    if not readers or not writers:
        return None
    first, last = (computing_op(function, writers) or writers[0]).point, max(readers[-1].point, writers[-1].point)
    if band := next((band for band in bands if band.span[0] <= first and last < band.span[1]), None):
        return f"it is only a tile, in the band of ops {band.span[0]} to {band.span[1] - 1}"
    nearest = sorted(writers, key=lambda op: (op.point > peak_time, abs(op.point - peak_time)))
    if note := next(filter(None, (notes_of(op.location).get("whole") for op in nearest)), None):
        return note
    return f"{Origin.of(readers[-1].handle)} is the last to read it"


@dataclass
class Temporaries:
    """The allocs and slots of a program, apart from those that it returns."""

    allocations: int
    bytes: int
    """Their sum, without the dynamic ones."""
    dynamic: int

    @classmethod
    def of(cls, program: Program) -> Temporaries:
        sizes = [
            static_bytes(function.snapshot.types[buffer])
            for function in program.functions
            for buffer in (op.results[0] for op in function.snapshot.named("memref.alloc", SLOT))
            if buffer not in points_to_of(function).returned or not program.is_entry(function)
        ]
        return cls(len(sizes), sum(filter(None, sizes)), sizes.count(None))
