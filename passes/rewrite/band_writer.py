"""Writes a schedule: each band becomes an `scf.for` on memrefs, in the place of its sink, among the ops on tensors."""

from collections.abc import Callable, Container, Iterator
from functools import partial
from itertools import groupby
from typing import cast

from ...analysis.program import Function
from ...analysis.snapshot import Op
from ...analysis.tensor_graph import Body, TensorGraph
from ...dialect.builder import Builder, Index
from ...dialect.handles import Value
from ...dialect.layout import Layout
from ...planning.schedule.band import Band, Stage
from ...planning.schedule.graph import Node, Task, Tensor
from ...planning.schedule.moves import Placed
from ...planning.schedule.nesting import Trip
from ...planning.schedule.windows import Share, in_window
from .cloning import Clones
from .erasing import erase_unused
from .frees import mark

_ALIGNMENT = 64  # As bufferization asks.
_Wholes = dict[Tensor, tuple[Value, Index]]
"""The buffer of each whole tensor, and the element at which that starts in this trip."""


def write_schedule(function: Function, read: TensorGraph, schedule: list[Placed]) -> None:
    writer, late, kept = _Writer(function, read), [], {}
    for placed in schedule:
        late.append(placed)
        if not placed.is_late:
            anchor = cast(Op, placed.node.source)
            for own in late:
                if own.band or own.node.is_new:
                    writer.write(own, anchor)
                elif own.is_late:
                    writer.repeat(own.node, anchor)
                else:
                    kept[anchor] = writer.current(anchor, anchor)
            late = []
    end = read.block.ops[-1]
    for op, mapping in (kept | {end: writer.current(end, end)}).items():  # Last, since they may have been cloned.
        Builder.remap(op.handle, mapping)
    erase_unused(op for op in read.block.ops[:-1] if op not in kept)
    function.changed()


def _alloc(b: Builder, shape: tuple[int, ...], element: object) -> Value:
    buffer = b.alloc(b.ir.MemRefType.get(list(shape), element), alignment=_ALIGNMENT)
    mark(buffer.owner)
    return buffer


def _view(b: Builder, buffer: Value, layout: Layout[int], shift: Index = 0) -> Value:
    if isinstance(shift, int):
        return b.reinterpret(buffer, Layout(layout.offset + shift, layout.sizes, layout.strides))
    strided = b.ir.StridedLayoutAttr.get(b.ir.ShapedType.get_dynamic_stride_or_offset(), list(layout.strides))
    type_ = b.ir.MemRefType.get(list(layout.sizes), buffer.type.element_type, strided)
    return b.strided_view(buffer, type_, b.add(shift, layout.offset), layout.sizes, layout.strides)


class _Writer:
    def __init__(self, function: Function, read: TensorGraph) -> None:
        self._snapshot, self._read = function.snapshot, read
        self._values = {tensor: self._snapshot.values[value] for tensor, value in read.roots.items()}
        self._new: set[Tensor] = set()
        self._outer: dict[Value, Value] = {}
        """For what the bodies of the band that is being written use, as `current` gives it."""
        self._enclosing: Index = 0
        """The number of the trip inside which bands are being written."""

    def current(self, op: Op, anchor: Op, only: Container[Tensor] | None = None) -> dict[Value, Value]:
        """For the values that an op uses, and whose tensors have been written anew, those that stand for them."""
        snapshot, read = self._snapshot, self._read
        used = [v for inner in snapshot.within(op) for v in inner.operands if read.tensors.get(v) in self._new]
        used = [value for value in used if only is None or read.tensors[value] in only]
        made = {snapshot.values[read.roots[read.tensors[v]]]: self._values[read.tensors[v]] for v in used}
        clones = Clones(snapshot, read.views, lambda _: anchor, made)
        return {snapshot.values[value]: clones.of(value) for value in used}

    def repeat(self, node: Node, anchor: Op) -> None:
        """On tensors, with a start of its own for its output."""
        op = cast(Op, node.source)
        mapping = self.current(op, anchor)
        if (init := op.destination(0)) is not None and init in self._read.starts:
            mapping[self._snapshot.values[init]] = Clones(self._snapshot, self._read.starts, lambda _: anchor).of(init)
        self._values[node.output] = Builder.before(anchor.handle).clone(op.handle, mapping).result
        self._new.add(node.output)

    def write(self, placed: Placed, anchor: Op) -> None:
        """On memrefs, between conversions from and to tensors."""
        b, band = Builder.before(anchor.handle), placed.band
        nodes = [stage.cut.node for stage in band.stages.values()] if band else [placed.node]
        self._outer = {}
        for node in (node for node in nodes if not self._new.isdisjoint(node.wholes)):
            self._outer |= self.current(cast(Op, node.source), anchor, node.wholes)
        # The writes come first, so that bufferization sees it if one of the reads has the same buffer.
        written = band.overwritten().values() if band else ()
        wholes: _Wholes = {tensor: (self._to_buffer(b, tensor, writes=True), 0) for tensor in written}
        made = {node.output for node in nodes}
        for tensor in (operand.tensor for node in nodes for task in node.tasks for operand in task.inputs):
            if tensor not in made and tensor not in wholes:
                wholes[tensor] = self._to_buffer(b, tensor, writes=False), 0
        for tensor in self._run(b, placed, wholes):
            self._to_tensor(b, tensor, wholes[tensor][0])

    def _run(self, b: Builder, placed: Placed, wholes: _Wholes) -> list[Tensor]:
        """Returns the tensors that it has added to `wholes`."""
        node, band = placed.node, placed.band
        results = [stage.tensor for stage in band.results] if band else [node.output]
        overwritten = band.overwritten() if band else {}
        for tensor in results:
            old, whole = overwritten.get(tensor), Layout(0, tensor.shape, tensor.strides)
            wholes[tensor] = _view(b, wholes[old][0], whole) if old else _alloc(b, tensor.shape, tensor.element), 0
        cut = {share.task for share in band.sink.cut.shares} if band else set()
        for task in (task for task in node.tasks if task not in cut):
            operands = [(*wholes[operand.tensor], operand.view(task.sizes)) for operand in (*task.inputs, task.output)]
            self.nest(b, task, [_view(b, buffer, layout, shift) for buffer, shift, layout in operands], {})
        if band and (inner := placed.inner):
            trips = len(band.trips(placed.step))
            b.loop(0, trips, 1, lambda inside, trip, _: self._nested_trip(inside, trip, band, *inner, wholes))
        elif band:
            _Loop(self, band, placed.step, wholes).write(b)
        return results

    def _nested_trip(
        self, b: Builder, number: Value, band: Band, trip: Trip, schedule: list[Placed], outside: _Wholes
    ) -> None:
        wholes = {own: (outside[tensor][0], b.mul(number, speed)) for own, (tensor, speed) in trip.outside.items()}
        self._enclosing = number
        for placed in (placed for placed in schedule if placed.node.tasks):
            self._run(b, placed, wholes)
        self._enclosing = 0
        for stage in band.results:
            whole, tile = stage.tensor, trip.tiles[stage.tensor]
            start = b.mul(number, tile.shape[stage.cut.axis or 0] * stage.cut.row)
            place = _view(b, outside[whole][0], Layout(0, tile.shape, whole.strides), start)
            b.op("memref.copy", [wholes[tile][0], place])

    def _to_buffer(self, b: Builder, tensor: Tensor, writes: bool) -> Value:
        type_ = b.ir.MemRefType.get(list(tensor.shape), tensor.element)
        flags = {} if writes else {"read_only": b.ir.UnitAttr.get()}
        return b.value("bufferization.to_buffer", [self._values[tensor]], type_, **flags)

    def _to_tensor(self, b: Builder, tensor: Tensor, buffer: Value) -> None:
        type_, unit = b.ir.RankedTensorType.get(list(tensor.shape), tensor.element), b.ir.UnitAttr.get()
        new = b.value("bufferization.to_tensor", [buffer], type_, restrict=unit, writable=unit)
        self._values[tensor] = new
        self._new.add(tensor)

    def nest(self, b: Builder, task: Task, views: list[Value], shifts: dict[int, Index]) -> None:
        """A task on these memrefs. `shifts` are added to the indices that its body asks for."""
        body = cast("Body | None", task.body)
        if body is None:
            b.op("memref.copy", views)
            return
        loops = [f"d{loop}" for loop in range(len(task.sizes))]
        operands = (*task.inputs, task.output)
        rows = [
            [" + ".join(f"d{d}" if c == 1 else f"d{d} * {c}" for d, c in s) or "0" for s in o.subscripts]
            for o in operands
        ]
        if body.op is not None:
            b.location = body.op.op.location
        _, inner, elements = b.generic(views[:-1], views[-1:], rows, loops)
        if body.op is None:
            inner.op("linalg.yield", [self._snapshot.values[cast(int, body.scalar)]])
            return
        given = iter(elements)
        originals = body.op.op.operands
        mapping = {a: next(given) if hasattr(v.type, "shape") else v for a, v in zip(body.op.arguments, originals)}
        mapping |= self._outer
        for op in body.op.body:
            copy = inner.clone(op, mapping)
            if op.name == "linalg.index":
                loop = op.attributes["dim"].value
                start = inner.add(shifts.get(loop, 0), task.start(loop))
                if task.follows and task.follows[0] == loop:
                    start = inner.add(start, inner.mul(self._enclosing, task.follows[1]))
                mapping[op.result] = inner.materialize(inner.add(copy.result, start))


class _Loop:
    """A stage that slides keeps its last rows in a buffer of their own, so that its window can share bytes."""

    def __init__(self, writer: _Writer, band: Band, step: int, wholes: _Wholes) -> None:
        self._writer, self._band, self._step, self._wholes = writer, band, step, wholes
        self._trips = band.trips(step)
        self._stages = list(band.stages.values())[::-1]
        self._kept: dict[Stage, Value] = {}
        self._windows: dict[Stage, Value] = {}

    def write(self, b: Builder) -> None:
        for stage in (stage for stage in self._stages if stage.kept):
            self._kept[stage] = self._rows_buffer(b, stage, stage.kept)
        if len(self._trips) == 1:
            self._trip(b, self._trips.start)
        else:
            b.loop(self._trips.start, self._trips.stop, 1, lambda inner, trip, _: self._trip(inner, trip))

    @staticmethod
    def _rows_buffer(b: Builder, stage: Stage, rows: int) -> Value:
        periods = stage.tensor.count // (stage.cut.rows * stage.cut.row)
        return _alloc(b, (periods, rows * stage.cut.row), stage.tensor.element)

    def _kept_rows(self, b: Builder, stage: Stage, start: int) -> Value:
        window = self._windows[stage]
        periods, length = window.type.shape
        return _view(b, window, Layout(start * stage.cut.row, (periods, stage.kept * stage.cut.row), (length, 1)))

    def _trip(self, b: Builder, trip: Index) -> None:
        for stage in self._stages:
            b.location, home = cast(Op, stage.cut.node.source).location, stage.host or stage
            if not home.is_result and home not in self._windows:
                self._windows[home] = self._rows_buffer(b, home, home.kept + self._band.rows(home, self._step))
            if stage.kept:
                b.op("memref.copy", [self._kept[stage], self._kept_rows(b, stage, 0)])
            for share in stage.cut.shares:
                if not self._is_there(share.task):
                    for trips, count in self._tiles(stage, share):
                        self._when(b, trip, trips, partial(self._tile, stage, share, trips, count))
            if stage.kept:
                b.op("memref.copy", [self._kept_rows(b, stage, self._band.rows(stage, self._step)), self._kept[stage]])

    def _is_there(self, task: Task) -> bool:
        """Whether it is a copy whose source was written straight to its place."""
        if task.body is not None:
            return False
        (source, read), (target, written) = (self._band.located(task, o) for o in (task.inputs[0], task.output))
        return bool(read and written and source is target and read.walk(task.sizes) == written.walk(task.sizes))

    def _iterations(self, stage: Stage, share: Share, trip: int) -> range:
        rows = self._band.rows(stage, self._step)
        start = stage.first + trip * rows - share.first
        return range(max(start, 0), min(start + rows, share.task.sizes[share.loop]))

    def _tiles(self, stage: Stage, share: Share) -> Iterator[tuple[range, int]]:
        """The runs of trips in which a task has tiles of one size: a border, the whole tiles, and a rest."""
        rows = self._band.rows(stage, self._step)

        def kind(trip: int) -> tuple[int, int]:
            count = len(self._iterations(stage, share, trip))
            return count, trip if 0 < count < rows else self._trips.stop

        for (count, _), group in groupby(self._trips, kind):
            if count:
                trips = list(group)
                yield range(trips[0], trips[-1] + 1), count

    def _when(self, b: Builder, trip: Index, trips: range, body: Callable[[Builder, Index], None]) -> None:
        """`body` is told how many trips of the run have passed."""
        passed = b.add(trip, -trips.start)
        if trips == self._trips:
            body(b, passed)
        else:
            b.when(b.compare("ult", passed, len(trips)), lambda inner: body(inner, passed if len(trips) > 1 else 0))

    def _tile(self, stage: Stage, share: Share, trips: range, count: int, b: Builder, passed: Index) -> None:
        task, loop, _ = share
        start, rows = self._iterations(stage, share, trips.start).start, self._band.rows(stage, self._step)
        tile, made = task.part(loop, start, count), {}
        views = []
        for operand in (*task.inputs, task.output):
            home, placed = self._band.located(task, operand)
            assert placed is not None
            layout = placed.shifted(loop, start).view(tile.sizes)
            if home is None or home.is_result:
                (buffer, shift), speed = self._wholes[placed.tensor], placed.step(loop) * rows
            else:
                buffer, shift, speed, layout = self._windows[home], 0, 0, self._in_window(home, layout, trips.start)
            if (key := (buffer, layout, speed, None if isinstance(shift, int) else placed.tensor)) not in made:
                made[key] = _view(b, buffer, layout, b.add(shift, b.mul(passed, speed)))
            views.append(made[key])
        asks = (
            isinstance(task.body, Body) and task.body.op and any(op.name == "linalg.index" for op in task.body.op.body)
        )
        self._writer.nest(b, tile, views, {loop: b.mul(passed, rows)} if asks else {})

    def _in_window(self, home: Stage, layout: Layout[int], trip: int) -> Layout[int]:
        rows, period = self._band.rows(home, self._step), home.cut.rows * home.cut.row
        length, start = (home.kept + rows) * home.cut.row, (home.first - home.kept + trip * rows) * home.cut.row
        strides = tuple(in_window(stride, period, length) for stride in layout.strides)
        return Layout(in_window(layout.offset, period, length) - start, layout.sizes, strides)
