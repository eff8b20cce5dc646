"""A block's buffers as storage: the views of each, and when the block's ops access them."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from operator import attrgetter
from typing import NamedTuple

from ..dialect.layout import Layout
from ..dialect.polynomial import Size
from ..dialect.semantics import WRITE
from ..dialect.types import element_alignment, element_bytes, is_identity, typical_bytes
from ..dialect.units import Bytes
from .alignment import suffices
from .plannable import is_simple
from .program import Function
from .snapshot import Op, Position, ValueId


class Phase(IntEnum):
    AHEAD = 0  # Where the fills go that are hoisted ahead of an op.
    DURING = 1
    AFTER = 2


class Time(NamedTuple):
    position: Position
    """Of an op in the block. All that runs inside it has its time."""
    phase: Phase = Phase.DURING
    rank: int = 0
    """The order among the fills that are ahead of one op."""

    @property
    def just_before(self) -> Time:
        return Time(self.position, Phase.AHEAD, self.rank - 1)

    @property
    def after(self) -> Time:
        return Time(self.position, Phase.AFTER)


@dataclass(eq=False)
class View:
    value: ValueId
    layout: Layout[Size]
    home: Storage
    rigid: bool = False
    """Whether some user needs this very type."""


@dataclass(eq=False)
class Access:
    time: Time
    op: Op
    operand: int
    view: View
    writes: bool
    exact: bool
    """Whether the operand is that view. If not, it lies anywhere inside the view."""


_TIME = attrgetter("time")


@dataclass(eq=False)
class Storage:
    root: ValueId
    alloc: Op | None
    """None for memory from outside the block, which is only ever a place to read."""
    count: Size = 0
    bytes: Bytes = Bytes(0)
    movable: bool = False
    views: list[View] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    guests: list[Op] = field(default_factory=list)
    """The allocs that have moved into it."""

    @property
    def birth(self) -> Time:
        return self.accesses[0].time

    @property
    def death(self) -> Time:
        return self.accesses[-1].time.after

    @property
    def span(self) -> slice:
        return slice(self.birth.position, self.death.position + 1)

    def add(self, access: Access) -> None:
        insort(self.accesses, access, key=_TIME)

    def between(self, start: Time, stop: Time, place: Layout[Size] | None = None) -> Iterator[Access]:
        """The accesses from `start` up to `stop`; with a `place`, only those that may touch it."""
        first, end = (bisect_left(self.accesses, time, key=_TIME) for time in (start, stop))
        return (access for access in self.accesses[first:end] if place is None or access.view.layout.meets(place))


def read_storage(function: Function, alloc: Op) -> Storage | None:
    """None unless the alloc is dense, and all its uses can be followed inside its block."""
    snapshot, root = function.snapshot, alloc.results[0]
    layout, type_ = snapshot.layout(root, symbolic=True), snapshot.types[root]
    if not is_simple(function, root) or not layout or not is_identity(type_) or not element_bytes(type_.element_type):
        return None
    returned = root in function.points_to.returned
    # In its new place it may be aligned for its elements and no more.
    movable = not returned and suffices(function, root, element_alignment(type_.element_type))
    storage = Storage(root, alloc, layout.count, Bytes(0) if returned else typical_bytes(type_), movable)
    storage.views.append(View(root, layout, storage))
    nearest = {root: storage.views[0]}  # For each value, the view that it is, or else lies in.
    for op, position, mode in function.points_to.uses[root]:
        top, view = op.ancestor_in(alloc.block), nearest.get(op.operands[position])
        if top is None or view is None:
            return None
        exact = view.value == op.operands[position]
        if not op.semantics.aliases or position or mode:
            view.rigid |= not op.traits.any_layout
            if not op.traits.measures:
                storage.accesses.append(Access(Time(top.position), op, position, view, bool(mode & WRITE), exact))
        elif exact and layout.static and op.traits.view and (own := snapshot.layout(op.results[0])):
            storage.views.append(View(op.results[0], own, storage))
            nearest[op.results[0]] = storage.views[-1]
        elif op.traits.view in ("whole", "part") or view.value == root:
            nearest[op.results[0]], view.rigid = view, True
        else:
            return None
    return storage if storage.accesses else None
