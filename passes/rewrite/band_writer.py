"""Writes a band as an `scf.for` on memrefs.

Each stage has a *window*: a buffer for the rows that it makes in a trip, after those that it kept from the last one.
Between trips the kept rows have a buffer of their own, so that the windows of different stages can share bytes.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple, cast

from ...analysis.snapshot import Op
from ...dialect.builder import Builder, Index
from ...dialect.handles import Value
from ...dialect.layout import Layout
from ...planning.schedule.band import Band, Stage
from ...planning.schedule.graph import Operand, Task, Tensor
from ...planning.schedule.windows import Share, in_window
from .task_writer import Place, TaskWriter, Views, new_buffer


class _Work(NamedTuple):
    stage: Stage
    share: Share


class BandWriter:
    def __init__(self, tasks: TaskWriter, band: Band, step: int, places: Mapping[Tensor, Place]) -> None:
        """`places` has the band's inputs and results."""
        self._tasks, self._band, self._step, self._places = tasks, band, step, places
        self._trips = band.trips(step)
        self._stages = list(band.stages.values())[::-1]
        self._kept: dict[Stage, Value] = {}
        self._windows: dict[Stage, Value] = {}

    def write(self, b: Builder) -> None:
        self._kept = {stage: self._buffer(b, stage, stage.kept) for stage in self._stages if stage.kept}
        if len(self._trips) == 1:
            self._trip(b, self._trips.start)
        else:
            b.loop(self._trips.start, self._trips.stop, 1, lambda inner, trip, _: self._trip(inner, trip))

    def _rows(self, stage: Stage) -> int:
        return self._band.rows(stage, self._step)

    @staticmethod
    def _buffer(b: Builder, stage: Stage, rows: int) -> Value:
        periods = stage.tensor.count // (stage.cut.rows * stage.cut.row)
        return new_buffer(b, (periods, rows * stage.cut.row), stage.tensor.element)

    def _trip(self, b: Builder, trip: Index) -> None:
        """Tasks wait in `pending` until a buffer must be made or saved, so that they can share their conditions."""
        pending: list[_Work] = []
        for stage in self._stages:
            home = stage.host or stage
            if not home.is_result and home not in self._windows:
                self._flush(b, trip, pending)
                self._open_window(b, home, cast(Op, stage.cut.node.source))
            pending += (_Work(stage, share) for share in stage.cut.shares if not self._is_there(share.task))
            if stage.kept:
                self._flush(b, trip, pending)
                b.op("memref.copy", [self._kept_rows(b, stage, self._rows(stage)), self._kept[stage]])
        self._flush(b, trip, pending)

    def _open_window(self, b: Builder, stage: Stage, first_writer: Op) -> None:
        b.location = first_writer.location
        self._windows[stage] = self._buffer(b, stage, stage.kept + self._rows(stage))
        if stage.kept:
            b.op("memref.copy", [self._kept[stage], self._kept_rows(b, stage, 0)])

    def _kept_rows(self, b: Builder, stage: Stage, start: int) -> Value:
        window, row = self._windows[stage], stage.cut.row
        periods, length = window.type.shape
        return Views(b).of(Place(window), Layout(start * row, (periods, stage.kept * row), (length, 1)))

    def _is_there(self, task: Task) -> bool:
        """Whether it is a copy whose source was written straight to its place."""
        if task.body is not None:
            return False
        (source, read), (target, written) = (self._band.located(task, o) for o in (task.inputs[0], task.output))
        return bool(read and written and source is target and read.walk(task.sizes) == written.walk(task.sizes))

    def _iterations(self, work: _Work, trip: int) -> range:
        """Of the loop that the band cuts."""
        stage, (task, loop, first) = work
        start = stage.first + trip * self._rows(stage) - first
        return range(max(start, 0), min(start + self._rows(stage), task.sizes[loop]))

    def _runs(self, work: _Work) -> Iterator[range]:
        """The runs of trips in which a task has tiles of one size: a border, the whole tiles, and a rest."""
        stage, (task, loop, first) = work
        rows, before, count = self._rows(stage), first - stage.first, task.sizes[loop]
        ends = (before // rows, -(-before // rows), (before + count) // rows, -(-(before + count) // rows))
        within = sorted({min(max(end, self._trips.start), self._trips.stop) for end in ends})
        return (range(start, stop) for start, stop in pairwise(within))

    def _flush(self, b: Builder, trip: Index, pending: list[_Work]) -> None:
        for runs, group in groupby(pending, lambda work: list(self._runs(work))):
            works = list(group)
            for run in runs:
                passed = b.add(trip, -run.start)
                if run == self._trips:
                    self._tiles(works, run, passed, b)
                else:
                    tiles = partial(self._tiles, works, run, passed if len(run) > 1 else 0)
                    b.when(b.compare("ult", passed, len(run)), tiles)
        pending.clear()

    def _tiles(self, works: list[_Work], run: range, passed: Index, b: Builder) -> None:
        """`passed` counts the trips from the start of the run."""
        views = Views(b)
        for work in works:
            stage, (task, loop, _) = work
            b.location, iterations = cast(Op, stage.cut.node.source).location, self._iterations(work, run.start)
            tile = task.part(loop, iterations.start, len(iterations))
            operands = [self._view(views, work, o, tile, run, passed) for o in (*task.inputs, task.output)]
            self._tasks.write(b, tile, operands, (loop, passed, self._rows(stage)))

    def _view(self, views: Views, work: _Work, operand: Operand, tile: Task, run: range, passed: Index) -> Value:
        stage, (task, loop, _) = work
        home, placed = self._band.located(task, operand)
        assert placed is not None
        start = self._iterations(work, run.start).start
        if home and not home.is_result:
            layout = self._in_window(home, placed.shifted(loop, start).view(tile.sizes), run.start)
            return views.of(Place(self._windows[home]), layout)
        place = self._places[placed.tensor]
        whole = place.spread(placed)
        return views.of(
            place, whole.shifted(loop, start).view(tile.sizes), passed, whole.step(loop) * self._rows(stage)
        )

    def _in_window(self, home: Stage, layout: Layout[int], trip: int) -> Layout[int]:
        """A view of a stage's tensor as one of its window."""
        rows, row = self._rows(home), home.cut.row
        period, length = home.cut.rows * row, (home.kept + rows) * row
        start = (home.first - home.kept + trip * rows) * row
        strides = tuple(in_window(stride, period, length) for stride in layout.strides)
        return Layout(in_window(layout.offset, period, length) - start, layout.sizes, strides)
