"""Raises a program on memrefs only where that takes no more memory, and later gives a flow its loops back."""

from collections import Counter
from dataclasses import dataclass

from ..analysis.explain.cost import Cost
from ..analysis.explain.dimensions import Dimensions
from ..analysis.flow.program import Function, Program
from ..analysis.nests.subscripts import ANY_LOOP, LOADS, STORES
from ..base.errors import BufplanError, remark
from ..dialect.bindings import collect, ir_of, names_under
from ..dialect.plan import FROM_LOOPS, IN_ORDER, SLOT
from ..passes._base import Pass, option, register_pass
from ..passes.loops.raise_buffers import RaiseBuffers
from ..passes.loops.raise_loops import RaiseLoops
from ..passes.loops.resolve_views import ResolveViews
from ..passes.loops.version_functions import VersionFunctions
from ..passes.lower.emit_loops import EmitLoops
from ..passes.lower.legalize_views import LegalizeViews
from ..passes.tensor.inline_calls import InlineCalls
from .manager import Steps, run_pipeline
from .trials import trial

_CLEAR_GAIN = 0.9  # Of the bytes. Below this even without bands, no trial with them is needed.


def _may_be_raised(function: Function) -> bool:
    if function.holds(SLOT):
        return False
    if function.holds(*ANY_LOOP) and function.holds(*LOADS, *STORES):
        return True
    return function.holds("memref.alloc") and any(not op.results for op in function.structured)


def _statements(function: Function) -> int:
    return len(function.structured) + sum(len(function.snapshot.named(name)) for name in STORES)


@register_pass("raise")
@dataclass(frozen=True)
class Raise(Pass):
    """Run `raise-loops` and `raise-buffers`, unless the program would then need more memory."""

    then: Steps = option("split-peak,bufferize{frees=false},plan-memory", "the passes that will follow, up to the plan")
    at_least: Steps = option("", "quicker passes, after which a program needs no less than after those")
    versions: bool = option(True, "first run `version-functions`, whose fallbacks use the heap")
    parallel: bool = option(False, "as for `raise-loops`")
    most_ops: int = option(10_000, "leave a program with more stores and linalg ops alone, and say so")

    def run(self, program: Program) -> None:
        if not (functions := [*filter(_may_be_raised, program.functions)]):
            return
        if (count := sum(map(_statements, functions))) > self.most_ops:  # Each trial takes as long as the plan.
            limit = f"raise{{most-ops={self.most_ops}}}"
            message = f"nothing is raised: {count:,} stores and linalg ops are more than {limit}"
            return remark(message, functions[-1].handle.location)
        had_linalg = any(name.startswith("linalg.") for name in names_under(program.root))
        plain = ResolveViews(), RaiseLoops(parallel=self.parallel), RaiseBuffers()
        try:
            before, _ = self._needs(program, self.then)
        except BufplanError:  # The passes that follow will say so.
            return
        bold = [InlineCalls(loops=True), *[VersionFunctions()] * self.versions]
        with trial(program.root, bold) as (_, changes, _):
            choices = [(bold, plain), plain] if any(changes.values()) else [plain]
        if (steps := next((steps for steps in choices if self._pays(program, steps, before)), None)) is None:
            run_pipeline(program.root, RaiseLoops("that would take more memory", self.parallel))
            return
        run_pipeline(program.root, steps)
        if not had_linalg:
            program.root.attributes[FROM_LOOPS] = ir_of(program.root).UnitAttr.get()
        program.changed()

    def _pays(self, program: Program, steps: Steps, before: int) -> bool:
        """At an equal size only loops gain, by becoming kernels. Inlining, copying and recursion all cost unseen."""
        if self.at_least:
            needed, counts = self._needs(program, [steps, self.at_least])
            if not counts["nests raised"] and not counts["buffers raised"]:
                return False
            if needed < _CLEAR_GAIN * before:
                return True
        needed, counts = self._needs(program, [steps, self.then])
        has_costs = counts["calls inlined"] or counts["functions versioned"]
        is_plain = not has_costs and not any(map(program.is_recursive, program.functions))
        return needed < before or (needed == before and is_plain and counts["nests raised"] > 0)

    @staticmethod
    def _needs(program: Program, steps: Steps) -> tuple[int, Counter[str]]:
        """The bytes of a call of each entry, at usual sizes; and the statistics."""
        entries = (function for function in program.functions if program.is_entry(function))
        given = {function.name: Dimensions.of(function, {}, {}).given for function in entries}
        with trial(program.root, steps) as (copy, statistics, _):
            left = {function.name for function in copy.functions}
            costs = [Cost.of(copy[name], sizes) for name, sizes in given.items() if name in left]
        return sum(cost.peak + cost.stack + cost.results for cost in costs), statistics


@register_pass("restore-loops")
@dataclass(frozen=True)
class RestoreLoops(Pass):
    """If `raise` has brought the first linalg ops into a program, write them as loops: its flow may lower no other."""

    keep_linalg: bool = option(False, "leave them, for `emit-kernels`")

    def run(self, program: Program) -> None:
        if FROM_LOOPS not in program.root.attributes:
            return
        del program.root.attributes[FROM_LOOPS]
        if not self.keep_linalg:
            run_pipeline(program.root, [EmitLoops(), LegalizeViews()])
            for op in (op for op in collect(program.root, bool) if IN_ORDER in op.attributes):
                del op.attributes[IN_ORDER]
            program.changed()
