"""Finds the least splitting and recomputing that brings a program within a memory limit."""

from dataclasses import dataclass

from ..analysis.plan.summary import PlanSummary
from ..analysis.program import Program
from ..dialect.errors import BufplanError
from ..dialect.units import Bytes
from ..passes._base import Pass, option, register_pass
from .manager import run_pipeline
from .trials import trial

_SLACKS = (0.04, 0.15, 0.6, 3.0)  # From hardly slower to any price, each about four times the last.
_AIMS = 3  # Corrections of the target for each slack. Each is a whole trial run.
_LISTED = 8


@register_pass("fit-memory")
@dataclass(frozen=True)
class FitMemory(Pass):
    """Run the mildest `split-peak` after which the arenas fit a limit, or fail with the least size found."""

    limit: Bytes = option(0, "the most that the arenas may take together")
    then: str = option("bufferize{frees=false},plan-memory", "the passes that will follow, up to the plan")
    split: bool = option(True, "if false, only check the limit")

    def run(self, program: Program) -> None:
        tried: dict[str, PlanSummary] = {}

        def measure(slack: float, target: int) -> tuple[str, int, int]:
            """The passes, the arena that they lead to, and the peak that `split-peak` expected."""
            passes = f"split-peak{{slack={slack} target={max(target, 1)}}}"
            with trial(program.root, f"{passes},{self.then}") as (copy, statistics):
                size = tried.setdefault(passes, PlanSummary.of(copy)).arena_bytes
            if size is None:
                message = "a memory limit needs bounds on the dynamic sizes; see 'bufplan.max_shape'"
                raise BufplanError(message, program.root.location)
            return passes, size, statistics["estimated peak"]

        passes, size, estimate = measure(_SLACKS[0], 1 << 62)
        for slack in _SLACKS if self.split and estimate else ():
            for aim in range(_AIMS + 1):
                if size <= self.limit:
                    break
                # The estimate misses what later passes gain or lose, so aim by its last error; in the end, go all out.
                target = estimate - (size - self.limit) * (1 + aim) if aim < _AIMS else 0
                passes, size, estimate = measure(slack, target)
                if estimate > target:
                    break
        if size > self.limit:
            raise self._failure(program, min(tried.values(), key=lambda plan: plan.arena_bytes or 0))
        run_pipeline(program.root, passes)
        program.changed()

    def _failure(self, program: Program, plan: PlanSummary) -> BufplanError:
        arena = max((arena for arena in plan.arenas if arena.kind == "arena"), key=lambda arena: arena.size or 0)
        lines = [f"cannot fit {self.limit} bytes: the least found is {plan.arena_bytes} bytes"]
        for buffer in (arena.buffers[i] for i in arena.at_peak[:_LISTED]):
            lines.append(f"{buffer.location}: note: {buffer.type} holds {buffer.size} bytes at the peak")
        return BufplanError("\n".join(lines), program[arena.function].handle.location)
