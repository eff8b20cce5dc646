from ...analysis.flow.program import Program
from ...analysis.tensors.spreads import spread_of
from .._base import Pass, register_pass
from ..rewrite.linalg.phases import PhaseWriter
from ..rewrite.shapes.folds import simplify


@register_pass("split-phases")
class SplitPhases(Pass):
    """Run a transposed convolution on tensors without its inserted zeros, as ordinary ones that bands can cut."""

    def run(self, program: Program) -> None:
        count = 0
        for function in (function for function in program.functions if function.holds("tensor.insert_slice")):
            spreads = filter(None, (spread_of(function, op) for op in function.structured if op.results))
            writers = [PhaseWriter(function, spread) for spread in spreads]
            for old, new in [(writer.last.handle.result, writer.write()) for writer in writers]:
                old.replace_all_uses_with(new)
            count += len(writers)
        if count:
            program.statistics["convolutions"] += count
            program.changed()
            simplify(program)
