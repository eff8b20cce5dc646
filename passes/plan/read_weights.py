from dataclasses import dataclass

from ...analysis.flow.program import Program
from ...dialect.plan import STREAMED, marked_positions, pages_weights
from .._base import ForMachine, Pass, option, register_pass
from ..rewrite.weights.on_memrefs import read_weights
from ..rewrite.weights.on_tensors import copy_weights
from ..rewrite.weights.streams import copy_streams, read_streams


@register_pass("read-weights")
@dataclass(frozen=True)
class ReadWeights(Pass, ForMachine):
    """Read streamed arguments into buffers, and after `page-weights` the weights. `plan-memory` must follow."""

    memrefs: bool = option(True, "if false, work on tensors: make the reads copies, which `split-peak` can cut")

    def run(self, program: Program) -> None:
        for function in (function for function in program.functions if marked_positions(function.handle, STREAMED)):
            (read_streams if self.memrefs else copy_streams)(function)
        if not pages_weights(program.root):
            return
        if self.memrefs:
            program.statistics["weights paged"] += read_weights(program)
        elif program.uses_tensors:
            program.statistics["ops with copies"] += sum(copy_weights(f, self.machine) for f in program.functions)
