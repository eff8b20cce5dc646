"""Leaves the reasons of a schedule in the locations of its ops, and its front on its function, for the report."""

from typing import cast

from ...analysis.origins import Origin
from ...analysis.program import Function
from ...analysis.snapshot import Op
from ...dialect.bindings import ir_of
from ...dialect.locations import add_note
from ...dialect.plan import FRONT
from ...planning.schedule.choices import Placed
from ...planning.schedule.problem import Problem
from ...planning.schedule.reasons import Reason, Reasons
from ...planning.schedule.search import Point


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


def note_front(function: Function, front: list[Point]) -> None:
    numbers = [float(number) for point in front for number in (point.bytes, point.slowdown)]
    function.handle.attributes[FRONT] = ir_of(function.handle).DenseF64ArrayAttr.get(numbers)
