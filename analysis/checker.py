"""Checks a plan by following what each slot's bytes hold, forwards through the function.

It reads the snapshot and the op table, and none of the planner's analyses: it follows pointers itself.
For each *name* (a slot, or a value that may be one of several) the state says whether it has been
written, whether other data has landed on it since (clobbered), and whether its slot has begun a new life
since the name got its value (stale). Reading a clobbered name is the error.
"""

from __future__ import annotations

import heapq
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from operator import or_
from typing import NoReturn

from ..dialect.errors import BufplanError, place_of
from ..dialect.plan import ARENA, SLOT, Arena, Slot, arena_argument
from ..dialect.semantics import CAPTURE, FREE, OVERWRITE, READ, WRITE
from ..dialect.types import element_bytes, static_bytes
from .program import Program
from .snapshot import Op, Segment, Snapshot

_State = tuple[int, int, int]
_ADDRESS = "memref.extract_aligned_pointer_as_index"


class _Pointers:
    """Where each value may have come from, ignoring the order of execution."""

    def __init__(self, snapshot: Snapshot, callees: dict[str, _Pointers]) -> None:
        self.snapshot = snapshot
        self.view_of: dict[int, int] = {}
        self.choices: dict[int, list[int]] = defaultdict(list)
        addresses = set()
        for op in snapshot.ops:
            aliases = op.semantics.aliases
            if op.name == "func.call":
                aliases = callees[op.callee].returned_arguments() if op.callee in callees else {}
            elif op.name == _ADDRESS:
                addresses.add(op.results[0])
            elif op.name.startswith("arith.") and op.name != "arith.cmpi" and not addresses.isdisjoint(op.operands):
                addresses.add(op.results[0])
                self.choices[op.results[0]] += addresses.intersection(op.operands)
            for result, operands in aliases.items():
                if op.name == _ADDRESS or (result < len(op.results) and snapshot.is_memref[op.results[result]]):
                    if len(operands) == 1 and op.name != "func.call":
                        self.view_of[op.results[result]] = op.operands[operands[0]]
                    else:
                        self.choices[op.results[result]] += [op.operands[i] for i in operands]
        for _, _, flows in snapshot.edges:
            for source, target in flows:
                if snapshot.is_memref[target]:
                    self.choices[target].append(source)
        self.addresses = addresses

    def name_of(self, value: int) -> int:
        for _ in range(len(self.view_of)):
            if value not in self.view_of:
                break
            value = self.view_of[value]
        return value

    def origins(self, value: int) -> set[int]:
        seen, pending = set(), [value]
        while pending:
            if (name := self.name_of(pending.pop())) not in seen:
                seen.add(name)
                pending += self.choices.get(name, ())
        return seen

    def returned_arguments(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = defaultdict(list)
        for op in self.snapshot.named("func.return"):
            for result, value in enumerate(op.operands):
                origins = self.origins(value)
                found[result] += [i for i, argument in enumerate(self.snapshot.arguments) if argument in origins]
        return found


@dataclass
class _Place:
    op: Op
    slot: Slot
    arena: int
    size: int

    def __str__(self) -> str:
        spans = ", ".join(f"{offset}..{offset + self.size}" for offset in self.slot.offsets)
        return f"the slot at {place_of(self.op.handle.location)} (bytes {spans})"


def check_plan(program: Program) -> list[tuple[Op, str]]:
    """Raises BufplanError at the first fault. Returns the slots that could not be checked, with the reason."""
    callees: dict[str, _Pointers] = {}
    unchecked = []
    for function in program.functions:
        pointers = callees[function.name] = _Pointers(function.snapshot, callees)
        if function.snapshot.named(SLOT):
            unchecked += _Checker(pointers).run()
    return unchecked


class _Checker:
    def __init__(self, pointers: _Pointers) -> None:
        self.pointers = pointers
        self.snapshot = snapshot = pointers.snapshot
        self.unchecked: list[tuple[Op, str]] = []
        self.returnable: set[int] = set()
        self.places = {op.results[0]: place for op in snapshot.named(SLOT) if (place := self._place(op))}
        self.slots_of = {slot: [slot] for slot in self.places}
        for name in list(pointers.choices):
            if slots := sorted(pointers.origins(name) & self.places.keys()):
                self.slots_of[name] = slots
        self.bit = {name: position for position, name in enumerate(self.slots_of)}
        self.choosers: dict[int, int] = defaultdict(int)
        """For each slot, the other names that may be it."""
        self.pools: dict[tuple[int, int | None], int] = defaultdict(int)
        spans: dict[int, dict[tuple[int, int], int]] = defaultdict(lambda: defaultdict(int))
        for name, slots in self.slots_of.items():
            for slot in slots:
                place, flag = self.places[slot], 1 << self.bit[name]
                if name != slot:
                    self.choosers[slot] |= flag
                if place.slot.pool is not None:
                    self.pools[place.arena, place.slot.pool] |= flag
                for offset in place.slot.offsets if place.size else ():
                    spans[place.arena][offset, offset + place.size] |= flag
        self.index = {arena: _SpanIndex(table) for arena, table in spans.items()}
        self._check_pools()

    def _place(self, op: Op) -> _Place | None:
        slot, arena, type_ = Slot.read(op.handle), op.operands[0], self.snapshot.types[op.results[0]]
        maker = self.snapshot.defining_op(arena)
        width, aligned = 64, None
        if maker and maker.name == ARENA:
            found = Arena.read(maker.handle)
            width, aligned = found.pointer_width, found.alignment
            self.returnable.update(op.results if found.is_result else ())
        elif arena in self.snapshot.arguments:
            aligned, width = arena_argument(self.snapshot.handle, self.snapshot.arguments.index(arena)) or (None, 64)
        size = max(static_bytes(type_, width) or 0, slot.reserved or 0)
        if slot.shifts or (slot.reserved is None and static_bytes(type_, width) is None):
            self.unchecked.append((op, "its offset or size is known only at run time"))
            return None
        place = _Place(op, slot, arena, size)
        capacity = static_bytes(self.snapshot.types[arena])
        natural = (element_bytes(type_.element_type, width) or 1) & -(element_bytes(type_.element_type, width) or 1)
        alignment = max(slot.alignment, min(natural, 8))
        for offset in slot.offsets:
            if offset < 0 or (capacity is not None and offset + size > capacity):
                raise BufplanError(f"{place} lies outside its arena of {capacity} bytes", op.handle.location)
            if offset % alignment or (aligned is not None and aligned % alignment):
                raise BufplanError(f"{place} is misaligned: it needs a multiple of {alignment}", op.handle.location)
        if op.block.concurrent and not (maker and maker.block.concurrent is op.block.concurrent):
            raise BufplanError(f"concurrent iterations would share {place}", op.handle.location)
        if capacity is None:
            self.unchecked.append((op, "the size of its arena is known only at run time"))
        return place

    def _check_pools(self) -> None:
        """The members of a pool are told apart by address, so two of them are the same bytes or share none."""
        members: dict[tuple[int, int], dict[tuple[int, int], _Place]] = defaultdict(dict)
        for place in self.places.values():
            slot = place.slot
            if len(set(slot.offsets)) <= len(slot.held) or (len(slot.offsets) > 1 and slot.pool is None):
                raise BufplanError(
                    f"{place} needs a pool with more members than held addresses", place.op.handle.location
                )
            for offset in slot.offsets if slot.pool is not None else ():
                members[place.arena, slot.pool or 0][offset, offset + place.size] = place
        for table in members.values():
            spans = sorted(table)
            for low, high in zip(spans, spans[1:]):
                if high[0] < low[1]:
                    message = f"members of one pool overlap: {table[low]} and {table[high]}"
                    raise BufplanError(message, table[high].op.handle.location)

    def _family(self, slot: int) -> int:
        """The names that may be this slot, or any slot of its pool."""
        place = self.places[slot]
        return self.pools.get((place.arena, place.slot.pool)) or self.choosers.get(slot, 0) | 1 << self.bit[slot]

    def _victims(self, name: int) -> tuple[int, int]:
        """The names that a write through `name` may be a write to, and those that it may land on."""
        family = landed = 0
        for slot in self.slots_of[name]:
            place, own = self.places[slot], self._family(slot)
            family |= own
            for offset in place.slot.offsets if place.size else ():
                landed |= self.index[place.arena].meeting(offset, offset + place.size) & ~own
        # A name that may be this slot may also be another one that lies on top of it.
        for other in _bits(family & ~(1 << self.bit[name])) if len(self.slots_of) > len(self.places) else ():
            if any(self._collide(a, b) for a in self.slots_of[name] for b in self.slots_of[self.names[other]]):
                landed |= 1 << other
        return family, landed & ~(1 << self.bit[name])

    def _collide(self, a: int, b: int) -> bool:
        x, y = self.places[a], self.places[b]
        if a == b or x.arena != y.arena or (x.slot.pool is not None and x.slot.pool == y.slot.pool):
            return False
        return any(p < q + y.size and q < p + x.size for p in x.slot.offsets for q in y.slot.offsets)

    def run(self) -> list[tuple[Op, str]]:
        self.names = list(self.bit)
        self.accesses = {op.point: found for op in self.snapshot.ops if (found := self._accesses(op))}
        segments = self.snapshot.segments
        states: dict[int, _State] = {0: (0, 0, 0)}
        queue = [0]
        while queue:
            segment = segments[heapq.heappop(queue)]
            state = self._run_segment(segment, states[segment.index])
            for successor, flows in segment.successors:
                arriving = self._assign(state, [([source], target) for source, target in flows])
                old = states.get(successor.index)
                merged = arriving if old is None else (old[0] | arriving[0], old[1] | arriving[1], old[2] | arriving[2])
                if merged != old:
                    states[successor.index] = merged
                    if successor.index not in queue:
                        heapq.heappush(queue, successor.index)
        return self.unchecked

    def _accesses(self, op: Op) -> list[tuple[int, int]]:
        found = []
        for operand, mode in zip(op.operands, op.modes):
            if (name := self.pointers.name_of(operand)) not in self.bit:
                continue
            if operand in self.pointers.addresses:
                mode = 0 if op.name == SLOT else READ
            elif op.name in ("func.call", _ADDRESS):
                mode = READ | WRITE  # Addresses that are compared must differ, as if they had been written to.
            elif op.name == "func.return":
                mode = READ
            slots = self.slots_of[name]
            own_arena = self.snapshot.defining_op(self.places[slots[0]].arena) is not None
            if mode & FREE or (op.name == "func.return" and own_arena and not self.returnable.issuperset(slots)):
                raise BufplanError(f"'{op.name}' hands on or frees {self.places[slots[0]]}", op.handle.location)
            if mode & CAPTURE:
                self.unchecked.append((self.places[slots[0]].op, f"'{op.name}' may keep a pointer to it"))
            if mode:
                found.append((name, mode if operand == name else mode & ~OVERWRITE))
        return found

    def _assign(self, state: _State, moves: list[tuple[list[int], int]]) -> _State:
        """Gives each target the state of its sources, all at once."""
        result = list(state)
        for sources, target in moves:
            if target in self.bit:
                known = [self.bit[name] for name in map(self.pointers.name_of, sources) if name in self.bit]
                for i, mask in enumerate(state):
                    result[i] = (
                        result[i] & ~(1 << self.bit[target]) | any(mask >> b & 1 for b in known) << self.bit[target]
                    )
        return result[0], result[1], result[2]

    def _run_segment(self, segment: Segment, state: _State) -> _State:
        written, clobbered, stale = state
        for op in self.snapshot.ops[segment.first : segment.last + 1]:
            if accesses := self.accesses.get(op.point):
                writes = [(name, *self._victims(name)) for name, mode in accesses if mode & WRITE]
                for name, mode in accesses:
                    if mode & OVERWRITE and not any(n == name and m & READ for n, m in accesses):
                        clobbered &= ~(1 << self.bit[name])
                for _, family, _ in writes:
                    written |= family
                for name, family, landed in writes:
                    flag = 1 << self.bit[name]
                    clobbered |= written & (landed | family & ~flag & (-1 if stale & flag else stale))
                for name, mode in accesses:
                    if mode & READ and clobbered >> self.bit[name] & 1:
                        self._fail(op, name)
            if op.name == SLOT and op.results[0] in self.places:
                flag = 1 << self.bit[op.results[0]]
                held = {self.pointers.name_of(self.snapshot.ids[a]) for a in self.places[op.results[0]].slot.held}
                stale |= self._family(op.results[0]) & ~sum(1 << self.bit[name] for name in held if name in self.bit)
                written, clobbered, stale = written & ~flag, clobbered & ~flag, stale & ~flag
            elif not op.regions and (moves := [(self.pointers.choices[r], r) for r in op.results if r in self.bit]):
                written, clobbered, stale = self._assign((written, clobbered, stale), moves)
        return written, clobbered, stale

    def _fail(self, reader: Op, name: int) -> NoReturn:
        ops, own = self.snapshot.ops, self.slots_of[name]
        writes = [
            (op, slot)
            for op in ops[reader.point :: -1] + ops[: reader.point : -1]
            for other, mode in self.accesses.get(op.point, ())
            if mode & WRITE and other != name
            for slot in self.slots_of[other]
        ]
        hits = [(op, slot, victim) for op, slot in writes for victim in own if self._collide(slot, victim)]
        hits += [
            (op, slot, victim) for op, slot in writes for victim in own if self._family(slot) >> self.bit[victim] & 1
        ]
        message = f"'{reader.name}' reads {self.places[hits[0][2] if hits else own[0]]} after it was clobbered"
        if hits:
            op, slot, _ = hits[0]
            message += f" by '{op.name}' at {place_of(op.handle.location)}, which writes {self.places[slot]}"
        raise BufplanError(message, reader.handle.location)


def _bits(mask: int) -> list[int]:
    found = []
    while mask:
        found.append(mask.bit_length() - 1)
        mask ^= 1 << found[-1]
    return found


class _SpanIndex:
    """Finds the names whose bytes meet a span."""

    def __init__(self, names_by_span: dict[tuple[int, int], int]) -> None:
        spans = list(names_by_span)
        self._names = list(names_by_span.values())
        by_start = sorted(range(len(spans)), key=lambda i: spans[i][0])
        by_end = sorted(range(len(spans)), key=lambda i: spans[i][1])
        self._starts, self._ends = [spans[i][0] for i in by_start], [spans[i][1] for i in by_end]
        self._started = [0, *accumulate((1 << i for i in by_start), or_)]
        self._ended = [0, *accumulate((1 << i for i in by_end), or_)]
        self._cache: dict[tuple[int, int], int] = {}

    def meeting(self, start: int, end: int) -> int:
        if (start, end) not in self._cache:
            names = 0
            for i in _bits(
                self._started[bisect_left(self._starts, end)] & ~self._ended[bisect_right(self._ends, start)]
            ):
                names |= self._names[i]
            self._cache[start, end] = names
        return self._cache[start, end]
