"""Where a plan's slots lie: that each is aligned and inside its arena, and which of them share bytes.

A claim about run-time offsets is proven for all arguments, or refuted by a sample call, or left in doubt.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...base.bitsets import Ranks
from ...base.errors import BufplanError, place_of
from ...dialect.plan import ARENA, SHARE, SLOT, Arena, Share, Slot, arena_argument
from ...dialect.types import element_alignment, element_bytes
from ..flow.ops import Op, ValueId
from ..flow.snapshot import Snapshot
from .prover import TermProver
from .term_reader import TermReader, asserted_margin, feasible_samples
from .terms import ZERO, Term, describe_sample

_WIDEST_SCALAR = 8
"""No target aligns an element to more by itself."""

Doubts = list[tuple[Op, str]]
"""Slots that could not be checked, each with the reason."""


class Extent(NamedTuple):
    start: Term
    end: Term


@dataclass(eq=False)
class SlotBytes:
    op: Op
    slot: Slot
    arena: ValueId
    extents: list[Extent]
    """One for each member."""

    def __str__(self) -> str:
        bounds = [(start.constant, end.constant) for start, end in self.extents]
        spans = [f"{start}..{end}" for start, end in bounds if None not in (start, end)]
        return f"the slot at {place_of(self.op.location)}" + (f" (bytes {', '.join(spans)})" if spans else "")


def arena_facts(snapshot: Snapshot, arena: ValueId) -> tuple[int | None, int]:
    """Its alignment, if that is declared, and its pointer width."""
    maker, arguments = snapshot.defining_op(arena), snapshot.arguments
    if maker and maker.name == ARENA:
        declared = Arena.read(maker.handle)
        return declared.alignment, declared.pointer_width
    if maker and maker.name == SHARE:
        share = Share.read(maker.handle)
        return share.alignment, share.pointer_width
    facts = arena_argument(snapshot.handle, arguments.index(arena)) if arena in arguments else None
    return facts or (None, 64)


class Geometry:
    """Of one function's slots. Making it checks their sizes and alignments, and raises BufplanError at a fault."""

    def __init__(self, reader: TermReader, doubts: Doubts) -> None:
        self.reader, self.doubts = reader, doubts
        self._snapshot = reader.snapshot
        self.places = {op.results[0]: self._place(op) for op in self._snapshot.named(SLOT)}

    @cached_property
    def _assertions(self) -> list[tuple[Op, Term]]:
        return self.reader.assertions()

    @cached_property
    def prover(self) -> TermProver:
        return TermProver(feasible_samples(self._assertions))

    def _place(self, op: Op) -> SlotBytes:
        reader, slot, type_ = self.reader, Slot.read(op.handle), self._snapshot.types[op.results[0]]
        arena_alignment, width = arena_facts(self._snapshot, op.operands[0])
        size = Term.of(element_bytes(type_.element_type, width) or 0)
        for d in range(type_.rank):
            size = reader.terms.times(size, reader.terms.maximum(reader.extent(op.results[0], d), ZERO))
        if not type_.has_static_shape:
            size *= reader.runs(op)
        shifts = [reader.number(self._snapshot.ids[shift]) for shift in slot.shifts] or [ZERO] * len(slot.offsets)
        starts = [Term.of(offset) + shift for offset, shift in zip(slot.offsets, shifts)]
        held = size if slot.reserved is None else Term.of(max(slot.reserved, size.constant or 0))
        place = SlotBytes(op, slot, op.operands[0], [Extent(start, start + held) for start in starts])
        self.require(held - size, op, place, "outgrows the bytes reserved for it")
        alignment = max(slot.alignment, min(element_alignment(type_.element_type, width), _WIDEST_SCALAR))
        for start in starts:
            self._require_aligned(start, place, alignment, arena_alignment or alignment)
        return place

    def _require_aligned(self, start: Term, place: SlotBytes, alignment: int, arena_alignment: int) -> None:
        if not arena_alignment % alignment and not start.multiple % alignment:
            return
        failing = np.flatnonzero((start.values % alignment != 0) & self.prover.feasible)
        if arena_alignment % alignment or start.constant is not None or (failing.size and start.is_known):
            when = describe_sample([start], failing[0]) if failing.size else ""
            message = f"{place} is misaligned{when}: it needs a multiple of {alignment}"
            raise BufplanError(message, place.op.location)
        self.doubts.append((place.op, "we can neither prove nor refute that it is aligned"))

    def require(self, margin: Term, op: Op, subject: object, fault: str) -> None:
        """That a term is never negative where an op runs."""
        if margin.is_natural:
            return
        if margin.constant is None:
            facts = (asserted_margin(condition) for at, condition in self._assertions if at.point < op.point)
            if self.prover.proves_by_one_of(margin, filter(None, facts)):
                return
        sample = 0 if margin.constant is not None else self.prover.counterexample(margin * self.reader.runs(op))
        if sample is not None and margin.is_known:
            raise BufplanError(f"{subject} {fault}{describe_sample([margin], sample)}", op.location)
        self.doubts.append((op, f"we can neither prove nor refute that it {fault}"))

    def require_inside(self, place: SlotBytes) -> None:
        capacity = self.reader.extent(place.arena, 0)
        fault = "lies outside its arena" + ("" if capacity.constant is None else f" of {capacity.constant} bytes")
        for start, end in place.extents:
            self.require(start, place.op, place, fault)
            self.require(capacity - end, place.op, place, fault)


class Meetings:
    """Which extents of one arena share bytes, as bitsets of their numbers."""

    def __init__(self, extents: Sequence[Extent], geometry: Geometry) -> None:
        self._extents = extents
        self._geometry = geometry
        self._is_static = all(None not in (start.constant, end.constant) for start, end in extents)
        self._cache: dict[tuple[int, bool], int] = {}

    def of(self, extent: int, doubtful: bool) -> int:
        """Those that surely meet it on some call; with `doubtful`, also those that are not proven apart from it."""
        if (extent, doubtful) not in self._cache:
            if self._is_static:
                found = self._static_meetings(extent)
            else:
                row = ~(self._below[extent] | self._below[:, extent]) if doubtful else self._on_samples(extent).any(1)
                found = int.from_bytes(np.packbits(row, bitorder="little").tobytes(), "little")
            self._cache[extent, doubtful] = found
        return self._cache[extent, doubtful]

    def when(self, a: int, b: int) -> str:
        """A call on which two extents meet, if it takes a certain one."""
        if self._is_static or not (samples := self._on_samples(a)[b]).any():
            return ""
        sample = np.flatnonzero(self._geometry.prover.feasible)[samples.argmax()]
        return describe_sample([*self._extents[a], *self._extents[b]], sample)

    @cached_property
    def _ranks(self) -> list[Ranks]:
        """Of the starts and of the ends. An empty extent never starts."""
        spans = [(start.constant or 0, end.constant or 0) for start, end in self._extents]
        never = max(end for _, end in spans)
        return [Ranks([start if start != end else never for start, end in spans]), Ranks([end for _, end in spans])]

    def _static_meetings(self, extent: int) -> int:
        start, end = (term.constant or 0 for term in self._extents[extent])
        return self._ranks[0].below(end) & ~self._ranks[1].below(start + 1) if start < end else 0

    @cached_property
    def _samples(self) -> tuple[np.ndarray, np.ndarray]:
        """The starts and the ends, a row for each extent."""
        rows = np.array([[term.values[self._geometry.prover.feasible] for term in extent] for extent in self._extents])
        return rows[:, 0], rows[:, 1]

    def _on_samples(self, extent: int) -> np.ndarray:
        starts, ends = self._samples
        return np.maximum(starts, starts[extent]) < np.minimum(ends, ends[extent])

    @cached_property
    def _below(self) -> np.ndarray:
        """Row i marks the extents that are proven to end before extent i starts. Most follow from nearer ones."""
        (starts, ends), extents = self._samples, self._extents
        below = np.zeros((len(extents), len(extents)), bool)
        heights = ends.sum(1, dtype=float)
        for upper in np.argsort(starts.sum(1, dtype=float), kind="stable"):
            untried = (ends <= starts[upper]).all(1)
            while untried.any():
                lower = int(np.where(untried, heights, -np.inf).argmax())
                untried[lower] = False
                if self._geometry.prover.proves(extents[upper].start - extents[lower].end):
                    below[upper] |= below[lower]
                    below[upper, lower] = True
                    untried &= ~below[upper]
        return below


class ArenaMap:
    """The places of a function whose bytes the arguments decide, with their extents numbered arena by arena."""

    def __init__(self, geometry: Geometry) -> None:
        self.doubts = geometry.doubts
        self.places: dict[ValueId, SlotBytes] = {}
        self.numbers: dict[SlotBytes, list[int]] = {}
        extents: dict[ValueId, dict[Extent, int]] = defaultdict(dict)
        for slot, place in geometry.places.items():
            if all(term.is_known for extent in place.extents for term in extent):
                table = extents[place.arena]
                self.places[slot] = place
                self.numbers[place] = [table.setdefault(extent, len(table)) for extent in place.extents]
            else:
                geometry.doubts.append((place.op, "its offset or size does not follow from the arguments"))
        self.meetings = {arena: Meetings(list(table), geometry) for arena, table in extents.items()}

    def meeting(self, a: SlotBytes, b: SlotBytes, doubtful: bool) -> tuple[int, int] | None:
        """An extent of each that share bytes."""
        pairs = ((x, y) for x in self.numbers[a] for y in self.numbers[b] if a.arena == b.arena)
        return next(((x, y) for x, y in pairs if self.meetings[a.arena].of(x, doubtful) >> y & 1), None)
