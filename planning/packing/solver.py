"""Packs with the cheapest method that reaches the goal: first fit, the skyline, then exact search.

Budgets count steps, never time, so the answer depends on the problem alone.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Literal

from .greedy import by_size_class, first_fit, orders
from .model import Buffer, PackingError, Solution, height_of, live_at, peak, validate
from .sections import Sections
from .skyline import packings

EffortLevel = Literal["low", "default", "high"]
EFFORTS = {"low": 0, "default": 1, "high": 20}  # Factors of work: none, seconds, and minutes.
MAX_TOTAL = 1 << 60
"""The most that all sizes, alignments and pins may add up to."""
_FIRST_FIT_PAIRS = 400_000  # Pairs of buffers that meet, over all orders: a fraction of a second of Python.
_SEARCH_PAIRS = 3_000_000  # With more, the search's tables are too large and its steps too slow to help.
_SKYLINE_WORK, _SEARCH_WORK = 200_000_000, 1_500_000_000  # Array entries visited: some seconds of compiled code.
_SKYLINE_BUFFERS = 10_000  # A larger problem gets work in proportion, or it would have too few rounds.
_LEAST_SKYLINE, _MUST_FIT = 0.1, 10  # Factors of work: at low effort, and where giving up would be an error.
_STEP_WORK, _ATTEMPT_STEPS = 500, 200  # What a step and an attempt cost on the smallest problem.
_FIRST_STEPS, _STEPS_A_BUFFER = 2000, 4  # A good order hardly backtracks, so many short attempts beat a long one.
_ROUNDS_TO_DOUBLE, _DOUBLINGS = 2, 20  # Attempts get longer when each strategy has met each target this often.
_TO_MINIMIZE, _TO_FIT = (0, 0, 0, 0.5, 0, 1, 0, 0.75), (1, 1, 1, 0)
"""Targets, from the bound (0) to the loosest. A tight one is often easier, since it cuts more of the tree."""


class _Best:
    def __init__(self, buffers: Sequence[Buffer], bound: int, capacity: int | None, tolerance: float) -> None:
        self.buffers, self.bound, self.capacity, self._tolerance = buffers, bound, capacity, tolerance
        self.offsets: list[int] = []
        self.height = MAX_TOTAL

    def offer(self, offsets: Iterable[int]) -> None:
        offsets = list(offsets)
        if (height := height_of(self.buffers, offsets)) < self.height:
            self.offsets, self.height = offsets, height

    @property
    def goal(self) -> int:
        return self.bound + int(self.bound * self._tolerance) if self.capacity is None else self.capacity

    @property
    def done(self) -> bool:
        return self.height <= self.goal or self.bound > self.goal


def _heuristics(best: _Best, problem: Sections, effort: int) -> None:
    buffers, pinned = best.buffers, problem.pin.max() >= 0
    rounds = max(_FIRST_FIT_PAIRS // max(problem.pairs, 1), int(pinned))
    if not rounds:
        best.offer(by_size_class(buffers))
        if best.done:
            return
    for order in itertools.islice(orders(buffers), rounds):
        placed = first_fit(buffers, order)
        best.offer(placed[i] for i in range(len(buffers)))
        if best.done:
            return
    # Who asks for the very best gets the search anyway, and sooner.
    searchable = effort and problem.pairs <= _SEARCH_PAIRS and (best.goal == best.bound or best.capacity is not None)
    scale = max(effort, _LEAST_SKYLINE) * max(1, len(buffers) / _SKYLINE_BUFFERS)
    budget = 0 if searchable and rounds else _SKYLINE_WORK * scale
    if not pinned and problem.count and budget:
        for offsets, work in packings(problem, best.goal):
            best.offer(offsets.tolist())
            budget -= work
            if best.done or budget <= 0:
                return


def _search(best: _Best, problem: Sections, effort: int) -> None:
    from .search import FOUND, IMPOSSIBLE, STRATEGIES, Search

    search = Search(problem)
    numbers = (n for b in best.buffers for n in (b.size, b.pin or 0, b.alignment if b.alignment > 1 else 0))
    grain, period = math.gcd(*numbers) or 1, _ROUNDS_TO_DOUBLE * STRATEGIES * len(_TO_MINIMIZE)
    shares, factor = (_TO_MINIMIZE, 1) if best.capacity is None else (_TO_FIT, _MUST_FIT)
    budget = _SEARCH_WORK * effort * factor // (len(best.buffers) + problem.count + _STEP_WORK)
    floor = best.bound  # Below it the search is pointless, though nothing may be proven.
    for number in itertools.count():
        loosest = best.height - grain if best.capacity is None else best.capacity
        if best.done or budget <= 0 or floor > loosest:
            return
        target = floor + int((loosest - floor) * shares[number % len(shares)]) // grain * grain
        steps = (_FIRST_STEPS + _STEPS_A_BUFFER * len(best.buffers)) << min(number // period, _DOUBLINGS)
        verdict, taken, offsets = search.attempt(number, target, steps)
        budget -= taken + _ATTEMPT_STEPS
        if verdict == FOUND:
            best.offer(offsets.tolist())
        elif verdict == IMPOSSIBLE:
            floor = (target // grain + 1) * grain
            best.bound = max(best.bound, floor) if problem.is_exact else best.bound


def solve(
    buffers: Sequence[Buffer], capacity: int | None = None, effort: str = "default", tolerance: float = 0
) -> Solution:
    """The first packing within `capacity`, or else the lowest found, stopping `tolerance` above the bound.

    Raises PackingError if the pins collide or the capacity is not met.
    """
    if sum(b.size + b.alignment + (b.pin or 0) for b in buffers) >= MAX_TOTAL:
        raise PackingError("the sizes add up to more than 2^60 bytes", False, [])
    pinned = [i for i, buffer in enumerate(buffers) if buffer.pin is not None]
    try:
        validate([buffers[i] for i in pinned], [buffers[i].pin or 0 for i in pinned], capacity)
    except PackingError as error:
        culprits = [pinned[i] for i in error.culprits]
        raise PackingError(f"impossible: among the pinned buffers, {error}", True, culprits) from None
    load, worst = peak(buffers)
    best = _Best(buffers, max([load, *((b.pin or 0) + b.size for b in buffers)]), capacity, tolerance)
    if capacity is not None and best.bound > capacity:
        too_large = [i for i, buffer in enumerate(buffers) if buffer.size > capacity]
        message = f"impossible: {best.bound} bytes are live at once, and the capacity is {capacity}"
        raise PackingError(message, True, live_at(buffers, worst) if load > capacity else too_large)
    if not buffers:
        return Solution([], 0, 0)
    problem = Sections(buffers)
    _heuristics(best, problem, EFFORTS[effort])
    if not best.done and EFFORTS[effort] and problem.pairs <= _SEARCH_PAIRS:
        _search(best, problem, EFFORTS[effort])
    validate(buffers, best.offsets)
    solution = Solution(best.offsets, best.height, best.bound)
    if capacity is not None and best.height > capacity:
        proven = best.bound > capacity
        verdict = "impossible: no packing fits" if proven else "not found: the search ran out before it could fit"
        message = f"{verdict} {capacity} bytes; the best takes {best.height}"
        raise PackingError(message, proven, live_at(buffers, worst), solution)
    return solution
