"""Exact search for a packing within a capacity.

Buffers are only ever dropped onto the skyline, lowest first, so each packing is met once. A step takes a
buffer that can lie at the lowest level, and either puts it there or *lifts* it: rules that it will rest
on one that is not placed yet. Three rules cut the tree, and none changes the answer:

- SECTIONS: fail when the lowest that a section's unplaced buffers can lie, plus their bytes, is too high.
- DOMINANCE: fail when a lifted buffer would fit wholly beneath the current level.
- INDEPENDENCE: solve stretches of time that no unplaced buffer joins apart, and never retry a solved one.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from .sections import Sections

SECTIONS, DOMINANCE, INDEPENDENCE = 1, 2, 4
ALL_RULES = SECTIONS | DOMINANCE | INDEPENDENCE
FOUND, IMPOSSIBLE, UNDECIDED = 1, -1, 0
BY_RANK, BY_SLACK, BY_FAILURES = 0, 1, 2
"""How a step chooses among the buffers that can lie lowest."""
STRATEGIES = 7
_HIGH = 1 << 62
_NOISE = 0.3  # Of the keys' logarithm, once each strategy has been tried: it swaps only buffers that are alike.
_ROOMY = 64  # A section with one part in this many of the capacity to spare counts as having one more option.


class _Problem(NamedTuple):  # numba reads the names of these types from its cache, also from a stale one: keep them.
    """Those of section or buffer i are `members[members_at[i] : members_at[i + 1]]`, and so on."""

    size: np.ndarray
    alignment: np.ndarray
    pin: np.ndarray
    first: np.ndarray
    last: np.ndarray
    by_first: np.ndarray
    by_first_at: np.ndarray
    members: np.ndarray
    members_at: np.ndarray
    sections: np.ndarray
    sections_at: np.ndarray
    neighbours: np.ndarray
    neighbours_at: np.ndarray
    is_irregular: bool


class _State(NamedTuple):
    drop: np.ndarray  # Where each buffer would land now.
    least: np.ndarray  # No lower than this can it lie; above `drop` while it is lifted. _HIGH once placed.
    unplaced: np.ndarray  # The bytes in each section.
    joining: np.ndarray  # The unplaced buffers that join each section to the one before.
    support: np.ndarray  # In each section, the member that last showed it to have room.
    options: np.ndarray  # In each section, how many buffers can lie lowest; and the best of those.
    best: np.ndarray


_INLINED: dict = {"forceinline": True, "_nrt": False}  # Counting references to arrays would double the time.
_step = njit(cache=True, **_INLINED)


@njit(cache=True)
def _tables(count: int, lower: np.ndarray, upper: np.ndarray, owner: np.ndarray, n: int) -> tuple[np.ndarray, ...]:
    """The buffers of each section, the sections of each buffer, and the neighbours of each buffer."""
    members_at, sections_at = np.zeros(count + 1, np.int64), np.zeros(n + 1, np.int64)
    for p in range(len(owner)):
        members_at[lower[p] + 1 : upper[p] + 1] += 1
        sections_at[owner[p] + 1] += upper[p] - lower[p]
    members_at, sections_at = np.cumsum(members_at), np.cumsum(sections_at)
    members, sections = np.empty(members_at[-1], np.int64), np.empty(members_at[-1], np.int64)
    filled, at = members_at.copy(), 0
    for p in range(len(owner)):
        for s in range(lower[p], upper[p]):
            members[filled[s]], sections[at] = owner[p], s
            filled[s] += 1
            at += 1
    neighbours_at, neighbours, seen = np.zeros(n + 1, np.int64), [0] * 0, np.full(n, -1)
    for b in range(n):
        seen[b] = b
        for s in sections[sections_at[b] : sections_at[b + 1]]:
            for c in members[members_at[s] : members_at[s + 1]]:
                if seen[c] != b:
                    seen[c] = b
                    neighbours.append(c)
        neighbours_at[b + 1] = len(neighbours)
    return members, members_at, sections, sections_at, np.array(neighbours), neighbours_at


@njit(cache=True)
def _settle(p: _Problem, b: int, offset: int) -> int:
    """The lowest aligned offset, from `offset` up, that is clear of the pinned neighbours."""
    moved = True
    while moved:
        offset, moved = offset + -offset % p.alignment[b], False
        for c in p.neighbours[p.neighbours_at[b] : p.neighbours_at[b + 1]]:
            if p.pin[c] >= 0 and offset < p.pin[c] + p.size[c] and p.pin[c] < offset + p.size[b]:
                offset, moved = p.pin[c] + p.size[c], True
    return offset


@_step
def _count_unplaced(p: _Problem, state: _State, b: int, change: int) -> None:
    for s in range(p.first[b] + 1, p.last[b]):
        state.joining[s] += change
    for at in range(p.sections_at[b], p.sections_at[b + 1]):
        state.unplaced[p.sections[at]] += change * p.size[b]


@_step
def _first_stretch(state: _State, rules: int) -> tuple[int, int]:
    """The first sections that have unplaced buffers, as far as those join them."""
    low, count = 0, len(state.unplaced)
    while low < count and state.unplaced[low] == 0:
        low += 1
    high = min(low + 1, count) if rules & INDEPENDENCE else count
    while state.joining[high] > 0:
        high += 1
    return low, high


@_step
def _lowest(p: _Problem, state: _State, low: int, high: int, rank: np.ndarray) -> tuple[int, int, int]:
    """The best buffer that can lie lowest in a stretch, its level, and the lowest top that a lifted one could have."""
    chosen, level, hole = -1, _HIGH, _HIGH
    for at in range(p.by_first_at[low], p.by_first_at[high]):
        b = p.by_first[at]
        if state.least[b] == state.drop[b]:
            if state.drop[b] < level or (state.drop[b] == level and rank[b] < rank[chosen]):
                chosen, level = b, state.drop[b]
        elif state.least[b] < _HIGH:
            hole = min(hole, state.drop[b] + p.size[b])
    return chosen, level, hole


@_step
def _overfull_section(p: _Problem, state: _State, low: int, high: int, level: int, capacity: int) -> int:
    """The first one in which no member can lie low enough for all of them to fit, or -1."""
    for s in range(low, high):
        room = capacity - state.unplaced[s]
        if state.unplaced[s] and (level > room or state.least[p.members[state.support[s]]] > room):
            at = p.members_at[s]
            while at < p.members_at[s + 1] and (level > room or state.least[p.members[at]] > room):
                at += 1
            if at == p.members_at[s + 1]:
                return s
            state.support[s] = at
    return -1


@_step
def _gather_options(p: _Problem, state: _State, low: int, high: int, level: int, rank: np.ndarray) -> None:
    state.options[low:high] = 0
    for at in range(p.by_first_at[low], p.by_first_at[high]):
        b = p.by_first[at]
        if state.least[b] == level and state.drop[b] == level:
            for s in p.sections[p.sections_at[b] : p.sections_at[b + 1]]:
                if state.options[s] == 0 or rank[b] < rank[state.best[s]]:
                    state.best[s] = b
                state.options[s] += 1


@_step
def _most_urgent(
    state: _State, low: int, high: int, level: int, capacity: int, rank: np.ndarray, blame: np.ndarray, focus: int
) -> int:
    """The best option of the section in which there is least room to be wrong."""
    chosen, urgency = -1, -1.0
    for s in range(low, high):
        if state.options[s]:
            slack = capacity - state.unplaced[s] - level
            freedom = state.options[s] + (1 + _ROOMY * slack / capacity if slack > 0 else 0)
            score = (1 + blame[s] if focus == BY_FAILURES else 1) / freedom
            if score > urgency or (score == urgency and rank[state.best[s]] < rank[chosen]):
                chosen, urgency = state.best[s], score
    return chosen


@_step
def _place(p: _Problem, state: _State, b: int, level: int, trail: np.ndarray, top: int) -> int:
    """Raises the neighbours onto the buffer. Their old levels go on the trail, whose new top it returns."""
    state.least[b], roof = _HIGH, level + p.size[b]
    _count_unplaced(p, state, b, -1)
    for at in range(p.neighbours_at[b], p.neighbours_at[b + 1]):
        c = p.neighbours[at]
        if state.least[c] < _HIGH and state.drop[c] < roof:
            trail[top, 0], trail[top, 1], trail[top, 2] = c, state.drop[c], state.least[c]
            top += 1
            state.drop[c] = _settle(p, c, roof) if p.is_irregular else roof
            state.least[c] = max(state.least[c], state.drop[c])
    return top


@_step
def _take_back(p: _Problem, state: _State, b: int, trail: np.ndarray, mark: int, top: int) -> None:
    for at in range(top - 1, mark - 1, -1):
        state.drop[trail[at, 0]], state.least[trail[at, 0]] = trail[at, 1], trail[at, 2]
    state.least[b] = state.drop[b]
    _count_unplaced(p, state, b, 1)


@_step
def _lifted_level(p: _Problem, state: _State, b: int) -> int:
    """The lowest that a buffer can lie on top of an unplaced neighbour."""
    lifted = _HIGH
    for at in range(p.neighbours_at[b], p.neighbours_at[b + 1]):
        c = p.neighbours[at]
        if state.least[c] < _HIGH:
            lifted = min(lifted, max(state.least[c], state.drop[b]) + p.size[c])
    return lifted


@njit(cache=True)
def _search(
    p: _Problem, state: _State, rank: np.ndarray, blame: np.ndarray, focus: int, capacity: int, steps: int, rules: int
) -> tuple[int, int]:
    """The verdict and the steps taken. A placed buffer's offset is its `drop`."""
    n, count = len(p.size), len(state.unplaced)
    for b in range(n):
        if p.pin[b] >= 0 or p.first[b] >= p.last[b]:
            state.drop[b], state.least[b] = max(p.pin[b], 0), _HIGH
        else:
            state.drop[b] = state.least[b] = _settle(p, b, 0)
            _count_unplaced(p, state, b, 1)
    trail, top = np.empty((len(p.neighbours) + 4 * n + 1, 3), np.int64), 0
    frames, depth = np.empty((n + 1, 4), np.int64), 0  # One for each placed buffer: it, the trail, its stretch.
    for step in range(steps):
        low, high = _first_stretch(state, rules)
        if low == count:
            return FOUND, step
        b, level, hole = _lowest(p, state, low, high, rank)
        failed = b < 0 or level + p.size[b] > capacity or (rules & DOMINANCE != 0 and hole <= level)
        overfull = _overfull_section(p, state, low, high, level, capacity) if rules & SECTIONS and not failed else -1
        if overfull >= 0:
            blame[overfull], failed = blame[overfull] + 1, True
        if not failed and focus != BY_RANK:
            _gather_options(p, state, low, high, level, rank)
            b = _most_urgent(state, low, high, level, capacity, rank, blame, focus)
        if top + n + 1 > len(trail):
            trail = np.concatenate((trail, trail))
        if not failed and level + p.size[b] <= capacity:
            frames[depth, 0], frames[depth, 1], frames[depth, 2], frames[depth, 3] = b, top, low, high
            depth, top = depth + 1, _place(p, state, b, level, trail, top)
            continue
        while True:  # Take back the last placement that can matter, and lift that buffer.
            if depth == 0:
                return IMPOSSIBLE, step
            depth -= 1
            b, mark = frames[depth, 0], frames[depth, 1]
            _take_back(p, state, b, trail, mark, top)
            top = mark
            if frames[depth, 3] > low:
                low, lifted = frames[depth, 2], _lifted_level(p, state, b)
                if lifted + p.size[b] <= capacity:
                    trail[top, 0], trail[top, 1], trail[top, 2] = b, state.drop[b], state.least[b]
                    top, state.least[b] = top + 1, lifted
                    break
    return UNDECIDED, steps


class Search:
    """Repeated attempts at one problem. Each takes another order of the buffers."""

    def __init__(self, problem: Sections, rules: int = ALL_RULES) -> None:
        p = self._problem = problem
        self._rules = rules
        by_first = np.argsort(p.first, kind="stable")
        starts = by_first, np.searchsorted(p.first[by_first], np.arange(p.count + 1))
        tables = _tables(p.count, p.lower, p.upper, p.owner, len(p.size))
        is_irregular = bool(p.pin.max() >= 0 or p.alignment.max() > 1)
        self._arrays = _Problem._make((p.size, p.alignment, p.pin, p.first, p.last, *starts, *tables, is_irregular))
        self._blame = np.zeros(p.count)
        self._random = np.random.RandomState(0)  # The legacy generator's stream never changes.
        self._crowding = p.highest(p.load).astype(float)

    def attempt(self, number: int, capacity: int, steps: int) -> tuple[int, int, np.ndarray]:
        """The verdict, the steps taken, and the offsets if they were found."""
        p = self._problem
        noise = np.exp(self._random.normal(0, _NOISE if number >= STRATEGIES else 0, len(p.size)))
        duration, area, crowding = p.duration * noise, p.duration * p.size * noise, self._crowding
        keys, focus = [
            ((duration, crowding), BY_FAILURES),
            ((area, p.width * noise), BY_FAILURES),
            ((area, crowding), BY_SLACK),
            ((duration, crowding), BY_RANK),
            ((area,), BY_SLACK),
            ((area, duration), BY_FAILURES),
            ((p.size * noise,), BY_SLACK),
        ][number % STRATEGIES]
        rank = np.argsort(np.lexsort([-key for key in keys]), kind="stable")
        self._blame /= 2  # Old failures count less than new ones.
        drop, least = np.zeros((2, len(p.size)), np.int64)
        unplaced, options, best = np.zeros((3, p.count), np.int64)
        joining, support = np.zeros(p.count + 1, np.int64), self._arrays.members_at[:-1].copy()
        state = _State(drop, least, unplaced, joining, support, options, best)
        return *_search(self._arrays, state, rank, self._blame, focus, capacity, steps, self._rules), drop
