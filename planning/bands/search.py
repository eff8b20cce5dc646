"""The front of bytes against cycles: a shortest path from the last node back to the first, for all limits at once.

A path is made of the choices of `choices.py`. No limit is an input, so a looser one never does worse.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...base.polynomial import Size, usual
from ..graph.nodes import Graph
from ..machine import Machine
from .band import Band
from .choices import choices_of
from .growth import choices_with_siblings, with_tiles
from .limits import MOST_SLOWDOWN, SHALLOW, Effort
from .memory import BYTES, Frontier, Tiles
from .nesting import inner_of, trip_of
from .problem import Problem
from .schedule import Choice, Placed, Trip

_LEVELS_AN_OCTAVE, _OCTAVES = 16, 10  # The limits that are searched for: 4% apart, down to a thousandth of the peak.
_NESTED_POINTS = 3  # So many of the smallest schedules get bands inside their bands.
_WORTH_NESTING = 1 / 8  # Of the least size, for one tile. Smaller ones cannot repay a second search.
_WORTH_SIBLINGS = 1 / 2  # Likewise, for a whole tensor that a band could do without.
_BEAM = 4  # Of the states with one last node, how many go on for needing little, beside the fastest.
_EFFORT, _EFFORT_A_NODE = 50_000, 5  # Stages that are tried, beyond which only two states of a node go on.
_NESTED_EFFORT, _NESTED_EFFORT_A_NODE = 10_000, 60  # Likewise, beyond which no more bands get bands inside them.
_MOST_LIVE = 64  # Tensors. Each choice holds a set of them, so with more, only the choices that were taken are kept.


class FrontPoint(NamedTuple):
    bytes: int
    slowdown: float
    """As a share of the time without bands."""
    level: int


@dataclass
class _Paths:
    """For each limit, the fewest extra cycles to a state, and the last move on that path."""

    cycles: np.ndarray
    choices: np.ndarray


class Schedules:
    def __init__(
        self,
        graph: Graph,
        machine: Machine,
        slack: float = MOST_SLOWDOWN,
        is_trip: bool = False,
        effort: Effort | None = None,
    ) -> None:
        """`slack` is the share by which a schedule may be slower than the nodes as they are."""
        self._machine, self.problem = machine, Problem(graph, machine, slack, not is_trip, effort)
        levels = np.arange(_LEVELS_AN_OCTAVE * _OCTAVES)
        self._limits = np.ceil(self.problem.peak * 0.5 ** (levels / _LEVELS_AN_OCTAVE))
        self._known: dict[Frontier, list[Choice]] = {}
        self._search()
        for add_choices in () if is_trip else (self._add_choices_with_siblings, self._add_nested_choices):
            if add_choices():
                self._search()

    def _search(self, is_for_nesting: bool = False) -> None:
        """For nesting, it passes over the bands that resist that."""
        self._waiting: dict[int, dict[Frontier, _Paths]] = defaultdict(dict)
        self._settled: dict[Frontier, _Paths] = {}
        end, levels, effort = self.problem.memory.end, len(self._limits), self.problem.effort
        self._waiting[end.last][end] = _Paths(np.zeros(levels), np.empty(levels, object))
        allowance = effort.spent + _EFFORT + _EFFORT_A_NODE * len(self.problem.graph.nodes)
        is_long = end.last > SHALLOW
        for last in reversed(range(-1, end.last + 1)):
            for state, paths in self._contenders(last, effort.spent > allowance or (is_long and effort.is_used_up)):
                self._settled[state] = paths
                if state.ahead and state not in self._known:
                    self._known[state] = [*choices_of(self.problem, state, self._limits[paths.cycles < np.inf][-1])]
                for choice in self._known.get(state, ()):
                    if not (is_for_nesting and choice.resists_nesting):
                        self._follow(choice, paths.cycles)
                if len(state.later) > _MOST_LIVE and state.ahead and not is_for_nesting:
                    self._known[state] = self._taken(self._known[state])

    def _taken(self, choices: list[Choice]) -> list[Choice]:
        """Those that are on some path."""
        found = (self._waiting[choice.before.last].get(choice.before) for choice in choices)
        return [choice for choice, paths in zip(choices, found) if paths and choice in paths.choices]

    def _add_choices_with_siblings(self) -> bool:
        """Not at first, where they could crowd out the states that lead to a smaller schedule."""
        problem = self.problem
        problem.least_shared = _WORTH_SIBLINGS * self.front()[-1].bytes
        wanted = [key for key, size in problem.passed_over.items() if size >= problem.least_shared]
        for state, cut in wanted:
            self._known[state] += choices_with_siblings(problem, state, cut)
        return bool(wanted)

    def _add_nested_choices(self) -> bool:
        """One band that resists may be a little smaller than the shorter ones that would repay it, and hide them."""
        front, effort, count = self.front(), self.problem.effort, 0
        allowance = effort.spent + _NESTED_EFFORT + _NESTED_EFFORT_A_NODE * len(self.problem.graph.nodes)
        steps = [step for point in front[-_NESTED_POINTS:] for step in self._path(point)]
        if may_hide := self._peak_resists(front[-1]):
            self._search(is_for_nesting=True)
            steps += self._path(self.front()[-1])
        for choice, n in dict.fromkeys(steps):
            if effort.spent < allowance and (nested := self._nested(choice, n, front[-1].bytes)):
                self._known[choice.after].append(nested)
                count += 1
        return may_hide or bool(count)

    def _peak_resists(self, point: FrontPoint) -> bool:
        highest = max(self._path(point), key=lambda step: step[0].sizes[step[1]], default=None)
        return highest is not None and highest[0].resists_nesting

    def _nested(self, choice: Choice, variant: int, least: int) -> Choice | None:
        """A band with large tiles, as a choice whose variants are the schedules of its trip."""
        placed = choice.placed(variant)[-1]
        band, step = placed.band, placed.step
        trip = trip_of(band, step) if band else None
        if band is None or trip is None or max(map(BYTES, trip.tiles.values())) < _WORTH_NESTING * least:
            return None
        base = choice.cycles[variant] + self._made_again(band, step, trip)
        if base >= self.problem.spare_cycles:
            return None
        inside = Schedules(trip.graph, self._machine, is_trip=True, effort=self.problem.effort)
        front = inside.front()
        inners = [inner_of(band, trip, inside.schedule(point)[0]) for point in front]
        staged = [sum(trip.tiles[result].bytes for result in inner.staged) for inner in inners]
        tiles = np.array([point.bytes for point in front]) + staged
        before, sizes = with_tiles(self.problem, choice.after, band, Tiles(tiles, tiles + 1), trip.is_in_step)
        all_trips = usual(band.sink.span) / usual(step) * inside.problem.total_cycles
        cycles = base + all_trips * np.array([point.slowdown for point in front])
        return Choice(before, choice.after, sizes, cycles, lambda n: [placed.with_inner(inners[n])])

    def _made_again(self, band: Band, step: Size, trip: Trip) -> float:
        """The cycles for the rows that two trips both make."""
        cycles = 0.0
        if not trip.is_in_step:
            for tensor, stage in band.stages.items():
                share = usual(trip.tiles[tensor].shape[stage.cut.axis or 0]) / usual(band.rows(stage, step))
                cycles += max(share - 1, 0) * self.problem.cycles[stage.number].cached
        return cycles

    def _contenders(self, last: int, is_hurried: bool) -> Iterator[tuple[Frontier, _Paths]]:
        """States with `parts` allow fewer choices, so they do not compete with the others."""
        entries = self._waiting.pop(last, {}).items()
        for has_parts in (False, True):
            rivals = [entry for entry in entries if bool(entry[0].parts) == has_parts]
            chosen = _promising(rivals, is_hurried)
            yield from (entry for n, entry in enumerate(rivals) if n in chosen or entry[0] in self._known)

    def _prices(self, choice: Choice) -> np.ndarray:
        """For each limit, and each of the choice's variants."""
        trips = self.problem.graph.nodes[choice.after.last].trips
        return np.where(choice.sizes <= self._limits[:, None], trips * choice.cycles, np.inf)

    def _follow(self, choice: Choice, so_far: np.ndarray) -> None:
        cycles = so_far + self._prices(choice).min(1)
        waiting = self._waiting[choice.before.last]
        paths = waiting.get(choice.before) or _Paths(np.full(len(cycles), np.inf), np.empty(len(cycles), object))
        if (better := cycles < np.minimum(paths.cycles, self.problem.spare_cycles)).any():
            paths.cycles[better], paths.choices[better] = cycles[better], choice
            waiting[choice.before] = paths

    def front(self) -> list[FrontPoint]:
        """Fastest first."""
        cycles = [*self._settled[self.problem.memory.start].cycles.tolist(), np.inf]
        levels = (level for level in range(len(self._limits)) if cycles[level] < cycles[level + 1])
        return [
            FrontPoint(int(self._limits[level]), cycles[level] / self.problem.total_cycles, level) for level in levels
        ]

    def schedule(self, point: FrontPoint) -> tuple[list[Placed], int]:
        """In the order of execution, with its bytes."""
        path = list(self._path(point))
        placed = [placed for choice, variant in path for placed in choice.placed(variant)]
        return placed, max((int(choice.sizes[variant]) for choice, variant in path), default=0)

    def _path(self, point: FrontPoint) -> Iterator[tuple[Choice, int]]:
        """Each choice with the number of its variant."""
        state = self.problem.memory.start
        while state != self.problem.memory.end:
            choice = self._settled[state].choices[point.level]
            yield choice, int(self._prices(choice)[point.level].argmin())
            state = choice.after


def _promising(entries: list[tuple[Frontier, _Paths]], is_hurried: bool) -> set[int]:
    """The fastest for each limit; and some that need less of the nodes ahead, spread along what that has cost."""
    if len(entries) <= 1:
        return {0}
    table = np.array([paths.cycles for _, paths in entries])
    depths, tightest = (table < np.inf).sum(1), (table < np.inf).any(0).sum() - 1
    fastest = table[:, : tightest + 1].argmin(0).tolist()
    if is_hurried:
        return {fastest[0], fastest[-1]}
    needs = [sum(map(BYTES, state.later)) for state, _ in entries]
    cheapest: list[int] = []
    for i in sorted(range(len(entries)), key=lambda i: (needs[i], table[i, 0])):
        if all(table[i, 0] < table[j, 0] or depths[i] > depths[j] for j in cheapest):
            cheapest.append(i)
    spread = np.linspace(0, len(cheapest) - 1, _BEAM).round().astype(int)
    return {*fastest, *(cheapest[k] for k in spread)}
