"""A plan as plain data: what lies where and when, and what makes the peak."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...dialect.bindings import attribute
from ...dialect.errors import place_of
from ...dialect.plan import ARENA, SHARE, SKIPPED, SLOT, Arena, Slot
from ...dialect.semantics import WRITE
from ...dialect.types import space_name, static_bytes
from ...dialect.units import Bytes, describe_allocations
from ...planning.packing.model import Buffer, live_at, peak
from ..demands import occupied
from ..program import Function, Program
from ..snapshot import Op, ValueId
from ..userange import Piece, Userange
from .slot_geometry import arena_facts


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


@dataclass
class ArenaSummary:
    function: str
    space: str
    kind: str
    """"arena"; "result", which is lent as scratch; or "callee" or "worker", which lie in a buffer of another."""
    size: Bytes | None
    buffers: list[PlacedBuffer] = field(default_factory=list)
    lower_bound: int = 0
    peak_time: int = 0
    at_peak: list[int] = field(default_factory=list)


@dataclass
class LeftOut:
    function: str
    type: str
    location: str
    reason: str

    @classmethod
    def of(cls, function: Function, alloc: Op) -> LeftOut:
        reason = getattr(attribute(alloc.handle, SKIPPED), "value", "it has not been planned")
        return cls(function.name, str(alloc.handle.result.type), place_of(alloc.location), reason)


@dataclass
class PlanSummary:
    arenas: list[ArenaSummary]
    left_out: list[LeftOut]

    @classmethod
    def of(cls, program: Program) -> PlanSummary:
        left_out = [LeftOut.of(function, op) for function in program.functions for op in function.allocs.values()]
        return cls([arena for function in program.functions for arena in _arenas(function)], left_out)

    @property
    def arena_bytes(self) -> int | None:
        sizes = [arena.size for arena in self.arenas if arena.kind == "arena"]
        return None if None in sizes else sum(filter(None, sizes))


def _arenas(function: Function) -> list[ArenaSummary]:
    snapshot, points_to = function.snapshot, function.points_to
    slots = snapshot.named(SLOT)
    arenas: dict[ValueId, ArenaSummary] = {}
    members: dict[tuple[ValueId, int | None, int], PlacedBuffer] = {}
    for op in slots:
        slot, value, base = Slot.read(op.handle), op.results[0], op.operands[0]
        maker, type_ = snapshot.defining_op(base), snapshot.types[value]
        if base not in arenas:
            declared = Arena.read(maker.handle) if maker and maker.name == ARENA else None
            lent = "worker" if maker and maker.name == SHARE else "callee"
            kind = lent if declared is None else "result" if declared.is_result else "arena"
            arenas[base] = ArenaSummary(function.name, space_name(type_), kind, static_bytes(snapshot.types[base]))
        size = static_bytes(type_, arena_facts(snapshot, base)[1]) if slot.reserved is None else slot.reserved
        writer = next((user for user, _, mode in points_to.uses[value] if mode & WRITE), op)
        intervals = function.contents.of(value).intervals or [(op.point, op.point)]
        for offset in slot.offsets:
            start, is_member = None if slot.shifts else offset, slot.pool is not None and not slot.shifts
            buffer = PlacedBuffer(str(type_), place_of(writer.location), start, size, slot.alignment, [])
            shared = members.setdefault((base, slot.pool, offset), buffer) if is_member else buffer
            pieces = [Piece(a, b, 0) for a, b in (*intervals, *((a, b - 1) for a, b in shared.live))]
            shared.live = occupied(points_to, value, Userange(pieces).intervals)
            if shared is buffer:
                arenas[base].buffers.append(buffer)
    for arena in arenas.values():
        problem = [Buffer.live(b.size or 0, *b.live) for b in arena.buffers]
        arena.lower_bound, arena.peak_time = peak(problem)
        arena.lower_bound = min(arena.lower_bound, arena.size or arena.lower_bound)  # Alternatives were counted twice.
        arena.at_peak = live_at(problem, arena.peak_time)
    return list(arenas.values())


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
            if buffer not in function.points_to.returned or not program.is_entry(function)
        ]
        return cls(len(sizes), sum(filter(None, sizes)), sizes.count(None))

    def __str__(self) -> str:
        dynamic = f" without the {self.dynamic} of dynamic size" if self.dynamic else ""
        return f"{describe_allocations(self.allocations, self.bytes)}{dynamic}"
