"""Moves one buffer into another, where an op maps the one onto the other element for element.

Copy elimination, layout assignment and updates in place are all this one move. Either the op's source
buffer moves *forward* into the place that the op writes, so that its producers write there at once; or the
destination moves *back* onto the place that the op reads. Moves are decided on the storage of one block, and
the IR is rewritten once at the end: each view of a moved buffer becomes a `memref.reinterpret_cast`. Symbolic
sizes may be computed late, so a buffer that has them only moves back, and becomes the op's own operand.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...analysis.program import Function
from ...analysis.snapshot import Block, Op, ValueId
from ...analysis.storage import Access, Storage, Time, View, read_storage
from ...dialect.builder import Builder
from ...dialect.layout import Layout, moved
from ...dialect.polynomial import Size, symbol, typical
from ...dialect.semantics import READ
from ...dialect.traits import traits_of
from .erasing import erase_unused, keep_alignment
from .size_emitter import PolynomialEmitter

_MOST_OF_ITS_HOME = 0.5
"""A dying buffer that fills this share of its home moves even if that raises the bytes in use: it saves a copy, and its
producer can then run in place."""


class _Side(NamedTuple):
    """An operand of the op, and the elements that the op's loops touch through it."""

    access: Access
    walk: Layout[Size]

    @property
    def storage(self) -> Storage:
        return self.access.view.home


def coalesce(function: Function, copies: bool, transposing: bool) -> int:
    """Makes and counts the safe moves that pay, across copies or other elementwise ops, transposing or not."""
    by_block: dict[Block, list[tuple[Op, list[int]]]] = defaultdict(list)
    for op, structured in function.structured.items():
        if structured.is_copy == copies and (inputs := _candidates(function, op, transposing)):
            by_block[op.block].append((op, inputs))
    allocs: dict[Block, list[Op]] = defaultdict(list)
    for alloc in function.allocs.values():
        allocs[alloc.block].append(alloc)
    models = [_Moves(function, block, allocs[block]) for block in by_block if block in allocs]
    for model in models:
        for op, inputs in reversed(by_block[model.block]):
            model.try_op(op, inputs, forward=True)
        for op, inputs in by_block[model.block]:
            model.try_op(op, inputs, forward=False)
    for model in models:
        model.rewrite()
    erase_unused(op for model in models for op in model.stale)
    if moves := sum(model.count for model in models):
        function.changed()
    return moves


def _walk(function: Function, op: Op, operand: int, layout: Layout[Size] | None) -> Layout[Size] | None:
    """Without a static `layout`, a dense input has the sizes of the output, and starts anywhere."""
    structured, value = function.structured[op], op.operands[operand]
    if operand < structured.inputs and not (layout and layout.static):
        own, output = (function.snapshot.layout(v, symbolic=True) for v in (value, op.operands[structured.inputs]))
        if not own or not output or own.static:
            return None
        trips = function.sizes.trips(op.operands, structured)
        sizes = [size if s.loop is None else trips[s.loop] for s, size in zip(structured.maps[operand], own.sizes)]
        layout = Layout.dense(tuple(sizes), symbol(f"{value}.start"))
    return layout and structured.over_loops(operand, layout, function.sizes.trips(op.operands, structured))


def _loop_order(walk: Layout[Size]) -> list[int]:
    return sorted((d for d, size in enumerate(walk.sizes) if size != 1), key=lambda d: typical(walk.strides[d]))


def _candidates(function: Function, op: Op, transposing: bool) -> list[int]:
    """The inputs that could share with the op's one output."""
    snapshot, structured = function.snapshot, function.structured[op]
    output = structured.inputs
    if len(structured.maps) != output + 1 or op.modes[output] & READ or not structured.is_elementwise:
        return []
    layouts = [snapshot.layout(value, symbolic=True) for value in op.operands]
    written = _walk(function, op, output, layouts[output]) if any(layouts[:output]) else None
    if written is None or not written.is_injective():
        return []
    types = [snapshot.types[value] for value in op.operands]
    kinds = [layout and (type_.element_type, str(type_.memory_space)) for layout, type_ in zip(layouts, types)]
    alike = (i for i in range(output) if kinds[i] == kinds[output] and structured.spans(i))
    reads = {i: _walk(function, op, i, layouts[i]) for i in alike}
    injective = {i: read for i, read in reads.items() if read and read.is_injective()}
    return [i for i, read in injective.items() if (_loop_order(read) != _loop_order(written)) == transposing]


def _move_to_top(op: Op) -> None:
    if (top := next(iter(op.handle.block.operations)).operation) != op.handle:
        op.handle.move_before(top)


class _Moves:
    """Those of one block."""

    def __init__(self, function: Function, block: Block, allocs: list[Op]) -> None:
        self.function, self.block, self.snapshot = function, block, function.snapshot
        self.storages = [storage for alloc in allocs if (storage := read_storage(function, alloc))]
        self.accesses = {(a.op, a.operand): a for storage in self.storages for a in storage.accesses}
        self.hoisted: dict[Op, Access] = {}
        self.replaced: dict[ValueId, Access] = {}
        """For each moved buffer with symbolic sizes, the operand that it becomes."""
        self.stale: dict[Op, None] = {}
        """The copies that are not needed any more, and the ops that made the old views."""
        self.count = 0
        self.live = np.zeros(len(block.ops) + 1, np.int64)
        for storage in self.storages:
            self.live[storage.span] += storage.bytes

    def _side(self, op: Op, operand: int) -> _Side | None:
        access = self.accesses.get((op, operand)) or self._outside_access(op, operand)
        walk = access and _walk(self.function, op, operand, access.view.layout if access.exact else None)
        return _Side(access, walk) if access and walk else None

    def _outside_access(self, op: Op, operand: int) -> Access | None:
        """To a place that no move, here or in another block, can change."""
        value, points_to = op.operands[operand], self.function.points_to
        layout, buffers = self.snapshot.layout(value), points_to.buffers(value)
        if not layout or any(b in self.function.allocs or b in points_to.frees for b in buffers):
            return None
        return Access(Time(op.position), op, operand, View(value, layout, Storage(value, None)), False, True)

    def try_op(self, op: Op, inputs: list[int], forward: bool) -> None:
        target = self._side(op, self.function.structured[op].inputs)
        if not target or not target.storage.alloc or op in self.hoisted or op in self.stale:
            return
        for source in (self._side(op, i) for i in inputs):
            if source and source.storage is not target.storage and self._is_alone(source) and self._is_alone(target):
                guest, host = (source, target) if forward else (target, source)
                is_whole = guest.storage.movable and guest.walk.covers(guest.storage.count)
                if is_whole and (self._move_forward if forward else self._move_back)(op, guest, host):
                    return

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

    def _move_forward(self, op: Op, guest: _Side, host: _Side) -> bool:
        birth, death, now = guest.storage.birth, guest.storage.death, Time(op.position)
        if death > now.after:  # Both go on with the same contents, so neither may change.
            later = [*guest.storage.between(now.after, death), *host.storage.between(now.after, death, host.walk)]
            if not self.function.structured[op].is_copy or any(access.writes for access in later):
                return False
        in_the_way = list(host.storage.between(birth, now, host.walk))
        if len(in_the_way) > 1 or not all(self._can_hoist(fill, birth) for fill in in_the_way):
            return False
        if not self._move(op, guest, host):
            return False
        for fill in in_the_way:  # The fill of a padded buffer goes ahead of the producer.
            host.storage.accesses.remove(fill)
            fill.time, self.hoisted[fill.op] = birth.just_before, fill
            host.storage.add(fill)
        return True

    def _can_hoist(self, fill: Access, time: Time) -> bool:
        op = fill.op
        if op.block is not self.block or not self.function.is_fill(op) or fill.time <= time:
            return False
        makers = (self.snapshot.defining_op(v) for v in op.operands if not self.snapshot.is_memref[v])
        late = (maker for maker in makers if maker and maker.block is self.block and maker.position >= time.position)
        is_ready = all(maker.name == "arith.constant" for maker in late)
        is_alone = sum(self.snapshot.is_memref[v] for v in op.operands) == 1 and fill.exact
        return is_ready and is_alone and not any(fill.view.home.between(time, fill.time, fill.view.layout))

    def _move_back(self, op: Op, guest: _Side, host: _Side) -> bool:
        now, death, home = Time(op.position), guest.storage.death, host.storage
        if guest.storage.birth < now:
            return False
        is_copy = self.function.structured[op].is_copy
        changes = not is_copy or any(access.writes for access in guest.storage.between(now.after, death))
        if home.alloc is None:
            meanwhile = self.snapshot.within(op, self.block.ops[death.position])[1:]
            # The users that would not get a new view may stand ahead of the outside value.
            is_pinned = any(view.rigid or self._is_measured(view) for view in guest.storage.views)
            blocked = changes or is_pinned or self.function.points_to.may_change(home.root, meanwhile)
        elif changes:
            blocked = any(home.between(now.after, home.death, host.walk))
        else:
            blocked = any(access.writes for access in home.between(now.after, death, host.walk))
        return not blocked and self._move(op, guest, host)

    def _is_measured(self, view: View) -> bool:
        return any(user.traits.measures for user in self.snapshot.users[view.value])

    def _new_layouts(self, guest: _Side, host: _Side) -> dict[View, Layout[Size]] | None:
        """For each of the guest's views that must be made anew, its layout. None if some view cannot move."""
        source, target = guest.walk.static, host.walk.static
        if not source:
            return {} if self._may_become(guest, host) else None
        used = {access.view for access in guest.storage.accesses}
        layouts: dict[View, Layout[Size]] = {}
        for view in (view for view in guest.storage.views if view in used or view.rigid or self._is_measured(view)):
            layout = target and view.layout.static and moved(view.layout.static, source, target)
            if layout is None or (view.rigid and layout != view.layout):
                return None
            layouts[view] = layout
        return layouts

    def _may_become(self, guest: _Side, host: _Side) -> bool:
        """Whether the host's operand can stand for the guest's alloc, wherever that is used."""
        op, root, types = guest.access.op, guest.storage.root, self.snapshot.types
        is_alike = types[root] == types[op.operands[host.access.operand]] and guest.walk.strides == host.walk.strides
        return is_alike and all(user.point >= op.point for user in self.snapshot.users[root])

    def _move(self, op: Op, guest: _Side, host: _Side) -> bool:
        moving, home = guest.storage, host.storage
        if (layouts := self._new_layouts(guest, host)) is None or not self._pays(op, moving, home):
            return False
        for view, layout in layouts.items():
            view.layout, view.home = layout, home
        if not guest.walk.static:
            self.replaced[moving.root] = host.access
            for access in moving.accesses:
                access.view, access.exact = host.access.view, False
        if home.alloc is None and not home.guests:
            self.storages.append(home)
        for access in moving.accesses:
            home.add(access)
        home.views += layouts
        home.guests += filter(None, [moving.alloc, *moving.guests])
        self._mark_stale(moving.views)
        moving.guests, moving.views = [], []
        if self.function.structured[op].is_copy:
            self.stale[op] = None
            guest.access.writes = host.access.writes = False
        self.count += 1
        return True

    def _mark_stale(self, views: Iterable[View]) -> None:
        self.stale.update((maker, None) for view in views if (maker := self.snapshot.defining_op(view.value)))

    def _pays(self, op: Op, guest: Storage, home: Storage) -> bool:
        """Updates the bytes in use, unless that would raise their local maximum."""
        span, own = guest.span, home.span if home.accesses else guest.span
        after = self.live[span] + (home.bytes - guest.bytes)
        after[max(own.start, span.start) - span.start : max(0, min(own.stop, span.stop) - span.start)] -= home.bytes
        dies_into_it = span.start < own.start and guest.death == Time(op.position).after
        fills_it_early = dies_into_it and guest.bytes >= _MOST_OF_ITS_HOME * home.bytes
        if after.max() > self.live[span].max() and not fills_it_early:
            return False
        self.live[span] = after
        return True

    def rewrite(self) -> None:
        for fill in sorted(self.hoisted.values(), key=lambda fill: fill.time):
            anchor = next(op for op in self.block.ops[fill.time.position :] if op not in self.hoisted)
            fill.op.handle.move_before(anchor.handle)
            for maker in filter(None, map(self.snapshot.defining_op, fill.op.operands)):
                if maker.name == "arith.constant" and maker.block is self.block:
                    _move_to_top(maker)
        for home in (storage for storage in self.storages if storage.guests):
            if home.alloc:
                keep_alignment(home.alloc, home.guests)
                if not home.alloc.operands:
                    _move_to_top(home.alloc)
            self._make_views(home)
        for buffer, access in self.replaced.items():
            self.snapshot.values[buffer].replace_all_uses_with(access.op.handle.operands[access.operand])

    def _make_views(self, home: Storage) -> None:
        """They must dominate the old ones' users, and those of a fill that has moved."""
        root, views = self.snapshot.values[home.root], [view for view in home.views if view.value != home.root]
        emit = PolynomialEmitter(self.function, Builder.after_value(root, (home.alloc or home.guests[0]).location))
        for view in views:
            old = self.snapshot.values[view.value]
            new = emit.view(root, view.layout, old.type if view.rigid else None)
            for user, operand in [(use.owner.operation, use.operand_number) for use in old.uses]:
                if view.rigid or not traits_of(user.name).view:
                    user.operands[operand] = new
        self._mark_stale(views)
