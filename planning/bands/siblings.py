"""The other users of a band's input. If they run in the band too, so can its producer, and nothing runs twice.

%d = loss(%x)           scf.for %rows {
%dx = %d @ %w'            %d = loss(%x[%rows])
%dw = %x' @ %d            %dx[%rows] = %d @ %w'
                          %dw += %x[%rows]' @ %d }
"""

from typing import NamedTuple

from ...base.bitsets import bits
from ...base.polynomial import Size
from ..graph.nodes import Tensor
from ..graph.windows import Cut
from .band import Band, Stage
from .limits import MOST_SIBLINGS
from .problem import Problem


class _Pace(NamedTuple):
    """How a band goes through a tensor: along which axis, and over how many elements of a period in all."""

    axis: int
    length: Size


def _keeps_pace(cut: Cut, paces: dict[Tensor, _Pace]) -> bool:
    needs = (need for need in cut.needs if need.tensor in paces)
    return cut.wholes.isdisjoint(paces) and all((n.axis, cut.rows * n.step) == paces[n.tensor] for n in needs)


def siblings_for(problem: Problem, band: Band, stage: Stage) -> dict[int, Cut] | None:
    """All that is ahead of a band and rests on a stage that would be repeated, if it can come in."""
    graph, ahead = problem.graph, band.ahead | 1 << band.sink.number
    paces = {stage.tensor: _Pace(stage.cut.axis or 0, stage.span * stage.cut.row)}
    found, pending = dict[int, Cut](), graph.users[stage.tensor] & band.ahead
    while pending:
        number = min(bits(pending))
        if len(found) == MOST_SIBLINGS or not problem.may_be_late(number, ahead) or band.feeds(number):
            return None
        output = graph.nodes[number].output
        users = graph.users[output] & band.ahead
        cuts = (cut for cut in problem.cuts[number].values() if cut.axis is not None or not users)
        cut = next((cut for cut in cuts if cut.rows == band.sink.span and _keeps_pace(cut, paces)), None)
        if cut is None or output in band.inputs:
            return None
        found[number], pending = cut, pending ^ 1 << number | users
        paces[output] = _Pace(cut.axis or 0, cut.rows * cut.row)
    return found
