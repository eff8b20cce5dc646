"""Upstream lowers an alloca where it stands, so one in a loop takes more stack on each trip.

    scf.for ... { %a = memref.alloca() ... }

becomes

    %a = memref.alloca()
    scf.for ... { ... }
"""

from ...analysis.flow.program import Function
from ...dialect.bindings import body_of, collect, listed, ops_in
from ...dialect.builder import replace_op
from ...dialect.handles import Operation
from .._base import Pass, register_pass
from ..rewrite.frees.allocas import hoist_allocas, spill_allocas


def _dissolve(scope: Operation) -> None:
    """It holds no alloca any more, and upstream cannot lower a loop inside one."""
    *ops, end = ops_in(body_of(scope))
    for op in ops:
        op.move_before(scope)
    replace_op(scope, listed(end.operands))


@register_pass("legalize-stack")
class LegalizeStack(Pass):
    """Give each alloca one place in its function's frame, or put it on the heap. Parallel loops must run in turn."""

    def run_on_function(self, function: Function) -> None:
        if not function.holds("memref.alloca", "memref.alloca_scope"):
            return
        spill_allocas(function)
        hoist_allocas(function)
        for scope in collect(function.handle, "memref.alloca_scope"):
            _dissolve(scope)
        function.changed()
