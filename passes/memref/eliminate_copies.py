from ...analysis.flow.program import Function
from .._base import register_pass
from ..rewrite.coalesce.coalescing import coalesce
from ..rewrite.coalesce.forwarding import CoalescingPass
from ..rewrite.coalesce.write_backs import write_backs


@register_pass("eliminate-copies")
class EliminateCopies(CoalescingPass):
    """Let producers write straight into the pad, concatenation, result or state that they are copied to."""

    def rewrite(self, function: Function) -> None:
        with write_backs(function):
            function.program.statistics["copies removed"] += coalesce(function, copies=True, transposing=False)
