"""Finds the fastest schedule that brings a program within a memory limit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ..analysis.explain.cost import Cost
from ..analysis.explain.dimensions import Dimensions
from ..analysis.explain.summary import PlanSummary
from ..analysis.explain.unraised import Unraised, unraised_in
from ..analysis.flow.program import Program
from ..base.errors import BufplanError, Diagnostic, report
from ..base.units import Bytes
from ..passes._base import ForMachine, Pass, option, register_pass
from ..passes.tensor.split_peak import SplitPeak
from ..planning.bands.limits import MOST_SLOWDOWN
from .manager import Steps, run_pipeline
from .trials import trial

_AIMS = 3  # Corrections of the target, where the estimate was wrong. Each is a whole trial run.
_LISTED = 8
_NEEDS_BOUNDS = "a memory limit needs bounds on the dynamic sizes; see 'bufplan.max_shape'"
LEAST = Bytes(1)
"""As a target: the smallest schedule."""
_SLACK = 0.25
"""Of `split-peak` in our pipelines. The model prices recomputation higher than it turns out."""


def split_peak(like: ForMachine, target: Bytes | None = None) -> SplitPeak:
    """To reach a target, a schedule may be as slow as any."""
    slack = _SLACK if target is None else MOST_SLOWDOWN
    return SplitPeak(like.vector_bits, like.core, slack, target or Bytes(0))


class _Trial(NamedTuple):
    split: SplitPeak | None
    plan: PlanSummary
    size: int
    estimate: int
    """What `split-peak` expected."""
    unraised: list[Unraised]
    remarks: list[Diagnostic]


def _heap_peak(program: Program) -> int:
    peaks = [0]
    for entry in filter(program.is_entry, program.functions):
        dimensions = Dimensions.of(entry, {}, {})
        if any(dimension.basis == "assumed" for dimension in dimensions.free):
            raise BufplanError(_NEEDS_BOUNDS, entry.handle.location)
        peaks.append(Cost.of(entry, dimensions.given).peak)
    return max(peaks)


@register_pass("fit-memory")
@dataclass(frozen=True)
class FitMemory(Pass, ForMachine):
    """Run the fastest `split-peak` after which the arenas fit a limit, or fail with the least size found."""

    limit: Bytes = option(0, "the most that the arenas may take together")
    then: Steps = option("bufferize{frees=false},plan-memory", "the passes that will follow, up to the plan")
    split: bool = option(True, "if false, only check the limit")
    share_arena: bool = option(False, "the limit is for each public function, since they take turns in one arena")
    on_heap: bool = option(False, "there is no arena: the limit is for the peak of the heap, in any entry")
    explain: bool = option(False, "as for `split-peak`")

    def run(self, program: Program) -> None:
        if split := self._choose(program):
            run_pipeline(program.root, replace(split, explain=self.explain))
            program.changed()

    def _choose(self, program: Program) -> SplitPeak | None:
        """Whether it fails rests on trials that do not depend on the limit. So a looser limit never fails instead."""
        trials = [self._try(program, None)]
        for aim in (None, LEAST):
            if self.split and trials[-1].size > self.limit:
                trials.append(self._try(program, split_peak(self, aim)))
        fitting = [found for found in trials if found.size <= self.limit]
        if not fitting:
            least = min(trials, key=lambda found: found.size)
            for remark in least.remarks:
                report(remark)
            raise self._failure(program, least)
        target = self.limit
        for _ in range(_AIMS if fitting[0].split else 0):
            if target <= max(trials[-1].estimate, 1):
                break
            if (found := self._try(program, split_peak(self, target))).size <= self.limit:
                return found.split
            target = Bytes(min(target, found.estimate) - (found.size - self.limit))
        return fitting[0].split

    def _try(self, program: Program, split: SplitPeak | None) -> _Trial:
        with trial(program.root, [split or (), self.then]) as (copy, statistics, remarks):
            plan, estimate, unraised = PlanSummary.of(copy), statistics["estimated peak"], unraised_in(copy)
            if self.on_heap:
                return _Trial(split, plan, _heap_peak(copy), estimate, unraised, remarks)
            entries = [function.name for function in copy.functions if self.share_arena and copy.is_entry(function)]
        if plan.arena_bytes is None:
            raise BufplanError(_NEEDS_BOUNDS, program.root.location)
        own = [sum(a.size or 0 for a in plan.arenas if (a.function, a.kind) == (name, "arena")) for name in entries]
        size = plan.arena_bytes - sum(own) + max(own, default=0)
        return _Trial(split, plan, size, estimate, unraised, remarks)

    def _failure(self, program: Program, least: _Trial) -> BufplanError:
        arenas = (arena for arena in least.plan.arenas if arena.kind == "arena")
        lines, place = [f"cannot fit {self.limit} bytes: the least found is {least.size} bytes"], program.root.location
        if arena := max(arenas, key=lambda arena: arena.size or 0, default=None):
            place = program[arena.function].handle.location
            for buffer in (arena.buffers[i] for i in arena.at_peak[:_LISTED]):
                lines.append(f"{buffer.computed_at}: note: {buffer.type} holds {buffer.size} bytes at the peak")
        lines += (f"{nest.place}: note: {nest}" for nest in least.unraised[:_LISTED])
        return BufplanError("\n".join(lines), place)
