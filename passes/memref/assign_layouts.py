from ...analysis.flow.program import Function
from .._base import register_pass
from ..rewrite.coalesce.coalescing import coalesce
from ..rewrite.coalesce.forwarding import CoalescingPass


@register_pass("assign-layouts")
class AssignLayouts(CoalescingPass):
    """Give temporaries the dimension order that turns their transposes into views.

    A transpose stays where a user needs the layout that it makes: a call, a result, or a reshape across it.
    """

    def rewrite(self, function: Function) -> None:
        function.program.statistics["transposes removed"] += coalesce(function, copies=True, transposing=True)
