from ...analysis.needed import needed_points
from ...analysis.program import Function
from .._base import register_pass
from ..rewrite.erasing import erase_all_but
from ..rewrite.frees import BufferRewrite


@register_pass("remove-dead-writes")
class RemoveDeadWrites(BufferRewrite):
    """Remove buffers that nothing reads, with all that only serves to write them."""

    def rewrite(self, function: Function) -> None:
        erased = erase_all_but(function, needed_points(function.points_to, ()))
        function.program.statistics["ops erased"] += erased
