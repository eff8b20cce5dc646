"""Shares the iterations of a parallel loop among a few workers: a parallel loop over those, with plain loops for each.

    scf.parallel (%i) = (0) to (1000) { body(%i) }

becomes

    scf.parallel (%worker) = (0) to (4) { scf.for %i = %start to %stop { body(%i) } }

Whatever runs the result, no more than that many iterations are ever under way, and each knows its worker.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, cast

from ....analysis.flow.parallel_loops import worker_count
from ....dialect.bindings import body_of, listed, ops_in
from ....dialect.builder import Builder, Index, replace_op
from ....dialect.handles import Operation, Value
from ....dialect.loops import Bounds, bounds_of


class _Range(NamedTuple):
    lower: Index
    step: Index
    trips: Index

    @classmethod
    def of(cls, b: Builder, bounds: Bounds) -> "_Range":
        _, lower, upper, step = bounds
        if bounds.static is not None:
            return cls(lower, step, len(bounds.static))
        return cls(lower, step, b.binary("ceildivsi", b.binary("maxsi", b.binary("subi", upper, lower), 0), step))

    def at(self, b: Builder, trip: Index) -> Value:
        return b.materialize(b.add(self.lower, b.mul(trip, self.step)))


def _total(b: Builder, ranges: Sequence[_Range]) -> Index:
    return reduce(b.mul, (own.trips for own in ranges), cast(Index, 1))


def _indices(b: Builder, ranges: Sequence[_Range], number: Value) -> list[Value]:
    """Of the iteration that has a number in row-major order."""
    found = []
    for own in reversed(ranges[1:]):
        found.append(own.at(b, b.binary("remui", number, own.trips)))
        number = b.binary("divui", number, own.trips)
    return [*(own.at(b, number) for own in ranges[:1]), *reversed(found)]


def _move_body(loop: Operation, b: Builder, indices: Sequence[Value], with_end: bool) -> None:
    for old, new in zip(listed(body_of(loop).arguments), indices):
        old.replace_all_uses_with(new)
    for op in ops_in(body_of(loop))[: None if with_end else -1]:
        op.detach_from_parent()
        b.point.insert(op)


def _in_runs(b: Builder, loop: Operation, ranges: list[_Range], workers: int, least_trips: int) -> Operation:
    """Each worker takes one run of iterations, row by row."""
    *outer, row = ranges
    total = _total(b, ranges)
    if isinstance(total, int):
        count: Index = min(-(-total // least_trips), workers)
    else:
        count = b.binary("minsi", b.binary("ceildivsi", total, least_trips) if least_trips > 1 else total, workers)

    def worker(b: Builder, number: Value) -> None:
        start, stop = b.run_of(total, number, count)

        def one_row(b: Builder, line: Value, _: list[Value]) -> None:
            indices, base = _indices(b, outer, line), b.mul(line, row.trips)
            first = b.binary("maxsi", b.binary("subi", start, base), 0)
            last = b.binary("minsi", b.binary("subi", stop, base), row.trips)
            b.loop(first, last, 1, lambda b, i, _: _move_body(loop, b, [*indices, row.at(b, i)], with_end=False))

        if outer:
            b.loop(b.binary("divui", start, row.trips), b.binary("ceildivsi", stop, row.trips), 1, one_row)
        else:
            b.loop(start, stop, 1, lambda b, i, _: _move_body(loop, b, [row.at(b, i)], with_end=False))

    shared = b.parallel(count, worker)
    loop.erase()
    return shared


def _in_rounds(b: Builder, loop: Operation, ranges: list[_Range], workers: int) -> Operation:
    """Each worker takes one iteration of each round. So a reduction that runs in order keeps its order."""
    total, inits = _total(b, ranges), listed(loop.operands)[-len(loop.results) :]

    def one_round(b: Builder, first: Value, carried: list[Value]) -> list[Value]:
        def worker(b: Builder, number: Value) -> None:
            _move_body(loop, b, _indices(b, ranges, b.binary("addi", first, number)), with_end=True)

        return listed(b.parallel(b.binary("minsi", b.binary("subi", total, first), workers), worker, carried).results)

    replace_op(loop, results := b.loop(0, total, workers, one_round, inits))
    return results[0].owner.operation


def share_among(loop: Operation, workers: int, least_trips: int = 1) -> Operation:
    """What replaces an `scf.parallel`, or an `scf.forall` on memrefs. One with few enough iterations stays."""
    if (count := worker_count(loop)) is not None and count <= workers and least_trips == 1:
        return loop
    b = Builder.before(loop)
    ranges = [_Range.of(b, bounds) for bounds in bounds_of(loop) or ()] or [_Range(0, 1, 1)]
    return (
        _in_rounds(b, loop, ranges, workers) if len(loop.results) else _in_runs(b, loop, ranges, workers, least_trips)
    )
