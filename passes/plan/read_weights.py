from dataclasses import dataclass

from ...analysis.flow.program import Program
from ...dialect.plan import pages_weights
from .._base import ForMachine, Pass, option, register_pass
from ..rewrite.weights.on_memrefs import read_weights
from ..rewrite.weights.on_tensors import copy_weights


@register_pass("read-weights")
@dataclass(frozen=True)
class ReadWeights(Pass, ForMachine):
    """After `page-weights`, give each use of a weight a buffer of its own, and a read. `plan-memory` must follow."""

    memrefs: bool = option(True, "if false, work on tensors: make the reads copies, which `split-peak` can cut")

    def run(self, program: Program) -> None:
        if not pages_weights(program.root):
            return
        if self.memrefs:
            program.statistics["weights paged"] += read_weights(program)
        elif program.uses_tensors:
            program.statistics["ops with copies"] += sum(copy_weights(f, self.machine) for f in program.functions)
