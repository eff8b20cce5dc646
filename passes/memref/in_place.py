from ...analysis.flow.program import Function
from .._base import register_pass
from ..rewrite.coalesce.coalescing import coalesce
from ..rewrite.coalesce.forwarding import CoalescingPass


@register_pass("in-place")
class InPlace(CoalescingPass):
    """Let an elementwise op overwrite an input that dies in it."""

    def rewrite(self, function: Function) -> None:
        function.program.statistics["ops in place"] += coalesce(function, copies=False, transposing=False)
