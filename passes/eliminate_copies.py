from dataclasses import dataclass

from ..analysis.program import Function
from ._base import register_pass
from ._coalescing import coalesce
from ._frees import BufferRewrite
from .assign_layouts import transposes


@register_pass("eliminate-copies")
@dataclass(frozen=True)
class EliminateCopies(BufferRewrite):
    """Let producers write straight into the padded buffer, concatenation or result that they are copied to."""

    def rewrite(self, function: Function) -> None:
        removed = coalesce(function, lambda op, _, read, written: op.is_copy and not transposes(read, written))
        function.program.statistics["copies removed"] += removed
