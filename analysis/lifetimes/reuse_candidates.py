"""The candidate lists of `buffer-reuse`, without comparing all pairs.

A list is a bitset that may hold too much; an entry is checked exactly only when it comes first. Lists
only ever shrink, so an entry that fails once is gone for good.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

from ...base.accesses import FREE
from ...base.bitsets import Ranks
from ..aliases.points_to import points_to_of
from ..flow.dominance import dominance_of
from ..flow.ops import Block, ValueId
from ..flow.program import Function
from .userange import useranges_of

_NEVER = 1 << 60


def may_replace(function: Function, keeper: ValueId, buffer: ValueId) -> bool:
    """The conditions on a compatible pair, interference apart."""
    alloc, other = function.allocs[keeper], function.allocs[buffer]
    users = (op for op in function.snapshot.users[buffer] if op.modes != [FREE])
    if keeper == buffer or not dominance_of(function).visible(alloc, users):
        return False
    if alloc.block is other.block:
        return True
    if keeper in points_to_of(function).frees and other.ancestor_in(alloc.block) is None:
        return False  # The one free stands in the keeper's block.
    # The keeper's alloc must run neither more nor less often than the buffer's contents allow.
    useranges = useranges_of(function)
    return not useranges.interferes_with_itself(buffer) and not useranges.holds(buffer, alloc.point)


def _lowest(mask: int) -> int:
    return (mask ^ (mask - 1)).bit_length() - 1


class Candidates:
    """Items are numbered in program order; candidates are ranked by first use."""

    def __init__(self, function: Function, buffers: list[ValueId]) -> None:
        self._function, self._buffers = function, buffers
        self._ranges = ranges = [useranges_of(function).of(buffer) for buffer in buffers]
        dominance, users = dominance_of(function), function.snapshot.users
        points = [function.allocs[buffer].point for buffer in buffers]
        self._hull = [(r.pieces[0].first, r.pieces[-1].last) if r.pieces else (_NEVER, _NEVER) for r in ranges]
        # A stretch in which the buffer surely interferes with anything else that has such a stretch.
        own = (next((p for p in r.pieces if p.holder == b), (_NEVER, -1)) for b, r in zip(buffers, ranges))
        self._solid = [(piece[0], piece[1]) for piece in own]
        self._scope = [(dominance.enter[point], dominance.leave[point]) for point in points]
        entries = ([dominance.enter[op.point] for op in users[buffer] if op.modes != [FREE]] for buffer in buffers)
        self._first_user = [min(own, default=_NEVER) for own in entries]
        self._by_rank = sorted(range(len(buffers)), key=lambda i: self._hull[i][0])
        self._rank = {item: rank for rank, item in enumerate(self._by_rank)}
        self._ranked_solid = [Ranks([self._solid[i][end] for i in self._by_rank]) for end in (0, 1)]
        self._ranked_users = Ranks([self._first_user[i] for i in self._by_rank])
        self._item_ranks: list[list[Ranks]] = []
        self._in_block: dict[Block, int] = defaultdict(int)
        for item, buffer in enumerate(buffers):
            self._in_block[function.allocs[buffer].block] |= 1 << item
        self._lists: dict[int, int] = {}
        self._members: dict[int, list[int]] = {}
        self._available = self._active = self._single = self._todo = (1 << len(buffers)) - 1
        self._fresh: list[int] = []

    def items(self) -> Iterator[int]:
        """One round's items, without those that were replaced or are known to wait."""
        self._todo = self._active
        while self._todo:
            item = _lowest(self._todo)
            self._todo ^= 1 << item
            yield item

    def first(self, item: int) -> int | None:
        """The first entry on an item's list that has not been replaced."""
        entries = self._lists.get(item)
        if entries is None:
            enter, leave = self._scope[item]
            users = self._ranked_users.below
            entries = (users(leave + 1) & ~users(enter + 1) | ~users(_NEVER)) & ~self._meeting(self._ranked_solid, item)
        entries &= self._available
        while entries:
            rank = _lowest(entries)
            if self._listed(item, self._by_rank[rank]):
                self._lists[item] = entries
                return self._by_rank[rank]
            entries ^= 1 << rank
        self._active &= ~(1 << item)
        self._lists.pop(item, None)
        return None

    def _meeting(self, ranks: list[Ranks], item: int) -> int:
        first, last = self._solid[item]
        return ranks[0].below(last + 1) & ~ranks[1].below(first)

    def _listed(self, item: int, candidate: int) -> bool:
        group = [candidate, *self._members.get(candidate, ())]
        allowed = all(may_replace(self._function, self._buffers[item], self._buffers[member]) for member in group)
        return allowed and not self._ranges[item].interferes(self._ranges[candidate])

    def remove(self, buffer: int) -> None:
        self._available &= ~(1 << self._rank[buffer])
        self._active &= ~(1 << buffer)
        self._todo &= ~(1 << buffer)
        self._lists.pop(buffer, None)

    def wait_for(self, blocker: int, chosen: Collection[int]) -> None:
        """Skips, in this round, the items whose list surely begins with `blocker`. This only saves time."""
        if not self._item_ranks:
            spans = (self._hull, self._solid, self._scope)
            self._item_ranks = [[Ranks([span[end] for span in table]) for end in (0, 1)] for table in spans]
        hulls, solids, scopes = self._item_ranks
        waiting = self._todo & self._single
        for member in (blocker, *self._members.get(blocker, ())):
            first, last = self._hull[member]
            apart = ~hulls[0].below(last + 1) | hulls[1].below(first)
            beside = self._in_block[self._function.allocs[self._buffers[member]].block]
            waiting &= apart & beside & scopes[0].below(self._first_user[member])
        earlier = self._available & ((1 << self._rank[blocker]) - 1)
        while earlier and waiting:
            other = self._by_rank[earlier.bit_length() - 1]
            earlier ^= 1 << self._rank[other]
            if other not in chosen:  # Whether they meet the one or the other first, they wait.
                waiting &= ~scopes[0].below(self._first_user[other]) | self._meeting(solids, other)
        self._todo &= ~waiting

    def update(self, chosen: dict[int, int]) -> None:
        # A buffer's members are on no list after the update that follows their replacement. So it passes
        # the test for transitive interference just once: with one member, replaced in this very round.
        spent, self._fresh = self._fresh, []
        for item, buffer in chosen.items():
            self._members.setdefault(item, []).extend([buffer, *self._members.pop(buffer, ())])
            self._ranges[item] = self._ranges[item].union(self._ranges[buffer])
            self._lists[item] &= ~self._meeting(self._ranked_solid, buffer)
            self._single &= ~(1 << item)
            (self._fresh if len(self._members[item]) == 1 else spent).append(item)
        for item in spent:
            self._available &= ~(1 << self._rank[item])

    def reuses(self) -> dict[ValueId, list[ValueId]]:
        return {self._buffers[item]: [self._buffers[m] for m in members] for item, members in self._members.items()}
