"""Orders the steps of a dependence graph so that few bytes are live at once."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from ..base.profile import profile

_THOROUGH = 8_000
"""Up to this many steps, all five orders are tried. Beyond it, that would be most of the time to compile."""


@dataclass(frozen=True)
class DependenceGraph:
    """Step i needs earlier steps only, and the last one stays last. A buffer lives from its first touch to its last."""

    needs: Sequence[Collection[int]]
    touches: Sequence[Collection[int]]
    sizes: Mapping[int, int]
    lazy: Collection[int]
    """Steps that free nothing, and so run only when another one needs them."""

    def cost(self, order: Sequence[int]) -> tuple[int, int]:
        """The peak, and the sum over time, of the live bytes."""
        first: dict[int, int] = {}
        last: dict[int, int] = {}
        for time, step in enumerate(order):
            for buffer in self.touches[step]:
                first.setdefault(buffer, time)
                last[buffer] = time
        live = profile(((time, last[b] + 1, self.sizes[b]) for b, time in first.items()), range(len(order)))
        return max(live), sum(live)

    def on_demand(self, goals: Sequence[int], latest_first: bool = False) -> list[int]:
        """Each goal right after what it needs, depth first."""
        done: dict[int, None] = {}
        for goal in goals:
            stack = [goal]
            while stack:
                missing = [step for step in self.needs[stack[-1]] if step not in done]
                if missing:
                    stack += sorted(missing, key=lambda s: (s not in self.lazy, s if latest_first else -s))
                else:
                    done.setdefault(stack.pop())
        return list(done)

    def freeing_first(self, base: Sequence[int]) -> list[int]:
        """Follows `base`, but runs a step as soon as it is ready and frees no fewer bytes than it takes."""
        needs: list[set[int]] = []
        touches: list[set[int]] = []
        for direct, own in zip(self.needs, self.touches):
            needs.append({n for step in direct for n in (needs[step] if step in self.lazy else (step,))})
            touches.append(set(own).union(*(touches[step] for step in direct if step in self.lazy)))
        eager = [step for step in base[:-1] if step not in self.lazy]
        users: dict[int, list[int]] = defaultdict(list)
        waiting: dict[int, set[int]] = defaultdict(set)
        for step in [*eager, base[-1]]:
            for need in needs[step]:
                users[need].append(step)
            for buffer in touches[step]:
                waiting[buffer].add(step)
        unmet = Counter({step: len(needs[step]) for step in eager})
        live: set[int] = set()
        done: dict[int, None] = {base[-1]: None}

        def frees(step: int) -> bool:
            if step in done or unmet[step] or live.isdisjoint(touches[step]):
                return False
            taken = sum(self.sizes[b] for b in touches[step] if b not in live)
            return taken <= sum(self.sizes[b] for b in touches[step] if len(waiting[b]) == 1)

        for goal in eager:
            stack = [goal]
            while stack:
                if (step := stack.pop()) not in done:
                    done[step] = None
                    unmet.subtract(users[step])
                    live.update(touches[step])
                    for buffer in touches[step]:
                        waiting[buffer].discard(step)
                    last = [next(iter(waiting[b])) for b in touches[step] if len(waiting[b]) == 1]
                    stack += sorted(filter(frees, {*users[step], *last}), reverse=True)
        return self.on_demand([*list(done)[1:], *base])


def better_order(steps: DependenceGraph, ties: bool) -> list[int] | None:
    """An order with a lower peak, if one of a few has it. With `ties`, the same peak with shorter lives will do."""
    given = list(range(len(steps.needs)))
    peak, area = steps.cost(given)
    if not ties and peak <= max(sum(steps.sizes[buffer] for buffer in touched) for touched in steps.touches):
        return None
    needed = {need for needs in steps.needs for need in needs}
    *ends, last = [step for step in given if step not in needed]
    goals = [*sorted([*ends, *steps.needs[last]]), last]
    orders = [steps.on_demand(goals), steps.freeing_first(given)]
    if len(given) <= _THOROUGH:
        latest = steps.on_demand(goals, latest_first=True)
        orders += [latest, steps.freeing_first(orders[0]), steps.freeing_first(latest)]
    cost, order = min(((steps.cost(order), order) for order in orders), key=lambda pair: pair[0])
    return order if cost < (peak, area if ties else 0) else None


def with_wishes(needs: Sequence[Collection[int]], wishes: Mapping[int, Collection[int]]) -> list[int]:
    """The given order, but some steps also wait for those that they wish to follow, where that closes no circle."""
    bits = {step: 1 << number for number, step in enumerate(wishes)}
    below: list[int] = []  # For each step, the bitset of the wishing steps that it is or needs.
    for step, direct in enumerate(needs):
        below.append(reduce(or_, (below[need] for need in direct), bits.get(step, 0)))
    last = len(needs) - 1
    done: dict[int, None] = {}
    for goal in range(len(needs)):
        stack = [(goal, 0)]  # Each step with the bitset of those that wait for it.
        while stack:
            step, waiting = stack[-1]
            waiting |= bits.get(step, 0)
            wished = (other for other in wishes.get(step, ()) if other != last and not below[other] & waiting)
            if missing := [other for other in (*needs[step], *wished) if other not in done and step not in done]:
                stack += ((other, waiting) for other in sorted(missing, reverse=True))
            else:
                done.setdefault(stack.pop()[0])
    return list(done)
