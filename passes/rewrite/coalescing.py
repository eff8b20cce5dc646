"""Moves one buffer into another, where an op maps the one onto the other element for element.

Copy elimination, layout assignment and updates in place are all this one move. Either the op's source
buffer moves *forward* into the place that the op writes, so that its producers write there at once; or the
destination moves *back* onto the place that the op reads. Moves are decided on a model of one block, and
the IR is rewritten once at the end: each view of a moved buffer becomes a `memref.reinterpret_cast`.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ...analysis.alignment import suffices
from ...analysis.plannable import is_simple
from ...analysis.program import Function
from ...analysis.snapshot import Block, Op
from ...dialect.bindings import Value, has_uses, int_attribute
from ...dialect.builder import Builder
from ...dialect.semantics import FREE, READ, SAME_BASE_VIEWS, WRITE
from ...dialect.types import Layout, element_alignment, is_identity, static_bytes

_ANY_LAYOUT = ("linalg.", "memref.copy", "memref.load", "memref.store", "memref.dim", "affine.load", "affine.store")


@dataclass(eq=False)
class _View:
    value: int
    layout: Layout
    home: _Buffer
    rigid: bool = False
    """Whether some user needs this very type."""


@dataclass(eq=False)
class _Access:
    time: float
    """The position, in the block, of the op or of the op around it."""
    op: Op
    operand: int
    view: _View
    writes: bool
    exact: bool
    """Whether the operand is that view. If not, it has no static layout, and lies anywhere inside the view."""


@dataclass(eq=False)
class _Buffer:
    root: int
    alloc: Op | None
    """None for memory from outside the block, which is only ever a place to read."""
    count: int = 0
    bytes: int = 0
    movable: bool = False
    views: list[_View] = field(default_factory=list)
    accesses: list[_Access] = field(default_factory=list)
    guests: list[Op] = field(default_factory=list)

    def between(self, start: float, stop: float) -> list[_Access]:
        at = [bisect_left(self.accesses, time, key=lambda access: access.time) for time in (start, stop)]
        return self.accesses[at[0] : at[1]]

    @property
    def span(self) -> slice:
        return slice(int(np.ceil(self.accesses[0].time)), int(self.accesses[-1].time) + 1)


def coalesce(function: Function, copies: bool, transposing: bool) -> int:
    """Makes and counts the safe moves that pay, across copies or other elementwise ops, transposing or not."""
    by_block: dict[Block, list[tuple[Op, list[int]]]] = defaultdict(list)
    for op, structured in function.structured.items():
        if structured.is_copy == copies and (inputs := _candidates(function, op, transposing)):
            by_block[op.block].append((op, inputs))
    allocs: dict[Block, list[Op]] = defaultdict(list)
    for alloc in function.allocs.values():
        allocs[alloc.block].append(alloc)
    models = []
    for block, ops in by_block.items():
        if block in allocs:
            models.append(_BlockModel(function, block, allocs[block]))
            for op, inputs in reversed(ops):
                models[-1].try_op(op, inputs, forward=True)
            for op, inputs in ops:
                models[-1].try_op(op, inputs, forward=False)
    for model in models:
        model.rewrite()
    for model in models:
        model.erase_leftovers()
    if moves := sum(model.moves for model in models):
        function.changed()
    return moves


def _transposes(read: Layout, written: Layout) -> bool:
    """Whether two walks over the same loops order them differently in memory."""
    loops = [d for d, size in enumerate(read.sizes) if size != 1]
    return sorted(loops, key=read.strides.__getitem__) != sorted(loops, key=written.strides.__getitem__)


def _candidates(function: Function, op: Op, transposing: bool) -> list[int]:
    """The inputs that could share with the op's one output."""
    snapshot, structured = function.snapshot, function.structured[op]
    output = structured.inputs
    if (
        len(structured.maps) != output + 1
        or op.modes[output] & READ
        or not any(map(snapshot.layout, op.operands[:output]))
    ):
        return []
    if (target := snapshot.layout(op.operands[output])) is None or not structured.is_elementwise:
        return []
    kind, found = snapshot.types[op.operands[output]], []
    for i in range(output):
        type_, layout = snapshot.types[op.operands[i]], snapshot.layout(op.operands[i])
        if (
            layout
            and structured.spans(i)
            and (type_.element_type, str(type_.memory_space)) == (kind.element_type, str(kind.memory_space))
        ):
            walks = structured.over_loops(i, layout), structured.over_loops(output, target)
            if all(walk.is_injective() for walk in walks) and _transposes(*walks) == transposing:
                found.append(i)
    return found


def _move_to_top(op: Op) -> None:
    if (top := next(iter(op.handle.block.operations)).operation) != op.handle:
        op.handle.move_before(top)


class _BlockModel:
    def __init__(self, function: Function, block: Block, allocs: list[Op]) -> None:
        self.function, self.block, self.snapshot = function, block, function.snapshot
        self.views: dict[int, _View] = {}
        self.buffers: list[_Buffer] = []
        self.hoisted: dict[Op, float] = {}
        self.dropped: dict[Op, None] = {}
        self.stale: list[Op] = []
        self.moves = 0
        self.live = np.zeros(len(block.ops) + 1, np.int64)
        for alloc in allocs:
            if buffer := self._read_buffer(alloc):
                self.buffers.append(buffer)
                self.views.update((view.value, view) for view in buffer.views)
                self.live[buffer.span] += buffer.bytes

    def _read_buffer(self, alloc: Op) -> _Buffer | None:
        function, snapshot, root = self.function, self.snapshot, alloc.results[0]
        layout, size = snapshot.layout(root), static_bytes(snapshot.types[root])
        if not is_simple(function, root) or layout is None or size is None or not is_identity(snapshot.types[root]):
            return None
        returned = root in function.points_to.returned
        # In its new place it may be aligned for its elements and no more.
        movable = not returned and suffices(function, root, element_alignment(snapshot.types[root].element_type))
        buffer = _Buffer(root, alloc, layout.count, 0 if returned else size, movable)
        nearest = {root: _View(root, layout, buffer)}  # For a view that has no static layout, the one that it lies in.
        buffer.views.append(nearest[root])
        for op, position, mode in function.points_to.uses[root]:
            top, view = op.ancestor_in(self.block), nearest.get(op.operands[position])
            if top is None or view is None:
                return None
            exact = view.value == op.operands[position]
            if op.semantics.aliases and position == 0:
                found = snapshot.layout(op.results[0]) if exact and op.name in SAME_BASE_VIEWS else None
                if found:
                    buffer.views.append(_View(op.results[0], found, buffer))
                elif op.name not in ("memref.subview", "memref.cast", "memref.expand_shape", "memref.collapse_shape"):
                    return None
                view.rigid |= found is None
                nearest[op.results[0]] = buffer.views[-1] if found else view
            else:
                view.rigid |= not op.name.startswith(_ANY_LAYOUT)
                if op.name != "memref.dim":
                    buffer.accesses.append(_Access(top.position, op, position, view, bool(mode & WRITE), exact))
        return buffer if buffer.accesses else None

    def _outside_view(self, value: int) -> _View | None:
        """A place to read that no move, here or in another block, can change."""
        layout, buffers = self.snapshot.layout(value), self.function.points_to.buffers(value)
        if layout is None or any(b in self.function.allocs or b in self.function.points_to.frees for b in buffers):
            return None
        return _View(value, layout, _Buffer(value, None))

    def try_op(self, op: Op, inputs: list[int], forward: bool) -> None:
        structured = self.function.structured[op]
        output = structured.inputs
        target = self.views.get(op.operands[output])
        if target is None or op in self.hoisted or op in self.dropped:
            return
        for i in inputs:
            source = self.views.get(op.operands[i]) or self._outside_view(op.operands[i])
            if source is None or source.home is target.home:
                continue
            read = structured.over_loops(i, source.layout)
            written = structured.over_loops(output, target.layout)
            if not (self._only_access(op, source.home, read) and self._only_access(op, target.home, written, output)):
                continue
            if forward and self._move_forward(op, source.home, read, target.home, written):
                return
            if not forward and self._move_back(op, target.home, written, source.home, read):
                return

    def _only_access(self, op: Op, buffer: _Buffer, walk: Layout, operand: int | None = None) -> bool:
        """Whether each iteration touches, among the elements of `walk`, only its own (and only through `operand`)."""
        structured = self.function.structured[op]
        for access in buffer.between(op.position, op.position + 1):
            if access.op is op and access.operand != operand and access.view.layout.meets(walk):
                explicit = access.exact and access.operand < len(structured.maps)
                if (
                    operand is not None
                    or not explicit
                    or structured.over_loops(access.operand, access.view.layout) != walk
                ):
                    return False
        return True

    def _meeting(self, home: _Buffer, place: Layout, start: float, stop: float) -> Iterator[_Access]:
        return (access for access in home.between(start, stop) if access.view.layout.meets(place))

    def _move_forward(self, op: Op, guest: _Buffer, walk: Layout, home: _Buffer, place: Layout) -> bool:
        if not guest.movable or home.alloc is None or not walk.covers(guest.count):
            return False
        birth, death, now = guest.accesses[0].time, guest.accesses[-1].time, op.position
        if death > now:  # Both go on with the same contents, so neither may change.
            later = [*guest.between(now + 0.5, death + 1), *self._meeting(home, place, now + 0.5, death + 0.25)]
            if not self.function.structured[op].is_copy or any(access.writes for access in later):
                return False
        in_the_way = list(self._meeting(home, place, birth, now))
        fill = in_the_way[0] if in_the_way else None
        if len(in_the_way) > 1 or (fill and not self._can_hoist(fill, birth)):
            return False
        if not self._move(op, guest, walk, home, place):
            return False
        if fill:  # The fill of a padded buffer goes ahead of the producer.
            home.accesses.remove(fill)
            fill.time = self.hoisted[fill.op] = birth - (0.25 if birth % 1 == 0 else birth % 1 / 1024)
            insort(home.accesses, fill, key=lambda access: access.time)
        return True

    def _can_hoist(self, fill: _Access, time: float) -> bool:
        op, structured = fill.op, self.function.structured.get(fill.op)
        if op.block is not self.block or not structured or not structured.is_fill or fill.time <= time:
            return False
        makers = (self.snapshot.defining_op(v) for v in op.operands if not self.snapshot.is_memref[v])
        ready = all(
            not m or m.block is not self.block or m.position < time or m.name == "arith.constant" for m in makers
        )
        alone = sum(self.snapshot.is_memref[v] for v in op.operands) == 1 and fill.exact
        return ready and alone and not any(self._meeting(fill.view.home, fill.view.layout, time, fill.time))

    def _move_back(self, op: Op, guest: _Buffer, walk: Layout, home: _Buffer, place: Layout) -> bool:
        now, death = op.position, guest.accesses[-1].time
        if not guest.movable or not walk.covers(guest.count) or guest.accesses[0].time < now:
            return False
        if home.alloc is None and any(view.rigid or self._measured(view) for view in guest.views):
            return False  # Their users may stand ahead of the outside value.
        changes = not self.function.structured[op].is_copy or any(a.writes for a in guest.between(now + 0.5, death + 1))
        if home.alloc is None:
            blocked = changes or self._outside_changes(home.root, now, int(death))
        elif changes:
            blocked = any(self._meeting(home, place, now + 0.5, np.inf))
        else:
            blocked = any(access.writes for access in self._meeting(home, place, now + 0.5, death + 0.25))
        return not blocked and self._move(op, guest, walk, home, place)

    def _outside_changes(self, value: int, start: int, stop: int) -> bool:
        """Whether an op in this stretch may write or free the memory under a value from outside the block."""
        points_to = self.function.points_to
        buffers = points_to.buffers(value)
        shared = not all(map(points_to.is_local, buffers))
        for op in self.snapshot.ops[self.block.ops[start].point + 1 : self.block.ops[stop].end + 1]:
            if (
                shared
                and points_to.has_side_effects(op)
                and op.name != "cf.assert"
                and op not in self.function.structured
            ):
                return True
            for operand, mode in zip(op.operands, points_to.modes(op)):
                if mode & (WRITE | FREE) and any(
                    b in buffers or (shared and not points_to.is_local(b)) for b in points_to.buffers(operand)
                ):
                    return True
        return False

    def _move(self, op: Op, guest: _Buffer, walk: Layout, home: _Buffer, place: Layout) -> bool:
        used = {access.view for access in guest.accesses}
        layouts = {
            view: view.layout.moved(walk, place)
            for view in guest.views
            if view in used or view.rigid or self._measured(view)
        }
        if any(new is None or (view.rigid and new != view.layout) for view, new in layouts.items()):
            return False
        if not self._pays(guest, home):
            return False
        for view in guest.views:
            view.layout, view.home = layouts.get(view) or view.layout, home
            if view not in layouts:
                self.views.pop(view.value, None)
        if home.alloc is None and not home.guests:
            self.buffers.append(home)
        home.views += layouts
        home.guests += [guest.alloc, *guest.guests] if guest.alloc else []
        self.stale += [maker for view in guest.views if (maker := self.snapshot.defining_op(view.value))]
        for access in guest.accesses:
            insort(home.accesses, access, key=lambda access: access.time)
        guest.guests, guest.views = [], []
        if self.function.structured[op].is_copy:
            self.dropped[op] = None
            for access in home.between(op.position, op.position + 0.25):
                access.writes = False
        self.moves += 1
        return True

    def _measured(self, view: _View) -> bool:
        return any(user.name == "memref.dim" for user in self.snapshot.users[view.value])

    def _pays(self, guest: _Buffer, home: _Buffer) -> bool:
        """Updates the bytes in use, unless that would raise their local maximum.

        A buffer that fills most of its home moves anyway: that saves a copy, and its producer can then run in place.
        """
        span, own = guest.span, home.span if home.accesses else guest.span
        after = self.live[span] + (home.bytes - guest.bytes)
        after[max(own.start, span.start) - span.start : max(0, min(own.stop, span.stop) - span.start)] -= home.bytes
        if after.max() > self.live[span].max() and not (span.start < own.start and 2 * guest.bytes >= home.bytes):
            return False
        self.live[span] = after
        return True

    def rewrite(self) -> None:
        values, ops = self.snapshot.values, self.block.ops
        for fill, time in sorted(self.hoisted.items(), key=lambda item: item[1]):
            anchor = next(op for op in ops[int(np.ceil(time)) :] if op not in self.hoisted)
            fill.handle.move_before(anchor.handle)
            for maker in filter(None, map(self.snapshot.defining_op, fill.operands)):
                if maker.name == "arith.constant" and maker.block is self.block:
                    _move_to_top(maker)
        filled = {view.home for fill in self.hoisted for v in fill.operands if (view := self.views.get(v))}
        for home in (buffer for buffer in self.buffers if buffer.guests or buffer in filled):
            root: Value = values[home.root]
            if home.alloc:
                alignment = max(int_attribute(alloc.handle, "alignment") for alloc in (home.alloc, *home.guests))
                _move_to_top(home.alloc)
                if alignment:
                    home.alloc.handle.attributes["alignment"] = Builder.before(home.alloc.handle).attr(alignment)
            # The new views must dominate the old ones' users, and those of a fill that has moved.
            builder = Builder.after_value(root, (home.alloc or home.guests[0]).handle.location)
            for view in home.views:
                if view.value != home.root and view.value in self.views:
                    new = builder.reinterpret(
                        root, view.layout, self.snapshot.types[view.value] if view.rigid else None
                    )
                    old = values[view.value]
                    for use in [(use.owner, use.operand_number) for use in old.uses]:
                        if view.rigid or use[0].operation.name not in SAME_BASE_VIEWS:
                            use[0].operands[use[1]] = new
                    self.stale += filter(None, [self.snapshot.defining_op(view.value)])

    def erase_leftovers(self) -> None:
        for op in self.dropped:
            op.handle.erase()
        for op in sorted(set(self.stale), key=lambda op: -op.point):
            if not has_uses(op.handle.result):
                op.handle.erase()
