"""The program of `bufplan-run`. It is read and planned only if the cache lacks its code, or its figures."""

import argparse
from dataclasses import asdict
from functools import cache, cached_property, partial

from ..analysis.explain.cost import Cost
from ..analysis.explain.frames import Leaf
from ..analysis.flow.program import Program
from ..base.errors import collecting
from ..base.progress import Progress, on_the_terminal
from ..base.sources import InputFile
from ..dialect.handles import Module, Operation
from ..importers.formats import read_module
from ..pipelines.manager import Defaults
from ..pipelines.trials import unplanned_costs
from ..runtime.cache.entries import Made, cached
from ..runtime.entries import default_entry, prepare_entries
from ..runtime.host.container import Container
from ..runtime.host.function import JitFunction
from ..runtime.jit.compiler import lower_planned, plan_entries
from ..runtime.jit.models import functions_of
from ..runtime.jit.stages import GENERATING
from ..runtime.llvm.facts import TargetFacts
from ..runtime.llvm.images import Images
from ..runtime.llvm.threads import Threads
from ._options import arguments_of, job_of
from ._outputs import wanted_by

_GUARD = 64  # Bytes: a whole vector that is stored past the end stays inside.
_ABOUT_THE_CALL = "source input random_inputs output expect tolerance repeat shared_libs entry_point_result O".split()


@cache
def _target() -> TargetFacts:
    from ..runtime.jit.generator import host_facts

    return host_facts()


class Runnable:
    def __init__(self, file: InputFile, options: argparse.Namespace) -> None:
        self._file, self._options, self._team = file, options, Threads(options.threads)
        self._show: Progress = lambda stage: None
        self._beside: list[InputFile] = []
        self._plans: dict[bool, Operation] = {}

    @cached_property
    def _source(self) -> tuple[Module, str]:
        """With the name of its entry."""
        module = read_module(self._file, job := job_of(self._options, self._file, self._show))
        entry, self._beside = self._options.entry or default_entry(module.operation), job.beside
        prepare_entries(module.operation, [entry], arguments_of(self._options))
        return module, entry

    @cached_property
    def _defaults(self) -> Defaults:
        options = self._options
        defaults = Defaults(memory_limit=options.memory_limit, split=not options.no_split, effort=options.effort)
        defaults |= Defaults(vector_bits=_target().vector_bits, core=_target().core)
        return defaults | Defaults(sanitize=True, guard=_GUARD) if options.sanitize else defaults

    def _plan(self, is_planned: bool) -> Operation:
        if is_planned not in self._plans:
            options, root = self._options, self._source[0].operation.clone(False).operation
            pipeline = "bufplan-plan" if options.pipeline is None else options.pipeline
            self._show("optimizing")
            plan_entries(
                root, pipeline * is_planned, self._defaults, self._team.count, options.page_weights and is_planned
            )
            self._plans[is_planned] = root
        return self._plans[is_planned]

    def _compile(self, is_planned: bool) -> Made:
        from ..runtime.jit.generator import generate

        root, entry = self._plan(is_planned).clone(False).operation, self._source[1]
        self._show("emitting kernels")
        settings = _target(), self._options.strict_fp, self._team, Images("bufplan"), self._defaults
        program = lower_planned(root, [entry], *settings)._replace(beside=self._beside)
        self._show(GENERATING)
        code = generate(program.text, program.exported)
        return program.with_code(lambda: code)

    def function(self, is_planned: bool = True) -> JitFunction:
        wanted = wanted_by("run", self._file, self._options, _ABOUT_THE_CALL, is_planned)
        with on_the_terminal() as self._show:
            return functions_of(wanted, partial(self._compile, is_planned), self._file.name).popitem()[1]

    def _work_out_costs(self, given: dict[Leaf, int]) -> Made:
        with collecting():  # The compile has said it.
            (source, entry), plan = self._source, self._plan(True)
        before = unplanned_costs(source.operation, {entry: given})[entry]
        with plan.context, plan.location:
            after = Cost.of(Program(plan)[entry], given)
        return Made(lambda: {"before": asdict(before), "after": asdict(after)}, beside=self._beside)

    def costs(self, given: dict[Leaf, int]) -> tuple[Cost, Cost]:
        """Those of a call, without the plan and with it."""
        wanted = wanted_by("costs", self._file, self._options, _ABOUT_THE_CALL, given, self._file.name)
        with on_the_terminal() as self._show:
            found = cached(wanted, partial(self._work_out_costs, given))
        if isinstance(found, Container):
            found.file.close()
        facts = found.facts if isinstance(found, Container) else found.facts()
        return Cost(**facts["before"]), Cost(**facts["after"])
