"""Writes a schedule. A band is on memrefs, between conversions, in the place of its sink among the ops on tensors.

    %y = second(first(%x))

becomes

    %in = bufferization.to_buffer %x
    %out = memref.alloc()
    scf.for ... { ...the band, from %in to %out... }
    %y = bufferization.to_tensor %out
"""

from collections.abc import Container
from dataclasses import replace
from functools import partial
from typing import cast

from ....analysis.flow.ops import Op
from ....analysis.flow.program import Function
from ....analysis.tensors.tensor_graph import TensorGraph
from ....base.layout import Layout
from ....base.polynomial import Size, Symbol, symbols_of, usual
from ....dialect.builder import Builder
from ....dialect.handles import Value
from ....dialect.plan import MOVE
from ....planning.bands.band import Band, Stage
from ....planning.bands.overlays import Overlay
from ....planning.bands.schedule import Inner, Placed, Rows, Trip
from ....planning.graph.nodes import Node, Tensor
from ..arena.moves import flat_view
from ..cloning import Clones
from ..erasing import erase_unused
from .band_writer import BandWriter
from .homes import Homes
from .task_writer import Place, Scope, TaskWriter

_Places = dict[Tensor, Place]


def write_schedule(function: Function, read: TensorGraph, schedule: list[Placed]) -> None:
    """The blocks inside must have been written. The function's snapshot stays, for the blocks around."""
    writer = _ScheduleWriter(function, read, Homes(function, read, schedule))
    waiting: list[Placed] = []  # For the next node that keeps its place.
    kept: dict[Op, dict[Value, Value]] = {}
    for placed in (placed for placed in schedule if placed.node.source is not None):
        waiting.append(placed)
        if placed.is_late:
            continue
        anchor = cast(Op, placed.node.source)
        for own in waiting:
            if own.band or own.node.is_new:
                writer.write(own, anchor)
            elif own.is_repeat:
                writer.repeat(own.node, anchor)
            else:
                kept[anchor] = writer.current(anchor, anchor)
        waiting = []
    if (end := read.block.ops[-1]) not in kept:
        kept[end] = writer.current(end, end)
    for copy in writer.needless:
        del kept[copy]
    for op, mapping in kept.items():  # Only now, since they may have been cloned.
        Builder.remap(op.handle, mapping)
    erase_unused(op for block in (read.block, *read.bodies.values()) for op in block.ops if op not in kept)


class _ScheduleWriter:
    def __init__(self, function: Function, read: TensorGraph, homes: Homes) -> None:
        self._homes = homes
        self._function, self._snapshot, self._read = function, function.snapshot, read
        self._values = {tensor: self._snapshot.values[value] for tensor, value in read.roots.items()}
        self._new: set[Tensor] = set()
        """The tensors that have been written anew."""
        self.needless: list[Op] = []
        """The copies of results that a band has written straight to their place."""

    def current(self, op: Op, anchor: Op, only: Container[Tensor] | None = None) -> dict[Value, Value]:
        """For the values that an op uses, and whose tensors have been written anew, those that stand for them."""
        snapshot, read = self._snapshot, self._read
        users = [op] if op in read.bodies else snapshot.within(op)
        used = [v for inner in users for v in inner.operands if read.tensors.get(v) in self._new]
        used = [value for value in used if only is None or read.tensors[value] in only]
        made = {snapshot.values[read.roots[read.tensors[v]]]: self._values[read.tensors[v]] for v in used}
        clones = Clones(snapshot, read.views, lambda _: anchor, made)
        return made | {snapshot.values[value]: clones.of(value) for value in used}

    def repeat(self, node: Node, anchor: Op) -> None:
        """On tensors, with a start of its own for its output."""
        op = cast(Op, node.source)
        mapping = self.current(op, anchor)
        if (init := op.destination(0)) is not None and init in self._read.starts:
            mapping[self._snapshot.values[init]] = Clones(self._snapshot, self._read.starts, lambda _: anchor).of(init)
        self._values[node.output] = Builder.before(anchor.handle).clone(op.handle, mapping).result
        self._new.add(node.output)

    def write(self, placed: Placed, anchor: Op) -> None:
        b, nodes = Builder.before(anchor.handle, cast(Op, placed.node.source).location), placed.nodes
        replaced: dict[Value, Value] = {}
        for node in (node for node in nodes if not self._new.isdisjoint(node.wholes)):
            replaced |= self.current(cast(Op, node.source), anchor, node.wholes)
        found = ((s.tensor, self._homes.of(placed, s, anchor)) for s in placed.results)
        homes = {tensor: home for tensor, home in found if home}
        # The writes come first, so that bufferization sees it if one of the reads has the same buffer.
        written = [*placed.overwritten().values(), *([placed.overlay.old] if placed.overlay else [])]
        places = {tensor: self._to_buffer(b, tensor, writes=True) for tensor in written}
        made = {node.output for node in nodes}
        for tensor in (operand.tensor for node in nodes for task in node.tasks for operand in task.inputs):
            if tensor not in made and tensor not in places:
                places[tensor] = self._to_buffer(b, tensor, writes=False)
        for tensor, home in homes.items():
            places[tensor] = Place(self._snapshot.values[home.buffer], hosting=home.place)
        results = _run(TaskWriter(Scope(self._function, replaced), b), placed, places, homes)
        self.needless += (home.copy for home in homes.values())
        for tensor in (tensor for tensor in results if tensor not in homes):
            value = _to_tensor(b, places[tensor].buffer)
            self._values[tensor] = b.cast_tensor(value, self._values.get(tensor, value).type)
            self._new.add(tensor)

    def _to_buffer(self, b: Builder, tensor: Tensor, writes: bool) -> Place:
        value = self._values[tensor]
        type_ = b.ir.MemRefType.get(value.type.shape, tensor.element)
        flags = {} if writes else {"read_only": b.ir.UnitAttr.get()}
        return Place(b.value("bufferization.to_buffer", [value], type_, **flags))


def _to_tensor(b: Builder, buffer: Value) -> Value:
    type_, unit = b.ir.RankedTensorType.get(buffer.type.shape, buffer.type.element_type), b.ir.UnitAttr.get()
    return b.value("bufferization.to_tensor", [buffer], type_, restrict=unit, writable=unit)


def _run(tasks: TaskWriter, placed: Placed, places: _Places, reserved: Container[Tensor] = ()) -> list[Tensor]:
    """Writes a node or a band on memrefs. Returns its results, which it adds to `places` unless they are `reserved`."""
    node, band = placed.node, placed.band
    results = [stage.tensor for stage in band.results] if band else [node.output]
    overwritten, overlay = placed.overwritten(), placed.overlay
    for tensor in results:
        if overlay and tensor is overlay.result:
            _lay_over(tasks, overlay, places)
        elif old := overwritten.get(tensor):
            places[tensor] = Place(tasks.view(places[old].buffer, Layout.dense(tensor.shape)))
        elif tensor not in reserved:
            places[tensor] = Place(tasks.buffer(tensor.shape, tensor.element))
    for task in band.tasks_ahead() if band else node.tasks:
        operands = ((places[operand.tensor], operand) for operand in (*task.inputs, task.output))
        views = [tasks.view(place.buffer, tasks.reached(place.spread(o, task), task.sizes)) for place, o in operands]
        tasks.write(task, views)
    tasks.b.location = cast(Op, node.source).location  # A band's loop goes by its sink, not by a fill ahead of it.
    if band and placed.inner:
        stop = tasks.trips_for(band.ends(placed.step))
        tasks.loop(0, stop, partial(_nested_trip, tasks.scope, band, placed.step, placed.inner, places))
    elif band:
        BandWriter(tasks, band, placed.step, places).write()
    if overlay:
        places[overlay.result] = Place(_taken_off(tasks, overlay.result, places[overlay.result].buffer))
    return results


def _lay_over(tasks: TaskWriter, overlay: Overlay, places: _Places) -> None:
    """Gives the result and the input their places in a common buffer, which may be that of the input."""
    b, (result, old, gap) = tasks.b, overlay
    common = flat_view(b, places[old].buffer)
    if overlay.length != old.count:
        source, common = common, tasks.buffer((overlay.length,), old.element)
        b.op(MOVE, [source, flat_view(b, common, gap, usual(old.count))])
    places[result], places[old] = Place(common), Place(common, gap)


def _taken_off(tasks: TaskWriter, result: Tensor, common: Value) -> Value:
    """The result in a buffer of its own size, so that the rest of the common one is free again."""
    if common.type.shape == [result.count]:
        return tasks.view(common, Layout.dense(result.shape))
    b, own = tasks.b, tasks.buffer(result.shape, result.element)
    b.op(MOVE, [flat_view(b, common, 0, usual(result.count)), flat_view(b, own)])
    return own


def _trip_scope(tasks: TaskWriter, trip: Trip, number: Size) -> Scope:
    actual: dict[Symbol, Size] = {}
    largest: dict[Symbol, Size] = {}
    for rows, (skipped, left) in trip.clamps.items():
        first, count = tasks.clamp(rows, number, 0)
        actual |= dict.fromkeys(symbols_of(skipped), first - rows.start - number * rows.pace)
        actual |= dict.fromkeys(symbols_of(left), count)
        largest |= dict.fromkeys(symbols_of(left), tasks.algebra.least_of(rows.total, rows.length))
    return replace(tasks.scope, outer_trip=number, actual=actual, largest=largest)


def _nested_trip(
    scope: Scope, band: Band, step: Size, inner: Inner, outside: _Places, b: Builder, number: Size
) -> None:
    trip = inner.trip
    tasks = TaskWriter(_trip_scope(TaskWriter(scope, b), trip, number), b)
    places = {own: Place(outside[tensor].buffer, number * speed) for own, (tensor, speed) in trip.outside.items()}
    finals: _Places = {}
    staged = []
    for stage in band.results:
        whole, tile, axis = stage.tensor, trip.tiles[stage.tensor], stage.cut.axis or 0
        buffer, start = outside[whole].buffer, number * band.rows(stage, step) * stage.cut.row
        finals[tile] = places[tile] = Place(buffer, start, (tile.period(axis), whole.period(axis)))
        if outside[whole].hosting or whole in inner.staged:
            places[tile] = Place(tasks.buffer(tile.shape, tile.element))
            staged.append(stage)
    for placed in inner.schedule:
        _run(tasks, placed, places, finals)
    for stage in staged:
        tile, pace = trip.tiles[stage.tensor], band.rows(stage, step)
        rows = tasks.clamp(Rows(0, pace, pace, stage.cut.rows), number, 0)
        _copy_tile(tasks, stage, tile, places[tile].buffer, outside[stage.tensor], *rows)


def _copy_tile(
    tasks: TaskWriter, stage: Stage, tile: Tensor, own: Value, home: Place, first: Size, count: Size
) -> None:
    axis, whole = stage.cut.axis or 0, home.hosting[1] if home.hosting else Layout.dense(stage.tensor.shape)
    sizes = tuple(count if d == axis else size for d, size in enumerate(tile.shape))
    source, target = (
        Layout(0, sizes, tile.strides),
        Layout(whole.offset + first * whole.strides[axis], sizes, whole.strides),
    )
    tasks.b.op("memref.copy", [tasks.view(own, source), tasks.view(home.buffer, target)])
