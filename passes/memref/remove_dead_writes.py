from ...analysis.aliases.needed import needed_points
from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.program import Function
from .._base import register_pass
from ..rewrite.erasing import erase_all_but
from ..rewrite.frees.heap import BufferRewrite


@register_pass("remove-dead-writes")
class RemoveDeadWrites(BufferRewrite):
    """Remove buffers that nothing reads, with all that only serves to write them."""

    def rewrite(self, function: Function) -> None:
        erased = erase_all_but(function, needed_points(points_to_of(function), ()))
        function.program.statistics["ops erased"] += erased
