"""Writes the tasks of a schedule as linalg ops on views of memrefs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

from ...analysis.snapshot import Snapshot
from ...analysis.tensor_graph import Body
from ...dialect.builder import Builder, Index
from ...dialect.handles import Value
from ...dialect.layout import Layout
from ...planning.schedule.graph import Operand, Task
from ...planning.schedule.windows import in_window
from .frees import mark

_ALIGNMENT = 64  # As bufferization asks.


class Place(NamedTuple):
    """Where a tensor lies: from element `trip * speed` of a buffer on."""

    buffer: Value
    trip: Index = 0
    speed: int = 0
    periods: tuple[int, int] | None = None
    """For the tile of a larger tensor: the elements of a period in the tile, and in the buffer."""

    def spread(self, operand: Operand) -> Operand:
        """An operand of the tensor, with the offset and the strides that it has in the buffer."""
        if self.periods is None:
            return operand
        offset, *strides = (in_window(number, *self.periods) for number in (operand.offset, *operand.strides))
        return replace(operand, offset=offset, strides=tuple(strides))


def new_buffer(b: Builder, shape: tuple[int, ...], element: object) -> Value:
    buffer = b.alloc(b.ir.MemRefType.get(list(shape), element), alignment=_ALIGNMENT)
    mark(buffer.owner)
    return buffer


class Views:
    """Makes the views of one block. Equal ones, and equal offsets, are one value, so that kernels see them alike."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self._offsets: dict[object, Index] = {}
        self._views: dict[object, Value] = {}

    def of(self, place: Place, layout: Layout[int], trip: Index = 0, speed: int = 0) -> Value:
        """`layout` moves on by `speed` elements in each trip of an inner loop."""
        b, moves = self.b, [(t, s) for t, s in ((place.trip, place.speed), (trip, speed)) if s]
        if (start := (layout.offset, *((isinstance(t, int), t, s) for t, s in moves))) not in self._offsets:
            self._offsets[start] = b.add(b.dot((t for t, _ in moves), (s for _, s in moves)), layout.offset)
        if (key := (place.buffer, start, layout)) not in self._views:
            self._views[key] = self._view(place.buffer, self._offsets[start], layout)
        return self._views[key]

    def _view(self, buffer: Value, offset: Index, layout: Layout[int]) -> Value:
        b = self.b
        if isinstance(offset, int):
            return b.reinterpret(buffer, Layout(offset, layout.sizes, layout.strides))
        strided = b.ir.StridedLayoutAttr.get(b.ir.ShapedType.get_dynamic_stride_or_offset(), list(layout.strides))
        type_ = b.ir.MemRefType.get(list(layout.sizes), buffer.type.element_type, strided)
        return b.strided_view(buffer, type_, offset, layout.sizes, layout.strides)


def _subscripts(operand: Operand) -> list[str]:
    sums = ((f"d{loop}" if c == 1 else f"d{loop} * {c}" for loop, c in terms) for terms in operand.subscripts)
    return [" + ".join(terms) or "0" for terms in sums]


@dataclass(frozen=True)
class TaskWriter:
    snapshot: Snapshot
    replaced: Mapping[Value, Value]
    """For the outer values that bodies use, those that stand for them now."""
    outer_trip: Index = 0
    """The number of the trip inside which the tasks run."""

    def write(self, b: Builder, task: Task, views: list[Value], moved: tuple[int, Index, int] | None = None) -> None:
        """`moved` is a loop, a trip and a count: the loop's indices start that many later in each trip."""
        body = cast("Body | None", task.body)
        if body is None:
            b.op("memref.copy", views)
            return
        if body.op is not None:
            b.location = body.op.op.location
        subscripts = [_subscripts(operand) for operand in (*task.inputs, task.output)]
        _, inner, elements = b.generic(views[:-1], views[-1:], subscripts, [f"d{d}" for d in range(len(task.sizes))])
        if body.op is None:
            inner.op("linalg.yield", [self.snapshot.values[cast(int, body.scalar)]])
            return
        given, operands = iter(elements), body.op.op.operands
        mapping = {a: next(given) if hasattr(v.type, "shape") else v for a, v in zip(body.op.arguments, operands)}
        mapping |= self.replaced
        moves = [moved] if moved else []
        moves += [(task.follows[0], self.outer_trip, task.follows[1])] if task.follows else []
        for op in body.op.body:
            copy = inner.clone(op, mapping)
            if op.name == "linalg.index":
                loop = op.attributes["dim"].value
                index = inner.add(copy.result, task.start(loop))
                for _, trip, count in (move for move in moves if move[0] == loop):
                    index = inner.add(index, inner.mul(trip, count))
                mapping[op.result] = inner.materialize(index)
