from dataclasses import dataclass
from functools import partial

from ...analysis.flow.ops import Block
from ...analysis.flow.program import Function, Program
from ...analysis.tensors.tensor_graph import TensorGraph, runs_layers
from ...base.errors import remark
from ...base.units import Bytes
from ...planning.bands.limits import Effort
from ...planning.bands.search import FrontPoint, Schedules
from ...planning.graph.columns import part_columns
from ...planning.graph.joins import read_through_joins
from ...planning.machine import Machine
from .._base import ForMachine, Pass, option, register_pass
from ..rewrite.bands.schedule_notes import note_front, note_reasons
from ..rewrite.bands.schedule_writer import write_schedule
from ..rewrite.bufferize.one_shot import forward_materializations
from ..rewrite.linalg.assertions import hoist_assertions
from ..rewrite.linalg.copies import copy_returned_slices


def _price(machine: Machine, point: FrontPoint) -> float:
    """One percent of time is worth two of memory; or one on a microcontroller, where memory decides what can run."""
    return point.bytes * (1 + point.slowdown) ** (1 if machine.is_microcontroller else 2)


def _may_hold_bands(block: Block) -> bool:
    """Whether it is alone in its region, and runs once at a time in a region that may hold any op."""
    parent = block.parent
    is_open = parent is None or (parent.traits.open_regions and _may_hold_bands(parent.block))
    return is_open and len(block.region) == 1 and not block.concurrent


@register_pass("split-peak")
@dataclass(frozen=True)
class SplitPeak(Pass, ForMachine):
    """On tensors, run groups of ops as loops over tiles, and compute waiting values again, to lower the peak."""

    slack: float = option(0.15, "the share by which the function may get slower")
    target: Bytes = option(
        0, "take the fastest schedule whose estimated peak is no more than this, or else the smallest"
    )
    most_ops: int = option(5_000, "leave a program with more linalg ops alone, and say so")
    explain: bool = option(False, "for the report: note why each tensor is whole, and the schedules that were found")

    def run(self, program: Program) -> None:
        if not program.uses_tensors or self.slack <= 0:
            return
        functions = [f for f in program.functions if len(f.snapshot.blocks) == 1 and f.snapshot.named("tensor.empty")]
        count = sum(not function.is_fill(op) for function in functions for op in function.structured)
        if count > self.most_ops:
            message = f"no op runs in tiles: {count:,} linalg ops are more than split-peak{{most-ops={self.most_ops}}}"
            return remark(message, functions[-1].handle.location)
        effort = Effort()
        for function in functions:
            self._split(function, effort)
        if effort.is_used_up:
            message = f"the search for bands has used up its effort on {count:,} linalg ops, so the arena may be larger"
            remark(f"{message}; layers that are equal but for their weights count once", functions[-1].handle.location)

    def _split(self, function: Function, effort: Effort) -> None:
        forward_materializations(function)  # That is known to be safe only before there are bands.
        hoist_assertions(function)
        copy_returned_slices(function)
        snapshot, statistics = function.snapshot, function.program.statistics
        peaks: dict[Block, int] = {}
        chosen, fronts = [], []
        for block in reversed([*filter(_may_hold_bands, snapshot.all_blocks())]):  # Inner ones come first.
            if block.parent and not any(
                op.regions or any(snapshot.is_tensor[v] for v in op.results) for op in block.ops
            ):
                continue
            if block.parent and runs_layers(block.parent):
                continue
            read = TensorGraph(function, block, peaks)
            schedules = Schedules(part_columns(read_through_joins(read.graph)), self.machine, self.slack, effort=effort)
            fronts.append(schedules.front())
            schedule, peaks[block] = schedules.schedule(self._pick(fronts[-1]))
            if self.explain:
                note_reasons(schedules.problem, schedule)
            rewrites = sum(bool(placed.band or placed.is_late or placed.node.is_new) for placed in schedule)
            statistics["rewrites"] += rewrites
            if rewrites:
                chosen.append((read, schedule))
        statistics["estimated peak"] += peaks[snapshot.blocks[0]]
        if self.explain:
            note_front(function, max(fronts, key=lambda front: front[0].bytes - front[-1].bytes))
        for read, schedule in chosen:
            write_schedule(function, read, schedule)
        if chosen:
            function.changed()

    def _pick(self, front: list[FrontPoint]) -> FrontPoint:
        if not self.target:
            return min(front, key=partial(_price, self.machine))
        return next((point for point in front if point.bytes <= self.target), front[-1])
