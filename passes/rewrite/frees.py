"""Frees for the heap buffers that are ours to free."""

from collections.abc import Sequence

from ...analysis.needed import needed_points
from ...analysis.plannable import frees_of, obstacles
from ...analysis.points_to import PointsTo
from ...analysis.program import Function
from ...analysis.sizes import SizeExpressions
from ...analysis.snapshot import Block, Op, ValueId
from ...dialect.bindings import attribute, ir_of
from ...dialect.builder import Builder
from ...dialect.handles import Operation, Value
from ...dialect.plan import OWNED
from ...dialect.semantics import POINTER
from .._base import Pass
from .erasing import erase_all_but
from .folds import keep_symbols_valid

_SUSPENDED = "bufplan.free_suspended"


def mark(op: Operation, results: Sequence[int] = (0,), marker: str = OWNED) -> None:
    """Notes that nothing frees these results of `op` yet."""
    op.attributes[marker] = ir_of(op).DenseI64ArrayAttr.get(list(results))


def place_frees(function: Function, marker: str = OWNED) -> None:
    """Frees each marked buffer that is not returned, on every path, and removes the marks."""
    makers = function.snapshot.named("memref.alloc", "func.call")
    marked = [(op, results) for op in makers if (results := attribute(op.handle, marker)) is not None]
    buffers = [(op, op.results[i]) for op, results in marked for i in results]
    buffers = [(op, buffer) for op, buffer in buffers if buffer not in function.points_to.returned]
    for op, buffer in buffers:
        if last := _last_use_in_block(function, op, buffer):
            Builder.after(last.handle).op("memref.dealloc", [function.snapshot.values[buffer]])
        else:
            _free_at_run_time(function, op, buffer)
    for op, _ in marked:
        del op.handle.attributes[marker]
    if buffers:
        function.changed()


def _last_use_in_block(function: Function, op: Op, buffer: ValueId) -> Op | None:
    """The op after which the buffer is dead, if its whole life is in the block of its alloc."""
    last = op
    for user, _, _ in function.points_to.uses_of(buffer):
        top = user.ancestor_in(op.block)
        if top is None or top is op.block.ops[-1] or top.point < op.point:
            return None
        last = top if top.point > last.point else last
    return last


def _scope(op: Op) -> list[Block]:
    """The region whose every run needs its own table: the innermost concurrent one, or the function's."""
    while op.block.parent and op.block.parent is not op.block.concurrent:
        op = op.block.parent
    return op.block.region


def _free_at_run_time(function: Function, op: Op, buffer: ValueId) -> None:
    """Keeps the live instances in a table on the stack. Before each alloc, frees those that no value holds."""
    snapshot = function.snapshot
    held = [holder for holder in function.useranges.holders(buffer, op.point) if snapshot.is_memref[holder]]
    value, count = snapshot.values[buffer], len(held) + 1
    region = _scope(op)
    start = Builder.before(region[0].ops[0].handle)
    table, used, extents = (start.stack_array(count, type_) for type_ in (value.type, start.index, start.index))
    start.loop(0, count, 1, lambda b, i, _: b.store(b.constant(0), used, [i]))

    def sweep(builder: Builder, keep: Sequence[ValueId]) -> None:
        def visit(b: Builder, i: Value, _: list[Value]) -> None:
            def release(b: Builder) -> None:
                b.op("memref.dealloc", [b.load(table, [i])])
                b.store(b.constant(0), used, [i])

            address = b.load(used, [i])
            dead = b.compare("ne", address, 0)
            for root in keep:  # It may point into the buffer.
                distance = b.binary("subi", b.address(snapshot.values[root]), address)
                dead = b.binary("andi", dead, b.compare("ugt", distance, b.load(extents, [i])))
            b.when(dead, release)

        builder.loop(0, count, 1, visit)

    sweep(Builder.before(op.handle), held)
    after = Builder.after(op.handle)

    def vacant(b: Builder, i: Value, found: list[Value]) -> list[Value]:
        return [b.select(b.compare("eq", b.load(used, [i]), 0), i, found[0])]

    entry = after.loop(0, count, 1, vacant, [after.constant(0)])
    after.store(value, table, entry)
    after.store(after.address(value), used, entry)
    size = after.byte_size(value.type, (after.dim(value, d) for d in range(value.type.rank)))
    after.store(after.materialize(size), extents, entry)
    for block in region:
        if not len(block.ops[-1].handle.successors):
            sweep(Builder.before(block.ops[-1].handle), ())


class BufferRewrite(Pass):
    """A pass that merges, splits or drops allocs. It sees them without their plain frees, which are put back after."""

    def rewrite(self, function: Function) -> None:
        raise NotImplementedError

    def run_on_function(self, function: Function) -> None:
        if not function.allocs:
            return
        keep_symbols_valid(function)
        points_to = function.points_to
        local = (b for b in points_to.frees if b in function.allocs and points_to.is_local(b))
        direct = (b for b in local if not points_to.carriers[b] and b not in points_to.returned)
        plain = [b for b in direct if all(free.name == "memref.dealloc" for free in points_to.frees[b])]
        for buffer in plain:
            mark(function.allocs[buffer].handle, marker=_SUSPENDED)
        for free in frees_of(points_to, plain):
            free.handle.erase()
        if plain:
            function.changed()
        self.rewrite(function)
        if plain:
            place_frees(function, _SUSPENDED)


def normalize_frees(function: Function) -> None:
    snapshot, points_to = function.snapshot, function.points_to
    if not points_to.frees:
        return
    sizes = SizeExpressions(function)
    addresses = {op.point for op in snapshot.named(POINTER)}
    # Ownership tests store addresses, which looks like a capture. So assume that the tests all go, and
    # take back those that some buffer's free still needs.
    ignored, needed = addresses, None
    while True:
        if addresses:
            points_to = PointsTo(snapshot, function.program.summary, ignored)
        plannable = function.allocs.keys() - obstacles(function, points_to, sizes).keys()
        needed = needed_points(points_to, plannable) if addresses else None
        if needed is None or ignored.isdisjoint(needed):
            break
        ignored = ignored - needed
    frees = frees_of(points_to, sorted(plannable))
    if not frees:
        return
    for buffer in plannable & points_to.frees.keys():
        mark(function.allocs[buffer].handle)
    function.program.statistics["frees removed"] += len(frees)
    if needed is not None:
        erase_all_but(function, needed)
    else:
        for free in frees:
            free.handle.erase()
        function.changed()
