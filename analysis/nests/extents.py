"""The part of a buffer that its accesses reach, where that is not all of it, or its size says nothing."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from ...base.polynomial import Size, at_most, is_natural, typical
from ...dialect.types import is_identity
from ..flow.ops import Block, Op, ValueId
from ..flow.program import Function
from ..sizes.symbolic import sizes_of
from .subscripts import ANY_LOOP, LOADS, STORES, Linearizer, Subscript, Subscripts, memref_of
from .windows import Reach, loops_around, reach_of


def _always_runs(op: Op) -> bool:
    parent = op.block.parent
    return parent is None or (parent.name in ANY_LOOP and _always_runs(parent))


def rows_reached(function: Function, accesses: Sequence[Op]) -> Size | None:
    """Along the first dimension. None unless the arguments tell it, and an access that surely runs reaches that far."""
    block, algebra, stops = function.snapshot.blocks[0], sizes_of(function).algebra, {}
    for access in accesses:
        found = (top := access.ancestor_in(block)) and reach_of(function, access, 0, top)
        if not found or not algebra.known_at_entry(found.last):
            return None
        stops[access] = found.last + 1
    sure = (stop for access, stop in stops.items() if _always_runs(access))
    return next((stop for stop in sure if all(at_most(other, stop) for other in stops.values())), None)


def _row_length(function: Function, accesses: Sequence[Op]) -> Size | None:
    """Of a flat buffer: the `n` of `a[n * i + j]`."""
    strides: set[Size] = set()
    for access in accesses:
        top = access.ancestor_in(function.snapshot.blocks[0]) or access
        for subscript in Linearizer(function, top).subscripts(access, loops_around(function, access, top)) or ():
            strides.update(coefficient for _, coefficient in subscript.terms if len(subscript.terms) > 1)
    return max(sorted(strides - {1}, key=str), key=typical, default=None)


def _counts_rows(function: Function, op: Op) -> bool:
    return op.name == "memref.dim" and sizes_of(function).number(op.operands[1]) == 0


def shape_in_use(function: Function, argument: ValueId) -> tuple[Size, ...] | None:
    """That of the leading part which holds all accesses, if an argument has no other use than to be counted."""
    snapshot = function.snapshot
    first, *inner = snapshot.shape(argument) or (0,)
    if not snapshot.is_memref[argument] or first >= 0 or min(inner, default=0) < 0:
        return None
    accesses = [user for user in snapshot.users[argument] if not _counts_rows(function, user)]
    are_plain = all(op.name in (*LOADS, *STORES) and memref_of(op) == argument for op in accesses)
    type_ = snapshot.types[argument]
    if (
        not are_plain
        or not is_identity(type_)
        or type_.memory_space
        or (rows := rows_reached(function, accesses)) is None
    ):
        return None
    length = None if inner else _row_length(function, accesses)
    shape = (rows, *inner) if length is None else (-(-rows // length), length)
    holds_all = length is None or at_most(rows, shape[0] * length)
    return shape if holds_all and all(map(is_natural, shape)) else None


def _box_written(function: Function, store: Op, top: Op) -> Subscripts | None:
    """If `top` surely writes all from their first to their last, by a loop for each dimension."""
    loops, op = loops_around(function, store, top), store
    while op is not top and (parent := op.block.parent):
        if all(loop.op is not parent for loop in loops):
            return None
        op = parent
    found = Linearizer(function, top).subscripts(store, loops)
    terms = [own.terms for own in found or ()]
    is_dense = all(len(own) <= 1 for own in terms) and Counter(chain(*terms)) == {(loop, 1): 1 for loop in loops}
    return found if is_dense else None


def is_written_first(function: Function, uses: Sequence[Op], block: Block) -> bool:
    """Whether each load in a block reads only what an earlier op of that block has surely written."""
    boxes: list[tuple[Op, Subscripts]] = []
    for use in uses:
        if (top := use.ancestor_in(block)) is None or use.name not in (*LOADS, *STORES):
            return False
        if use.name in STORES:
            boxes += [(top, box)] if (box := _box_written(function, use, top)) else []
            continue
        reaches = [reach_of(function, use, d, top) for d in range(len(function.snapshot.shape(memref_of(use)) or ()))]
        earlier = (box for writer, box in boxes if writer.position < top.position)
        if not any(all(map(_holds, box, reaches)) for box in earlier):
            return False
    return bool(uses)


def _holds(written: Subscript, read: Reach | None) -> bool:
    return read is not None and at_most(written.first, read.first) and at_most(read.last, written.last)
