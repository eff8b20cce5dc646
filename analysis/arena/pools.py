"""Groups of allocs that choose among a few places at run time. Each takes one that no live value of the group holds."""

from collections.abc import Collection
from functools import cached_property

from ...base.errors import BufplanError
from ..aliases.obstacles import Obstacle
from ..aliases.plannable import share_obstacles
from ..aliases.points_to import points_to_of
from ..flow.dominance import dominance_of, scope_of
from ..flow.ops import ValueId
from ..flow.program import Function
from ..lifetimes.liveness import BufferLiveness
from ..lifetimes.userange import Userange, UserangeAnalysis

Holders = dict[ValueId, list[ValueId]]
"""For each alloc of a pool, the values that may hold one of its members when it runs."""


class Pools:
    def __init__(self, function: Function, liveness: BufferLiveness, skipped: dict[ValueId, str]) -> None:
        """Adds to `skipped` what has several live instances, and cannot be pooled."""
        self._function, self._points_to, self._skipped = function, points_to_of(function), skipped
        self._liveness, self._is_in_order = liveness, liveness.ordering == "sequential"
        self._carried = [b for b in function.allocs if b not in skipped and self._points_to.carriers[b]]
        self._first_twins = sorted({self._points_to.first_twin(b) for b in self._carried if b in self._points_to.twins})

    @cached_property
    def useranges(self) -> UserangeAnalysis:
        """A member is taken from its alloc on, whatever its contents."""
        return UserangeAnalysis(self._points_to, accesses_only=True, eager=set(self._carried))

    def find(self) -> list[Holders]:
        holders = self._rotating()
        if not self._is_in_order:  # Allocs that share a pool would have to depend on each other.
            return [{buffer: held} for buffer, held in holders.items()]
        pools: dict[ValueId, set[ValueId]] = {}
        around = (self._with_rivals(buffer, held) for buffer, held in holders.items())
        for group in (*around, *self._of_twins(), *filter(self._is_crowded, self._families())):
            group = group.union(*(pools.get(buffer, ()) for buffer in group))
            pools.update(dict.fromkeys(group, group))
        return [self._held(pool) for buffer, pool in sorted(pools.items()) if buffer == min(pool)]

    def _holders(self, buffer: ValueId) -> list[ValueId]:
        """Where independent ops run at once, a value may be in use until it goes out of scope."""
        alloc, snapshot = self._function.allocs[buffer], self._function.snapshot
        if self._is_in_order:
            return self.useranges.holders(buffer, alloc.point)

        def is_in_scope(value: ValueId) -> bool:
            maker, home = snapshot.defining_op(value), snapshot.block_of(value)
            start = maker or home.ops[0]
            is_defined = start is alloc or dominance_of(self._function).dominates(start.point, alloc.point)
            return alloc.point in scope_of(home) and is_defined and not (maker and maker.encloses(alloc))

        return [*filter(is_in_scope, self._points_to.carriers[buffer])]

    def _rotating(self) -> Holders:
        """The allocs that have several live instances, each with the values that may hold the older ones."""
        allocs, points_to = self._function.allocs, self._points_to
        single = (buffer for buffer in self._carried if buffer not in points_to.twins)
        holders = {b: found for b in single if (found := self._holders(b))}
        for buffer in (*holders, *self._first_twins):
            if buffer in points_to.pinned:
                raise BufplanError("a buffer with several live instances cannot be pinned", allocs[buffer].location)
            if self._is_computed_with(buffer):
                self._skipped[buffer] = Obstacle.ADDRESSED.reason()
        for first in self._first_twins:
            if not self._is_in_order or len({*map(self._liveness.color, points_to.twins[first])}) > 1:
                self._skipped[first] = Obstacle.TOO_MANY.reason()
        share_obstacles(self._function, points_to, self._skipped)
        return {buffer: held for buffer, held in holders.items() if buffer not in self._skipped}

    def _with_rivals(self, buffer: ValueId, holders: list[ValueId]) -> set[ValueId]:
        """An alloc, and those that the holders of its older instances may also be."""
        rivals = set[ValueId]().union(*map(self._points_to.buffers, holders))
        return {buffer, *(rival for rival in rivals if self._may_join(rival, buffer))}

    def _of_twins(self) -> list[set[ValueId]]:
        """Twins that run once, and are mostly alive together, can as well have fixed places."""
        points_to, snapshot = self._points_to, self._function.snapshot
        found = []
        for twins in (points_to.twins[first] for first in self._first_twins if first not in self._skipped):
            run_once = all(snapshot.block_of(twin) is snapshot.blocks[0] for twin in twins)
            if not run_once or 2 * max(map(len, self._held(twins).values())) < len(twins):
                found.append(set(twins))
        return found

    def _is_computed_with(self, buffer: ValueId) -> bool:
        return not self._points_to.addresses.isdisjoint(self._points_to.carriers[buffer])

    def _kind(self, buffer: ValueId) -> object:
        alloc = self._function.allocs[buffer]
        return self._function.snapshot.types[buffer], alloc.block.concurrent, self._liveness.color(buffer)

    def _may_join(self, buffer: ValueId, member: ValueId) -> bool:
        points_to = self._points_to
        if buffer not in self._function.allocs or buffer in self._skipped or self._kind(buffer) != self._kind(member):
            return False
        return not (buffer in points_to.pinned or buffer in points_to.twins or self._is_computed_with(buffer))

    def _families(self) -> list[set[ValueId]]:
        """Of the allocs of one type that are joined by carriers."""
        found, seen = [], set[ValueId]()
        for buffer in (buffer for buffer in self._carried if buffer not in seen):
            seen.update(roots := self._points_to.family(buffer))
            found.append({root for root in roots if self._may_join(root, buffer)})
        return [family for family in found if len(family) > 2]

    def _is_crowded(self, family: set[ValueId]) -> bool:
        """Whether fixed places would be more than the members of a pool, as in a cycle with two entries."""
        members = 1 + max(map(len, self._held(family).values()))
        places: list[Userange] = []
        for own in map(self._liveness.lifetime, sorted(family)):
            free = next((i for i, place in enumerate(places) if not place.interferes(own)), len(places))
            if free == members:
                return True
            places[free : free + 1] = [places[free].union(own) if free < len(places) else own]
        return False

    def _held(self, pool: Collection[ValueId]) -> Holders:
        sites = sorted(pool, key=lambda site: self._function.allocs[site].point)
        points = [self._function.allocs[site].point for site in sites]
        held: Holders = {site: [] for site in sorted(pool)}
        buffers = set(map(self._points_to.first_twin, pool))
        for root in sorted({root for buffer in buffers for root in (buffer, *self._points_to.carriers[buffer])}):
            for site in (sites[i] for i in self.useranges.held_at(root, points) if sites[i] != root):
                held[site].append(root)
        return held
