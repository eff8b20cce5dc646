"""An elementwise op on what a loop has stacked runs in that loop, so the stack is never whole.

    %grads = scf.for %i iter_args(%stack) { tensor.insert_slice gradient(%weights[%i]) into %stack[%i] }
    %new = %weights - %grads

becomes

    %new = scf.for %i iter_args(%w = %weights) { tensor.insert_slice %w[%i] - gradient(%w[%i]) into %w[%i] }
"""

from ...analysis.flow.ops import Op
from ...analysis.flow.program import Function
from ...analysis.sizes.symbolic import sizes_of
from ...analysis.tensors.stacks import Update, first_update
from ...base.polynomial import Size
from ...dialect.bindings import attributes_of, collect, listed
from ...dialect.builder import Builder, slice_lists
from ...dialect.handles import Value
from ...dialect.structured import Map
from .._base import Pass, register_pass
from ..rewrite.cloning import Clones
from ..rewrite.erasing import erase_unused
from ..rewrite.shapes.plain_shapes import reshaped_tensor
from ..rewrite.shapes.size_emitter import PolynomialEmitter


class _Sinker:
    def __init__(self, function: Function, loop: Op, update: Update) -> None:
        self._function, self._snapshot, self._loop, self._update = function, function.snapshot, loop, update
        self._body, self._structured = loop.regions[0][0], function.structured[update.op]
        ending = [stack for value, stack in update.stacks.items() if self._snapshot.users[value] == [update.op]]
        self._skipped = {stack.insertion for stack in ending}
        self._kept = sorted({*range(len(loop.results))} - {stack.position for stack in ending})
        self._mapping: dict[Value, Value] = {}

    def run(self) -> None:
        snapshot, loop, update, values = self._snapshot, self._loop, self._update, self._snapshot.values
        b, ahead = Builder.before(loop.handle), Clones(snapshot, update.scalars, lambda _: loop, self._mapping)
        for scalar in sorted(update.scalars):
            ahead.of(scalar)
        type_ = update.op.handle.result.type
        first = b.empty(type_.shape, type_.element_type) if update.old is None else values[update.old]
        firsts = [*(values[loop.initial_value(position)] for position in self._kept), first]
        lower, upper, step = listed(loop.handle.operands)[:3]
        *results, new = b.loop(lower, upper, step, self._trip, firsts)
        for name, value in attributes_of(loop.handle).items():
            new.owner.attributes[name] = value
        update.op.handle.result.replace_all_uses_with(new)
        for position, result in zip(self._kept, results):
            values[loop.results[position]].replace_all_uses_with(result)
        erase_unused([update.op, loop])

    def _trip(self, b: Builder, index: Value, states: list[Value]) -> list[Value]:
        values, mapping, (*ops, end) = self._snapshot.values, self._mapping, self._body.ops
        counter, *old_states = (values[argument] for argument in self._body.arguments)
        mapping |= {counter: index} | {old_states[position]: state for position, state in zip(self._kept, states)}
        if self._update.old is not None:
            mapping[values[self._update.old]] = states[-1]
        for op in (op for op in ops if op not in self._skipped):
            b.clone(op.handle, mapping)
        b.location = self._update.op.location
        return [*(self._new(values[end.operands[position]]) for position in self._kept), self._updated(b, states[-1])]

    def _new(self, value: Value) -> Value:
        return self._mapping.get(value, value)

    def _updated(self, b: Builder, state: Value) -> Value:
        update, structured, emit = self._update, self._structured, PolynomialEmitter(self._function, b)
        stack = next(iter(update.stacks.values()))
        offset = slice_lists(stack.insertion.handle)[0][stack.row.axis]
        index = b.materialize(offset if isinstance(offset, int) else self._new(offset))
        number = sizes_of(self._function).algebra.name(index, 0)

        def lists(map_: Map, shape: tuple[int, ...]) -> tuple[list[Size], list[int], list[int]]:
            offsets = [number if subscript.loop == update.along else 0 for subscript in map_]
            sizes = [1 if subscript.loop == update.along else size for subscript, size in zip(map_, shape)]
            return offsets, sizes, [1] * len(shape)

        def row(position: int) -> Value:
            value, part = update.op.operands[position], lists(structured.maps[position], structured.shapes[position])
            if not self._snapshot.is_tensor[value]:
                return self._new(self._snapshot.values[value])
            if value == update.old or (position == structured.inputs and not structured.reads(position)):
                return own
            if not structured.reads(position):
                return b.empty(part[1], self._snapshot.types[value].element_type)
            if value in update.stacks:
                source = self._new(update.stacks[value].insertion.handle.operands[0])
                return reshaped_tensor(emit, source, tuple(source.type.shape), tuple(part[1]))
            return emit.slice(self._new(self._snapshot.values[value]), *part)

        place = lists(structured.maps[-1], structured.shapes[-1])
        own = emit.slice(state, *place)
        new = structured.rebuilt(b, [*map(row, range(len(structured.maps)))], structured.maps, structured.loops)
        b.remap(new, self._mapping)
        for op in (op for op in collect(new, "linalg.index") if op.attributes["dim"].value == update.along):
            op.result.replace_all_uses_with(index)
        return emit.slice(new.result, *place, into=state)


@register_pass("sink-updates")
class SinkUpdates(Pass):
    """Run an elementwise op on the rows that a loop stacks in the trip that makes each, in place where it can."""

    def run_on_function(self, function: Function) -> None:
        while function.holds("scf.for") and function.holds("tensor.insert_slice"):
            updates = ((loop, first_update(function, loop)) for loop in function.snapshot.named("scf.for"))
            loop, update = next((found for found in updates if found[1]), (None, None))
            if loop is None or update is None:
                return
            _Sinker(function, loop, update).run()
            function.program.statistics["updates sunk"] += 1
            function.changed()
