from ...analysis.program import Function
from .._base import register_pass
from ..rewrite.coalescing import coalesce
from ..rewrite.forwarding import MovingPass


@register_pass("assign-layouts")
class AssignLayouts(MovingPass):
    """Give temporaries the dimension order that turns their transposes into views.

    A transpose stays where a user needs the layout that it makes: a call, a result, or a reshape across it.
    """

    def rewrite(self, function: Function) -> None:
        function.program.statistics["transposes removed"] += coalesce(function, copies=True, transposing=True)
