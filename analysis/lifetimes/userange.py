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
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import product
from typing import NamedTuple

from ...base.accesses import FREE
from ...base.bitsets import bits, with_bit
from ..aliases.points_to import PointsTo, is_access, points_to_of
from ..flow.ops import Op, Point, ValueId
from ..flow.program import Function, analysis

SEVERAL = -1


class Held(NamedTuple):
    """The points `first` to `last`, inclusive, at which `holder` (a root, or SEVERAL) keeps a buffer alive."""

    first: int
    last: int
    holder: int


class Userange:
    """Sorted, disjoint pieces."""

    def __init__(self, pieces: Iterable[Held] = ()) -> None:
        self.pieces = _disjoint(sorted(pieces))

    @property
    def first_use(self) -> int | None:
        return self.pieces[0].first if self.pieces else None

    @cached_property
    def intervals(self) -> list[tuple[int, int]]:
        """The inclusive intervals, whoever holds them."""
        return [(p.first, p.last) for p in _disjoint([Held(p.first, p.last, 0) for p in self.pieces])]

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


def _window(pieces: list[Held], first: int, last: int) -> slice:
    """The sorted, disjoint pieces that meet these points."""
    start = bisect_left(pieces, first, key=lambda piece: piece.last)
    return slice(start, bisect_right(pieces, last, start, key=lambda piece: piece.first))


def _disjoint(pieces: list[Held]) -> list[Held]:
    if len(pieces) < 2:
        return pieces
    events = sorted([(p.first, 1, p.holder) for p in pieces] + [(p.last + 1, -1, p.holder) for p in pieces])
    result: list[Held] = []
    holders: dict[int, int] = {}
    start = 0
    for point, change, holder in events:
        if holders and point > start:
            only = next(iter(holders)) if len(holders) == 1 else SEVERAL
            joins = result and result[-1].last + 1 == start and result[-1].holder == only
            result.append(Held(result.pop().first if joins else start, point - 1, only))
        start = point
        holders[holder] = holders.get(holder, 0) + change
        if not holders[holder]:
            del holders[holder]
    return result


class Touch(IntEnum):
    """What an op does to the contents under a root, the weakest first."""

    HAND_ON_UNREAD = 0
    """To carriers through which the present contents are never read."""
    WRITE = 1
    OVERWRITE = 2
    HAND_ON = 3
    """Like a read, but it needs no bytes if there are no contents yet."""
    READ = 4


Touches = list[tuple[Point, Touch]]
"""In program order."""


@dataclass(slots=True)
class _Events:
    """What one segment does to one root."""

    touches: Touches = field(default_factory=list)
    start: int | None = None
    """The first point at which a value that is defined here exists."""

    def live_before(self, live: bool) -> bool:
        """Whether the contents may yet be read, ahead of the first touch, from that after the last."""
        return next((touch > Touch.OVERWRITE for _, touch in self.touches if touch >= Touch.OVERWRITE), live)

    def stretches(self, first: int | None, last: int | None) -> Iterator[tuple[int, int]]:
        """Latest first. There are contents from `first`, or else from the first touch; they are live up to `last`."""
        for point, touch in reversed(self.touches):
            if touch > Touch.OVERWRITE:
                last = point if last is None else last
            elif touch is Touch.OVERWRITE or (touch is Touch.WRITE and last is None):
                yield point, point if last is None else last
                last = None
        if last is not None and first is not None:
            yield first, last
        elif last is not None and self.touches and self.touches[0] != (last, Touch.HAND_ON):
            yield self.touches[0][0], last


class UserangeAnalysis:
    def __init__(
        self,
        points_to: PointsTo,
        accesses_only: bool = False,
        eager: Collection[ValueId] = (),
        touches: Mapping[ValueId, Touches] | None = None,
    ) -> None:
        """With `accesses_only`, making a view or asking for a size is no use. `eager` buffers start at their alloc.

        Each use counts as a read, unless `touches` tells better.
        """
        self.points_to = points_to
        self._snapshot = snapshot = points_to.snapshot
        touches = _as_reads(points_to, accesses_only) if touches is None else touches
        self._roots = list(touches)
        self._starts_used = [points_to.is_carrier(root) or root in eager for root in self._roots]
        self._events = self._read_events(touches)
        successors = [[s.index for s, _ in segment.successors] for segment in snapshot.segments]
        predecessors = [[p.index for p in segment.predecessors] for segment in snapshot.segments]
        self._live_out = _dataflow(predecessors, self._live_before, backward=True)
        used_in = _dataflow(successors, self._used_after, backward=False)
        self._pieces: dict[ValueId, list[Held]] = {root: [] for root in self._roots}
        for bit, first, last in self._stretches(used_in):
            own = self._pieces[root := self._roots[bit]]
            if first <= last:
                own.append(Held(own.pop().first if own and own[-1].last + 1 >= first else first, last, root))
        self._cache: dict[ValueId, Userange] = {}

    def of(self, buffer: ValueId) -> Userange:
        if (buffer := self.points_to.first_twin(buffer)) not in self._cache:
            roots = [buffer, *self.points_to.carriers[buffer]]
            self._cache[buffer] = Userange(piece for root in roots for piece in self._pieces[root])
        return self._cache[buffer]

    def holds(self, root: ValueId, point: Point) -> bool:
        """Whether `root` itself keeps what it points to alive at `point`."""
        return bool(self._pieces[root][_window(self._pieces[root], point, point)])

    def held_at(self, root: ValueId, points: Sequence[Point]) -> Iterator[int]:
        """The positions of those among some sorted points at which `root` holds."""
        for piece in self._pieces[root]:
            yield from range(bisect_left(points, piece.first), bisect_right(points, piece.last))

    def holders(self, buffer: ValueId, point: Point) -> list[ValueId]:
        """The carriers that may keep an instance of a buffer alive at `point`."""
        return [carrier for carrier in self.points_to.carriers[buffer] if self.holds(carrier, point)]

    def interferes_with_itself(self, buffer: ValueId) -> bool:
        """Whether two instances of the buffer may be alive at once."""
        op = self._snapshot.defining_op(buffer)
        return op is not None and bool(op.block.concurrent or self.holders(buffer, op.point))

    @cached_property
    def born_live(self) -> set[ValueId]:
        """The roots through which the contents that they have at their definition may be read."""
        return {
            self._roots[bit]
            for live, events in zip(self._live_out, self._events)
            for bit, own in events.items()
            if own.start is not None and own.live_before(bool(live >> bit & 1))
        }

    def deaths(self) -> Iterator[tuple[ValueId, Point, Point]]:
        """Each root with each step, from one op to the next, after which its value is no longer needed."""
        live_in = [self._live_before(index, live) for index, live in enumerate(self._live_out)]
        for segment, live, events in zip(self._snapshot.segments, self._live_out, self._events):
            following = [successor.first for successor, _ in segment.successors]
            for bit, own in events.items():
                if not live >> bit & 1:
                    last = own.touches[-1][0] if own.touches else Point((own.start or 0) - 1)
                    nexts = [Point(last + 1)] if last < segment.last else following
                    # A value that arrives, and is never used, dies on each way in.
                    lasts = [last] if last >= segment.first else [before.last for before in segment.predecessors]
                    yield from ((self._roots[bit], *step) for step in product(lasts, nexts))
            for successor, _ in segment.successors:
                dying = bits(live & ~live_in[successor.index])
                yield from ((self._roots[bit], segment.last, successor.first) for bit in dying)

    def _read_events(self, touches: Mapping[ValueId, Touches]) -> list[dict[int, _Events]]:
        """For each segment, by the bit of each root that it uses or defines."""
        snapshot = self._snapshot
        firsts = [segment.first for segment in snapshot.segments]
        arrivals = {target: to for _, to, flows in snapshot.edges for _, target in flows}
        events: list[dict[int, _Events]] = [defaultdict(_Events) for _ in firsts]
        for bit, root in enumerate(self._roots):
            for touch in touches[root]:
                events[bisect_right(firsts, touch[0]) - 1][bit].touches.append(touch)
            definer = snapshot.definer[root]
            if root in arrivals:
                events[bisect_right(firsts, arrivals[root]) - 1][bit].start = arrivals[root]
            elif isinstance(definer, Op):
                events[bisect_right(firsts, definer.point) - 1][bit].start = definer.point + 1
            elif definer.ops:
                events[bisect_right(firsts, definer.ops[0].point) - 1][bit].start = definer.ops[0].point
        return events

    def _live_before(self, segment: int, live: int) -> int:
        """The roots that may yet be read, before a segment, from those after it."""
        for bit, own in self._events[segment].items():
            live = with_bit(live, bit, own.start is None and own.live_before(bool(live >> bit & 1)))
        return live

    def _used_after(self, segment: int, used: int) -> int:
        """The roots that may have been used since their definition, after a segment, from those before it."""
        for bit, own in self._events[segment].items():
            used = with_bit(used, bit, bool(own.touches) or self._starts_used[bit])
        return used

    def _stretches(self, used_in: list[int]) -> Iterator[tuple[int, int, int]]:
        """Each (bit, first point, last point) in which a root has been used and may be again, in program order."""
        opened: dict[int, int] = {}
        passing = 0
        for segment, live, used, events in zip(self._snapshot.segments, self._live_out, used_in, self._events):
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
                    first: int | None = segment.first if used >> bit & 1 else None
                else:
                    first = own.start if self._starts_used[bit] else None
                stretches = list(own.stretches(first, segment.last if live >> bit & 1 else None))
                yield from ((bit, *stretch) for stretch in reversed(stretches))
        yield from ((bit, first, segment.last) for bit, first in opened.items())


def _as_reads(points_to: PointsTo, accesses_only: bool) -> dict[ValueId, Touches]:
    def counts(op: Op, mode: int) -> bool:
        return is_access(op, mode) if accesses_only else mode != FREE

    uses = points_to.uses.items()
    return {root: [(op.point, Touch.READ) for op, _, mode in own if counts(op, mode)] for root, own in uses}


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


@analysis
def useranges_of(function: Function) -> UserangeAnalysis:
    return UserangeAnalysis(points_to_of(function))
