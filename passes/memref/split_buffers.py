from dataclasses import dataclass
from itertools import groupby

from ...analysis.plannable import is_simple
from ...analysis.program import Function
from ...analysis.snapshot import Block, Op
from ...dialect.bindings import Value, has_uses
from ...dialect.builder import Builder
from ...dialect.semantics import OVERWRITE, READ, admits_any_op
from .._base import register_pass
from ..rewrite.frees import BufferRewrite, mark

_WHOLE_VIEWS = ("memref.cast", "memref.expand_shape", "memref.collapse_shape", "memref.transpose")


def _is_whole(function: Function, value: int, buffer: int) -> bool:
    snapshot = function.snapshot
    while (op := snapshot.defining_op(value)) and op.name in _WHOLE_VIEWS:
        value = op.operands[0]
    view, whole = snapshot.layout(value), snapshot.layout(buffer)
    same_elements = snapshot.types[value].element_type == snapshot.types[buffer].element_type
    return value == buffer or bool(view and whole and same_elements and view.covers(whole.count))


def find_lives(function: Function, buffer: int) -> list[list[Op]]:
    """The runs of accesses that begin with a full overwrite, and whose contents no other access sees."""
    accesses: dict[Op, list[tuple[int, int]]] = {}
    for op, position, mode in function.points_to.uses[buffer]:
        if op.semantics.aliases and any(op.modes) and not mode:
            return []  # A view that reads memory, as `memref.reshape` does, cannot be made again elsewhere.
        if not (op.semantics.aliases and not mode) and op.name != "memref.dim":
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
        for top, group in reversed(
            [(top, list(group)) for top, group in groupby(ops, lambda op: op.ancestor_in(block))]
        ):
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

    def scan_regions(parent: Op, ops: list[Op], dead_after: bool) -> list[Op]:
        blocks = [block for region in parent.regions for block in region]
        inside = [(block, found) for block in blocks if (found := [op for op in ops if op.ancestor_in(block)])]
        once = parent.semantics.regions == "once" and all(len(region) <= 1 for region in parent.regions)
        if parent.semantics.regions == "concurrent" or not admits_any_op(parent.name):
            return ops
        # What one run of a loop body leaves is dead only if every run starts afresh.
        fresh = all(found[0] in overwriters and found[0].block is block for block, found in inside)
        return [op for block, found in inside for op in scan(block, found, dead_after and (once or fresh))]

    block, ops = function.allocs[buffer].block, list(accesses)
    if len(overwriters) < 1 or len(ops) < 2:
        return []
    if all(op.ancestor_in(block) for op in ops):
        rest = scan(block, ops, True)
    else:
        blocks = next(r for r in (block.parent.regions if block.parent else [function.snapshot.blocks]) if block in r)
        inside = [(b, found) for b in blocks if (found := [op for op in ops if op.ancestor_in(b)])]
        fresh = all(found[0] in overwriters and found[0].block is b for b, found in inside)
        rest = [op for b, found in inside for op in scan(b, found, fresh)]
    # One life keeps the alloc: the one that is returned, so that the caller frees what it did.
    movable = [life for life in lives if not any(op.name == "func.return" for op in life)]
    return movable if rest or len(movable) < len(lives) else movable[:-1]


def _give_own_alloc(function: Function, buffer: int, life: list[Op]) -> None:
    snapshot, alloc = function.snapshot, function.allocs[buffer].handle
    fresh = Builder.before(life[0].handle).clone(alloc, {})
    fresh.location = life[0].handle.location
    if buffer in function.points_to.returned:
        mark(fresh)

    views = {buffer: fresh.result}

    def rebuilt(value: int) -> Value:
        """A view of the new alloc. It stands where the old view does, unless that is ahead of the alloc."""
        if value not in views:
            view = snapshot.defining_op(value)
            assert view is not None
            is_later = view.ancestor_in(life[0].block) is not None and view.point > life[0].point
            sources = mapping(view)
            clone = Builder.before((view if is_later else life[0]).handle).clone(view.handle, sources)
            views[value] = clone.results[view.results.index(value)]
        return views[value]

    def mapping(op: Op) -> dict[Value, Value]:
        return {snapshot.values[v]: rebuilt(v) for v in op.operands if function.points_to.root.get(v) == buffer}

    for op in life:
        Builder.remap(op.handle, mapping(op))


@register_pass("split-buffers")
@dataclass(frozen=True)
class SplitBuffers(BufferRewrite):
    """Give each independent life of a buffer, from a full overwrite to its last read, an alloc of its own."""

    def rewrite(self, function: Function) -> None:
        splits = {b: lives for b in function.allocs if is_simple(function, b) and (lives := find_lives(function, b))}
        for buffer, lives in splits.items():
            for life in lives:
                _give_own_alloc(function, buffer, life)
            function.program.statistics["lives split off"] += len(lives)
        views = {
            op
            for buffer in splits
            for op, _, mode in function.points_to.uses[buffer]
            if op.semantics.aliases and not mode
        }
        for view in sorted(views, key=lambda op: -op.point):
            if not any(map(has_uses, view.handle.results)):
                view.handle.erase()
        if splits:
            function.changed()
