from ...analysis.program import Function
from .._base import register_pass
from ..rewrite.coalescing import coalesce
from ..rewrite.forwarding import MovingPass


@register_pass("in-place")
class InPlace(MovingPass):
    """Let an elementwise op overwrite an input that dies in it."""

    def rewrite(self, function: Function) -> None:
        function.program.statistics["ops in place"] += coalesce(function, copies=False, transposing=False)
