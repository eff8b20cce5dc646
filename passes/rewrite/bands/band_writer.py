"""Writes a band as an `scf.for` on memrefs.

    %t = first(%x)
    %y = second(%t)

becomes

    scf.for %trip { first(%rows_of_x, %window); second(%window, %rows_of_y) }

Each stage has a *window*: a buffer for the rows that it makes in a trip, after those that it kept from the last one.
Between trips the kept rows have a buffer of their own, so that the windows of different stages can share bytes.

A task whose rows are known gets a tile of static shape for each run of trips. Each other has one tile, which each trip
clamps to the rows that there are.
"""

import math
from collections.abc import Mapping
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple, cast

from ....analysis.flow.ops import Op
from ....base.layout import Layout
from ....base.polynomial import Size, typical
from ....dialect.builder import Builder
from ....dialect.handles import Value
from ....planning.bands.band import Band, Stage
from ....planning.bands.schedule import Rows
from ....planning.graph.nodes import Operand, Task, Tensor
from ....planning.graph.windows import CutTask
from .task_writer import Place, TaskWriter

_ENDLESS = 1 << 62  # Stands for a number of trips that only the run tells.


class _StageTask(NamedTuple):
    stage: Stage
    own: CutTask


class BandWriter:
    def __init__(self, outside: TaskWriter, band: Band, step: Size, places: Mapping[Tensor, Place]) -> None:
        """`places` has the band's inputs and results."""
        self._outside, self._band, self._step, self._places = outside, band, step, places
        self._stop = outside.trips_for(band.ends(step))
        self._trips = range(band.first_trip(step), self._stop if isinstance(self._stop, int) else _ENDLESS)
        self._stages = list(band.stages.values())[::-1]
        self._kept: dict[Stage, Value] = {}
        self._windows: dict[Stage, Value] = {}

    def write(self) -> None:
        outside = self._outside
        self._kept = {stage: self._buffer(outside, stage, stage.kept) for stage in self._stages if stage.kept}
        if len(self._trips) == 1:
            self._trip(outside.b, self._trips.start)
        else:
            outside.loop(self._trips.start, self._stop, self._trip)

    def _pace(self, stage: Stage) -> Size:
        return self._band.rows(stage, self._step)

    def _window_rows(self, stage: Stage) -> Size:
        """A short call needs no more rows than it has."""
        pace, rows, outside = self._pace(stage), self._outside.for_buffers(stage.cut.rows), self._outside
        may_be_short = stage.is_level and not isinstance(rows, int)
        return outside.algebra.least_of(rows, outside.for_buffers(pace)) if may_be_short else stage.kept + pace

    @staticmethod
    def _periods(stage: Stage) -> Size:
        return math.prod(stage.tensor.shape[: stage.cut.axis])

    def _buffer(self, tasks: TaskWriter, stage: Stage, rows: Size) -> Value:
        return tasks.buffer((self._periods(stage), rows * stage.cut.row), stage.tensor.element)

    def _trip(self, b: Builder, trip: Size) -> None:
        """Tasks wait in `pending` until a buffer must be made or saved, so that they can share their conditions."""
        tasks, pending = TaskWriter(self._outside.scope, b), list[_StageTask]()
        for stage in self._stages:
            home = stage.host or stage
            if not home.is_result and home not in self._windows:
                self._flush(tasks, trip, pending)
                b.location = cast(Op, stage.cut.node.source).location
                self._windows[home] = self._buffer(tasks, home, self._window_rows(home))
                if home.kept:
                    b.op("memref.copy", self._kept_rows(tasks, home, 0))
            pending += (_StageTask(stage, own) for own in stage.cut.tasks if not self._is_there(own.task))
            if stage.kept:
                self._flush(tasks, trip, pending)
                b.op("memref.copy", self._kept_rows(tasks, stage, self._pace(stage))[::-1])
        self._flush(tasks, trip, pending)

    def _kept_rows(self, tasks: TaskWriter, stage: Stage, start: Size) -> list[Value]:
        """In their own buffer, and from a row of the window on."""
        row = stage.cut.row
        sizes, strides = (self._periods(stage), stage.kept * row), (self._window_rows(stage) * row, 1)
        in_the_window = tasks.view(self._windows[stage], Layout(start * row, sizes, strides))
        return [tasks.view(self._kept[stage], Layout.dense(sizes)), in_the_window]

    def _is_there(self, task: Task) -> bool:
        """Whether it is a copy whose source was written straight to its place."""
        if task.body is not None:
            return False
        (source, read), (target, written) = (self._band.located(task, o) for o in (task.inputs[0], task.output))
        return bool(read and written and source is target and read.walk(task.sizes) == written.walk(task.sizes))

    def _rows(self, work: _StageTask) -> Rows:
        stage, (task, loop, first) = work
        return Rows(stage.first - first, self._pace(stage), self._pace(stage), task.sizes[loop])

    def _runs(self, work: _StageTask) -> list[range] | None:
        """The runs of trips in which a task has tiles of one size: a border, the whole tiles, and a rest."""
        start, pace, _, count = self._rows(work)
        if not (isinstance(start, int) and isinstance(pace, int) and isinstance(count, int)):
            return None
        ends = (-start // pace, -(start // pace), (count - start) // pace, -((start - count) // pace))
        within = sorted({min(max(end, self._trips.start), self._trips.stop) for end in ends})
        return [range(first, stop) for first, stop in pairwise(within)]

    def _flush(self, tasks: TaskWriter, trip: Size, pending: list[_StageTask]) -> None:
        for runs, group in groupby(pending, self._runs):
            works = list(group)
            if runs is None:
                for work in works:
                    self._tile(tasks, work, trip, *tasks.clamp(self._rows(work), trip, self._trips.start))
            for run in runs or ():
                passed = tasks.number(trip - run.start)
                if run == self._trips:
                    self._tiles(works, run, tasks.name(passed, 0), tasks.b)
                else:
                    tiles = partial(self._tiles, works, run, tasks.name(passed, 0) if len(run) > 1 else 0)
                    tasks.b.when(tasks.b.compare("ult", passed, len(run)), tiles)
        pending.clear()

    def _tiles(self, works: list[_StageTask], run: range, passed: Size, b: Builder) -> None:
        """`passed` counts the trips from the start of the run."""
        tasks = TaskWriter(self._outside.scope, b)
        for work in works:
            start, pace, _, count = map(typical, self._rows(work))
            first, stop = max(start + run.start * pace, 0), min(start + (run.start + 1) * pace, count)
            self._tile(tasks, work, run.start + passed, first + passed * pace, stop - first)

    def _tile(self, tasks: TaskWriter, work: _StageTask, trip: Size, first: Size, count: Size) -> None:
        stage, (task, loop, _) = work
        tasks.b.location, tile = cast(Op, stage.cut.node.source).location, task.part(loop, first, count)
        located = (self._locate(task, operand, trip) for operand in (*task.inputs, task.output))
        views = [tasks.view(buffer, tasks.reached(at.shifted(loop, first), tile.sizes)) for buffer, at in located]
        tasks.write(tile, views)

    def _locate(self, task: Task, operand: Operand, trip: Size) -> tuple[Value, Operand]:
        """The buffer that an operand lies in during a trip, and the operand as one of that."""
        home, placed = self._band.located(task, operand)
        assert placed is not None
        if home and not home.is_result:
            start = (home.kept - home.first - trip * self._pace(home)) * home.cut.row
            periods = home.cut.rows * home.cut.row, self._window_rows(home) * home.cut.row
            place = Place(self._windows[home], start, periods)
        else:
            place = self._places[placed.tensor]
        return place.buffer, place.spread(placed, task)
