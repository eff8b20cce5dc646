"""One trip of a band as a graph of its own, so that the same search finds bands inside it."""

from dataclasses import replace

from ...dialect.polynomial import Size, symbol
from .band import Band, Stage
from .choices import Inner, Placed, Trip
from .graph import Graph, Node, Operand, Task, Tensor, usual
from .windows import in_part


def trips_are_alike(band: Band, step: Size) -> bool:
    """Whether there may be several, and no stage slides, accumulates or has a border."""
    cuts = [stage.cut for stage in band.stages.values()]
    has_borders = any(share.task.sizes[share.loop] != cut.rows for cut in cuts for share in cut.shares)
    return step != band.sink.span and band.is_level and band.sink.cut.axis is not None and not has_borders


def trip_of(band: Band, step: Size) -> Trip:
    granules = step // band.granule
    if band.sink.span % step:
        granules = symbol("granules", least=0, typical=max(usual(granules), 2))
    rows = {stage: band.rows(stage, granules * band.granule) for stage in band.stages.values()}
    tiles = {stage.tensor: stage.tensor.part(stage.cut.axis or 0, count) for stage, count in rows.items()}
    stand_ins: dict[tuple[Tensor, Size], Tensor] = {}

    def in_trip(operand: Operand, speed: Size) -> Operand:
        if stage := band.stages.get(operand.tensor):
            return in_part(operand, stage.cut.axis or 0, 0, tiles[operand.tensor])
        stand_in = stand_ins.setdefault((operand.tensor, speed), replace(operand.tensor, bytes=0))
        return replace(operand, tensor=stand_in)

    def tile(task: Task, loop: int, stage: Stage) -> Task:
        pace = band.rows(stage, step)
        *inputs, output = (in_trip(operand, operand.step(loop) * pace) for operand in (*task.inputs, task.output))
        return replace(task.part(loop, 0, rows[stage]), inputs=tuple(inputs), output=output, follows=(loop, pace))

    nodes = []
    for stage in reversed(rows):
        tasks = tuple(tile(task, loop, stage) for task, loop, _ in stage.cut.shares)
        nodes.append(replace(stage.cut.node, outputs=(tiles[stage.tensor],), tasks=tasks, wholes=()))
    end = Node(None, (), wholes=tuple(tiles[stage.tensor] for stage in band.results))
    return Trip(Graph([*nodes, end]), {stand_in: key for key, stand_in in stand_ins.items()}, tiles, granules)


def inner_of(band: Band, trip: Trip, schedule: list[Placed]) -> Inner:
    """A schedule of the trip may read an input later than the band would, and a result may be overwriting that."""
    staged = (
        result
        for result, old in band.overwritten().items()
        if not _may_overwrite(band.stages[result], old, trip, schedule)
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
