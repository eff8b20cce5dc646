from ...analysis.aliases.forwarding import forwarded_values
from ...analysis.flow.program import Function, Program
from .._base import register_pass
from ..rewrite.coalesce.coalescing import coalesce
from ..rewrite.coalesce.forwarding import CoalescingPass
from ..rewrite.coalesce.write_backs import write_backs


@register_pass("eliminate-copies")
class EliminateCopies(CoalescingPass):
    """Let producers write straight into the pad, concatenation, result or state that they are copied to."""

    def run(self, program: Program) -> None:
        super().run(program)
        if any(forwarded_values(function) for function in program.functions if function.allocs):
            super().run(program)  # A loop now keeps its state in one buffer, so a copy of its result can go too.

    def rewrite(self, function: Function) -> None:
        with write_backs(function):
            function.program.statistics["copies removed"] += coalesce(function, copies=True, transposing=False)
