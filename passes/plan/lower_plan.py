"""A plan in upstream ops.

    %arena = "bufplan.arena"()
    %a = "bufplan.slot"(%arena) {offset = 64}

becomes

    %arena = memref.alloc()
    %a = memref.view %arena[64][]
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Literal

from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.program import Function, Program
from ...analysis.sizes.reader import SizeExpressions
from ...analysis.sizes.symbolic import sizes_of
from ...base.errors import BufplanError
from ...dialect.bindings import attribute, collect, mark_arguments, signature_of
from ...dialect.builder import Builder, Index, replace_op
from ...dialect.handles import Operation, Type, Value
from ...dialect.plan import (
    ARENA,
    ARENA_ARGUMENT,
    ARENA_BYTES,
    FALLBACK,
    KEEP,
    MOVE,
    ORDERING,
    SHARE,
    SKIPPED,
    SLOT,
    WAS_SLOT,
    WEIGHTS_READ,
    Arena,
    Share,
    Slot,
    declare_arena_argument,
    has_io_in_arena,
)
from ...dialect.types import byte_buffer_type
from .._base import Pass, option, register_pass, run_upstream
from ..rewrite.arena.arena_io import publish_offsets
from ..rewrite.arena.moves import lower_move
from ..rewrite.arena.sanitizer import sanitize
from ..rewrite.linalg.sum_loops import expand_sums
from ..rewrite.shapes.size_emitter import SizeEmitter
from ..rewrite.signatures import append_argument


class _Barriers:
    """Upstream folds the address of a view to that of the arena. A call that it cannot see through stops that."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._names: dict[Type, str] = {}
        self.sizes: dict[Value, Index] = {}

    def tail(self, builder: Builder, function: Function, arena: Value, offset: Index) -> Value:
        """The arena from `offset` on, as a buffer whose address is its own."""
        if arena not in self.sizes:  # Asked once: some lowerings of `memref.dim` take stack each time they run.
            self.sizes[arena] = Builder.after_value(arena, builder.location).dim(arena, 0)
        extent = [builder.materialize(offset), builder.binary("subi", self.sizes[arena], offset)]
        buffer = builder.value("memref.view", [arena, *extent], byte_buffer_type(arena.type, None))
        if buffer.type not in self._names:
            name = self._names[buffer.type] = self._program.fresh_name("slot_base")
            barrier, inside, given = Builder.before(function.handle).define(name, [buffer.type], [buffer.type])
            barrier.attributes["no_inline"] = inside.ir.UnitAttr.get()
            inside.op("func.return", given)
        return builder.call(self._names[buffer.type], [buffer], [buffer.type]).result


def _choose_offset(b: Builder, slot: Slot, base: Callable[[], Value]) -> Index:
    """The first member of the pool in which no held address lies.

    An address may point into a member, so it rules out the nearest one at or below it.
    """
    offsets = slot.starts(b)
    if len(offsets) == 1:
        return offsets[0]
    start, taken = b.address(base()), [b.constant(0, b.integer(1))] * len(offsets)
    for address in slot.held:
        distances = [b.binary("subi", address, b.add(start, offset)) for offset in offsets]
        nearest = reduce(partial(b.binary, "minui"), distances)
        taken = [b.binary("ori", old, b.compare("eq", distance, nearest)) for old, distance in zip(taken, distances)]
    chosen = offsets[-1]
    for offset, is_taken in zip(offsets[-2::-1], taken[-2::-1]):
        chosen = b.select(is_taken, chosen, offset)
    return chosen


def _lower_slots(function: Function, barriers: _Barriers) -> None:
    slots = function.snapshot.named(SLOT)
    exposed = points_to_of(function).observed if slots else ()
    is_dynamic = slots and sizes_of(function).dynamic_values
    for op in slots:
        slot, type_, b = Slot.read(op.handle), op.handle.result.type, Builder.before(op.handle)
        tail_from = partial(barriers.tail, b, function, slot.arena)
        source, offset = slot.arena, _choose_offset(b, slot, partial(tail_from, 0))
        if op.results[0] in exposed or slot.pool is not None:
            source, offset = tail_from(offset), 0
        marks = {WAS_SLOT: b.ir.UnitAttr.get()} if is_dynamic and source == slot.arena else {}
        view = b.op("memref.view", [source, b.materialize(offset), *slot.sizes], [type_], {**slot.foreign, **marks})
        replace_op(op.handle, view.results)
    barriers.sizes.clear()  # The arenas are about to be erased.


def _lower_share(op: Operation) -> None:
    share, b = Share.read(op), Builder.before(op)
    start = b.mul(share.worker, share.sizes[0] if share.sizes else op.result.type.shape[0])
    replace_op(op, [b.value("memref.view", [share.block, b.materialize(start), *share.sizes], op.result.type)])


def _size_query(function: Function, arena: Arena) -> str:
    """A public function of the same arguments that returns the size of a dynamic arena."""
    size = SizeExpressions(function).whole_number(function.snapshot.ids[arena.op.operands[0]])
    if not size.known_at_entry:
        raise BufplanError("the size of this arena cannot be computed from the arguments", arena.op.location)
    outside, inputs = Builder.before(function.handle), signature_of(function.handle)[0]
    name = function.program.fresh_name(f"{function.name}_arena_bytes")
    _, inside, arguments = outside.define(name, inputs, [outside.index], private=False)
    inside.op("func.return", [SizeEmitter(inside, arguments)(size)])
    return name


def _as_global(function: Function, arena: Arena) -> Value:
    if arena.size is None:
        message = "a global arena needs a static size; declare bounds with 'bufplan.max_shape'"
        raise BufplanError(message, arena.op.location)
    outside, type_ = Builder.before(function.handle), arena.op.result.type
    name = function.program.fresh_name(f"{function.name}_arena")
    attributes = {"sym_name": name, "sym_visibility": "private", "type": type_, "alignment": arena.alignment}
    outside.op("memref.global", attributes={**attributes, "initial_value": outside.ir.UnitAttr.get()})
    symbol = {"name": outside.ir.FlatSymbolRefAttr.get(name)}
    return Builder.before(arena.op).op("memref.get_global", [], [type_], symbol).result


@register_pass("lower-plan")
@dataclass(frozen=True)
class LowerPlan(Pass):
    """Turn slots into `memref.view`, leaving only upstream dialects."""

    arena: Literal["heap", "arg", "global"] = option(
        "heap", "one alloc a call, a new last argument, or a static global; functions with callers always use the heap"
    )
    sanitize: bool = option(False, "poison slots as they die, and assert that nothing writes past their ends")
    guard: int = option(0, "for `sanitize`: the spare bytes that `plan-memory{guard}` left after each slot")

    def run(self, program: Program) -> None:
        barriers = _Barriers(program)
        if program.root.name == "func.func" and self.arena != "heap":
            raise BufplanError(f"lower-plan{{arena={self.arena}}} must run on a module", program.root.location)
        for function in program.functions:
            if has_io_in_arena(function.handle) and function.snapshot.named(ARENA):
                if self.arena == "heap":
                    raise BufplanError(
                        "results that lie in the arena need lower-plan{arena=arg}", function.handle.location
                    )
                publish_offsets(function)
            if self.sanitize:
                sanitize(function, self.guard)
            shares_bytes = function.holds("affine.for", "affine.parallel") and len(function.snapshot.named(SLOT)) > 1
            self._lower(function, barriers)
            if shares_bytes:  # Upstream's affine passes take two views of the same bytes for distinct buffers.
                run_upstream(Program(function.handle), "lower-affine")
            function.changed()
        for op in collect(program.root, MOVE, SHARE, KEEP, WEIGHTS_READ):
            if op.name == MOVE:
                lower_move(op)
            elif op.name == SHARE:
                _lower_share(op)
            elif op.name == WEIGHTS_READ:
                Builder.before(op).op("memref.copy", op.operands)
                op.erase()
            else:
                op.erase()
        expand_sums(program.root)
        program.changed()

    def _lower(self, function: Function, barriers: _Barriers) -> None:
        snapshot, handle, entry = function.snapshot, function.handle, Builder.at_start(function.handle)
        arenas = [Arena.read(op.handle) for op in snapshot.named(ARENA)]
        if any(op.block is not snapshot.blocks[0] for op in snapshot.named(ARENA)):
            raise BufplanError("an arena must stand in the entry block of its function", handle.location)
        mode = self.arena if arenas and self.arena != "heap" and function.program.is_entry(function) else "heap"
        temporary = [arena for arena in arenas if mode == "arg" and not arena.is_result]
        passed = {a.op: _size_query(function, a) if a.size is None else a.size for a in temporary}
        for name in (name for name in (ORDERING, FALLBACK) if name in handle.attributes):
            del handle.attributes[name]
        for alloc in function.allocs.values():
            if attribute(alloc.handle, SKIPPED) is not None:
                del alloc.handle.attributes[SKIPPED]
        if snapshot.named(SLOT) and function.program.is_internal(function):
            mark_arguments(handle, ARENA_ARGUMENT, dict.fromkeys(range(len(snapshot.arguments))))
        _lower_slots(function, barriers)
        for arena in arenas:
            b = Builder.before(arena.op)
            if arena.op in passed:
                value = append_argument(handle, arena.op.result.type)
                declare_arena_argument(handle, arena.alignment, arena.pointer_width)
                if arena.size is None:
                    b.check(b.compare("uge", b.dim(value, 0), arena.op.operands[0]), "the arena is too small")
            elif mode == "global" and not arena.is_result:
                value = _as_global(function, arena)
            else:
                value = b.alloc(arena.op.result.type, list(arena.op.operands), alignment=arena.alignment)
                if not arena.is_result:
                    for end in snapshot.named("func.return"):
                        Builder.before(end.handle).op("memref.dealloc", [value])
            replace_op(arena.op, [value])
        if passed:
            ir = entry.ir
            sizes = [entry.attr(s) if isinstance(s, int) else ir.FlatSymbolRefAttr.get(s) for s in passed.values()]
            handle.attributes[ARENA_BYTES] = sizes[0] if len(sizes) == 1 else ir.ArrayAttr.get(sizes)
