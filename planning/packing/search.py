"""Exact search for a packing within a capacity.

Buffers are only ever dropped onto the skyline, lowest first, so each packing is met once. A step takes a
buffer that can lie at the lowest level, and either puts it there or *lifts* it: rules that it will rest
on one that is not placed yet. Three rules cut the tree, and none changes the answer:

- SECTIONS: fail when the lowest that a section's unplaced buffers can lie, plus their bytes, is too high.
- DOMINANCE: fail when a lifted buffer would fit wholly beneath the current level.
- INDEPENDENCE: solve stretches of time that no unplaced buffer joins apart, and never retry a solved one.
"""

import numpy as np
from numba import njit

from .sections import Sections

SECTIONS, DOMINANCE, INDEPENDENCE = 1, 2, 4
ALL_RULES = SECTIONS | DOMINANCE | INDEPENDENCE
FOUND, IMPOSSIBLE, UNDECIDED = 1, -1, 0
BY_RANK, BY_SLACK, BY_FAILURES = 0, 1, 2
"""How a step chooses among the buffers that can lie lowest."""
_STRATEGIES = 7
_HIGH = 1 << 62


@njit(cache=True)
def _tables(count: int, lower: np.ndarray, upper: np.ndarray, owner: np.ndarray, n: int) -> tuple[np.ndarray, ...]:
    """The buffers of each section, the sections of each buffer, and the neighbours of each buffer."""
    section_at, buffer_at = np.zeros(count + 1, np.int64), np.zeros(n + 1, np.int64)
    for p in range(len(owner)):
        section_at[lower[p] + 1 : upper[p] + 1] += 1
        buffer_at[owner[p] + 1] += upper[p] - lower[p]
    section_at, buffer_at = np.cumsum(section_at), np.cumsum(buffer_at)
    members, sections, filled = (
        np.empty(section_at[-1], np.int64),
        np.empty(section_at[-1], np.int64),
        section_at.copy(),
    )
    at = 0
    for p in range(len(owner)):
        for s in range(lower[p], upper[p]):
            members[filled[s]], sections[at] = owner[p], s
            filled[s] += 1
            at += 1
    neighbour_at, neighbours, seen = np.zeros(n + 1, np.int64), [0] * 0, np.full(n, -1)
    for b in range(n):
        seen[b] = b
        for s in sections[buffer_at[b] : buffer_at[b + 1]]:
            for c in members[section_at[s] : section_at[s + 1]]:
                if seen[c] != b:
                    seen[c] = b
                    neighbours.append(c)
        neighbour_at[b + 1] = len(neighbours)
    return section_at, members, buffer_at, sections, neighbour_at, np.array(neighbours)


@njit(cache=True)
def _settle(b: int, offset: int, size: np.ndarray, alignment: np.ndarray, pin: np.ndarray, near: np.ndarray) -> int:
    """The lowest aligned offset, from `offset` up, that is clear of the pinned buffers among `near`."""
    moved = True
    while moved:
        offset, moved = offset + -offset % alignment[b], False
        for c in near:
            if pin[c] >= 0 and offset < pin[c] + size[c] and pin[c] < offset + size[b]:
                offset, moved = pin[c] + size[c], True
    return offset


@njit(cache=True)
def _search(
    tables: tuple[np.ndarray, ...],
    buffers: tuple[np.ndarray, ...],
    rank: np.ndarray,
    blame: np.ndarray,
    focus: int,
    capacity: int,
    steps: int,
    rules: int,
    offset: np.ndarray,
) -> tuple[int, int]:
    section_at, members, buffer_at, sections, neighbour_at, neighbours = tables
    size, alignment, pin, first, last, by_first, starting = buffers
    n, count = len(size), len(section_at) - 1
    irregular = pin.max() >= 0 or alignment.max() > 1
    drop = np.zeros(n, np.int64)  # Where each buffer would land now.
    least = np.zeros(n, np.int64)  # No lower than this can it lie; above `drop` while it is lifted. _HIGH once placed.
    unplaced, joining = np.zeros(count, np.int64), np.zeros(count + 1, np.int64)
    support, options, best = section_at[:-1].copy(), np.zeros(count, np.int64), np.zeros(count, np.int64)
    for b in range(n):
        if pin[b] >= 0 or first[b] >= last[b]:
            offset[b], least[b] = max(pin[b], 0), _HIGH
        else:
            drop[b] = least[b] = _settle(b, 0, size, alignment, pin, neighbours[neighbour_at[b] : neighbour_at[b + 1]])
            joining[first[b] + 1 : last[b]] += 1
            for s in sections[buffer_at[b] : buffer_at[b + 1]]:
                unplaced[s] += size[b]
    trail, top = np.empty((len(neighbours) + 4 * n + 1, 3), np.int64), 0
    frames, depth = np.empty((n + 1, 4), np.int64), 0  # One for each placed buffer: it, the trail, its stretch.

    for step in range(steps):
        low = 0
        while low < count and unplaced[low] == 0:
            low += 1
        if low == count:
            return FOUND, step
        high = low + 1 if rules & INDEPENDENCE else count
        while joining[high] > 0:
            high += 1
        stretch = range(starting[low], starting[high])
        level, hole, chosen = _HIGH, _HIGH, -1
        for at in stretch:
            b = by_first[at]
            if least[b] == drop[b]:
                if drop[b] < level or (drop[b] == level and rank[b] < rank[chosen]):
                    level, chosen = drop[b], b
            elif least[b] < _HIGH:
                hole = min(hole, drop[b] + size[b])
        failed = chosen < 0 or level + size[chosen] > capacity or (rules & DOMINANCE != 0 and hole <= level)
        for s in range(low, high if rules & SECTIONS and not failed else low):
            room = capacity - unplaced[s]
            if unplaced[s] and (level > room or least[members[support[s]]] > room):
                failed = True
                for at in range(section_at[s], section_at[s + 1] if level <= room else 0):
                    if least[members[at]] <= room:
                        support[s], failed = at, False
                        break
                if failed:
                    blame[s] += 1
                    break

        if not failed and focus != BY_RANK:
            # Decide first where there is least room to be wrong.
            options[low:high] = 0
            for at in stretch:
                b = by_first[at]
                if least[b] == level and drop[b] == level:
                    for s in sections[buffer_at[b] : buffer_at[b + 1]]:
                        if options[s] == 0 or rank[b] < rank[best[s]]:
                            best[s] = b
                        options[s] += 1
            urgency = -1.0
            for s in range(low, high):
                if options[s]:
                    slack = capacity - unplaced[s] - level
                    score = (1 + blame[s] * (focus == BY_FAILURES)) / (
                        options[s] + (slack > 0) * (1 + 64 * slack / capacity)
                    )
                    if score > urgency or (score == urgency and rank[best[s]] < rank[chosen]):
                        urgency, chosen = score, best[s]
        if top + n + 1 > len(trail):
            trail = np.concatenate((trail, trail))
        if not failed:
            b = chosen
            if level + size[b] <= capacity:
                frames[depth, 0], frames[depth, 1], frames[depth, 2], frames[depth, 3] = b, top, low, high
                depth += 1
                offset[b], least[b] = level, _HIGH
                joining[first[b] + 1 : last[b]] -= 1
                for s in sections[buffer_at[b] : buffer_at[b + 1]]:
                    unplaced[s] -= size[b]
                for at in range(neighbour_at[b], neighbour_at[b + 1]):
                    c = neighbours[at]
                    if least[c] < _HIGH and drop[c] < level + size[b]:
                        trail[top, 0], trail[top, 1], trail[top, 2] = c, drop[c], least[c]
                        top += 1
                        drop[c] = level + size[b]
                        if irregular:
                            drop[c] = _settle(
                                c, drop[c], size, alignment, pin, neighbours[neighbour_at[c] : neighbour_at[c + 1]]
                            )
                        least[c] = max(least[c], drop[c])
                continue

        while True:  # Take back the last placement that can matter, and lift that buffer.
            if depth == 0:
                return IMPOSSIBLE, step
            depth -= 1
            b = frames[depth, 0]
            while top > frames[depth, 1]:
                top -= 1
                drop[trail[top, 0]], least[trail[top, 0]] = trail[top, 1], trail[top, 2]
            least[b] = drop[b]
            joining[first[b] + 1 : last[b]] += 1
            for s in sections[buffer_at[b] : buffer_at[b + 1]]:
                unplaced[s] += size[b]
            if frames[depth, 3] > low:
                low, lifted = frames[depth, 2], _HIGH
                for at in range(neighbour_at[b], neighbour_at[b + 1]):
                    c = neighbours[at]
                    if least[c] < _HIGH:
                        lifted = min(lifted, max(least[c], drop[b]) + size[c])
                if lifted + size[b] <= capacity:
                    trail[top, 0], trail[top, 1], trail[top, 2] = b, drop[b], least[b]
                    top += 1
                    least[b] = lifted
                    break
    return UNDECIDED, steps


class Search:
    """Repeated attempts at one problem. Each takes another order of the buffers."""

    def __init__(self, problem: Sections, rules: int = ALL_RULES) -> None:
        p = self._problem = problem
        self._rules = rules
        self._tables = _tables(p.count, p.lower, p.upper, p.owner, len(p.size))
        by_first = np.argsort(p.first, kind="stable")
        starting = np.searchsorted(p.first[by_first], np.arange(p.count + 1))
        self._buffers = p.size, p.alignment, p.pin, p.first, p.last, by_first, starting
        self._blame = np.zeros(p.count)
        self._random = np.random.RandomState(0)  # The legacy generator's stream never changes.
        self._crowding = p.highest(p.load).astype(float)

    def attempt(self, number: int, capacity: int, steps: int) -> tuple[int, int, np.ndarray]:
        """The verdict, the steps taken, and the offsets if they were found."""
        p = self._problem
        noise = np.exp(self._random.normal(0, 0.3 if number >= _STRATEGIES else 0, len(p.size)))
        duration, area, crowding = p.duration * noise, p.duration * p.size * noise, self._crowding
        keys, focus = [
            ((duration, crowding), BY_FAILURES),
            ((area, p.width * noise), BY_FAILURES),
            ((area, crowding), BY_SLACK),
            ((duration, crowding), BY_RANK),
            ((area,), BY_SLACK),
            ((area, duration), BY_FAILURES),
            ((p.size * noise,), BY_SLACK),
        ][number % _STRATEGIES]
        rank = np.argsort(np.lexsort([-key for key in keys]), kind="stable")
        offsets = np.zeros(len(p.size), np.int64)
        self._blame /= 2
        verdict, taken = _search(
            self._tables, self._buffers, rank, self._blame, focus, capacity, steps, self._rules, offsets
        )
        return verdict, taken, offsets
