"""Leaves the reasons of a schedule in the locations of its ops, and its front on its function, for the report."""

from typing import cast

from ....analysis.explain.origins import Origin
from ....analysis.flow.ops import Op
from ....analysis.flow.program import Function
from ....dialect.bindings import ir_of
from ....dialect.locations import add_note
from ....dialect.plan import FRONT
from ....planning.bands.problem import Problem
from ....planning.bands.reasons import Reason, Reasons
from ....planning.bands.schedule import Placed
from ....planning.bands.search import FrontPoint


def _words(reason: Reason) -> str:
    return reason.cause.value.format(Origin.of(cast(Op, reason.node.source).handle))


def note_reasons(problem: Problem, schedule: list[Placed]) -> None:
    """Before the schedule is written."""
    reasons = Reasons(problem, schedule)
    for node, reason in reasons.of_nodes():
        add_note(cast(Op, node.source).handle, "whole", _words(reason))
    for placed in schedule:
        if band := placed.band:
            sink = cast(Op, placed.node.source).handle
            add_note(sink, "band", str(len(band.stages)))
            for key, stop in (("before", reasons.before(band)), ("after", reasons.of(band.sink.tensor))):
                add_note(sink, key, _words(stop) if stop else "")


def note_front(function: Function, front: list[FrontPoint]) -> None:
    numbers = [float(number) for point in front for number in (point.bytes, point.slowdown)]
    function.handle.attributes[FRONT] = ir_of(function.handle).DenseF64ArrayAttr.get(numbers)
