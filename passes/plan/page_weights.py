from ...analysis.flow.program import Program
from ...dialect.bindings import ir_of
from ...dialect.plan import PAGE_WEIGHTS
from .._base import Pass, register_pass


@register_pass("page-weights")
class PageWeights(Pass):
    """Have later passes read each weight into the arena where it is used, so that none stays in memory."""

    def run(self, program: Program) -> None:
        program.root.attributes[PAGE_WEIGHTS] = ir_of(program.root).UnitAttr.get()
