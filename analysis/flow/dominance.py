"""Dominance between the points of a function, regions included.

    dominance = Dominance(snapshot)
    dominance.dominates(a.point, b.point)

Queries take constant time. A point that never runs neither dominates nor is dominated.
"""

from collections.abc import Iterable

from .ops import Block, Op, Point, Segment
from .program import Function, local_analysis
from .snapshot import Snapshot


class Dominance:
    def __init__(self, snapshot: Snapshot) -> None:
        segments = snapshot.segments
        order = _reverse_postorder(segments[0])
        children: dict[int, list[Segment]] = {s.index: [] for s in order}
        for segment, parent in _immediate_dominators(order):
            children[parent.index].append(segment)
        self.enter = [-1] * len(snapshot.ops)
        """Each point's number in a preorder walk of the dominator tree; -1 if it is unreachable."""
        self.leave = [-1] * len(snapshot.ops)
        """The largest number among the points that it dominates."""
        count, stack = 0, [(segments[0], False)]
        while stack:
            segment, done = stack.pop()
            span, length = slice(segment.first, segment.last + 1), segment.last + 1 - segment.first
            if done:
                self.leave[span] = [count - 1] * length
            else:
                self.enter[span] = range(count, count + length)
                count += length
                stack += [(segment, True), *((child, False) for child in reversed(children[segment.index]))]

    def reachable(self, point: Point) -> bool:
        return self.enter[point] >= 0

    def dominates(self, a: Point, b: Point) -> bool:
        """Whether every path to `b` goes through `a` first."""
        return 0 <= self.enter[a] < self.enter[b] <= self.leave[a]

    def visible(self, definition: Op, users: Iterable[Op]) -> bool:
        """Whether all `users` may use the results of `definition`: it dominates them, and they are in scope."""
        scope = scope_of(definition.block)
        return all(self.dominates(definition.point, user.point) and user.point in scope for user in users)


def scope_of(block: Block) -> range:
    """The points of its region, where the values that it defines may be used."""
    return range(block.region[0].ops[0].point, block.region[-1].ops[-1].end + 1)


def _reverse_postorder(entry: Segment) -> list[Segment]:
    order, seen, stack = [], {entry.index}, [(entry, iter(entry.successors))]
    while stack:
        for successor, _ in stack[-1][1]:
            if successor.index not in seen:
                seen.add(successor.index)
                stack.append((successor, iter(successor.successors)))
                break
        else:
            order.append(stack.pop()[0])
    return order[::-1]


def _immediate_dominators(order: list[Segment]) -> list[tuple[Segment, Segment]]:
    """The iterative algorithm of Cooper, Harvey and Kennedy."""
    rank = {segment.index: i for i, segment in enumerate(order)}
    parent = [0] + [-1] * (len(order) - 1)
    changed = True
    while changed:
        changed = False
        for i in range(1, len(order)):
            known = [rank[p.index] for p in order[i].predecessors if p.index in rank and parent[rank[p.index]] >= 0]
            common = known[0]
            for other in known[1:]:
                while common != other:
                    common, other = (parent[common], other) if common > other else (common, parent[other])
            changed |= parent[i] != common
            parent[i] = common
    return [(order[i], order[parent[i]]) for i in range(1, len(order))]


@local_analysis
def dominance_of(function: Function) -> Dominance:
    return Dominance(function.snapshot)
