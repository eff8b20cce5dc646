"""A block's buffers as storage: the views of each, and when the block's ops access them."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from operator import attrgetter
from typing import NamedTuple

from ...base.accesses import WRITE
from ...base.layout import Layout
from ...base.polynomial import Size, is_natural
from ...base.units import Bytes
from ...dialect.types import element_alignment, element_bytes, is_identity
from ..aliases.alignment import suffices
from ..aliases.apart import unaliased_arguments
from ..aliases.plannable import is_handed_over, is_movable
from ..aliases.points_to import points_to_of
from ..flow.ops import Block, Op, Point, Position, ValueId
from ..flow.program import Function
from ..flow.snapshot import Snapshot
from ..sizes.symbolic import sizes_of
from .userange import useranges_of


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
    hull: Layout[Size]
    """A layout with a static offset, among whose elements its own lie."""
    home: Storage
    rigid: bool = False
    """Whether some user needs this very type."""

    def meets(self, place: Layout[Size]) -> bool:
        return self.layout.meets(place) and (self.hull is self.layout or self.hull.meets(place))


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
    """None for memory from outside the block."""
    count: Size = 0
    bytes: Bytes = Bytes(0)
    movable: bool = False
    is_writable: bool = False
    """Whether these are all its accesses in the block. If not, it is only ever a place to read."""
    views: list[View] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    guests: list[Op] = field(default_factory=list)
    """The allocs that have been merged into it."""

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
        accesses = map(self.accesses.__getitem__, range(first, end))
        return (access for access in accesses if place is None or access.view.meets(place))


def made_at(snapshot: Snapshot, value: ValueId, block: Block) -> int:
    """The position of the op of a block that defines a value, or holds its definition. Zero for one from outside."""
    maker = snapshot.defining_op(value)
    top = maker and maker.ancestor_in(block)
    return top.position if top else 0


def known_layout(function: Function, value: ValueId, block: Block) -> Layout[Size] | None:
    """Of a memref that a block uses, if it runs forwards and could be made anew there."""
    snapshot = function.snapshot
    if not snapshot.is_memref[value] or snapshot.layout(value):
        return snapshot.layout(value)
    maker = snapshot.maker(value)
    is_inner = maker and maker.block is not block and maker.ancestor_in(block)
    if (
        is_inner
        or (layout := sizes_of(function).layout(value)) is None
        or sizes_of(function).ready_at(layout, block) is None
    ):
        return None
    is_empty = any(isinstance(size, int) and size < 1 for size in layout.sizes)
    is_dense = layout == Layout.dense(layout.sizes)
    return layout if not is_empty and (is_dense or all(map(is_natural, layout.strides))) else None


def _is_followed(function: Function, buffer: ValueId) -> bool:
    """Whether it is ours, and stays where it is for as long as it is used."""
    points_to = points_to_of(function)
    is_lost = buffer in points_to.frees or buffer in points_to.observed or buffer in points_to.twins
    return points_to.is_local(buffer) and not is_lost


def states_of(function: Function, block: Block) -> list[ValueId]:
    """The arguments of a block that it may overwrite, and reaches in no other way: donated ones, and a loop's own."""
    points_to = points_to_of(function)
    if block is function.snapshot.blocks[0]:
        donated = (argument for argument in block.arguments if argument in points_to.donated)
        return [value for value in donated if value in points_to.root and _is_alone(function, value, block)]
    carried = block.arguments if block.parent and block.parent.name == "scf.for" and not block.concurrent else []
    return [value for value in carried if function.snapshot.is_memref[value] and _is_alone(function, value, block)]


def forwarded_in(function: Function, block: Block) -> list[ValueId]:
    """The results of a block's ops that are one of several temporaries, which stay where they are."""
    points_to, snapshot = points_to_of(function), function.snapshot

    def ends_in(op: Op, buffer: ValueId) -> bool:
        """A later carrier might be storage too, blind to the guests of this one."""
        makers = (snapshot.maker(carrier) for carrier in reversed(points_to.carriers[buffer]))
        return buffer in function.allocs and all(maker and maker.point <= op.end for maker in makers)

    results = ((op, v) for op in block.ops for v in op.results if points_to.is_carrier(v) and snapshot.is_memref[v])
    return [v for op, v in results if all(ends_in(op, b) and _is_followed(function, b) for b in points_to.buffers(v))]


def is_from_outside(function: Function, root: ValueId, block: Block) -> bool:
    """Whether it is an argument, or an alloc just outside a loop, and the block reaches it in no other way."""
    alloc, loop, points_to = function.allocs.get(root), block.parent, points_to_of(function)
    if not loop and len(block.region) == 1 and root in block.arguments and root not in points_to.donated:
        is_held = points_to.carriers.get(root) or root in points_to.frees or root in points_to.observed
        return not is_held and root in unaliased_arguments(function)
    if (
        not alloc
        or not loop
        or loop.name not in ("scf.for", "affine.for")
        or block.concurrent
        or alloc.block is not loop.block
    ):
        return False
    return _is_followed(function, root) and not points_to.carriers[root]


def _is_only_holder(function: Function, result: ValueId, maker: Op) -> bool:
    """Whether no other value reaches the buffer under a result from then on."""
    points_to = points_to_of(function)
    others = {root for buffer in points_to.buffers(result) for root in (buffer, *points_to.carriers[buffer])} - {result}
    return not any(useranges_of(function).holds(root, Point(maker.end + 1)) for root in others)


def _bytes_under(function: Function, result: ValueId, maker: Op) -> Bytes:
    """Of the buffers that its own arms make, only one is there. The others are all kept for it."""
    sizes = {buffer: sizes_of(function).typical_bytes(buffer) for buffer in points_to_of(function).buffers(result)}
    inner = [size for buffer, size in sizes.items() if maker.encloses(function.allocs[buffer])]
    return Bytes(sum(sizes.values()) - sum(inner) + max(inner, default=0))


def _is_handed_to(function: Function, buffer: ValueId, loop: Op | None) -> bool:
    """Whether it is a donated argument that starts one state of a loop, and is next overwritten whole, if at all."""
    points_to, blocks = points_to_of(function), function.snapshot.blocks
    if loop is None or blocks != [loop.block] or buffer not in points_to.donated:
        return False
    uses = [(op, position) for op, position, _ in points_to.uses[buffer] if op.point >= loop.point]
    if [op for op, _ in uses[:1]] != [loop]:
        return False
    op, position = uses[min(1, len(uses) - 1)]
    is_renewed = op.name == "memref.copy" and op.block is loop.block and (position, op.operands[1]) == (1, buffer)
    return len(uses) == 1 or is_renewed


def _is_alone(function: Function, argument: ValueId, block: Block) -> bool:
    points_to, buffers = points_to_of(function), points_to_of(function).buffers(argument)
    if not all(_is_followed(function, buffer) for buffer in buffers):
        return False
    carriers = {carrier for buffer in buffers for carrier in points_to.carriers[buffer]} - {argument}
    if any(op.ancestor_in(block) for carrier in carriers for op, _, _ in points_to.uses[carrier]):
        return False
    others = (carriers | {b for b in buffers if not _is_handed_to(function, b, block.parent)}) - {argument}
    return not any(useranges_of(function).holds(root, block.ops[0].point) for root in others)


def read_storage(function: Function, root: ValueId, block: Block) -> Storage | None:
    """Of an alloc, a state or a forwarded result. None unless it is dense, and we can follow it in the block."""
    snapshot, is_outer = function.snapshot, is_from_outside(function, root, block)
    alloc = None if is_outer else function.allocs.get(root)
    layout, type_ = known_layout(function, root, block), snapshot.types[root]
    if not layout or not is_identity(type_) or not element_bytes(type_.element_type):
        return None
    if alloc and not is_movable(function, root):
        return None
    is_temporary = alloc is not None and not is_handed_over(function, root)
    # In its new place it may be aligned for its elements and no more.
    movable = is_temporary and suffices(function, root, element_alignment(type_.element_type))
    size = sizes_of(function).typical_bytes(root) if is_temporary else Bytes(0)
    storage = Storage(root, alloc, layout.count, size, movable, is_writable=True)
    if not alloc and not is_outer and (maker := snapshot.defining_op(root)):
        storage.bytes, storage.is_writable = _bytes_under(function, root, maker), _is_only_holder(function, root, maker)
    storage.views.append(View(root, layout, layout, storage))
    nearest = {root: storage.views[0]}  # For each value, the view that it is, or else lies in.
    for op, position, mode in points_to_of(function).uses[root]:
        top, view = op.ancestor_in(block), nearest.get(op.operands[position])
        if top is None and is_outer:  # A view from there has no entry, so a use of it inside ends this.
            continue
        if top is None or view is None:
            return None
        exact, stays_inside = view.value == op.operands[position], op.traits.view in ("whole", "part")
        if not op.semantics.aliases or position or mode:
            view.rigid |= not op.traits.any_layout
            if not op.traits.measures:
                storage.accesses.append(Access(Time(top.position), op, position, view, bool(mode & WRITE), exact))
        elif exact and op.traits.view and (own := known_layout(function, op.results[0], block)):
            hull = own if isinstance(own.offset, int) else view.hull if stays_inside else layout
            storage.views.append(View(op.results[0], own, hull, storage))
            nearest[op.results[0]] = storage.views[-1]
        elif stays_inside or view.value == root:
            nearest[op.results[0]], view.rigid = view, True
        elif op.traits.view:
            nearest[op.results[0]] = nearest[root]
            view.rigid = nearest[root].rigid = True
        else:
            return None
    if is_outer:  # The next trip may read it, or what follows the block.
        storage.add(Access(Time(block.ops[-1].position), block.ops[-1], -1, storage.views[0], False, False))
    return storage if storage.accesses and (not alloc or _follow_carriers(function, storage, block)) else None


def _follow_carriers(function: Function, storage: Storage, block: Block) -> bool:
    """Adds the accesses through an alloc's carriers, as to any part of it. False if one leaves the block."""
    points_to, whole = points_to_of(function), storage.views[0]
    for carrier in points_to.carriers[storage.root]:
        maker, uses = function.snapshot.maker(carrier), points_to.uses[carrier]
        tops = [op.ancestor_in(block) for op, _, _ in uses]
        if maker is None or maker.ancestor_in(block) is None or None in tops:
            return False
        whole.rigid |= bool(uses)
        for top, (op, position, mode) in zip(filter(None, tops), uses):
            storage.add(Access(Time(top.position), op, position, whole, bool(mode & WRITE), exact=False))
    return True
