from dataclasses import dataclass

from ...analysis.check.checker import check_plan
from ...analysis.flow.program import Program
from ...base.errors import remark
from ...dialect.plan import Ordering
from .._base import Pass, option, register_pass

_MOST_REMARKS = 5


@register_pass("verify-plan")
@dataclass(frozen=True)
class VerifyPlan(Pass):
    """Reject a plan that reads clobbered bytes, or has a slot that is misaligned or outside its arena."""

    remarks: bool = option(True, "print a remark for the slots that could not be checked")
    ordering: Ordering = option("sequential", "with dependency, check each plan as if it had been made for that")

    def run(self, program: Program) -> None:
        doubts = [*check_plan(program, self.ordering)]
        if doubts:
            program.statistics["slots unchecked"] += len(doubts)
        for op, reason in doubts[:_MOST_REMARKS] if self.remarks else []:
            remark(f"this slot is unchecked: {reason}", op.location)
        if self.remarks and (more := doubts[_MOST_REMARKS:]):
            remark(
                f"{len(more)} more claims on slots are unchecked; static shapes would settle them", more[0][0].location
            )
