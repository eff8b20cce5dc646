"""Demands that overlap in program order, though no call needs both at once.

Either one value keeps both alive, and is only ever one of them; or they depend on opposite ways of a branch.
Alternatives of one size become one demand. For the others, first fit is tried beside the solver.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import product

from ..lifetimes.guards import Guard, contradict
from ..lifetimes.userange import Userange

_MOST_PAIRS = 256  # Of buffers, to compare for two demands.
_RECENT = 32  # Earlier demands that each one is compared with. Alternatives stand near each other.


@dataclass
class Presence:
    """When the buffers of a demand need their bytes."""

    userange: Userange
    """Of them all."""
    parts: list[tuple[Userange, Guard]]

    def excludes(self, other: "Presence") -> bool:
        if not self.userange.interferes(other.userange):
            return True
        if len(self.parts) * len(other.parts) > _MOST_PAIRS:
            return False
        return all(contradict(x, y) or not a.interferes(b) for (a, x), (b, y) in product(self.parts, other.parts))

    def add(self, other: "Presence") -> None:
        self.userange = self.userange.union(other.userange)
        self.parts += other.parts


def pair_alternatives(presences: Mapping[int, tuple[Hashable, Presence]]) -> dict[int, int]:
    """Adds each presence to an earlier one of its kind that it overlaps and excludes. Tells which went into which."""
    recent: dict[Hashable, deque[int]] = defaultdict(lambda: deque(maxlen=_RECENT))
    joined = {}
    for number, (kind, own) in sorted(presences.items(), key=lambda item: item[1][1].userange.pieces[0].first):
        for earlier in recent[kind]:
            other = presences[earlier][1]
            if own.userange.pieces[0].first <= other.userange.pieces[-1].last and own.excludes(other):
                other.add(own)
                joined[number] = earlier
                break
        else:
            recent[kind].appendleft(number)
    return joined
