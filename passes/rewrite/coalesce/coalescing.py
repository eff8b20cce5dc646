"""Coalesces two buffers, where an op maps the one onto the other element for element.

    linalg.exp ins(%x) outs(%temporary)
    memref.copy %temporary, %part

becomes

    linalg.exp ins(%x) outs(%part)

Copy elimination, layout assignment and updates in place are all this one *merge* of a *guest* into its *host*. Either
the op's source is merged *forward* into the place that the op writes, as above; or its destination is merged *back*
onto the place that the op reads. Merges are decided on the storage of one block, and `view_writer.py` changes the IR
once, at the end.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from ....analysis.aliases.points_to import points_to_of
from ....analysis.flow.ops import Block, Op, ValueId
from ....analysis.flow.program import Function
from ....analysis.lifetimes.profile import bytes_beside
from ....analysis.lifetimes.storage import (
    Access,
    Storage,
    Time,
    View,
    forwarded_in,
    is_from_outside,
    known_layout,
    made_at,
    read_storage,
    states_of,
)
from ....analysis.sizes.symbolic import sizes_of
from ....base.accesses import READ
from ....base.layout import Layout, moved
from ....base.polynomial import Size, at_most, is_natural, typical
from ....base.profile import profile
from ....dialect.plan import WAS_FREED, foreign_attributes
from ..erasing import erase_unused
from .view_writer import makers_of, write_views

_MOST_OF_ITS_HOST = 0.5
"""A dying buffer that fills this share of its host is merged even if that raises the bytes in use: it saves a copy,
and its producer can then run in place."""


class _Side(NamedTuple):
    """An operand of the op, and the elements that the op's loops touch through it."""

    access: Access
    walk: Layout[Size]

    @property
    def storage(self) -> Storage:
        return self.access.view.home


class _Moved(NamedTuple):
    layout: Layout[Size]
    hull: Layout[Size]


_Layouts = dict[View, _Moved]
_Roots = dict[Block, list[ValueId]]
"""For each block, the values that are storage in it."""


def coalesce(function: Function, copies: bool, transposing: bool) -> int:
    """Makes and counts the safe merges that pay, across copies or other elementwise ops, transposing or not."""
    count = _coalesce(function, copies, transposing, _plain_roots)
    if any(points_to_of(function).carriers[buffer] for buffer in function.allocs):
        count += _coalesce(function, copies, transposing, _allocs_by_block)
    return count + _coalesce(function, copies, transposing, _outer_roots)


def _allocs_by_block(function: Function) -> _Roots:
    allocs: _Roots = defaultdict(list)
    for buffer, alloc in function.allocs.items():
        allocs[alloc.block].append(buffer)
    return allocs


def _plain_roots(function: Function) -> _Roots:
    """Either a carrier is storage or the buffers that it may be are. Each would be blind to the other's guests."""
    roots = {}
    for block, allocs in _allocs_by_block(function).items():
        plain = [buffer for buffer in allocs if not points_to_of(function).carriers[buffer]]
        roots[block] = [*plain, *states_of(function, block), *forwarded_in(function, block)]
    return roots


def _outer_roots(function: Function) -> _Roots:
    """A buffer that each trip of a loop writes whole is a state of that loop; so is an unaliased argument of a call.

    It is storage only in that block, since any other block would be blind to its guests there.
    """
    points_to, size = points_to_of(function), sizes_of(function).typical_bytes
    bodies: dict[ValueId, Block] = {}
    for op in (op for op, structured in function.structured.items() if structured.is_elementwise):
        root = points_to.root.get(op.operands[-1])
        is_worth_it = root is not None and (not op.block.parent or size(op.operands[-1]) == size(root))
        if root is not None and is_worth_it and is_from_outside(function, root, op.block):
            bodies.setdefault(root, op.block)
    allocs, roots = _allocs_by_block(function), dict[Block, list[ValueId]]()
    for root, body in bodies.items():
        if body not in roots:
            roots[body] = [own for own in allocs[body] if own not in bodies and not points_to.carriers[own]]
        roots[body].append(root)
    return roots


def _coalesce(function: Function, copies: bool, transposing: bool, roots_in: Callable[[Function], _Roots]) -> int:
    roots = roots_in(function)
    by_block: dict[Block, list[tuple[Op, list[int]]]] = defaultdict(list)
    for op, structured in function.structured.items():
        if op.block in roots and structured.is_copy == copies and (inputs := _candidates(function, op, transposing)):
            by_block[op.block].append((op, inputs))
    coalescers = [_Coalescer(function, block, roots[block]) for block in by_block]
    for coalescer in coalescers:
        for op, inputs in reversed(by_block[coalescer.block]):
            coalescer.try_op(op, inputs, forward=True)
        for op, inputs in by_block[coalescer.block]:
            coalescer.try_op(op, inputs, forward=False)
    for coalescer in coalescers:
        coalescer.stale |= write_views(function, coalescer.block, coalescer.storages, coalescer.hoisted.values())
    erase_unused(op for coalescer in coalescers for op in coalescer.stale)
    if merges := sum(coalescer.count for coalescer in coalescers):
        function.changed()
    return merges


def _walk(function: Function, op: Op, operand: int, layout: Layout[Size] | None) -> Layout[Size] | None:
    """The loops have the operand's own sizes, where it has them. Those of another are equal, if in other symbols."""
    if layout is None:
        return None
    structured = function.structured[op]
    trips = list(sizes_of(function).trips(op.operands, structured))
    for subscript, size in zip(structured.maps[operand], layout.sizes):
        if subscript.loop is not None:
            trips[subscript.loop] = size
    return structured.over_loops(operand, layout, trips)


def _loop_order(walk: Layout[Size]) -> list[int]:
    return sorted((d for d, size in enumerate(walk.sizes) if size != 1), key=lambda d: typical(walk.strides[d]))


def _candidates(function: Function, op: Op, transposing: bool) -> list[int]:
    """The inputs that could share with the op's one output."""
    snapshot, structured = function.snapshot, function.structured[op]
    output = structured.inputs
    if len(structured.maps) != output + 1 or op.modes[output] & READ or not structured.is_elementwise:
        return []
    layouts = [known_layout(function, value, op.block) for value in op.operands]
    written = _walk(function, op, output, layouts[output]) if any(layouts[:output]) else None
    if written is None or not written.is_injective():
        return []
    types = [snapshot.types[value] for value in op.operands]
    kinds = [layout and (type_.element_type, str(type_.memory_space)) for layout, type_ in zip(layouts, types)]
    alike = (i for i in range(output) if kinds[i] == kinds[output] and structured.spans(i))
    reads = {i: _walk(function, op, i, layouts[i]) for i in alike}
    injective = {i: read for i, read in reads.items() if read and read.is_injective()}
    return [i for i, read in injective.items() if (_loop_order(read) != _loop_order(written)) == transposing]


class _Coalescer:
    """Those of one block."""

    def __init__(self, function: Function, block: Block, roots: list[ValueId]) -> None:
        self.function, self.block, self.snapshot = function, block, function.snapshot
        self.storages = [storage for root in roots if (storage := read_storage(function, root, block))]
        self.accesses = {(a.op, a.operand): a for storage in self.storages for a in storage.accesses}
        self.hoisted: dict[Op, Access] = {}
        self.stale: dict[Op, None] = {}
        """The copies that are not needed any more, and the ops that made the old views."""
        self.count = 0
        counted = (storage.root for storage in self.storages if storage.bytes or storage.alloc)
        self.live = bytes_beside(
            function, block, [*{b for root in counted for b in points_to_of(function).buffers(root)}]
        )
        spans = ((storage.span.start, storage.span.stop, storage.bytes) for storage in self.storages)
        self.live += np.array(profile(spans, range(len(block.ops))), float)
        self.ceiling = self.live.max() if WAS_FREED in function.handle.attributes else math.inf

    def _side(self, op: Op, operand: int) -> _Side | None:
        access = self.accesses.get((op, operand)) or self._outside_access(op, operand)
        walk = access and _walk(self.function, op, operand, access.view.layout if access.exact else None)
        return _Side(access, walk) if access and walk else None

    def _outside_access(self, op: Op, operand: int) -> Access | None:
        """To a place that no merge, here or in another block, can change."""
        value, points_to = op.operands[operand], points_to_of(self.function)
        layout, buffers = known_layout(self.function, value, self.block), points_to.buffers(value)
        if not layout or any(
            b in self.function.allocs or b in points_to.frees or b in points_to.donated for b in buffers
        ):
            return None
        return Access(Time(op.position), op, operand, View(value, layout, layout, Storage(value, None)), False, True)

    def try_op(self, op: Op, inputs: list[int], forward: bool) -> None:
        target = self._side(op, self.function.structured[op].inputs)
        if not target or not target.storage.is_writable or op in self.hoisted or op in self.stale:
            return
        for source in (self._side(op, i) for i in inputs):
            if (
                source
                and self._may_share(source.storage, target.storage)
                and all(map(self._is_alone, (source, target)))
            ):
                guest, host = (source, target) if forward else (target, source)
                is_whole = guest.storage.movable and guest.walk.covers(guest.storage.count)
                if is_whole and (self._merge_forward if forward else self._merge_back)(op, guest, host):
                    return
                if not is_whole and not forward and self._merge_over(op, guest, host):
                    return

    @staticmethod
    def _may_share(a: Storage, b: Storage) -> bool:
        marks = (foreign_attributes(storage.alloc.handle) if storage.alloc else {} for storage in (a, b))
        return a is not b and next(marks) == next(marks)

    def _is_alone(self, side: _Side) -> bool:
        """Whether each iteration touches only its own element of the walk, and writes it only through this side."""
        op, now = side.access.op, side.access.time
        others = (a for a in side.storage.between(now, now.after, side.walk) if a.op is op and a is not side.access)
        inputs = self.function.structured[op].inputs
        for other in others:
            twin = self._side(op, other.operand) if max(other.operand, side.access.operand) < inputs else None
            if twin is None or twin.walk != side.walk:
                return False
        return True

    def _merge_forward(self, op: Op, guest: _Side, host: _Side) -> bool:
        birth, death, now = guest.storage.birth, guest.storage.death, Time(op.position)
        if death > now.after:  # Both go on with the same contents, so neither may change.
            later = chain(guest.storage.between(now.after, death), host.storage.between(now.after, death, host.walk))
            if not self.function.structured[op].is_copy or any(access.writes for access in later):
                return False
        layouts = self._new_layouts(guest, host)
        if layouts is None or not self._is_in_bounds_early(op, guest, host):
            return False
        in_the_way, idle = self._meanwhile(guest, host, layouts)
        if len(in_the_way) > 1 or not all(self._can_hoist(fill, birth) for fill in in_the_way):
            return False
        if not self._merge(op, guest, host, layouts):
            return False
        for fill in in_the_way:  # The fill of a padded buffer goes ahead of the producer.
            host.storage.accesses.remove(fill)
            fill.time, self.hoisted[fill.op] = birth.just_before, fill
            host.storage.add(fill)
        for write in idle:
            self.stale[write.op], write.writes = None, False
        return True

    def _is_in_bounds_early(self, op: Op, guest: _Side, host: _Side) -> bool:
        """An assertion between the guest's first write and the op may be what keeps the place inside its buffer."""
        place = replace(host.walk, sizes=guest.walk.sizes)
        if is_natural(place.offset) and at_most(place.end, host.storage.count, place.count):
            return True
        meanwhile = self.snapshot.within(self.block.ops[guest.storage.birth.position], op)
        return not any(map(points_to_of(self.function).has_side_effects, meanwhile))

    def _meanwhile(self, guest: _Side, host: _Side, layouts: _Layouts) -> tuple[list[Access], list[Access]]:
        """The accesses to the host that would meet what the guest has written; and the copies that would do nothing."""
        own, in_the_way, idle = guest.storage, [], []
        for access in host.storage.between(own.birth, guest.access.time, host.walk):
            earlier = (write for write in own.between(own.birth, access.time.after) if write.writes)
            writes = [write for write in earlier if all(map(access.view.meets, layouts[write.view]))]
            in_step = [write for write in writes if self._runs_in_step(access, write, layouts[write.view].layout)]
            if any(write not in in_step and (access.writes or write not in idle) for write in writes):
                in_the_way.append(access)
                if not self.function.is_fill(access.op) or len(in_the_way) > 1:
                    break
            elif in_step and self.function.structured[access.op].is_copy:
                idle += in_step
        return in_the_way, idle

    def _runs_in_step(self, read: Access, write: Access, layout: Layout[Size]) -> bool:
        """Whether one op of the block would read each element just before it writes that element, and only then."""
        op, structured = read.op, self.function.structured.get(read.op)
        if op is not write.op or op.block is not self.block or not structured or read.writes or op in self.stale:
            return False
        if not (read.exact and write.exact and read.operand < structured.inputs <= write.operand):
            return False
        written = _walk(self.function, op, write.operand, layout)
        is_alike = written == _walk(self.function, op, read.operand, read.view.layout)
        return is_alike and structured.is_elementwise and written is not None and written.is_injective()

    def _can_hoist(self, fill: Access, time: Time) -> bool:
        op = fill.op
        if op.block is not self.block or not self.function.is_fill(op) or fill.time <= time:
            return False
        makers = (self.snapshot.defining_op(v) for v in op.operands if not self.snapshot.is_memref[v])
        late = (maker for maker in makers if maker and maker.block is self.block and maker.position >= time.position)
        is_ready = all(maker.name == "arith.constant" for maker in late)
        is_ready = is_ready and self._is_ready(fill.view.layout, time.position)
        is_alone = sum(self.snapshot.is_memref[v] for v in op.operands) == 1 and fill.exact
        return is_ready and is_alone and not any(fill.view.home.between(time, fill.time, fill.view.layout))

    def _merge_back(self, op: Op, guest: _Side, host: _Side) -> bool:
        now, death, home = Time(op.position), guest.storage.death, host.storage
        if guest.storage.birth < now:
            return False
        is_copy = self.function.structured[op].is_copy
        changes = not is_copy or any(access.writes for access in guest.storage.between(now.after, death))
        if not home.is_writable:
            meanwhile = self.snapshot.within(op, self.block.ops[death.position])[1:]
            is_result = guest.storage.accesses[-1].op.name == "func.return"  # It has to lie in the arena.
            blocked = changes or is_result or points_to_of(self.function).may_change(home.root, meanwhile)
        elif changes:
            blocked = any(home.between(now.after, home.death, host.walk))
        else:
            blocked = any(access.writes for access in home.between(now.after, death, host.walk))
        layouts = None if blocked else self._new_layouts(guest, host)
        return layouts is not None and self._merge(op, guest, host, layouts)

    def _merge_over(self, op: Op, guest: _Side, host: _Side) -> bool:
        """A buffer that is put together of another's parts, each at the place that it had, is that other one."""
        own, home = guest.storage, host.storage
        if not (own.movable and home.alloc and home.is_writable and own.count == home.count and home.birth < own.birth):
            return False
        idle = {access.op for access in own.accesses if self._copies_in_place(access, home)}
        if op not in idle:
            return False
        for access in own.accesses:
            later = home.between(access.time, home.death, access.view.hull)
            changes = access.writes and access.op not in idle
            if any(changes or old.writes for old in later if old.view.meets(access.view.layout)):
                return False
        layouts = {view: _Moved(view.layout, view.hull) for view in own.views}
        if not self._is_computed_in_time(own, home, layouts) or not self._merge(op, guest, host, layouts):
            return False
        for copy in sorted(idle, key=lambda copy: copy.point):
            self.stale[copy], self.accesses[copy, 1].writes = None, False
        return True

    def _copies_in_place(self, write: Access, source: Storage) -> bool:
        """Whether it is that of a copy of the block, which reads the same elements of the source."""
        op, structured = write.op, self.function.structured.get(write.op)
        if not (write.writes and op.block is self.block and structured and structured.is_copy) or op in self.hoisted:
            return False
        read, written = self._side(op, 0), self._side(op, 1)
        return bool(read and written and read.storage is source and read.walk == written.walk)

    def _is_measured(self, view: View) -> bool:
        return any(user.traits.measures for user in self.snapshot.users[view.value])

    def _new_layouts(self, guest: _Side, host: _Side) -> _Layouts | None:
        """For each of the guest's views that must be made anew. None if some view cannot lie there."""
        used, layouts = {access.view for access in guest.storage.accesses}, {}
        for view in (view for view in guest.storage.views if view in used or view.rigid or self._is_measured(view)):
            layout = moved(view.layout, guest.walk, host.walk)
            if layout is None or (view.rigid and layout != view.layout):
                return None
            hull = layout if view.hull is view.layout else moved(view.hull, guest.walk, host.walk)
            layouts[view] = _Moved(layout, hull if hull and isinstance(hull.offset, int) else host.access.view.hull)
        return layouts if self._is_computed_in_time(guest.storage, host.storage, layouts) else None

    def _is_ready(self, layout: Layout[Size], position: int) -> bool:
        ready = sizes_of(self.function).ready_at(layout, self.block)
        return ready is not None and ready <= position

    def _is_computed_in_time(self, guest: Storage, home: Storage, layouts: _Layouts) -> bool:
        """A new view takes the place of the old one, and the home's alloc that of the first guest's."""
        first = min(alloc.position for alloc in (guest.alloc, *guest.guests) if alloc)
        if home.alloc and home.alloc.position > first and not self._is_ready(home.views[0].layout, first):
            return False
        made = 0 if home.alloc else made_at(self.snapshot, home.root, self.block)
        # The users that would not get a new view may stand ahead of the home.
        keeps_views = (view.rigid or self._is_measured(view) for view in guest.views)
        if made > first and (guest.birth.position <= made or any(keeps_views)):
            return False
        return all(
            self._is_ready(new.layout, made_at(self.snapshot, view.value, self.block)) for view, new in layouts.items()
        )

    def _merge(self, op: Op, guest: _Side, host: _Side, layouts: _Layouts) -> bool:
        leaving, home = guest.storage, host.storage
        if not self._pays(op, leaving, home):
            return False
        for view, (layout, hull) in layouts.items():
            view.layout, view.hull, view.home = layout, hull, home
        if not home.accesses:
            self.storages.append(home)
        for access in leaving.accesses:
            home.add(access)
        home.views += layouts
        home.guests += filter(None, [leaving.alloc, *leaving.guests])
        self.stale |= makers_of(self.snapshot, leaving.views)
        leaving.guests, leaving.views = [], []
        if self.function.structured[op].is_copy:
            self.stale[op] = None
            guest.access.writes = host.access.writes = False
        self.count += 1
        return True

    def _pays(self, op: Op, guest: Storage, home: Storage) -> bool:
        """Updates the bytes in use, unless that would raise their local maximum."""
        span, own = guest.span, home.span if home.accesses else guest.span
        after = self.live[span] + (home.bytes - guest.bytes)
        after[max(own.start, span.start) - span.start : max(0, min(own.stop, span.stop) - span.start)] -= home.bytes
        dies_into_it = span.start < own.start and guest.death == Time(op.position).after
        fills_it_early = dies_into_it and guest.bytes >= _MOST_OF_ITS_HOST * home.bytes
        if after.max() > (self.ceiling if fills_it_early else self.live[span].max()):
            return False
        self.live[span] = after
        return True
