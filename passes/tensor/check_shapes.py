"""An assertion for each access that is not proven safe.

    %x = tensor.extract %t[%i]

becomes

    cf.assert (%i < %size), "'tensor.extract' reaches outside ..."
    %x = tensor.extract %t[%i]
"""

from dataclasses import dataclass
from typing import Literal

from ...analysis.bounds.checks import Check, Checks
from ...analysis.flow.ops import Block
from ...analysis.flow.program import Function, Program
from ...dialect.builder import Builder
from ...dialect.plan import CHECK
from .._base import Pass, option, register_pass
from ..rewrite.linalg.decompose import decompose, open_divisions
from ..rewrite.shapes.lane_checks import check_lanes, stop_masked_transfers_at_the_end
from ..rewrite.shapes.size_emitter import SizeEmitter

PointerWidth = Literal[16, 32, 64]


def _emit(check: Check, emit: SizeEmitter, opened: int = 0) -> None:
    """In a loop for each of its counters, of which some have been opened."""
    if opened == len(check.counters):
        attributes = {"msg": f"'{check.op.name}' {check.problem}", CHECK: emit.builder.ir.UnitAttr.get()}
        emit.builder.op("cf.assert", [emit(check.condition)], attributes=attributes)
        return
    counter = check.counters[opened]
    lower, upper, step = map(emit, (counter.lower, counter.upper, counter.step))
    emit.builder.loop(lower, upper, step, lambda b, i, _: _emit(check, emit.within(b, {counter.value: i}), opened + 1))


@register_pass("check-shapes")
@dataclass(frozen=True)
class CheckShapes(Pass):
    """Assert what cannot be proven of sizes, indices and divisors. The JIT and `bufplan-compile` run this first."""

    pointer_width: PointerWidth = option(64, "bits in a pointer and an index on the target")

    def run(self, program: Program) -> None:
        decompose(program)
        open_divisions(program)
        stop_masked_transfers_at_the_end(program)
        super().run(program)

    def run_on_function(self, function: Function) -> None:
        checks = Checks(function, self.pointer_width)
        found = sorted(checks, key=lambda check: check.before.point)
        emitters: dict[Block, SizeEmitter] = {}  # So a later check uses the sizes that an earlier one has computed.
        for check in found:
            builder = Builder.before(check.before.handle, check.op.location)
            if (block := check.before.block) not in emitters:
                emitters[block] = SizeEmitter.inside(checks.snapshot, builder)
            emitters[block].builder = builder
            _emit(check, emitters[block])
        if count := len(found) + check_lanes(checks):
            function.program.statistics["checks"] += count
            function.changed()
