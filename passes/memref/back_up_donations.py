"""A call that fails leaves its donated arguments as they were. So a write that a failure may follow gets a backup.

    %backup = memref.alloc()
    memref.copy %row, %backup
    func.call @restore(%backup, %row) {bufplan.on_failure}
    linalg.copy ins(%new) outs(%row)

As it stands, the call changes nothing. The JIT and `bufplan-compile` run it only where the function fails later on.
"""

from collections.abc import Iterator
from functools import cache, partial

from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.ops import Op, ValueId
from ...analysis.flow.program import Function, Program
from ...analysis.sizes.reader import SizeExpressions
from ...base.accesses import WRITE
from ...base.errors import place_of, remark
from ...dialect.bindings import attribute
from ...dialect.builder import Builder
from ...dialect.handles import Type, Value
from ...dialect.plan import KEEP, ON_FAILURE, WEIGHTS_READ, donations, has_io_in_arena
from ...dialect.types import in_space_of
from .._base import Pass, register_pass
from ..rewrite.frees.heap import mark

_FAILING = ("func.call_indirect", WEIGHTS_READ)


def _may_fail(program: Program, function: Function) -> bool:
    reached = (function, *(callee for callee in program.functions if function in program.callers(callee)))
    return any(own.holds("cf.assert", *_FAILING) or program.is_recursive(own) for own in reached)


def _last_failure(function: Function) -> Op | None:
    """A buffer whose size comes from data may be more than the heap has."""
    snapshot, program, sizes = function.snapshot, function.program, SizeExpressions(function)
    defined, may_fail = {own.name: own for own in program.functions}, cache(partial(_may_fail, program))
    for op in reversed(snapshot.ops):
        if op.traits.asserts or op.body_asserts or op.name in _FAILING:
            return op
        if op.name == "func.call" and op.callee in defined and may_fail(defined[op.callee]):
            return op
        if op.name == "memref.alloc" and op.operands and sizes.factors(op) is None:
            return op
    return None


def _written(function: Function, op: Op, states: set[ValueId]) -> Iterator[tuple[Op, ValueId]]:
    """The writes inside an op that may land in a state, each with its memref."""
    points_to = points_to_of(function)
    for inner in function.snapshot.within(op):
        for value, mode in zip(inner.operands, points_to.modes(inner)):
            if mode & WRITE and not states.isdisjoint(points_to.buffers(value)):
                yield inner, value


def _element(b: Builder, store: Op) -> Value:
    """A view of the one that a `memref.store` writes."""
    _, memref, *indices = store.handle.operands
    base, offset, *strides = b.metadata(memref)
    layout = b.ir.StridedLayoutAttr.get(b.ir.ShapedType.get_dynamic_stride_or_offset(), [])
    type_ = b.ir.MemRefType.get([], memref.type.element_type, layout, memref.type.memory_space)
    return b.strided_view(base, type_, b.dot(indices, strides, offset), [], [])


class _Backups:
    def __init__(self, function: Function) -> None:
        self._function, self._restorers = function, dict[Type, str]()
        self.buffers: list[Value] = []

    def _restorer(self, backup: Type, view: Type) -> str:
        if view not in self._restorers:
            name = self._restorers[view] = self._function.program.fresh_name("restore")
            _, inside, arguments = Builder.before(self._function.handle).define(name, [backup, view])
            inside.op("memref.copy", arguments)
            inside.op("func.return")
        return self._restorers[view]

    def add(self, b: Builder, view: Value) -> None:
        backup = b.copy_of(view, False, in_space_of(view.type, view.type))
        mark(backup.owner.operation)
        b.call(self._restorer(backup.type, view.type), [backup, view]).attributes[ON_FAILURE] = b.ir.UnitAttr.get()
        self.buffers.append(backup)


def _back_up(function: Function, failure: Op, states: dict[ValueId, int], backups: _Backups) -> None:
    """What is written in a loop, a branch or a call may be anywhere, so its whole argument is saved."""
    snapshot, entry, left = function.snapshot, function.snapshot.blocks[0], {*states}
    is_straight = len(snapshot.blocks) == 1
    for op in (op for block in snapshot.blocks for op in block.ops if op.point <= failure.point or not is_straight):
        b = Builder.before((op if op.block is entry else entry.ops[-1]).handle)
        for writer, memref in _written(function, op, left):
            if writer is op and op.block is entry and op.name != "func.call":
                backups.add(b, _element(b, op) if op.name == "memref.store" else snapshot.values[memref])
                continue
            for state in sorted(left & points_to_of(function).buffers(memref)):
                backups.add(b, snapshot.values[state])
                left.remove(state)
                reason = f"the call may still fail at {place_of(failure.location)}"
                remark(f"all of argument {states[state]} is saved before this write, since {reason}", writer.location)


@register_pass("back-up-donations")
class BackUpDonations(Pass):
    """Save the parts of donated arguments that are written while the call may still fail. `plan-memory` must follow."""

    def run(self, program: Program) -> None:
        if any([*map(self._protect, program.functions)]):
            program.changed()

    def _protect(self, function: Function) -> bool:
        in_arena = has_io_in_arena(function.handle)  # There, each argument that is not a state is the call's to use.
        kept = [i for i, result in donations(function.handle).items() if result is not None or not in_arena]
        if not kept or any(attribute(op.handle, ON_FAILURE) is not None for op in function.snapshot.named("func.call")):
            return False
        snapshot, backups = function.snapshot, _Backups(function)
        states = {snapshot.arguments[i]: i for i in kept if snapshot.is_memref[snapshot.arguments[i]]}
        if not states or (failure := _last_failure(function)) is None:
            return False
        _back_up(function, failure, states, backups)
        for end in snapshot.named("func.return"):
            for backup in backups.buffers:
                Builder.before(end.handle).op(KEEP, [backup])
        last = failure.ancestor_in(snapshot.blocks[0]) or snapshot.blocks[0].ops[-1]
        if in_arena and last is not snapshot.blocks[0].ops[-1]:
            for state in states:
                Builder.after(last.handle).op(KEEP, [snapshot.values[state]])  # So that nothing takes its bytes before.
        return bool(backups.buffers) or in_arena
