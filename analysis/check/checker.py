"""Checks a plan by following what each slot's bytes hold, forwards through the function.

For each *name* (a slot, or a value that may be one of several) the state has three flags. Where paths meet, each is the
`or` of theirs.

- *written*: it has contents.
- *clobbered*: other data has landed on those since.
- *stale*: its slot has begun a new life since the name got its value.

The rules:

1. A slot op clears the three flags of its result, and makes the other names of that slot stale, but for those it holds.
2. A write through a name marks it written, and each written name that may share bytes with it clobbered. Names that
   depend on opposite ways of a branch share none.
3. An op that overwrites the whole of a name, unread, clears clobbered.
4. A value that is handed on gives its flags to the one that takes it.
5. To read a clobbered name is the error. So is a slot that is freed, returned, misaligned or outside its arena.

It follows pointers and reads sizes itself, and knows no lifetimes, demands or packing. With the planner it shares the
snapshot, the op table, and three facts about the program: which ops overwrite a whole buffer, which branches a buffer
depends on, and what a call does to its operands. A test holds its imports to those.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import reduce
from itertools import combinations
from operator import or_
from typing import NoReturn

from ...base.accesses import CAPTURE, FREE, OVERWRITE, READ, WRITE
from ...base.bitsets import bits, with_bit
from ...base.errors import BufplanError, place_of
from ...dialect.bindings import attribute
from ...dialect.plan import ARENA, MOVE, ORDERING, SHARE, SLOT, Arena, Ordering, has_io_in_arena
from ...dialect.semantics import POINTER
from ..flow.dominance import dominance_of
from ..flow.ops import Op, Point, Segment, ValueId
from ..flow.program import Function, Program
from ..flow.snapshot import Snapshot, is_for_pools
from ..lifetimes.contents import overwrites_of
from ..lifetimes.guards import contradict, guards_of
from .races import Order, check_shares
from .slot_geometry import ArenaMap, Doubts, Geometry, SlotBytes
from .term_reader import TermReader
from .terms import Term

_Facts = tuple[int, int, int]


class _Pointers:
    """Where each value may have come from, ignoring the order of execution."""

    def __init__(self, snapshot: Snapshot, callees: dict[str, _Pointers]) -> None:
        self.snapshot = snapshot
        self.view_of: dict[ValueId, ValueId] = {}
        self.choices: dict[ValueId, list[ValueId]] = defaultdict(list)
        addresses = set()
        for op in snapshot.ops:
            aliases = op.semantics.aliases
            if op.name == "func.call":
                aliases = callees[op.callee].returned_arguments() if op.callee in callees else {}
            elif op.name == POINTER:
                addresses.add(op.results[0])
            elif op.name.startswith("arith.") and op.name != "arith.cmpi" and not addresses.isdisjoint(op.operands):
                addresses.add(op.results[0])
                self.choices[op.results[0]] += addresses.intersection(op.operands)
            for result, operands in aliases.items():
                if op.name == POINTER or (result < len(op.results) and snapshot.is_memref[op.results[result]]):
                    if len(operands) == 1 and op.name != "func.call":
                        self.view_of[op.results[result]] = op.operands[operands[0]]
                    else:
                        self.choices[op.results[result]] += [op.operands[i] for i in operands]
        for _, _, flows in snapshot.edges:
            for source, target in flows:
                if snapshot.is_memref[target]:
                    self.choices[target].append(source)
        self.addresses = addresses

    def name_of(self, value: ValueId) -> ValueId:
        for _ in range(len(self.view_of)):
            if value not in self.view_of:
                break
            value = self.view_of[value]
        return value

    def origins(self, value: ValueId) -> set[ValueId]:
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


def check_plan(program: Program, ordering: Ordering = "sequential") -> Doubts:
    """Raises BufplanError at the first fault. Returns the slots that could not be checked, with the reason."""
    callees: dict[str, _Pointers] = {}
    readers = {function.name: TermReader(function.snapshot) for function in program.functions}
    doubts: Doubts = []
    for function in program.functions:
        pointers = callees[function.name] = _Pointers(function.snapshot, callees)
        if function.snapshot.named(SLOT):
            geometry = Geometry(readers[function.name], doubts)
            check_shares(function.snapshot, geometry)
            _check_room(function, geometry, readers)
            arenas = ArenaMap(geometry)
            _check_pools(arenas)
            _check_colors(arenas)
            _check_contents(function, pointers, arenas)
            if ordering == "dependency" or attribute(function.handle, ORDERING) is not None:
                _check_order(function, pointers, arenas)
    return list(dict(reversed(doubts)).items())[::-1]


def _check_room(function: Function, geometry: Geometry, readers: dict[str, TermReader]) -> None:
    """Each slot is inside its arena, and has it to itself. A callee's arena is as large as each call makes it."""
    snapshot, program = function.snapshot, function.program
    passed = []
    for slot, place in geometry.places.items():
        maker, concurrent = snapshot.defining_op(place.arena), place.op.block.concurrent
        if concurrent and not (maker and maker.block.concurrent is concurrent):
            raise BufplanError(f"concurrent iterations would share {place}", place.op.location)
        if concurrent and maker and not (maker.name == SHARE or maker.traits.fresh):
            geometry.doubts.append((place.op, "we cannot tell that each iteration has an arena of its own"))
        if snapshot.types[place.arena].has_static_shape or (maker and maker.name in (ARENA, SHARE, "memref.alloc")):
            geometry.require_inside(place)
        elif place.arena in snapshot.arguments and program.is_internal(function):
            passed.append(slot)
        else:
            geometry.doubts.append((place.op, "the size of its arena is known only at run time"))
    if passed:
        for caller in program.callers(function, direct=True):
            for call in caller.snapshot.calls_of(function.name):
                as_called = Geometry(TermReader(snapshot, (readers[caller.name], call)), geometry.doubts)
                for slot in passed:
                    as_called.require_inside(as_called.places[slot])


def _check_pools(arenas: ArenaMap) -> None:
    """The members of a pool are told apart by address, so two of them start together or share no bytes."""
    pools: dict[tuple[ValueId, int], dict[int, tuple[SlotBytes, Term]]] = defaultdict(dict)
    for place in arenas.places.values():
        slot, starts = place.slot, [extent.start for extent in place.extents]
        if len(set(starts)) <= len(slot.held) or (len(starts) > 1 and slot.pool is None):
            raise BufplanError(f"{place} needs a pool with more members than held addresses", place.op.location)
        if slot.pool is not None:
            pools[place.arena, slot.pool].update((n, (place, start)) for n, start in zip(arenas.numbers[place], starts))
    for (arena, _), members in pools.items():
        meetings = arenas.meetings[arena]
        for (x, (low, low_start)), (y, (high, high_start)) in combinations(members.items(), 2):
            if low_start != high_start and meetings.of(x, doubtful=False) >> y & 1:
                message = f"members of one pool overlap{meetings.when(x, y)}: {low} and {high}"
                raise BufplanError(message, high.op.location)
            if low_start != high_start and meetings.of(x, doubtful=True) >> y & 1:
                arenas.doubts.append((high.op, "we can neither prove nor refute that the members of its pool overlap"))


def _check_colors(arenas: ArenaMap) -> None:
    colored = [place for place in arenas.places.values() if place.slot.color is not None]
    for a, b in combinations(colored, 2):
        if a.slot.color != b.slot.color and arenas.meeting(a, b, doubtful=False):
            raise BufplanError(f"{a} and {b} have different colours, and overlap", b.op.location)


def _check_order(function: Function, pointers: _Pointers, arenas: ArenaMap) -> None:
    """What shares bytes must be accessed in an order that dependences enforce."""
    order, can_run = Order(function, pointers.name_of), dominance_of(function).reachable
    for a, b in _Checker(function, pointers, arenas, doubtful=False).races(order, can_run):
        other = f"'{a.name}' at {place_of(a.location)}"
        raise BufplanError(f"'{b.name}' and {other} may run at once, on slots that share bytes", b.location)
    for _, b in _Checker(function, pointers, arenas, doubtful=True).races(order, can_run):
        arenas.doubts.append((b, "we can neither prove nor refute that it shares bytes with an op that runs meanwhile"))


def _check_contents(function: Function, pointers: _Pointers, arenas: ArenaMap) -> None:
    """A read is safe if it is so when all doubts go against it, and a fault if it is one when none does."""
    if suspect := _Checker(function, pointers, arenas, doubtful=True).clobbered_reads():
        checker = _Checker(function, pointers, arenas, doubtful=False)
        for reader, name in checker.clobbered_reads():
            checker.fail(reader, name)
        for reader, name in suspect:
            where = f"'{reader.name}' at {place_of(reader.location)}"
            reason = f"we can neither prove nor refute that {where} reads it clobbered"
            arenas.doubts += [(arenas.places[slot].op, reason) for slot in checker.slots_of[name]]


class _Checker:
    def __init__(self, function: Function, pointers: _Pointers, arenas: ArenaMap, doubtful: bool) -> None:
        self.pointers, self.arenas, self.doubts, self.doubtful = pointers, arenas, arenas.doubts, doubtful
        self.snapshot, self.places = pointers.snapshot, arenas.places
        self.twins: dict[tuple[int | None, ...], ValueId] = {}
        self.slots_of = {slot: [slot] for slot in self.places} | self._chosen_slots()
        self.names = list(self.slots_of)
        self.bit = {name: position for position, name in enumerate(self.names)}
        self.choosers: dict[ValueId, int] = defaultdict(int)
        """For each slot, the other names that may be it."""
        self.pools: dict[tuple[ValueId, int | None], int] = defaultdict(int)
        self.residents: dict[tuple[ValueId, int], int] = defaultdict(int)
        """For each arena and extent in it, the names that may lie there."""
        self.neighbours: dict[tuple[ValueId, int, frozenset[tuple[Hashable, int]]], int] = {}
        self.layouts: dict[tuple[ValueId, ValueId], tuple[int, dict[int, list[ValueId]]]] = {}
        """For a name and an arena, the extents on which it may lie, and its slots on each."""
        self.guards = {s: guards_of(function).of(s) if p.slot.pool is None else {} for s, p in self.places.items()}
        self.victims: dict[tuple[ValueId, ...], tuple[int, int]] = {}
        self.sometimes: dict[Hashable, dict[int | None, int]] = defaultdict(lambda: defaultdict(int))
        """For each condition and way, the names that may be a slot which depends on that. None is for no way."""
        for name, slots in self.slots_of.items():
            conditions = {condition for slot in slots for condition in self.guards[slot]}
            for slot in slots:
                place, flag = self.places[slot], 1 << self.bit[name]
                for condition in conditions:
                    self.sometimes[condition][self.guards[slot].get(condition)] |= flag
                if name != slot:
                    self.choosers[slot] |= flag
                if place.slot.pool is not None:
                    self.pools[place.arena, place.slot.pool] |= flag
                for extent in arenas.numbers[place]:
                    self.residents[place.arena, extent] |= flag
        self.accesses = {op.point: found for op in self.snapshot.ops if (found := self._accesses(op))}
        self.renewed: dict[Point, list[ValueId]] = defaultdict(list)
        for name in self.names:
            for point in overwrites_of(function).get(name, ()):
                self.renewed[point].append(name)
        self.faults: dict[tuple[Op, ValueId], None] = {}

    def _twin(self, slot: ValueId) -> ValueId:
        """The first slot of its pool that has the same members. Nothing here tells the two apart."""
        place = self.places[slot]
        key = place.arena, place.slot.pool, *self.arenas.numbers[place]
        return slot if place.slot.pool is None else self.twins.setdefault(key, slot)

    def _chosen_slots(self) -> dict[ValueId, list[ValueId]]:
        """For each name that chooses among others, the slots that it may be."""
        takers: dict[ValueId, list[ValueId]] = defaultdict(list)
        for name, sources in self.pointers.choices.items():
            for source in sources:
                takers[self.pointers.name_of(source)].append(name)
        found: dict[ValueId, set[ValueId]] = defaultdict(set)
        pending = [(slot, self._twin(slot)) for slot in self.places]
        while pending:
            name, slot = pending.pop()
            for taker in (taker for taker in takers[name] if slot not in found[taker]):
                found[taker].add(slot)
                pending.append((taker, slot))
        return {name: sorted(slots) for name, slots in sorted(found.items())}

    def _names_meeting(self, slot: ValueId, extent: int) -> int:
        """Those that may lie on one of a slot's extents, in a call that touches the slot."""
        arena, guard = self.places[slot].arena, self.guards[slot]
        if (key := (arena, extent, frozenset(guard.items()))) not in self.neighbours:
            meeting = self.arenas.meetings[arena].of(extent, self.doubtful)
            names, mixed = reduce(or_, (self.residents[arena, other] for other in bits(meeting)), 0), 0
            for condition, way in guard.items():
                ways = self.sometimes[condition]
                opposed = reduce(or_, (mask for other, mask in ways.items() if other not in (way, None)), 0)
                names &= ~opposed | ways[way] | ways[None]
                mixed |= opposed
            for bit in bits(names & mixed):
                rivals = (
                    self.places[s] for s in self.slots_of[self.names[bit]] if not contradict(guard, self.guards[s])
                )
                extents = (number for place in rivals if place.arena == arena for number in self.arenas.numbers[place])
                names = with_bit(names, bit, any(meeting >> n & 1 for n in extents))
            self.neighbours[key] = names
        return self.neighbours[key]

    def _family(self, slot: ValueId) -> int:
        """The names that may be this slot, or any slot of its pool."""
        place = self.places[slot]
        return self.pools.get((place.arena, place.slot.pool)) or self.choosers.get(slot, 0) | 1 << self.bit[slot]

    def _victims(self, name: ValueId) -> tuple[int, int]:
        """The names that a write through `name` may be a write to, and those that it may land on."""
        slots = tuple(map(self._twin, self.slots_of[name]))
        family, landed = self.victims.get(slots) or self._victims_of(slots)
        if self.places[slots[0]].slot.pool is not None:
            self.victims[slots] = family, landed
        return family, landed & ~(1 << self.bit[name])

    def _victims_of(self, slots: tuple[ValueId, ...]) -> tuple[int, int]:
        family = landed = 0
        for slot in slots:
            place, own = self.places[slot], self._family(slot)
            family |= own
            for extent in self.arenas.numbers[place]:
                landed |= self._names_meeting(slot, extent) & ~own
        # A name that may be this slot may also be another one that lies on top of it.
        if len(self.slots_of) > len(self.places):
            for other in bits(family):
                if any(self._collide(a, b) for a in slots for b in self._near(a, self.names[other])):
                    landed |= 1 << other
        return family, landed

    def _near(self, slot: ValueId, name: ValueId) -> Iterator[ValueId]:
        """Those of a name's slots whose bytes may meet this one's."""
        arena = self.places[slot].arena
        if (name, arena) not in self.layouts:
            on_extent: dict[int, list[ValueId]] = defaultdict(list)
            for own in (own for own in self.slots_of[name] if self.places[own].arena == arena):
                for extent in self.arenas.numbers[self.places[own]]:
                    on_extent[extent].append(own)
            self.layouts[name, arena] = sum(1 << extent for extent in on_extent), on_extent
        taken, on_extent = self.layouts[name, arena]
        for extent in self.arenas.numbers[self.places[slot]]:
            for other in bits(self.arenas.meetings[arena].of(extent, self.doubtful) & taken):
                yield from on_extent[other]

    def _collide(self, a: ValueId, b: ValueId) -> bool:
        x, y = self.places[a], self.places[b]
        if a == b or x.arena != y.arena or (x.slot.pool is not None and x.slot.pool == y.slot.pool):
            return False
        return not contradict(self.guards[a], self.guards[b]) and self.arenas.meeting(x, y, self.doubtful) is not None

    def races(self, order: Order, can_run: Callable[[Point], bool]) -> Iterator[tuple[Op, Op]]:
        """Pairs of accesses that nothing orders, by names that may be different buffers on the same bytes."""
        users: dict[ValueId, list[Op]] = defaultdict(list)
        for point, found in self.accesses.items():
            if (op := self.snapshot.ops[point]).name != "func.return" and can_run(point):
                for name, _ in found:
                    users[name].append(op)
        for name in users.keys() & self.slots_of.keys():
            family, landed = self._victims(name)
            older = (self.names[bit] for bit in bits(family) if self._outlives(self.names[bit], name))
            for other in (*(self.names[bit] for bit in bits(landed)), *older):
                yield from filter(None, [order.unordered(users.get(other, ()), users[name])])

    def _outlives(self, name: ValueId, slot: ValueId) -> bool:
        """Whether a name may hold an older life of a slot, on the very member that the slot then takes."""
        if name == slot or slot not in self.places:
            return False
        op, maker = self.places[slot].op, self.snapshot.defining_op(name)
        held = {self.pointers.name_of(self.snapshot.ids[address]) for address in self.places[slot].slot.held}
        is_earlier = maker.end < op.point if maker else op.ancestor_in(self.snapshot.block_of(name)) is not None
        return is_earlier and name not in held

    def clobbered_reads(self) -> list[tuple[Op, ValueId]]:
        """Each with the name that it reads."""
        segments = self.snapshot.segments
        states: dict[int, _Facts] = {0: (0, 0, 0)}
        queue, queued = [0], {0}
        while queue:
            segment = segments[heapq.heappop(queue)]
            queued.remove(segment.index)
            state = self._run_segment(segment, states[segment.index])
            for successor, flows in segment.successors:
                arriving = self._assign(state, [([source], target) for source, target in flows])
                old = states.get(successor.index)
                merged = arriving if old is None else (old[0] | arriving[0], old[1] | arriving[1], old[2] | arriving[2])
                if merged != old:
                    states[successor.index] = merged
                    if successor.index not in queued:
                        queued.add(successor.index)
                        heapq.heappush(queue, successor.index)
        return list(self.faults)

    def _accesses(self, op: Op) -> list[tuple[ValueId, int]]:
        found = []
        for operand, mode in zip(op.operands, op.modes):
            if (name := self.pointers.name_of(operand)) not in self.bit:
                continue
            if operand in self.pointers.addresses:
                mode = 0 if op.name == SLOT else READ
            elif op.name == POINTER and is_for_pools(self.snapshot, op):
                mode = 0
            elif op.name in ("func.call", POINTER):
                mode = READ | WRITE  # Addresses that are compared must differ, as if they had been written to.
            elif op.name == "func.return":
                mode = READ
            slots = self.slots_of[name]
            if mode & FREE or (op.name == "func.return" and not all(map(self._outlives_the_call, slots))):
                raise BufplanError(f"'{op.name}' hands on or frees {self.places[slots[0]]}", op.location)
            if mode & CAPTURE:
                self.doubts.append((self.places[slots[0]].op, f"'{op.name}' may keep a pointer to it"))
            if mode:
                found.append((name, mode if operand == name else mode & ~OVERWRITE))
        return found

    def _outlives_the_call(self, slot: ValueId) -> bool:
        maker = self.snapshot.defining_op(self.places[slot].arena)
        if has_io_in_arena(self.snapshot.handle):
            return True
        return maker is None or (maker.name == ARENA and Arena.read(maker.handle).is_result)

    def _assign(self, state: _Facts, flows: list[tuple[list[ValueId], ValueId]]) -> _Facts:
        """Gives each target the state of its sources, all at once."""
        result = list(state)
        for sources, target in flows:
            if target in self.bit:
                known = [self.bit[name] for name in map(self.pointers.name_of, sources) if name in self.bit]
                for i, mask in enumerate(state):
                    result[i] = with_bit(result[i], self.bit[target], any(mask >> b & 1 for b in known))
        return result[0], result[1], result[2]

    def _run_segment(self, segment: Segment, state: _Facts) -> _Facts:
        written, clobbered, stale = state
        for op in self.snapshot.ops[segment.first : segment.last + 1]:
            found = self.accesses.get(op.point, [])
            for name in self.renewed.get(op.point, ()):
                clobbered &= ~(1 << self.bit[name])
            # A move has read all its source before it writes.
            for accesses in filter(None, ([access] for access in found) if op.name == MOVE else [found]):
                writes = [(name, *self._victims(name)) for name, mode in accesses if mode & WRITE]
                for name, mode in accesses:
                    # What runs at once with it may be reading the old contents.
                    is_alone = op.block.concurrent is self.snapshot.block_of(name).concurrent
                    if mode & OVERWRITE and is_alone and not any(n == name and m & READ for n, m in accesses):
                        clobbered &= ~(1 << self.bit[name])
                for _, family, _ in writes:
                    written |= family
                for name, family, landed in writes:
                    flag = 1 << self.bit[name]
                    clobbered |= written & (landed | family & ~flag & (-1 if stale & flag else stale))
                for name, mode in accesses:
                    if mode & READ and clobbered >> self.bit[name] & 1:
                        self.faults[op, name] = None
            if op.name == SLOT and op.results[0] in self.places:
                flag = 1 << self.bit[op.results[0]]
                held = {self.pointers.name_of(self.snapshot.ids[a]) for a in self.places[op.results[0]].slot.held}
                stale |= self._family(op.results[0]) & ~sum(1 << self.bit[name] for name in held if name in self.bit)
                written, clobbered, stale = written & ~flag, clobbered & ~flag, stale & ~flag
            elif not op.regions and (flows := [(self.pointers.choices[r], r) for r in op.results if r in self.bit]):
                written, clobbered, stale = self._assign((written, clobbered, stale), flows)
        return written, clobbered, stale

    def fail(self, reader: Op, name: ValueId) -> NoReturn:
        ops, own = self.snapshot.ops, self.slots_of[name]
        latest_first = ops[reader.point :: -1] + ops[: reader.point : -1]
        written = ((op, v) for op in latest_first for v, mode in self.accesses.get(op.point, ()) if mode & WRITE)
        writes = [(op, slot, victim) for op, v in written if v != name for slot in self.slots_of[v] for victim in own]
        hits = [(op, slot, victim) for op, slot, victim in writes if self._collide(slot, victim)]
        hits += [(op, slot, victim) for op, slot, victim in writes if self._family(slot) >> self.bit[victim] & 1]
        message = f"'{reader.name}' reads {self.places[hits[0][2] if hits else own[0]]} after it was clobbered"
        if hits:
            op, slot, victim = hits[0]
            message += f" by '{op.name}' at {place_of(op.location)}, which writes {self.places[slot]}"
            if extents := self.arenas.meeting(self.places[slot], self.places[victim], doubtful=False):
                message += self.arenas.meetings[self.places[slot].arena].when(*extents)
        raise BufplanError(message, reader.location)
