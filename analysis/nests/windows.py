"""How much of a buffer is live at once, where its loops are fused already, or only a part of it is ever read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from ...base.polynomial import Size, at_most, is_natural, usual
from ...dialect.plan import foreign_attributes
from ...dialect.types import is_identity
from ..aliases.points_to import points_to_of
from ..flow.ops import Block, Op, ValueId
from ..flow.program import Function
from ..lifetimes.userange import useranges_of
from ..sizes.expressions import Expr
from ..sizes.symbolic import sizes_of
from .subscripts import LOADS, LOOPS, STORES, Linearizer, Loop, Subscript, indices_of, memref_of

_WORTH_A_GUARD = 2  # A part is at most one in so many of the whole, if its stores must ask whether they fall into it.


class Window(NamedTuple):
    """Of one dimension: `size` indices, from `start` on."""

    dimension: int
    size: int
    start: Size
    loop: Loop | None = None
    pace: int = 0
    """How far it moves with each trip of that loop."""
    wraps: bool = False
    """Whether it keeps indices from trip to trip. Each then lies at its remainder by the size."""


class Reach(NamedTuple):
    """The indices of one dimension that a use touches in a trip: `pace * counter` plus `first` to `last`."""

    pace: Size
    first: Size
    last: Size


def is_private(function: Function, buffer: ValueId) -> bool:
    """Whether an alloc is reached only through its own value and views, and freed only where it is made."""
    points_to, alloc = points_to_of(function), function.allocs[buffer]
    is_held = buffer in points_to.observed or buffer in points_to.returned or buffer in points_to.twins
    frees = points_to.frees.get(buffer, ())
    are_plain = all(op.name == "memref.dealloc" and op.block is alloc.block for op in frees)
    is_dense = is_identity(function.snapshot.types[buffer])
    is_ours = points_to.is_local(buffer) and not foreign_attributes(alloc.handle)
    return is_ours and not is_held and not points_to.carriers[buffer] and are_plain and is_dense


def uses_of(function: Function, buffer: ValueId) -> list[Op]:
    """Nothing, unless each is a load, a store or a subview."""
    uses = [user for user in function.snapshot.users[buffer] if user.name != "memref.dealloc"]
    return uses if all(use.name in (*LOADS, *STORES, "memref.subview") for use in uses) else []


def loops_around(function: Function, op: Op, scope: Op) -> list[Loop]:
    """Those from `scope` on that can be read, outermost first."""
    linear, loops = Linearizer(function, scope), list[Loop]()
    while op is not scope and op.block.parent:
        op = op.block.parent
        loops += linear.loops(op)[::-1]
    return loops[::-1]


def _indices(function: Function, use: Op, dimension: int) -> tuple[Expr, Size]:
    """The first, and how many more."""
    sizes = sizes_of(function)
    if use.name != "memref.subview":
        return indices_of(use, sizes.algebra.expressions)[dimension], 0
    offset, size, step = (numbers[dimension] for numbers in sizes.slice_lists(use))
    return sizes.algebra.expression(offset), (size - 1) * step


def reach_of(function: Function, use: Op, dimension: int, scope: Op, by_trip: bool = False) -> Reach | None:
    """During the whole of `scope`, or during one of its trips."""
    linear, (index, more) = Linearizer(function, scope), _indices(function, use, dimension)
    found = linear.subscript(index, loops_around(function, use, scope))
    if found is None or not found.has_ends or not is_natural(more) or not linear.is_invariant(more):
        return None
    pace = sum(coefficient for loop, coefficient in found.terms if by_trip and loop.op is scope)
    rest = Subscript(found.offset, tuple(term for term in found.terms if not (by_trip and term[0].op is scope)))
    return Reach(pace, rest.first, rest.last + more)


def _hull(reaches: Sequence[Reach | None]) -> tuple[Size, int] | None:
    """Its start and its size."""
    known = [reach for reach in reaches if reach is not None]
    ends = [end - known[0].first for reach in known for end in (reach.first, reach.last)]
    numbers = [end for end in ends if isinstance(end, int)]
    if not known or len(numbers) < 2 * len(reaches) or len({reach.pace for reach in known}) > 1:
        return None
    return known[0].first + min(numbers), max(numbers) - min(numbers) + 1


def _may_move(function: Function, uses: Sequence[Op], window: Window) -> bool:
    """A subview must keep its type, and lie in one run of the window."""
    views = [use for use in uses if use.name == "memref.subview"]
    is_placed_late = all(use.handle.attributes["static_offsets"][0] < 0 for use in views)
    are_rows = all(_indices(function, use, 0)[1] == 0 for use in views)
    is_smaller = window.size < usual(sizes_of(function).shape(memref_of(uses[0]))[window.dimension])
    return is_smaller and (not views or (window.dimension == 0 and is_placed_late and (are_rows or not window.wraps)))


def _window_in(function: Function, uses: Sequence[Op], op: Op, dimension: int) -> Window | None:
    """The uses ahead of the loop must keep to its first window, and those behind it to its last."""
    loop, inside = Linearizer(function, op).loop(op), [use for use in uses if op.encloses(use)]
    reaches = [reach_of(function, use, dimension, op, by_trip=True) for use in inside]
    if loop is None or (hull := _hull(reaches)) is None or not reaches[0]:
        return None
    (start, size), pace = hull, reaches[0].pace
    if not isinstance(pace, int) or not pace:
        return None
    for use in (use for use in uses if use not in inside):
        top = use.ancestor_in(op.block)
        reach = top and use.name != "memref.subview" and reach_of(function, use, dimension, top)
        first = start + (pace * (loop.trips - 1) if use.point > op.point else 0)
        if not reach or not (at_most(first, reach.first) and at_most(reach.last + 1, first + size)):
            return None
    window = Window(dimension, size, start, loop, pace, wraps=size > abs(pace) or len(inside) < len(uses))
    return window if _may_move(function, uses, window) else None


def _sliding(function: Function, buffer: ValueId, uses: Sequence[Op], block: Block, is_fresh: bool) -> Iterator[Window]:
    """`is_fresh` says that each run of the block needs nothing that an earlier one has left."""
    tops = [*dict.fromkeys(use.ancestor_in(block) for use in uses)]
    dimensions = range(len(function.snapshot.shape(buffer) or ()))
    for op in (op for op in tops if op and op.name in LOOPS):
        starts_empty = is_fresh or (len(tops) == 1 and not useranges_of(function).holds(buffer, op.point))
        windows = filter(None, (_window_in(function, uses, op, d) for d in dimensions))
        if starts_empty and (window := next(windows, None)):
            yield window
            if not window.wraps:  # No two trips meet.
                deeper = _sliding(function, buffer, uses, op.regions[0][0], is_fresh=True)
                yield from takewhile(lambda other: other.dimension != window.dimension, deeper)
            return
    top, *others = tops
    if top and not others and top.traits.open_regions:
        for inner in (region[0] for region in top.regions if len(region) == 1 and not region[0].concurrent):
            if all(use.ancestor_in(inner) for use in uses):
                yield from _sliding(function, buffer, uses, inner, is_fresh and top.traits.chooses)


def _read_part(function: Function, buffer: ValueId, uses: Sequence[Op]) -> Iterator[Window]:
    block, sizes = function.allocs[buffer].block, sizes_of(function)
    loads = [(use, top) for use in uses if use.name in LOADS and (top := use.ancestor_in(block))]
    if all(use.name != "memref.subview" and use.ancestor_in(block) for use in uses):
        for dimension, whole in enumerate(sizes.shape(buffer)):
            hull = _hull([reach_of(function, use, dimension, top) for use, top in loads])
            if hull and sizes.algebra.known_at_entry(hull[0]) and _WORTH_A_GUARD * hull[1] <= usual(whole):
                yield Window(dimension, hull[1], hull[0])


def windows_of(function: Function, buffer: ValueId) -> list[Window]:
    """For different dimensions."""
    if not is_private(function, buffer) or not (uses := uses_of(function, buffer)):
        return []
    found = [*_sliding(function, buffer, uses, function.allocs[buffer].block, is_fresh=True)]
    return found or [*_read_part(function, buffer, uses)]
