"""Each life of a buffer can then have a place of its own.

    %a = memref.alloc(); overwrite(%a); read(%a); overwrite(%a); read(%a)

becomes

    %a = memref.alloc(); overwrite(%a); read(%a)
    %b = memref.alloc(); overwrite(%b); read(%b)
"""

from collections.abc import Collection
from itertools import groupby

from ...analysis.aliases.plannable import is_simple
from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.ops import Block, Op, ValueId
from ...analysis.flow.program import Function
from ...base.accesses import OVERWRITE, READ
from .._base import register_pass
from ..rewrite.cloning import Clones
from ..rewrite.erasing import erase_unused
from ..rewrite.frees.heap import BufferRewrite, mark


def _is_whole(function: Function, value: ValueId, buffer: ValueId) -> bool:
    snapshot = function.snapshot
    while (op := snapshot.defining_op(value)) and op.traits.view == "whole":
        value = op.operands[0]
    view, whole = snapshot.layout(value), snapshot.layout(buffer)
    same_elements = snapshot.types[value].element_type == snapshot.types[buffer].element_type
    return value == buffer or bool(view and whole and same_elements and view.covers(whole.count))


def find_lives(function: Function, buffer: ValueId) -> list[list[Op]]:
    """The runs of accesses that begin with a full overwrite, and whose contents no other access sees."""
    accesses: dict[Op, list[tuple[ValueId, int]]] = {}
    for op, position, mode in points_to_of(function).uses[buffer]:
        if op.semantics.aliases and any(op.modes) and not mode:
            return []  # A view that reads memory, as `memref.reshape` does, cannot be made again elsewhere.
        if not (op.semantics.aliases and not mode) and not op.traits.measures:
            accesses.setdefault(op, []).append((op.operands[position], mode))
    overwriters = {
        op
        for op, uses in accesses.items()
        if not op.regions and not any(mode & READ for _, mode in uses)
        if any(mode & OVERWRITE and _is_whole(function, value, buffer) for value, mode in uses)
    }
    lives: list[list[Op]] = []

    def scan(block: Block, ops: list[Op], dead_after: bool) -> list[Op]:
        """Takes the lives out of `ops`, which are all in `block`, and returns the rest."""
        rest: list[Op] = []
        run: list[Op] = []
        groups = [(top, list(group)) for top, group in groupby(ops, lambda op: op.ancestor_in(block))]
        for top, group in reversed(groups):
            assert top is not None
            if top.regions and top not in accesses:
                group = scan_regions(top, group, dead_after and not run)
            run = group + run
            if top in overwriters:
                if dead_after:
                    lives.append(run)
                else:
                    rest = run + rest
                run, dead_after = [], True
        return run + rest

    def scan_blocks(blocks: list[Block], ops: list[Op], dead_after: bool, once: bool) -> list[Op]:
        """What one run of a block leaves is dead only if nothing runs again, or every run starts afresh."""
        inside = [(block, found) for block in blocks if (found := [op for op in ops if op.ancestor_in(block)])]
        fresh = all(found[0] in overwriters and found[0].block is block for block, found in inside)
        return [op for block, found in inside for op in scan(block, found, dead_after and (once or fresh))]

    def scan_regions(parent: Op, ops: list[Op], dead_after: bool) -> list[Op]:
        once = parent.semantics.regions == "once" and all(len(region) <= 1 for region in parent.regions)
        if parent.semantics.regions == "concurrent" or not parent.traits.open_regions:
            return ops
        return scan_blocks([block for region in parent.regions for block in region], ops, dead_after, once)

    block, ops = function.allocs[buffer].block, list(accesses)
    if len(overwriters) < 1 or len(ops) < 2:
        return []
    is_local = all(op.ancestor_in(block) for op in ops)
    rest = scan_blocks([block] if is_local else block.region, ops, dead_after=True, once=is_local)
    # One life keeps the alloc: the one that is returned, so that the caller frees what it did.
    movable = [life for life in lives if not any(op.name == "func.return" for op in life)]
    # Otherwise the first, unless that would hold its bytes through all of a loop or a branch.
    all_move = rest or len(movable) < len(lives) or (len(lives) > 1 and lives[-1][0].block is not block)
    return movable if all_move else movable[:-1]


def _give_own_alloc(function: Function, buffer: ValueId, views: Collection[ValueId], life: list[Op]) -> None:
    def place(op: Op) -> Op:
        """A new view stands where the old one does, unless that is ahead of the new alloc."""
        is_later = op.ancestor_in(life[0].block) is not None and op.point > life[0].point
        return op if is_later and buffer not in op.results else life[0]

    clones = Clones(function.snapshot, views, place)
    alloc = clones.of(buffer).owner.operation
    alloc.location = life[0].location
    if buffer in points_to_of(function).returned:
        mark(alloc)
    for op in life:
        clones.give_to(op)


@register_pass("split-buffers")
class SplitBuffers(BufferRewrite):
    """Give each independent life of a buffer, from a full overwrite to its last read, an alloc of its own."""

    def rewrite(self, function: Function) -> None:
        splits = {b: lives for b in function.allocs if is_simple(function, b) and (lives := find_lives(function, b))}
        old: list[Op] = []
        for buffer, lives in splits.items():
            views = {op for op, _, mode in points_to_of(function).uses[buffer] if op.semantics.aliases and not mode}
            values = {buffer, *(v for view in views for v in view.results if function.snapshot.is_memref[v])}
            for life in lives:
                _give_own_alloc(function, buffer, values, life)
            old += [*views, function.allocs[buffer]]
            function.program.statistics["lives split off"] += len(lives)
        erase_unused(old)
        if splits:
            function.changed()
