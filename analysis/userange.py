"""Where in a function each buffer's bytes matter.

    useranges = UserangeAnalysis(points_to)
    useranges.of(a).interferes(useranges.of(b))

A userange holds the uses of a buffer and its aliases, the paths between them that do not pass its alloc,
and the points where a carrier of it is live. So it starts at the first use, has gaps, and covers each
loop that uses the buffer from outside. All are found by two bitset dataflows over the function.
"""

from __future__ import annotations

import heapq
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..dialect.semantics import FREE, POINTER
from ..planning.bitsets import bits, with_bit
from .points_to import PointsTo
from .snapshot import Op, Point, ValueId

SEVERAL = -1


class Piece(NamedTuple):
    """The points `first` to `last`, inclusive, at which `holder` (a root, or SEVERAL) keeps a buffer alive."""

    first: int
    last: int
    holder: int


class Userange:
    """Sorted, disjoint pieces."""

    def __init__(self, pieces: Iterable[Piece] = ()) -> None:
        self.pieces = _disjoint(sorted(pieces))

    @property
    def first_use(self) -> int | None:
        return self.pieces[0].first if self.pieces else None

    @property
    def intervals(self) -> list[tuple[int, int]]:
        """The inclusive intervals, whoever holds them."""
        return [(p.first, p.last) for p in _disjoint([Piece(p.first, p.last, 0) for p in self.pieces])]

    def __contains__(self, point: Point) -> bool:
        return bool(self.pieces[_window(self.pieces, point, point)])

    def interferes(self, other: Userange) -> bool:
        """Whether two different values keep the two alive at some point."""
        small, large = (self, other) if len(self.pieces) < len(other.pieces) else (other, self)
        pairs = ((a, b) for a in small.pieces for b in large.pieces[_window(large.pieces, a.first, a.last)])
        return any(a.holder == SEVERAL or a.holder != b.holder for a, b in pairs)

    def union(self, other: Userange) -> Userange:
        merged = Userange()
        merged.pieces = list(self.pieces)
        for piece in other.pieces:
            window = _window(merged.pieces, piece.first, piece.last)
            merged.pieces[window] = _disjoint(sorted([*merged.pieces[window], piece]))
        return merged

    def __str__(self) -> str:
        return ", ".join(f"[{first}, {last}]" for first, last in self.intervals) or "unused"


def _window(pieces: list[Piece], first: int, last: int) -> slice:
    """The sorted, disjoint pieces that meet these points."""
    start = bisect_left(pieces, first, key=lambda piece: piece.last)
    return slice(start, bisect_right(pieces, last, start, key=lambda piece: piece.first))


def _disjoint(pieces: list[Piece]) -> list[Piece]:
    if len(pieces) < 2:
        return pieces
    events = sorted([(p.first, 1, p.holder) for p in pieces] + [(p.last + 1, -1, p.holder) for p in pieces])
    result: list[Piece] = []
    holders: dict[int, int] = {}
    start = 0
    for point, change, holder in events:
        if holders and point > start:
            only = next(iter(holders)) if len(holders) == 1 else SEVERAL
            joins = result and result[-1].last + 1 == start and result[-1].holder == only
            result.append(Piece(result.pop().first if joins else start, point - 1, only))
        start = point
        holders[holder] = holders.get(holder, 0) + change
        if not holders[holder]:
            del holders[holder]
    return result


@dataclass(slots=True)
class _Events:
    """What one segment does to one root."""

    first_use: int | None = None
    last_use: int = -1
    start: int | None = None
    """The first point at which a value that is defined here exists."""


class UserangeAnalysis:
    def __init__(self, points_to: PointsTo, accesses_only: bool = False, eager: Collection[ValueId] = ()) -> None:
        """With `accesses_only`, making a view or asking for a size is no use. `eager` buffers start at their alloc."""
        self.points_to = points_to
        self._snapshot = snapshot = points_to.snapshot
        self._roots = list(points_to.uses)
        self._starts_used = [points_to.is_carrier(root) or root in eager for root in self._roots]
        self._events = self._read_events(accesses_only)
        successors = [[s.index for s, _ in segment.successors] for segment in snapshot.segments]
        predecessors = [[p.index for p in segment.predecessors] for segment in snapshot.segments]
        live_out = _dataflow(predecessors, self._live_before, backward=True)
        used_in = _dataflow(successors, self._used_after, backward=False)
        self._pieces: dict[ValueId, list[Piece]] = {root: [] for root in self._roots}
        for bit, first, last in self._stretches(live_out, used_in):
            own = self._pieces[root := self._roots[bit]]
            if first <= last:
                own.append(Piece(own.pop().first if own and own[-1].last + 1 >= first else first, last, root))
        self._cache: dict[ValueId, Userange] = {}

    def of(self, buffer: ValueId) -> Userange:
        if buffer not in self._cache:
            roots = [buffer, *self.points_to.carriers[buffer]]
            self._cache[buffer] = Userange(piece for root in roots for piece in self._pieces[root])
        return self._cache[buffer]

    def holds(self, root: ValueId, point: Point) -> bool:
        """Whether `root` itself keeps what it points to alive at `point`."""
        return bool(self._pieces[root][_window(self._pieces[root], point, point)])

    def holders(self, buffer: ValueId, point: Point) -> list[ValueId]:
        """The carriers that may keep an instance of a buffer alive at `point`."""
        return [carrier for carrier in self.points_to.carriers[buffer] if self.holds(carrier, point)]

    def interferes_with_itself(self, buffer: ValueId) -> bool:
        """Whether two instances of the buffer may be alive at once."""
        op = self._snapshot.defining_op(buffer)
        return op is not None and bool(op.block.concurrent or self.holders(buffer, op.point))

    def _read_events(self, accesses_only: bool) -> list[dict[int, _Events]]:
        """For each segment, by the bit of each root that it uses or defines."""
        snapshot = self._snapshot
        firsts = [segment.first for segment in snapshot.segments]
        arrivals = {target: to for _, to, flows in snapshot.edges for _, target in flows}
        events: list[dict[int, _Events]] = [defaultdict(_Events) for _ in firsts]
        for bit, root in enumerate(self._roots):
            for op, _, mode in self.points_to.uses[root]:
                if mode != FREE and (mode or not accesses_only or _hands_on(op)):
                    own = events[bisect_right(firsts, op.point) - 1][bit]
                    own.first_use, own.last_use = op.point if own.first_use is None else own.first_use, op.point
            definer = snapshot.definer[root]
            if root in arrivals:
                events[bisect_right(firsts, arrivals[root]) - 1][bit].start = arrivals[root]
            elif isinstance(definer, Op):
                events[bisect_right(firsts, definer.point) - 1][bit].start = definer.point + 1
            elif definer.ops:
                events[bisect_right(firsts, definer.ops[0].point) - 1][bit].start = definer.ops[0].point
        return events

    def _live_before(self, segment: int, live: int) -> int:
        """The roots that may yet be used, before a segment, from those after it."""
        for bit, own in self._events[segment].items():
            live = with_bit(live, bit, own.start is None or (own.first_use is not None and own.first_use < own.start))
        return live

    def _used_after(self, segment: int, used: int) -> int:
        """The roots that may have been used since their definition, after a segment, from those before it."""
        for bit, own in self._events[segment].items():
            used = with_bit(used, bit, own.last_use >= (own.start or 0) or self._starts_used[bit])
        return used

    def _stretches(self, live_out: list[int], used_in: list[int]) -> Iterator[tuple[int, int, int]]:
        """Each (bit, first point, last point) in which a root has been used and may be again, in program order."""
        opened: dict[int, int] = {}
        passing = 0
        for segment, live, used, events in zip(self._snapshot.segments, live_out, used_in, self._events):
            through = live & used
            for bit in events:
                through = with_bit(through, bit, False)
            for bit in bits(through ^ passing):
                if bit in opened:
                    yield bit, opened.pop(bit), segment.first - 1
                else:
                    opened[bit] = segment.first
            passing = through
            for bit, own in events.items():
                if own.start is None:
                    first = segment.first if used >> bit & 1 else own.first_use
                else:
                    first = own.start if self._starts_used[bit] else own.first_use
                if first is not None:
                    yield bit, first, segment.last if live >> bit & 1 else own.last_use
        yield from ((bit, first, segment.last) for bit, first in opened.items())


def _hands_on(op: Op) -> bool:
    """Whether an op that does not access its operand does more than look at its shape or make a view."""
    return op.name == POINTER or not (op.traits.measures or len(op.semantics.aliases.get(0, ())) == 1)


def _dataflow(feeds: list[list[int]], transfer: Callable[[int, int], int], backward: bool) -> list[int]:
    """The least solution of a union problem: for each segment, the set that enters its transfer function."""
    sign = -1 if backward else 1
    entering = [0] * len(feeds)
    queue = sorted(sign * index for index in range(len(feeds)))
    queued = [True] * len(feeds)
    while queue:
        index = sign * heapq.heappop(queue)
        queued[index] = False
        leaving = transfer(index, entering[index])
        for target in feeds[index]:
            merged = entering[target] | leaving if entering[target] else leaving
            if merged != entering[target]:
                entering[target] = merged
                if not queued[target]:
                    queued[target] = True
                    heapq.heappush(queue, sign * target)
    return entering
