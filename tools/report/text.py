"""The report for a terminal. The page shows the same sentences."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from ...analysis.explain.dimensions import Dimension
from ...analysis.explain.loops import LoopSummary
from ...analysis.explain.summary import ArenaSummary, LeftOut
from ...base.units import describe_allocations
from .._costs import cost_lines
from .advice import Advice, Gain, Tradeoff
from .data import Report
from .findings import Call

_LISTED = 20
_POINTS = 8
_BASES = {"given": "", "bound": ", its bound", "assumed": ", assumed; see --at"}
_INSIDE = {"callee": ", inside its caller's arena", "worker": ", for each worker"}
T = TypeVar("T")


def _bytes(size: int | None) -> str:
    return "unknown size" if size is None else f"{size:,} bytes"


def _dimension(dimension: Dimension) -> str:
    what = f"argument {dimension.argument}"
    what = what if dimension.axis is None else f"dimension {dimension.axis} of {what}"
    return f"{dimension.name} = {dimension.value:,} ({what}{_BASES[dimension.basis]})"


def _formula(formula: str | None) -> str:
    return "a formula that is too long to print" if formula is None else f"{formula} bytes"


def shape_lines(call: Call) -> Iterator[str]:
    if call.dimensions:
        yield f"at {'; '.join(map(_dimension, call.dimensions))}"
    if call.is_dynamic:
        yield f"the arena takes {_formula(call.formula)}"


def _gain(gain: Gain) -> str:
    change = f"{abs(gain.saved):,} {'fewer' if gain.saved > 0 else 'more'}" if gain.saved else "no more"
    arena = f"{'a static' if gain.makes_static else 'an'} arena of {_bytes(gain.arena)}"
    return f"{gain.option} gives {arena}; a call then needs {_bytes(gain.total)}, {change}"


def advice_lines(advice: Advice) -> Iterator[str]:
    yield from map(_gain, advice.gains)
    if other := advice.any_shape:
        at = ", ".join(f"{dimension.name} = {dimension.value:,}" for dimension in other.dimensions)
        yield f"a plan for any shape takes {_formula(other.formula)}: {_bytes(other.arena)} at {at}"


def _spread(points: Sequence[Tradeoff]) -> list[Tradeoff]:
    """A few, with both ends."""
    count = min(len(points), _POINTS)
    return [points[i * (len(points) - 1) // max(count - 1, 1)] for i in range(count)]


def _call_lines(report: Report, call: Call) -> Iterator[str]:
    yield from shape_lines(call)
    if before := report.unplanned.get(call.function):
        doubt = f"; an estimate, since {before.doubt}" if before.doubt else ""
        yield f"before: {describe_allocations(before.allocations, before.peak)} at the peak{doubt}"
    yield f"after:  {_bytes(call.cost.peak)} of {'arena and heap at the peak' if call.cost.heap else 'arena'}"
    yield from cost_lines(call.cost)
    advice = report.advice.get(call.function, Advice())
    if lines := [*advice_lines(advice)]:
        yield "\nother options:"
        yield from (f"  {line}" for line in lines)
    if advice.front:
        yield "\nmemory against time, as the scheduler estimates it:"
        for point in _spread(advice.front):
            yield f"  --memory-limit {point.memory_limit:<12} {point.slowdown:+.1%} time"


def _first(items: Sequence[T]) -> tuple[Sequence[T], list[str]]:
    """Those to list, and a line for the rest."""
    return items[:_LISTED], [f"    and {len(items) - _LISTED:,} smaller ones"] * (len(items) > _LISTED)


def _arena_lines(arena: ArenaSummary, loops: list[LoopSummary]) -> Iterator[str]:
    peak, count = arena.at_call, len(arena.buffers)
    yield f"\n@{arena.function}, memory space {arena.space}{_INSIDE.get(arena.kind, '')}"
    yield f"  {count} {'buffer' if count == 1 else 'buffers'} in an arena of {_bytes(peak.size)}"
    if peak.size is None:
        return
    above = f" (the arena is {peak.size / peak.lower_bound - 1:.1%} above)" if peak.size and peak.lower_bound else ""
    yield f"  lower bound: {_bytes(peak.lower_bound)}{above}"
    yield f"  live at the peak, op {peak.peak_time}:"
    listed, rest = _first([arena.buffers[i] for i in peak.at_peak])
    for buffer in listed:
        yield f"    {buffer.call_size or 0:>13,}  {buffer.type}  {buffer.name}  {buffer.computed_at}"
        if buffer.why:
            yield f"{'':19}{buffer.why}"
    yield from rest
    for loop in loops:
        if (band := loop.band) and loop.span[0] <= peak.peak_time < loop.span[1]:
            yield f"  the peak lies in a band that joins {band.stages} ops, and ends in {loop.name}  {loop.location}"
            ends = {"no earlier: its input": band.starts_because, "no further: its result": band.ends_because}
            yield from (f"    it reaches {end} is whole, since {reason}" for end, reason in ends.items() if reason)


def _left_out_lines(left_out: list[LeftOut]) -> Iterator[str]:
    for left in sorted(left_out, key=lambda left: -(left.call_size or 0)):
        yield f"  {left.location}: {left.type}: {left.reason}"
        yield f"    {_bytes(left.call_size)} for {left.name}" + (f"; {left.remedy}" if left.remedy else "")


def unraised_lines(report: Report) -> list[str]:
    more = len(report.unraised) - _LISTED
    return [*(f"  {nest.place}: {nest}" for nest in report.unraised[:_LISTED]), *[f"  and {more:,} more"] * (more > 0)]


def as_text(report: Report) -> str:
    lines, plan = list[str](), report.plan
    for call in report.calls:
        lines += [f"\n@{call.function}"] * (len(report.calls) > 1)
        lines += _call_lines(report, call)
    for arena in (arena for arena in plan.arenas if arena.kind != "result"):
        lines += _arena_lines(arena, plan.loops[arena.function])
    if plan.left_out:
        lines += ["\nleft out:", *_left_out_lines(plan.left_out)]
    if report.unraised:
        lines += ["\nnot raised:", *unraised_lines(report)]
    return "\n".join(lines).lstrip("\n") + "\n"
