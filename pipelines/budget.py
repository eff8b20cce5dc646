"""Finds the fastest schedule that brings a program within a memory limit."""

from dataclasses import dataclass
from typing import NamedTuple

from ..analysis.plan.summary import PlanSummary
from ..analysis.program import Program
from ..dialect.errors import BufplanError
from ..dialect.units import Bytes
from ..passes._base import Pass, option, register_pass
from ..planning.schedule.limits import MOST_SLOWDOWN
from ..planning.schedule.machine import Core
from .manager import run_pipeline
from .trials import trial

_AIMS = 3  # Corrections of the target, where the estimate was wrong. Each is a whole trial run.
_LISTED = 8
SLACK = 0.25
"""Of `split-peak` in our pipelines. The model prices recomputation higher than it turns out."""


class _Trial(NamedTuple):
    passes: str
    plan: PlanSummary
    size: int
    estimate: int
    """What `split-peak` expected."""


@register_pass("fit-memory")
@dataclass(frozen=True)
class FitMemory(Pass):
    """Run the fastest `split-peak` after which the arenas fit a limit, or fail with the least size found."""

    limit: Bytes = option(0, "the most that the arenas may take together")
    then: str = option("bufferize{frees=false},plan-memory", "the passes that will follow, up to the plan")
    split: bool = option(True, "if false, only check the limit")
    share_arena: bool = option(False, "the limit is for each public function, since they take turns in one arena")
    vector_bits: int = option(256, "the width of the target's vector registers")
    core: Core = option("application", "the kind of core: all but the first are microcontrollers")
    explain: bool = option(False, "as for `split-peak`")

    def run(self, program: Program) -> None:
        run_pipeline(program.root, self._choose(program), {"split-peak": f"explain={self.explain}"})
        program.changed()

    def _choose(self, program: Program) -> str:
        """Whether it fails rests on trials that do not depend on the limit. So a looser limit never fails instead."""
        trials = [self._try(program, "")]
        if self.split and trials[0].size > self.limit:
            trials += [self._try(program, passes) for passes in (self._split_peak(f"slack={SLACK}"), self._aimed_at(1))]
        fitting = [found for found in trials if found.size <= self.limit]
        if not fitting:
            raise self._failure(program, min(trials, key=lambda found: found.size))
        target = self.limit
        for _ in range(_AIMS if fitting[0].passes else 0):
            if target <= max(trials[-1].estimate, 1):
                break
            if (found := self._try(program, self._aimed_at(target))).size <= self.limit:
                return found.passes
            target = Bytes(min(target, found.estimate) - (found.size - self.limit))
        return fitting[0].passes

    def _split_peak(self, options: str) -> str:
        return f"split-peak{{vector-bits={self.vector_bits} core={self.core} {options}}}"

    def _aimed_at(self, target: int) -> str:
        return self._split_peak(f"slack={MOST_SLOWDOWN} target={target}")

    def _try(self, program: Program, passes: str) -> _Trial:
        with trial(program.root, f"{passes},{self.then}") as (copy, statistics):
            plan = PlanSummary.of(copy)
            entries = [function.name for function in copy.functions if self.share_arena and copy.is_entry(function)]
        if plan.arena_bytes is None:
            message = "a memory limit needs bounds on the dynamic sizes; see 'bufplan.max_shape'"
            raise BufplanError(message, program.root.location)
        own = [sum(a.size or 0 for a in plan.arenas if (a.function, a.kind) == (name, "arena")) for name in entries]
        return _Trial(passes, plan, plan.arena_bytes - sum(own) + max(own, default=0), statistics["estimated peak"])

    def _failure(self, program: Program, least: _Trial) -> BufplanError:
        arena = max((arena for arena in least.plan.arenas if arena.kind == "arena"), key=lambda arena: arena.size or 0)
        lines = [f"cannot fit {self.limit} bytes: the least found is {least.size} bytes"]
        for buffer in (arena.buffers[i] for i in arena.at_peak[:_LISTED]):
            lines.append(f"{buffer.computed_at}: note: {buffer.type} holds {buffer.size} bytes at the peak")
        return BufplanError("\n".join(lines), program[arena.function].handle.location)
