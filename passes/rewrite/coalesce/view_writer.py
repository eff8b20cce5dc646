"""Writes the merges that `coalescing.py` has decided: each view of a guest becomes a view of its host.

    %guest = memref.alloc() : memref<4xf32>

becomes

    %guest = memref.reinterpret_cast %host to offset: [8], sizes: [4], strides: [1]
"""

from collections.abc import Collection, Iterable

from ....analysis.flow.ops import Block, Op
from ....analysis.flow.program import Function
from ....analysis.flow.snapshot import Snapshot
from ....analysis.lifetimes.storage import Access, Storage, View, made_at
from ....analysis.sizes.symbolic import sizes_of
from ....dialect.builder import Builder, uses_of
from ....dialect.handles import Value
from ....dialect.traits import traits_of
from ..erasing import keep_alignment
from ..shapes.size_emitter import PolynomialEmitter


def makers_of(snapshot: Snapshot, views: Iterable[View]) -> dict[Op, None]:
    return {maker: None for view in views if (maker := snapshot.defining_op(view.value))}


def write_views(
    function: Function, block: Block, storages: Iterable[Storage], hoisted: Collection[Access]
) -> dict[Op, None]:
    """Returns the ops that made the old views."""
    _hoist(function.snapshot, block, hoisted)
    stale: dict[Op, None] = {}
    for home in (storage for storage in storages if storage.guests):
        first = min(filter(None, [home.alloc, *home.guests]), key=lambda alloc: alloc.position)
        if home.alloc:
            keep_alignment(home.alloc, home.guests)
            if first is not home.alloc:
                _move_alloc(function, home.alloc, first)
        stale |= makers_of(function.snapshot, _replace_views(function, block, home, first))
    return stale


def _hoist(snapshot: Snapshot, block: Block, fills: Collection[Access]) -> None:
    moving = {fill.op for fill in fills}
    for fill in sorted(fills, key=lambda fill: fill.time):
        anchor = next(op for op in block.ops[fill.time.position :] if op not in moving)
        fill.op.handle.move_before(anchor.handle)
        for maker in filter(None, map(snapshot.defining_op, fill.op.operands)):
            if maker.name == "arith.constant" and maker.block is block:
                _move_to_top(maker)


def _move_to_top(op: Op) -> None:
    if (top := next(iter(op.handle.block.operations)).operation) != op.handle:
        op.handle.move_before(top)


def _move_alloc(function: Function, alloc: Op, anchor: Op) -> None:
    """Its sizes are computed again in the new place."""
    alloc.handle.move_before(anchor.handle)
    emit, buffer = PolynomialEmitter(function, Builder.before(alloc.handle)), alloc.results[0]
    sizes = zip(sizes_of(function).shape(buffer), function.snapshot.types[buffer].shape)
    for position, size in enumerate(size for size, declared in sizes if declared < 0):
        alloc.handle.operands[position] = emit.value(size)


def _first_place(function: Function, block: Block, home: Storage, first: Op) -> tuple[Builder, int]:
    """Where both the home and its first guest are there, and the position that this stands for."""
    if home.alloc:
        return Builder.after(home.alloc.handle), first.position
    if function.snapshot.definer[home.root] is block:
        return Builder.before(first.handle), first.position
    if (position := made_at(function.snapshot, home.root, block)) < first.position:
        return Builder.before(first.handle), first.position
    return Builder.after_value(function.snapshot.values[home.root], first.location), position + 1


def _replace_views(function: Function, block: Block, home: Storage, first: Op) -> list[View]:
    """The new ones come as early as may be: they must dominate the old ones' users, and a fill that has moved."""
    snapshot, root = function.snapshot, function.snapshot.values[home.root]
    start, earliest = _first_place(function, block, home, first)
    emitters = {earliest: PolynomialEmitter(function, start)}
    views = [v for v in home.views if v.value != home.root and made_at(snapshot, v.value, block) >= first.position]
    for view in views:
        old, ready = snapshot.values[view.value], max(sizes_of(function).ready_at(view.layout, block) or 0, earliest)
        if ready not in emitters:
            emitters[ready] = PolynomialEmitter(function, Builder.after(block.ops[ready - 1].handle))
        is_the_root = old.type == root.type and view.layout == sizes_of(function).layout(home.root)
        new = root if is_the_root else emitters[ready].view(root, view.layout, old.type if view.rigid else None)
        _redirect(old, new, views_too=view.rigid)
    return views


def _redirect(old: Value, new: Value, views_too: bool) -> None:
    for user, operand in uses_of(old):
        if views_too or not traits_of(user.name).view:
            user.operands[operand] = new
