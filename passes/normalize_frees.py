from dataclasses import dataclass

from ..analysis.needed import needed_points
from ..analysis.plannable import frees_of, obstacles
from ..analysis.points_to import POINTER, PointsTo
from ..analysis.program import Function
from ..analysis.sizes import SizeExpressions
from ._base import Pass, register_pass
from ._frees import mark
from .remove_dead_writes import erase_all_but


def normalize_frees(function: Function) -> None:
    snapshot, points_to = function.snapshot, function.points_to
    if not points_to.frees:
        return
    sizes = SizeExpressions(function)
    addresses = {op.point for op in snapshot.named(POINTER)}
    # Ownership tests store addresses, which looks like a capture. So assume that the tests all go, and
    # take back those that some buffer's free still needs.
    ignored, needed = addresses, None
    while True:
        if addresses:
            points_to = PointsTo(snapshot, function.program.summary, ignored)
        plannable = function.allocs.keys() - obstacles(function, points_to, sizes).keys()
        needed = needed_points(points_to, plannable) if addresses else None
        if needed is None or ignored.isdisjoint(needed):
            break
        ignored = ignored - needed
    frees = frees_of(points_to, sorted(plannable))
    if not frees:
        return
    for buffer in plannable & points_to.frees.keys():
        mark(function.allocs[buffer].handle)
    function.program.statistics["frees removed"] += len(frees)
    if needed is not None:
        erase_all_but(function, needed)
    else:
        for free in frees:
            free.handle.erase()
        function.changed()


@register_pass("normalize-frees")
@dataclass(frozen=True)
class NormalizeFrees(Pass):
    """Remove the frees and ownership tests of the buffers that can be planned. `plan-memory` must follow."""

    def run_on_function(self, function: Function) -> None:
        normalize_frees(function)
