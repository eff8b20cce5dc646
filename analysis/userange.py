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
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..dialect.semantics import FREE
from .points_to import POINTER, PointsTo
from .snapshot import Block, Op, Segment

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

    def _window(self, first: int, last: int) -> slice:
        start = bisect_left(self.pieces, first, key=lambda piece: piece.last)
        return slice(start, bisect_right(self.pieces, last, start, key=lambda piece: piece.first))

    def __contains__(self, point: int) -> bool:
        return bool(self.pieces[self._window(point, point)])

    def interferes(self, other: Userange) -> bool:
        """Whether two different values keep the two alive at some point."""
        small, large = (self, other) if len(self.pieces) < len(other.pieces) else (other, self)
        return any(
            piece.holder == SEVERAL or piece.holder != met.holder
            for piece in small.pieces
            for met in large.pieces[large._window(piece.first, piece.last)]
        )

    def union(self, other: Userange) -> Userange:
        merged = Userange()
        merged.pieces = list(self.pieces)
        for piece in other.pieces:
            window = merged._window(piece.first, piece.last)
            merged.pieces[window] = _disjoint(sorted([*merged.pieces[window], piece]))
        return merged

    def __str__(self) -> str:
        return ", ".join(f"[{first}, {last}]" for first, last in self.intervals) or "unused"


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


def bits(mask: int) -> Iterator[int]:
    while mask:
        top = mask.bit_length() - 1
        yield top
        mask ^= 1 << top


class UserangeAnalysis:
    def __init__(self, points_to: PointsTo, accesses_only: bool = False, eager: Collection[int] = ()) -> None:
        """With `accesses_only`, making a view or asking for a size is no use. `eager` buffers start at their alloc."""
        self.points_to = points_to
        self._snapshot = snapshot = points_to.snapshot
        self._roots = list(points_to.uses)
        self._uses: list[list[int]] = []
        self._made: dict[int, list[int]] = defaultdict(list)
        self._passed: dict[int, list[int]] = defaultdict(list)
        self._starts_used = [points_to.is_carrier(root) or root in eager for root in self._roots]
        arrivals = {target: to for _, to, flows in snapshot.edges for _, target in flows}
        for bit, root in enumerate(self._roots):
            uses = points_to.uses[root]
            points = {op.point for op, _, mode in uses if mode != FREE and (mode or not accesses_only or _hands_on(op))}
            self._uses.append(sorted(points))
            definer = snapshot.definer[root]
            if root in arrivals or isinstance(definer, Block):
                if root in arrivals or definer.ops:  # type: ignore[union-attr]
                    self._passed[arrivals[root] if root in arrivals else definer.ops[0].point].append(bit)  # type: ignore[union-attr]
            else:
                self._made[definer.point].append(bit)
        self._pieces = dict(zip(self._roots, self._solve()))
        self._cache: dict[int, Userange] = {}

    def of(self, buffer: int) -> Userange:
        if buffer not in self._cache:
            roots = [buffer, *self.points_to.carriers[buffer]]
            self._cache[buffer] = Userange(piece for root in roots for piece in self._pieces[root])
        return self._cache[buffer]

    def holds(self, root: int, point: int) -> bool:
        """Whether `root` itself keeps what it points to alive at `point`."""
        pieces = self._pieces[root]
        at = bisect_left(pieces, point, key=lambda piece: piece.last)
        return at < len(pieces) and pieces[at].first <= point

    def interferes_with_itself(self, buffer: int) -> bool:
        """Whether two instances of the buffer may be alive at once."""
        op = self._snapshot.defining_op(buffer)
        if op is None:
            return False
        return op.block.concurrent is not None or any(self.holds(c, op.point) for c in self.points_to.carriers[buffer])

    def _solve(self) -> list[list[Piece]]:
        segments = self._snapshot.segments
        starts = [segment.first for segment in segments]
        # What each segment does to each root: [first use, last use, definition], in points.
        events: list[dict[int, list[int]]] = [{} for _ in segments]
        for bit, points in enumerate(self._uses):
            for point in points:
                events[bisect_right(starts, point) - 1].setdefault(bit, [point, point, -2])[1] = point
        for table, shift in ((self._made, 0), (self._passed, 1)):
            for point, defined in table.items():
                for bit in defined:
                    events[bisect_right(starts, point) - 1].setdefault(bit, [-1, -1, -2])[2] = point - shift

        def live_before(segment: Segment, live: int) -> int:
            for bit, (first, _, made) in events[segment.index].items():
                live = _assign(live, bit, made == -2 or 0 <= first <= made)
            return live

        def used_after(segment: Segment, used: int) -> int:
            for bit, (_, last, made) in events[segment.index].items():
                used = _assign(used, bit, last > made and last >= 0 or self._starts_used[bit])
            return used

        successors = [[s.index for s, _ in segment.successors] for segment in segments]
        predecessors = [[p.index for p in segment.predecessors] for segment in segments]
        live_out = _dataflow(segments, predecessors, live_before, backward=True)
        used_in = _dataflow(segments, successors, used_after, backward=False)

        pieces: list[list[Piece]] = [[] for _ in self._roots]
        opened: dict[int, int] = {}
        passing = 0

        def add(bit: int, first: int, last: int) -> None:
            if first <= last:
                own = pieces[bit]
                joins = own and own[-1].last + 1 >= first
                own.append(Piece(own.pop().first if joins else first, last, self._roots[bit]))

        for segment, live, used, local in zip(segments, live_out, used_in, events):
            through = live & used
            for bit in local:
                through = _assign(through, bit, False)
            for bit in bits(through ^ passing):
                if bit in opened:
                    add(bit, opened.pop(bit), segment.first - 1)
                else:
                    opened[bit] = segment.first
            passing = through
            for bit, (first, last, made) in local.items():
                if made == -2 and used >> bit & 1:
                    first = segment.first
                elif made != -2 and self._starts_used[bit]:
                    first = made + 1
                if first >= 0:
                    add(bit, first, segment.last if live >> bit & 1 else last)
        for bit, first in opened.items():
            add(bit, first, segments[-1].last)
        return pieces


def _hands_on(op: Op) -> bool:
    """Whether an op that does not access its operand does more than look at its shape or make a view."""
    return op.name == POINTER or not op.name.startswith("memref.") or op.name.endswith("return")


def _assign(mask: int, bit: int, value: bool) -> int:
    return mask ^ (1 << bit) if (mask >> bit & 1) != value else mask


def _dataflow(
    segments: Sequence[Segment], feeds: list[list[int]], transfer: Callable[[Segment, int], int], backward: bool
) -> list[int]:
    """The least solution of a union problem: for each segment, the set that enters its transfer function."""
    sign = -1 if backward else 1
    entering = [0] * len(segments)
    queue = sorted(sign * segment.index for segment in segments)
    queued = [True] * len(segments)
    while queue:
        index = sign * heapq.heappop(queue)
        queued[index] = False
        leaving = transfer(segments[index], entering[index])
        for target in feeds[index]:
            merged = entering[target] | leaving if entering[target] else leaving
            if merged != entering[target]:
                entering[target] = merged
                if not queued[target]:
                    queued[target] = True
                    heapq.heappush(queue, sign * target)
    return entering
