from ...analysis.flow.program import Function
from .._base import Pass, register_pass
from ..rewrite.frees.heap import normalize_frees


@register_pass("normalize-frees")
class NormalizeFrees(Pass):
    """Remove the frees and ownership tests of the buffers that can be planned. `plan-memory` must follow."""

    def run_on_function(self, function: Function) -> None:
        normalize_frees(function)
