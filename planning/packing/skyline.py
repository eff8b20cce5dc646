"""Packing for large problems: fill the skyline's lowest valley, and promote whatever ends up too high."""

import heapq
import itertools
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from .sections import Sections

_INTERPRETED, _SLOWNESS = 2000, 100  # Up to this many buffers, Python's slowness costs less than loading numba.
_VALLEY_WORK = 30  # What the heap and the list cost for each valley, in buffers looked at.
_PROMOTION = 2.5  # Enough to pass buffers of about the same priority, and not all.
_MAX_ROUNDS = 400  # By then the promotions go round in circles.


def _fill(
    count: int, first: np.ndarray, last: np.ndarray, size: np.ndarray, alignment: np.ndarray, rank: np.ndarray
) -> tuple[np.ndarray, int]:
    """Offsets, and the work done. The buffers are sorted by `first`. A valley takes the best one that it can hold."""
    n = len(size)
    starting = np.searchsorted(first, np.arange(count + 1))
    following = np.arange(n + 1)  # Leads to the next buffer that is not placed.
    offset, work = np.zeros(n, np.int64), 0
    # The skyline is a list of level stretches, each known by its first section.
    height, right, left = np.zeros(count + 1, np.int64), np.full(count + 1, -1), np.full(count + 1, -1)
    right[0], left[count], height[count] = count, 0, 1 << 62
    valleys = [(0, 0)]
    while valleys:
        level, low = heapq.heappop(valleys)
        if right[low] < 0 or height[low] != level:
            continue
        while height[right[low]] == level:
            joined = right[low]
            right[low], left[right[joined]], right[joined] = right[joined], low, -1
        high, chosen, b = right[low], -1, starting[low]
        while True:
            while following[b] != b:
                following[b] = following[following[b]]
                b = following[b]
            if b >= starting[high]:
                break
            if last[b] <= high and (chosen < 0 or rank[b] < rank[chosen]):
                chosen = b
            b += 1
            work += 1
        work += _VALLEY_WORK
        if chosen >= 0:
            following[chosen] = chosen + 1
            offset[chosen] = level + -level % alignment[chosen]
            for cut in (last[chosen], first[chosen]):
                if low < cut < right[low]:
                    right[cut], left[cut], height[cut] = right[low], low, level
                    left[right[low]], right[low] = cut, cut
                    heapq.heappush(valleys, (level, cut))
            heapq.heappush(valleys, (level, low))
            height[first[chosen]] = offset[chosen] + size[chosen]
            heapq.heappush(valleys, (height[first[chosen]], first[chosen]))
        elif low > 0 or high < count:  # Nothing fits: give up the valley, up to its lower side.
            height[low] = min(height[high], height[left[low]] if low > 0 else 1 << 62)
            heapq.heappush(valleys, (height[low], low))
    return offset, work


@cache
def _compiled() -> Callable[..., tuple[np.ndarray, int]]:
    from numba import njit

    return njit(cache=True)(_fill)


def packings(p: Sections, goal: int) -> Iterator[tuple[np.ndarray, int]]:
    """One packing after another, each with its cost. Gaps count as live, and pins are ignored."""
    fill, slowness = (_fill, _SLOWNESS) if len(p.size) <= _INTERPRETED else (_compiled(), 1)
    order = np.flatnonzero(p.first < p.last)
    order = order[np.argsort(p.first[order], kind="stable")]
    columns = p.first[order], p.last[order], p.size[order], p.alignment[order]
    size, duration = p.size / p.size.max(), p.duration / p.duration.max()
    crowding = p.highest(p.load) / p.load.max()
    # The small terms only break ties.
    priorities = [size * duration, size * (1 + duration / 1e3), duration * (1 + size / 1e3), crowding + duration / 1e6]
    for priority in itertools.islice(itertools.cycle(priorities), _MAX_ROUNDS):
        offsets = np.zeros(len(p.size), np.int64)
        offsets[order], work = fill(p.count, *columns, -priority[order])
        yield offsets, work * slowness
        priority[offsets + p.size > goal] *= _PROMOTION
