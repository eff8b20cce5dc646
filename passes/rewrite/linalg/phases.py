"""Writes a convolution of a spread input as convolutions of the input itself, one for each group of phases.

    %spread = tensor.insert_slice %x into %zeros[1] [n] [2]
    %y = conv(%spread, %w : 4 taps)

becomes

    %phases = conv(pad(%x), %arranged : 2 taps, for twice the channels)
    %y = interleave(%phases)

The terms that are left keep their order.

Converters write a transposed convolution as an ordinary one of an input with zeros inserted. Which taps meet an
element depends only on a result's *phase*: its index modulo the stride. What the skipped taps would add, by a zero
point or a weight that is not finite, is added once. Constant weights are rearranged in memory.
"""

from collections.abc import Sequence
from typing import cast

from ....analysis.flow.ops import Op
from ....analysis.flow.program import Function
from ....analysis.sizes.symbolic import sizes_of
from ....analysis.tensors.spreads import Phases, Spread, is_alike_along
from ....base.polynomial import Size
from ....dialect.bindings import defining_op, ir_of
from ....dialect.builder import Builder, Row
from ....dialect.handles import Operation, Type, Value
from ....dialect.structured import Linear, Structured
from ..shapes.size_emitter import PolynomialEmitter
from .phase_weights import PhaseWeights


class PhaseWriter:
    """A group's results are like the convolution's, with fewer rows, and its phases behind the columns."""

    def __init__(self, function: Function, spread: Spread) -> None:
        self._function, self._spread, self._op = function, spread, function.structured[spread.op]
        self._loops = [subscript.loop for subscript in self._op.maps[2]]
        self._spatial = [self._loops.index(axis.loop) for axis in spread.axes]
        self._columns, self._shape = self._loops.index(spread.columns), sizes_of(function).shape(spread.op.results[0])
        self._epilogue = self._narrowing_ops()
        self.last = [spread.op, *self._epilogue][-1]
        self._emit = PolynomialEmitter(function, Builder.before(self.last.handle, spread.op.location))
        self._b, self._weights = self._emit.builder, PhaseWeights(spread, self._op)

    def _narrowing_ops(self) -> list[Op]:
        """Those that follow a sum of integers, and can as well run on its phases, where they fuse with it."""
        snapshot, found, value = self._function.snapshot, list[Op](), self._spread.op.results[0]
        while isinstance(snapshot.types[value].element_type, ir_of(self._op.op).IntegerType):
            if len(snapshot.users[value]) != 1:
                break
            (user,) = snapshot.users[value]
            op = self._function.structured.get(user)
            if op is None or user.block is not self._spread.op.block or user.body_may_trap:
                break
            position, spatial = (
                user.operands.index(value),
                {op.maps[-1][d].loop for d in self._spatial if d < len(op.maps[-1])},
            )
            if position >= op.inputs or op.maps[position] != op.maps[-1] or not is_alike_along(op, spatial, position):
                break
            if user.operands[: op.inputs].count(value) > 1 or not self._function.snapshot.shape(user.results[0]):
                break
            found.append(user)
            value = user.results[0]
        return found

    def _place(self, dimension: int) -> int:
        """Of one of the convolution's, in a group's results."""
        return dimension + len(self._spatial) * (dimension > self._columns)

    def _sizes(self, counts: Sequence[int]) -> list[Size]:
        sizes = [*self._shape]
        for d, axis in zip(self._spatial, self._spread.axes):
            sizes[d] = axis.rows
        return [*sizes[: self._columns + 1], *counts, *sizes[self._columns + 1 :]]

    def _empty(self, sizes: Sequence[Size], element: Type) -> Value:
        return self._b.empty([*map(self._emit, sizes)], element)

    def _again(self, op: Structured, sizes: Sequence[Size], replaced: dict[Value, Value]) -> Value:
        """An elementwise op, on a group's results."""
        places = {subscript.loop: self._place(d) for d, subscript in enumerate(op.maps[-1])}
        inputs, everything = [*op.op.operands][: op.inputs], range(len(sizes))
        rows: list[Row] = [
            everything
            if x in replaced
            else [Linear(s.constant, tuple((places[d], c) for d, c in s.terms)) for s in map_]
            for x, map_ in zip(inputs, op.maps)
        ]
        operands = [*(replaced.get(x, x) for x in inputs), self._empty(sizes, op.op.result.type.element_type)]
        return op.rebuilt(self._b, operands, [*rows, everything], len(sizes)).result

    def _sums(self, padded: Value, group: Sequence[Phases], sizes: Sequence[Size]) -> Value:
        b, op, axes = self._b, self._op, self._spread.axes
        start = self._again(cast(Structured, Structured.of(cast(Operation, defining_op(op.op.operands[2])))), sizes, {})
        if not all(phases.taps for phases in group):
            return start
        late = {axis.tap: axis.most_taps - phases.taps for axis, phases in zip(axes, group)}
        image = [s._replace(constant=s.constant + sum(late.get(loop, 0) for loop, _ in s.terms)) for s in op.maps[0]]
        counts = [1 + len(axes) * (d == self._columns) for d in range(len(self._shape))]
        operands = [padded, self._weights.of(b, group), b.collapse_shape(start, counts)]
        sums = op.rebuilt(b, operands, [image, *op.maps[1:]], op.loops).result
        return b.expand_shape(sums, counts, start.type, b.static_and_dynamic([*map(self._emit, sizes)])[1])

    def _group(self, padded: Value, skipped: Value | None, group: Sequence[Phases]) -> Value:
        b, sizes = self._b, self._sizes([phases.count for phases in group])
        found, old = self._sums(padded, group, sizes), self._op.op.result
        if skipped is not None:
            kept = [self._place(self._loops.index(self._op.maps[1][d].loop)) for d in self._weights.kept]
            firsts, counts, _ = zip(*group)
            lists = [*[0] * len(kept), *firsts], [*skipped.type.shape[: len(kept)], *counts], [1] * skipped.type.rank
            row, everything = [*kept, *range(self._columns + 1, self._columns + 1 + len(group))], range(len(sizes))
            blank = self._empty(sizes, found.type.element_type)
            op, body, (total, more, _) = b.generic(
                [found, b.slice(skipped, *lists)], [blank], [everything, row, everything], len(sizes)
            )
            body.op("linalg.yield", [body.sum(total, more)])
            found = op.result
        for later in self._epilogue:
            found, old = self._again(self._function.structured[later], sizes, {old: found}), later.handle.result
        return found

    def _joined(self, padded: Value, skipped: Value | None, chosen: list[Phases]) -> Value:
        """All groups that start with these phases."""
        axes = self._spread.axes
        if len(chosen) == len(axes):
            return self._group(padded, skipped, chosen)
        first, *others = (self._joined(padded, skipped, [*chosen, phases]) for phases in axes[len(chosen)].groups)
        counts = [*(phases.count for phases in chosen), *(axis.step for axis in axes[len(chosen) :])]
        type_ = self._emit.tensor_type(self._sizes(counts), first.type.element_type)
        along = self._columns + 1 + len(chosen)
        return self._b.value("tensor.concat", [first, *others], type_, dim=along) if others else first

    def _interleaved(self, phases: Value) -> Value:
        b, axes, dimensions = self._b, self._spread.axes, range(len(self._shape))
        behind = {d: [self._columns + 1 + number] for number, d in enumerate(self._spatial)}
        order, sizes = (
            [own for d in dimensions for own in (self._place(d), *behind.get(d, ()))],
            self._sizes([axis.step for axis in axes]),
        )
        blank = self._empty([sizes[d] for d in order], phases.type.element_type)
        rows = [[order.index(d) for d in range(len(order))], range(len(order))]
        op, body, (element, _) = b.generic([phases], [blank], rows, len(order))
        body.op("linalg.yield", [element])
        whole, crops = (
            b.collapse_shape(op.result, [1 + (d in behind) for d in dimensions]),
            dict(zip(self._spatial, axes)),
        )
        starts = [crops[d].crop if d in crops else 0 for d in dimensions]
        return self._emit.slice(whole, starts, self._shape, [1] * len(dimensions))

    def write(self) -> Value:
        """What takes the place of the result of the `last` op."""
        b, spread = self._b, self._spread
        source, (low, high) = self._function.snapshot.values[spread.source], map(list, zip(*spread.pads))
        padded = b.padded(source, low, high, spread.filler)
        skipped = self._weights.skipped(b, self._op.op.result.type.element_type)
        return b.cast_tensor(self._interleaved(self._joined(padded, skipped, [])), self.last.handle.result.type)
