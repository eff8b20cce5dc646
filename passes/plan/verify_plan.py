from dataclasses import dataclass

from ...analysis.check.checker import check_plan
from ...analysis.flow.program import Program
from ...base.errors import remark
from ...dialect.plan import Ordering
from .._base import Pass, option, register_pass


@register_pass("verify-plan")
@dataclass(frozen=True)
class VerifyPlan(Pass):
    """Reject a plan that reads clobbered bytes, or has a slot that is misaligned or outside its arena."""

    remarks: bool = option(True, "print a remark for each slot that could not be checked")
    ordering: Ordering = option("sequential", "with dependency, check each plan as if it had been made for that")

    def run(self, program: Program) -> None:
        for op, reason in check_plan(program, self.ordering):
            program.statistics["slots unchecked"] += 1
            if self.remarks:
                remark(f"this slot is unchecked: {reason}", op.location)
