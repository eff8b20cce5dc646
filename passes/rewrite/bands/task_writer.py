"""Writes the tasks of a schedule as linalg ops on views of memrefs.

    %t = linalg.exp ins(%x : tensor<64x8xf32>)

becomes, for four rows,

    linalg.generic ins(%rows : memref<4x8xf32, ...>) outs(%window : memref<4x8xf32>) { math.exp }
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import NamedTuple, cast

from ....analysis.flow.program import Function
from ....analysis.sizes.symbolic import sizes_of
from ....analysis.tensors.tensor_graph import TaskBody
from ....base.layout import Layout, moved
from ....base.polynomial import Size, Symbol, is_natural, substituted, usual
from ....dialect.builder import Builder, Index
from ....dialect.handles import Value
from ....dialect.structured import Linear
from ....planning.bands.schedule import Rows
from ....planning.graph.nodes import Operand, Task
from ....planning.graph.windows import Hosting, in_window
from ..frees.heap import mark
from ..shapes.size_emitter import PolynomialEmitter

_ALIGNMENT = 64  # As bufferization asks.


class Place(NamedTuple):
    """Where a tensor lies in a buffer."""

    buffer: Value
    start: Size = 0
    periods: tuple[Size, Size] | None = None
    """If they differ: the elements of a period in the tensor, and in the buffer."""
    hosting: Hosting | None = None
    """Or, for any strides: its own layout, and that in the buffer."""

    def spread(self, operand: Operand, task: Task) -> Operand:
        """An operand of the tensor, with the offset and the strides that it has in the buffer."""
        if self.hosting:
            view = moved(operand.view(task.sizes), *self.hosting)
            assert view is not None
            return replace(operand, offset=view.offset, strides=view.strides)
        numbers = (operand.offset, *operand.strides)
        offset, *strides = (in_window(number, *self.periods) for number in numbers) if self.periods else numbers
        return replace(operand, offset=self.start + offset, strides=tuple(strides))


@dataclass(frozen=True)
class Scope:
    """What the sizes and the bodies of tasks refer to."""

    function: Function
    replaced: Mapping[Value, Value]
    """For the outer values that bodies use, those that stand for them now."""
    outer_trip: Size = 0
    """The number of the trip inside which the tasks run."""
    actual: Mapping[Symbol, Size] = field(default_factory=dict)
    """For each symbol that the schedule has made up, its value in this trip."""
    largest: Mapping[Symbol, Size] = field(default_factory=dict)
    """And its largest value in any trip, for which buffers are made."""


class TaskWriter:
    """Writes into one block. Equal views, and equal sizes, are one value there, so that kernels see them alike."""

    def __init__(self, scope: Scope, b: Builder) -> None:
        self.scope, self.b = scope, b
        self.algebra = sizes_of(scope.function).algebra
        self._emit = PolynomialEmitter(scope.function, b)
        self._views: dict[tuple[Value, Layout[Size]], Value] = {}
        self._clamped: dict[Rows, tuple[Size, Size]] = {}

    def number(self, size: Size) -> Index:
        return self._emit(substituted(size, self.scope.actual))

    def name(self, number: Index, usual: int) -> Size:
        return number if isinstance(number, int) else self.algebra.name(number, usual)

    def for_buffers(self, size: Size) -> Size:
        return substituted(size, self.scope.largest)

    def buffer(self, shape: tuple[Size, ...], element: object) -> Value:
        static, dynamic = self.b.static_and_dynamic([self._emit(self.for_buffers(size)) for size in shape])
        buffer = self.b.alloc(self.b.ir.MemRefType.get(static, element), dynamic, alignment=_ALIGNMENT)
        mark(buffer.owner)
        return buffer

    def view(self, buffer: Value, layout: Layout[Size]) -> Value:
        if (buffer, layout) not in self._views:
            rows = ((layout.offset,), layout.sizes, layout.strides)
            (offset,), sizes, strides = (tuple(substituted(n, self.scope.actual) for n in row) for row in rows)
            self._views[buffer, layout] = self._emit.view(buffer, Layout(offset, sizes, strides))
        return self._views[buffer, layout]

    def reached(self, operand: Operand, sizes: tuple[Size, ...]) -> Layout[Size]:
        """The elements that loops of these sizes reach. A window over no trips has none, whatever its width."""
        layout = operand.view(sizes)
        extents = [*layout.sizes]
        for d, subscript in enumerate(operand.subscripts):
            is_window = len(subscript) > 1 or any(coefficient != 1 for _, coefficient in subscript)
            for trips in (sizes[loop] for loop, _ in subscript if is_window and not is_natural(sizes[loop] - 1)):
                has_any = self.b.compare("sgt", self.number(trips), 0)
                extents[d] = self.name(self.b.select(has_any, self.number(extents[d]), 0), usual(extents[d]))
        return Layout(layout.offset, tuple(extents), layout.strides)

    def loop(self, start: int, stop: Index, body: Callable[[Builder, Size], None]) -> None:
        self.b.loop(start, stop, 1, lambda inner, trip, _: body(inner, self.name(trip, 0)))

    def clamp(self, rows: Rows, trip: Size, first_trip: int) -> tuple[Size, Size]:
        """The first iteration that a trip runs, and how many."""
        if rows not in self._clamped:
            b, first, stop = self.b, rows.start + trip * rows.pace, self.number(rows.total)
            if not is_natural(rows.start + first_trip * rows.pace):
                stop = b.binary("minsi", stop, self.number(first + rows.length))
                first = self.name(b.binary("maxsi", self.number(first), 0), 0)
            left = b.binary("maxsi", b.binary("subi", stop, self.number(first)), 0)
            count = b.binary("minsi", left, self.number(rows.length))
            self._clamped[rows] = first, self.name(count, usual(rows.length))
        return self._clamped[rows]

    def trips_for(self, ends: Iterable[tuple[Size, Size]]) -> Index:
        """The most that it takes to get through so many rows, so many at a time."""
        b, static, dynamic = self.b, [], []
        for rows, pace in ends:
            if isinstance(rows, int) and isinstance(pace, int):
                static.append(-(-rows // pace))
            else:
                divisor = pace if isinstance(pace, int) else b.binary("maxsi", self.number(pace), 1)
                dynamic.append(b.binary("ceildivsi", self.number(rows), divisor))
        counts: list[Index] = [*dynamic, *sorted(static)[-1:]]
        return reduce(partial(b.binary, "maxsi"), counts)

    def write(self, task: Task, views: list[Value]) -> None:
        b, body = self.b, cast("TaskBody | None", task.body)
        if body is None:
            b.op("memref.copy", views)
            return
        if body.op is not None:
            b.location = body.op.op.location
        ops = body.op.body if body.op else []
        loops = {op: op.attributes["dim"].value for op in ops if op.name == "linalg.index"}
        starts = {op: self.number(self._start(task, loop)) for op, loop in loops.items()}
        subscripts = [[Linear(0, terms) for terms in o.subscripts] for o in (*task.inputs, task.output)]
        _, inner, elements = b.generic(views[:-1], views[-1:], subscripts, len(task.sizes))
        if body.op is None:
            inner.op("linalg.yield", [self.scope.function.snapshot.values[cast(int, body.scalar)]])
            return
        given, operands = iter(elements), body.op.op.operands
        mapping = {a: next(given) if hasattr(v.type, "shape") else v for a, v in zip(body.op.arguments, operands)}
        mapping |= self.scope.replaced
        for op in ops:
            copy = inner.clone(op, mapping)
            if op in starts:
                mapping[op.result] = inner.materialize(inner.add(copy.result, starts[op]))

    def _start(self, task: Task, loop: int) -> Size:
        followed, pace = task.follows or (None, 0)
        return task.start(loop) + (self.scope.outer_trip * pace if loop == followed else 0)
