"""One trip of a band as a graph of its own, so that the same search finds bands inside it."""

from dataclasses import replace
from typing import NamedTuple

from .band import Band
from .graph import Graph, Node, Operand, Task, Tensor
from .windows import in_part


class Trip(NamedTuple):
    graph: Graph
    outside: dict[Tensor, tuple[Tensor, int]]
    """For each input of the graph, the tensor that it stands for, and how many elements a trip moves on in that."""
    tiles: dict[Tensor, Tensor]
    """For each stage's tensor, the part that a trip makes."""


def trips_are_alike(band: Band, step: int) -> bool:
    """Whether no stage slides, accumulates, or has a border or a rest."""
    count = band.sink.cut.rows // step
    return count > 1 and all(
        stage.cut.axis is not None and not stage.first and not stage.kept and rows == count * band.rows(stage, step)
        for stage in band.stages.values()
        for rows in (stage.cut.rows, *(share.task.sizes[share.loop] for share in stage.cut.shares))
    )


def trip_of(band: Band, step: int) -> Trip:
    tiles = {tensor: tensor.part(stage.cut.axis or 0, band.rows(stage, step)) for tensor, stage in band.stages.items()}
    stand_ins: dict[tuple[Tensor, int], Tensor] = {}

    def in_trip(operand: Operand, speed: int) -> Operand:
        if stage := band.stages.get(operand.tensor):
            return in_part(operand, stage.cut.axis or 0, range(band.rows(stage, step)), tiles[operand.tensor])
        stand_in = stand_ins.setdefault((operand.tensor, speed), replace(operand.tensor, bytes=0))
        return replace(operand, tensor=stand_in)

    def tile(task: Task, loop: int, rows: int) -> Task:
        *inputs, output = (in_trip(operand, operand.step(loop) * rows) for operand in (*task.inputs, task.output))
        return replace(task.part(loop, 0, rows), inputs=tuple(inputs), output=output, follows=(loop, rows))

    nodes = []
    for stage in reversed(band.stages.values()):
        tasks = tuple(tile(task, loop, band.rows(stage, step)) for task, loop, _ in stage.cut.shares)
        nodes.append(replace(stage.cut.node, outputs=(tiles[stage.tensor],), tasks=tasks, wholes=()))
    # The results are copied out at the end, so they are temporaries here.
    ends = [Node(None, (), wholes=tuple(tiles[stage.tensor] for stage in band.results)), Node(None, ())]
    return Trip(Graph(nodes + ends), {stand_in: key for key, stand_in in stand_ins.items()}, tiles)
