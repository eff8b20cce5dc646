"""Groups of allocs that choose among a few places at run time. Each takes one that no live value of the group holds."""

from collections.abc import Collection
from functools import cached_property

from ..dialect.errors import BufplanError
from .plannable import share_obstacles
from .program import Function
from .snapshot import ValueId
from .userange import Userange, UserangeAnalysis

Held = dict[ValueId, list[ValueId]]
"""For each alloc of a pool, the values that may hold one of its members when it runs."""


class Pools:
    def __init__(self, function: Function, skipped: dict[ValueId, str]) -> None:
        """Adds to `skipped` what has several live instances, and cannot be pooled."""
        self._function, self._points_to, self._skipped = function, function.points_to, skipped
        self._carried = [b for b in function.allocs if b not in skipped and self._points_to.carriers[b]]
        self._first_twins = sorted({self._points_to.first_twin(b) for b in self._carried if b in self._points_to.twins})

    @cached_property
    def useranges(self) -> UserangeAnalysis:
        """A member is taken from its alloc on, whatever its contents."""
        return UserangeAnalysis(self._points_to, accesses_only=True, eager=set(self._carried))

    def find(self) -> list[Held]:
        pools: dict[ValueId, set[ValueId]] = {}
        for group in (*self._around_rotating(), *self._of_twins(), *filter(self._is_crowded, self._families())):
            group = group.union(*(pools.get(buffer, ()) for buffer in group))
            pools.update(dict.fromkeys(group, group))
        return [self._held(pool) for buffer, pool in sorted(pools.items()) if buffer == min(pool)]

    def _around_rotating(self) -> list[set[ValueId]]:
        """Each alloc that has several live instances, with the allocs that their holders may also be."""
        allocs, points_to = self._function.allocs, self._points_to
        single = (buffer for buffer in self._carried if buffer not in points_to.twins)
        holders = {b: found for b in single if (found := self.useranges.holders(b, allocs[b].point))}
        for buffer in (*holders, *self._first_twins):
            if buffer in points_to.pinned:
                raise BufplanError("a buffer with several live instances cannot be pinned", allocs[buffer].location)
            if self._is_computed_with(buffer):
                self._skipped[buffer] = "it has several live instances, and its address is computed with"
        share_obstacles(self._function, points_to, self._skipped)
        rivals = {b: set().union(*map(points_to.buffers, holders[b])) for b in holders if b not in self._skipped}
        return [{buffer, *(b for b in found if self._may_join(b, buffer))} for buffer, found in rivals.items()]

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

    def _may_join(self, buffer: ValueId, member: ValueId) -> bool:
        points_to, types = self._points_to, self._function.snapshot.types
        if buffer not in self._function.allocs or buffer in self._skipped or types[buffer] != types[member]:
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
        for own in map(self._function.contents.of, sorted(family)):
            free = next((i for i, place in enumerate(places) if not place.interferes(own)), len(places))
            if free == members:
                return True
            places[free : free + 1] = [places[free].union(own) if free < len(places) else own]
        return False

    def _held(self, pool: Collection[ValueId]) -> Held:
        sites = sorted(pool, key=lambda site: self._function.allocs[site].point)
        points = [self._function.allocs[site].point for site in sites]
        held: Held = {site: [] for site in sorted(pool)}
        buffers = set(map(self._points_to.first_twin, pool))
        for root in sorted({root for buffer in buffers for root in (buffer, *self._points_to.carriers[buffer])}):
            for site in (sites[i] for i in self.useranges.held_at(root, points) if sites[i] != root):
                held[site].append(root)
        return held
