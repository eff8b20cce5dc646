"""The loops of a plan. Those that `split-peak` made are bands."""

from __future__ import annotations

from dataclasses import dataclass

from ...dialect.locations import notes_of
from ..flow.ops import Op
from ..flow.parallel_loops import is_parallel_loop
from ..flow.program import Function
from .frames import Frame
from .origins import Origin


@dataclass
class BandSummary:
    stages: int
    starts_because: str | None
    """What keeps its largest input whole."""
    ends_because: str | None
    """What keeps its result whole."""


@dataclass
class LoopSummary:
    name: str
    """A band goes by its last op."""
    location: str
    span: tuple[int, int]
    """Half-open, in op numbers."""
    depth: int
    trips: int | None
    band: BandSummary | None


def _is_loop(op: Op) -> bool:
    return bool(op.regions) and (op.semantics.regions in ("repeat", "while") or is_parallel_loop(op))


def _trips(op: Op, frame: Frame) -> int | None:
    start, stop, step = frame.bounds(op)
    return None if start is None or stop is None or not step else len(range(start, stop, step))


def loops_of(function: Function, frame: Frame) -> list[LoopSummary]:
    """Outer ones first. One inside a band is only a loop, since the notes that it may have are that band's."""
    loops: list[LoopSummary] = []
    around: list[Op] = []
    for op in filter(_is_loop, function.snapshot.ops):
        around = [outer for outer in around if outer.encloses(op)]
        notes, origin = notes_of(op.location), Origin.of(op.handle)
        is_band = "band" in notes and not any("band" in notes_of(outer.location) for outer in around)
        band = BandSummary(int(notes["band"]), notes["before"] or None, notes["after"] or None) if is_band else None
        loops.append(
            LoopSummary(origin.name, origin.place, (op.point, op.end + 1), len(around), _trips(op, frame), band)
        )
        around.append(op)
    return loops
