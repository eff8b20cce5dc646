from dataclasses import dataclass

from ...analysis.program import Function, Program
from ...analysis.tensor_graph import TensorGraph
from ...dialect.units import Bytes
from ...planning.schedule.columns import part_columns
from ...planning.schedule.machine import Machine
from ...planning.schedule.search import Point, Schedules
from .._base import Pass, option, register_pass
from ..rewrite.assertions import hoist_assertions
from ..rewrite.one_shot import forward_materializations
from ..rewrite.schedule_writer import write_schedule


def _price(point: Point) -> float:
    """One percent of time is worth two of memory."""
    return point.bytes * (1 + point.slowdown) ** 2


@register_pass("split-peak")
@dataclass(frozen=True)
class SplitPeak(Pass):
    """On tensors, run groups of ops as loops over tiles, and compute waiting values again, to lower the peak."""

    slack: float = option(0.15, "the share by which the function may get slower")
    target: Bytes = option(
        0, "take the fastest schedule whose estimated peak is no more than this, or else the smallest"
    )
    vector_bits: int = option(256, "the width of the target's vector registers")

    def run(self, program: Program) -> None:
        if program.uses_tensors and self.slack > 0:
            super().run(program)

    def run_on_function(self, function: Function) -> None:
        if len(function.snapshot.blocks) > 1 or not function.snapshot.named("tensor.empty"):
            return
        forward_materializations(function)  # That is known to be safe only before there are bands.
        hoist_assertions(function)
        read = TensorGraph(function)
        schedules = Schedules(part_columns(read.graph), Machine.with_vectors(self.vector_bits), self.slack)
        schedule, size = schedules.schedule(self._pick(schedules.front()))
        rewrites = sum(bool(placed.band or placed.is_late or placed.node.is_new) for placed in schedule)
        function.program.statistics["rewrites"] += rewrites
        function.program.statistics["estimated peak"] += size
        if rewrites:
            write_schedule(function, read, schedule)

    def _pick(self, front: list[Point]) -> Point:
        if not self.target:
            return min(front, key=_price)
        return next((point for point in front if point.bytes <= self.target), front[-1])
