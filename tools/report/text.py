"""The report for a terminal. The page shows the same sentences."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from ...analysis.explain.loops import LoopSummary
from ...analysis.explain.summary import ArenaSummary, LeftOut
from ...base.units import describe_allocations
from .advice import Advice
from .answer import advice_lines, in_bytes, limit_lines, made_for_line, note_lines
from .data import Report
from .findings import Call

_LISTED = 20
_INSIDE = {"callee": ", inside its caller's arena", "worker": ", for each worker"}
T = TypeVar("T")


def _call_lines(report: Report, call: Call) -> Iterator[str]:
    yield from map(str, call.needs.memories)
    yield from note_lines(report, call)
    yield from limit_lines(report, call)
    yield ""
    if before := report.unplanned.get(call.function):
        doubt = f"; an estimate, since {before.doubt}" if before.doubt else ""
        yield f"before: {describe_allocations(before.allocations, before.peak)} at the peak{doubt}"
    yield f"after:  {in_bytes(call.cost.peak)} of {'arena and heap at the peak' if call.cost.heap else 'arena'}"
    advice = report.advice.get(call.function, Advice())
    if lines := [*advice_lines(advice, call)]:
        yield "\nother options:"
        yield from (f"  {line}" for line in lines)
    if advice.front:
        yield f"\n{call.needs.written.name} against time, which the scheduler estimates:"
        for point in advice.front:
            yield f"  --memory-limit {point.memory_limit:<12} {in_bytes(point.ram):>20} {point.slowdown:+7.1%} time"


def _first(items: Sequence[T]) -> tuple[Sequence[T], list[str]]:
    """Those to list, and a line for the rest."""
    return items[:_LISTED], [f"    and {len(items) - _LISTED:,} smaller ones"] * (len(items) > _LISTED)


def _arena_lines(arena: ArenaSummary, loops: list[LoopSummary]) -> Iterator[str]:
    peak, count = arena.at_call, len(arena.buffers)
    yield f"\n@{arena.function}, memory space {arena.space}{_INSIDE.get(arena.kind, '')}"
    yield f"  {count} {'buffer' if count == 1 else 'buffers'} in an arena of {in_bytes(peak.size)}"
    if peak.size is None:
        return
    above = f" (the arena is {peak.size / peak.lower_bound - 1:.1%} above)" if peak.size and peak.lower_bound else ""
    yield f"  lower bound: {in_bytes(peak.lower_bound)}{above}"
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
        padding = f", and {left.padding} to align it" if left.padding else ""
        remedy = f"; {left.remedy}" if left.remedy else ""
        yield f"    {in_bytes(left.call_size)} for {left.name}{padding}{remedy}"


def unraised_lines(report: Report) -> list[str]:
    more = len(report.found.unraised) - _LISTED
    return [
        *(f"  {nest.place}: {nest}" for nest in report.found.unraised[:_LISTED]),
        *[f"  and {more:,} more"] * (more > 0),
    ]


def as_text(report: Report) -> str:
    lines, plan = [made_for_line(report.made_for)], report.found.plan
    for call in report.found.calls:
        lines += [f"\n@{call.function}"] * (len(report.found.calls) > 1)
        lines += _call_lines(report, call)
    for arena in (arena for arena in plan.arenas if arena.kind != "result"):
        lines += _arena_lines(arena, plan.loops[arena.function])
    if plan.left_out:
        lines += ["\nleft out:", *_left_out_lines(plan.left_out)]
    if report.found.unraised:
        lines += ["\nnot raised:", *unraised_lines(report)]
    return "\n".join(lines) + "\n"
