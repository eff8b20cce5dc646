from ...analysis.flow.program import Function
from .._base import Pass, register_pass
from ..rewrite.frees.heap import normalize_frees, tighten_heap
from ..rewrite.shapes.folds import keep_symbols_valid


@register_pass("place-frees")
class PlaceFrees(Pass):
    """Make each temporary just before its first use, and free it just after its last, on every path."""

    def run_on_function(self, function: Function) -> None:
        keep_symbols_valid(function)
        normalize_frees(function, on_heap_too=True)
        tighten_heap(function)
