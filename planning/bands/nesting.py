"""One trip of a band as a graph of its own, so that the same search finds bands inside it."""

from dataclasses import replace
from typing import NamedTuple

from ...base.polynomial import Size, at_most, exact_quotient, floor_quotient, is_natural, symbol, usual
from ..graph.nodes import Graph, Node, Operand, Task, Tensor
from ..graph.windows import CutTask, in_part
from .band import Band, Stage
from .schedule import Clamp, Inner, Placed, Rows, Trip


class _Halo(NamedTuple):
    """A trip makes a stage's rows from `t * pace + low` to `(t + 1) * pace + high`."""

    low: int
    high: int


def _halos(band: Band) -> dict[Stage, _Halo] | None:
    """What each stage must make if none keeps a row. None if that repeats a result, an assertion or a stream."""
    halos = dict[Stage, _Halo]()
    for stage in band.stages.values():
        needs, row = band.needs[stage.tensor], stage.cut.row
        lows = [floor_quotient(need.step * halos[user].low + need.low, row) for user, need in needs]
        highs = [floor_quotient(-need.step * halos[user].high - need.high, row) for user, need in needs]
        if None in lows or None in highs:
            return None
        low, high = (min((end or 0 for end in ends), default=0) for ends in (lows, highs))
        halos[stage] = _Halo(low, -high)
        if stage.is_result or stage.cut.node.asserts or stage.cut.node.reads_a_stream:
            halos[stage] = _Halo(min(halos[stage].low, 0), max(halos[stage].high, 0))
            if any(halos[stage]) or not stage.is_level:
                return None
    return halos


class _TripMaker:
    def __init__(self, band: Band, step: Size, halos: dict[Stage, _Halo]) -> None:
        self._band, self._step = band, step
        self._clamps: dict[Rows, Clamp] = {}
        self._stand_ins: dict[tuple[Tensor, Size], Tensor] = {}
        cuts = [stage.cut for stage in halos]
        has_borders = any(own.task.sizes[own.loop] != cut.rows for cut in cuts for own in cut.tasks)
        self._is_in_step = band.is_level and not has_borders
        if self._is_in_step:  # The tiles of the last trip are smaller, so that each task still covers its own.
            pace, total = step // band.granule, band.sink.span // band.granule
            made = self._clamp(Rows(0, pace, pace, total)).left * band.granule
            self._rows = {stage: (0, band.rows(stage, made)) for stage in halos}
        else:
            self._rows = {stage: (low, band.rows(stage, step) + high - low) for stage, (low, high) in halos.items()}
        self._tiles = {s.tensor: s.tensor.part(s.cut.axis or 0, length) for s, (_, length) in self._rows.items()}

    def _clamp(self, rows: Rows) -> Clamp:
        trips = exact_quotient(self._band.sink.span, self._step)
        if isinstance(self._band.sink.span, int):
            trips = -(-self._band.sink.span // self._step)
        ends_inside = trips is not None and at_most(rows.start + (trips - 1) * rows.pace + rows.length, rows.total)
        if is_natural(rows.start) and ends_inside:
            return Clamp(0, rows.length)
        if rows not in self._clamps:
            skipped, left = (f"{name}{len(self._clamps)}" for name in Clamp._fields)
            may_skip = 0 if is_natural(rows.start) else symbol(skipped, least=0, typical=0)
            self._clamps[rows] = Clamp(may_skip, symbol(left, least=0, typical=max(usual(rows.length), 2)))
        return self._clamps[rows]

    def _operand(self, operand: Operand, speed: Size) -> Operand:
        if stage := self._band.stages.get(operand.tensor):
            return in_part(operand, stage.cut.axis or 0, self._rows[stage][0], self._tiles[operand.tensor])
        stand_in = self._stand_ins.setdefault((operand.tensor, speed), replace(operand.tensor, bytes=0))
        return replace(operand, tensor=stand_in)

    def _task(self, stage: Stage, own: CutTask) -> Task:
        (task, loop, first), (low, length), pace = own, self._rows[stage], self._band.rows(stage, self._step)
        rows = Rows(low - first, pace, length, task.sizes[loop])
        skipped, left = Clamp(0, length) if self._is_in_step else self._clamp(rows)
        *inputs, output = (self._operand(o, o.step(loop) * pace) for o in (*task.inputs, task.output))
        moved = replace(task, inputs=tuple(inputs), output=output, follows=(loop, pace))
        return moved.part(loop, rows.start + skipped, left)

    def trip(self) -> Trip:
        nodes = []
        for stage in reversed(self._rows):
            tasks = tuple(self._task(stage, own) for own in stage.cut.tasks)
            nodes.append(replace(stage.cut.node, outputs=(self._tiles[stage.tensor],), tasks=tasks, wholes=(), trips=1))
        end = Node(None, (), wholes=tuple(self._tiles[stage.tensor] for stage in self._band.results))
        outside = {stand_in: key for key, stand_in in self._stand_ins.items()}
        return Trip(Graph([*nodes, end]), outside, self._tiles, self._clamps, self._is_in_step)


def _accumulates(band: Band) -> bool:
    return any(stage.cut.axis is None for stage in band.results)


def resists_nesting(band: Band) -> bool:
    """Whether it has a stage that trips can seldom make on their own, whatever the step."""
    return _accumulates(band) or any(tensor.is_streamed for tensor in band.inputs)


def trip_of(band: Band, step: Size) -> Trip | None:
    """None if the band accumulates or has one trip. Where it would slide, each trip makes all that it needs."""
    halos = None if _accumulates(band) or step == band.sink.span else _halos(band)
    return _TripMaker(band, step, halos).trip() if halos else None


def inner_of(band: Band, trip: Trip, schedule: list[Placed]) -> Inner:
    """A schedule of the trip may read an input later than the band would, and a result may be overwriting that."""
    staged = (
        result
        for result, old in band.overwritten().items()
        if trip.is_in_step and not _may_overwrite(band.stages[result], old, trip, schedule)
    )
    return Inner(trip, schedule, frozenset(staged))


def _may_overwrite(result: Stage, old: Tensor, trip: Trip, schedule: list[Placed]) -> bool:
    tile = trip.tiles[result.tensor]
    stand_ins = {own for own, (tensor, _) in trip.outside.items() if tensor is old}
    first = next(n for n, placed in enumerate(schedule) if any(tile in node.outputs for node in placed.nodes))
    writer, *rest = schedule[first:]
    if any(not stand_ins.isdisjoint(node.inputs) for placed in rest for node in placed.nodes):
        return False
    inner = writer.band
    if inner is None or stand_ins.isdisjoint(inner.inputs):  # If the node itself reads it, it does so in place.
        return True
    # Along an axis outside the band's own, the periods of the tile are not those of the whole tensor.
    stage = inner.stages[tile]
    is_inside = (stage.cut.axis or 0) >= (result.cut.axis or 0)
    return is_inside and all(inner.trails(stage, own) for own in stand_ins.intersection(inner.inputs))
