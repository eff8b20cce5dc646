from ...analysis.program import Function
from .._base import register_pass
from ..rewrite.coalescing import coalesce
from ..rewrite.frees import BufferRewrite


@register_pass("eliminate-copies")
class EliminateCopies(BufferRewrite):
    """Let producers write straight into the padded buffer, concatenation or result that they are copied to."""

    def rewrite(self, function: Function) -> None:
        function.program.statistics["copies removed"] += coalesce(function, copies=True, transposing=False)
