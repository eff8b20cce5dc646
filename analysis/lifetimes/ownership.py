"""Where heap buffers can be freed: just after the last value that holds them dies.

A family of roots is *linear* if each buffer is only ever held by one of them, since each value that is handed on dies
by that. Whichever root dies in any other way then frees what it holds.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property

from ..aliases.points_to import points_to_of
from ..flow.dominance import dominance_of
from ..flow.ops import Op, Point, ValueId
from ..flow.program import Function, analysis
from .userange import UserangeAnalysis

_Transition = tuple[Point, Point]
"""From one op to one that may run next."""


def heap_buffers(function: Function) -> dict[ValueId, Op]:
    """Those that the function makes, or gets from a callee that made them, and that nothing frees or keeps."""
    points_to, program, found = points_to_of(function), function.program, dict(function.allocs)
    for call in function.snapshot.named("func.call"):
        if program.can_follow(call.callee):
            found |= {call.results[position]: call for position in fresh_results(program[call.callee])}
    return {b: maker for b, maker in found.items() if b not in points_to.captured and b not in points_to.frees}


@analysis
def fresh_results(function: Function) -> list[int]:
    """The results that are always buffers of their own, to which nothing else keeps a pointer."""
    ends, points_to = function.snapshot.named("func.return"), points_to_of(function)
    if not points_to.returned:
        return []
    ours = heap_buffers(function).keys()
    reached = [frozenset().union(*map(points_to.buffers, values)) for values in zip(*(end.operands for end in ends))]
    counts = Counter(buffer for buffers in reached for buffer in buffers)
    is_ranked = [function.snapshot.is_memref[v] and function.snapshot.shape(v) is not None for v in ends[0].operands]
    return [i for i, bs in enumerate(reached) if is_ranked[i] and bs and all(b in ours and counts[b] == 1 for b in bs)]


class Ownership:
    def __init__(self, function: Function, owned: Collection[ValueId]) -> None:
        self._function, self._snapshot, self._points_to = function, function.snapshot, points_to_of(function)
        self._owned = owned

    @cached_property
    def useranges(self) -> UserangeAnalysis:
        return UserangeAnalysis(self._points_to, eager=self._owned)

    @cached_property
    def _deaths(self) -> dict[ValueId, Counter[_Transition]]:
        found: dict[ValueId, Counter[_Transition]] = defaultdict(Counter)
        for root, last, following in self.useranges.deaths():
            found[root][last, following] += 1
        return found

    @cached_property
    def _handed_on(self) -> dict[ValueId, Counter[_Transition]]:
        found: dict[ValueId, Counter[_Transition]] = defaultdict(Counter)
        for at, to, flows in self._snapshot.edges:
            for source in (source for source, _ in flows if source in self._points_to.root):
                found[self._points_to.root[source]][at, to] += 1
        return found

    @cached_property
    def _arriving(self) -> set[ValueId]:
        return {target for _, _, flows in self._snapshot.edges for _, target in flows}

    @cached_property
    def _ways_in(self) -> dict[Point, int]:
        return {segment.first: len(segment.predecessors) for segment in self._snapshot.segments}

    def last_use_in_block(self, maker: Op, buffer: ValueId) -> Op | None:
        """The op after which a buffer is dead, if its whole life is in the block that makes it."""
        last = maker
        for user, _, _ in self._points_to.uses_of(buffer):
            top = user.ancestor_in(maker.block)
            if top is None or top is maker.block.ops[-1] or top.point < maker.point:
                return None
            last = top if top.point > last.point else last
        return last

    def may_die_sooner(self, buffer: ValueId, last: Op) -> bool:
        """Whether others may be made while a free after `last` would still be waiting."""
        inside = self._snapshot.within(last)[1:] if last.semantics.regions == "once" else ()
        return self._points_to.has_rivals(buffer) or any(op.name in ("memref.alloc", "func.call") for op in inside)

    def linear_frees(self, family: list[ValueId]) -> list[tuple[ValueId, Op]] | None:
        """Each root with the ops before which it is freed. None if the family is not linear, or not all ours."""
        frees = []
        for root in family:
            is_ours = root in self._owned if root in self._points_to.carriers else root in self._arriving
            if not is_ours or not self._snapshot.is_memref[root] or self._handed_on[root] - self._deaths[root]:
                return None
            for point, ways in Counter(to for _, to in self._dropped(root).elements()).items():
                place = self._snapshot.ops[point]
                if ways != self._ways_in.get(point, 1) or not self._is_open(place, root):
                    return None
                frees.append((root, place))
        return frees

    def sweeps(self, buffer: ValueId) -> list[Op]:
        """The ops before which some instance of a buffer may just have died."""
        roots = [buffer, *self._points_to.carriers[buffer]]
        if not all(self._snapshot.is_memref[root] for root in roots):
            return []  # An address that has been computed with tells nothing.
        places = (self._snapshot.ops[point] for point in sorted({to for r in roots for _, to in self._dropped(r)}))
        return [place for place in places if self._is_open(place, buffer)]

    def _dropped(self, root: ValueId) -> Counter[_Transition]:
        return self._deaths[root] - self._handed_on[root]

    def _is_open(self, place: Op, root: ValueId) -> bool:
        """Whether a free of a root may stand before an op."""
        home, parent = self._snapshot.block_of(root), place.block.parent
        takes_ops = place.block is home or parent is None or parent.traits.open_regions
        return (
            takes_ops
            and place.block.concurrent is home.concurrent
            and dominance_of(self._function).reachable(place.point)
        )
