"""The front of bytes against cycles: a shortest path from the last node back to the first, for all limits at once.

A path is made of the moves of `moves.py`. No limit is an input, so a looser one never does worse.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .graph import Graph
from .machine import Machine
from .memory import BYTES, State
from .moves import MOST_SLOWDOWN, Move, Moves, Placed
from .nesting import trip_of, trips_are_alike

_LEVELS_AN_OCTAVE, _OCTAVES = 16, 9  # The limits that are searched for: 4% apart, down to 1/512 of the peak.
_WORTH_NESTING = 0.25  # Of the least size, for one tile. Smaller ones cannot repay a second search.
_BEAM = 4  # Of the states with one last node, how many go on for needing little, beside the fastest.


class Point(NamedTuple):
    bytes: int
    slowdown: float
    """As a share of the time without bands."""
    level: int


@dataclass
class _Paths:
    """For each limit, the fewest extra cycles to a state, and the number of the last move on that path."""

    cycles: np.ndarray
    moves: np.ndarray


class Schedules:
    def __init__(self, graph: Graph, machine: Machine, may_nest: bool = True) -> None:
        self._machine, self._moves = machine, Moves(graph, machine)
        levels = np.arange(_LEVELS_AN_OCTAVE * _OCTAVES)
        self._limits = np.ceil(self._moves.peak * 0.5 ** (levels / _LEVELS_AN_OCTAVE))
        self._known: dict[State, list[Move]] = {}
        self._search()
        nested = [self._nested(*taken) for taken in self._path(self.front()[-1])] if may_nest else []
        for move in filter(None, nested):
            self._known[move.after].append(move)
        if any(nested):
            self._search()

    def _search(self) -> None:
        self._made: list[Move] = []
        self._waiting: dict[int, dict[State, _Paths]] = defaultdict(dict)
        self._settled: dict[State, _Paths] = {}
        end, levels = self._moves.end, len(self._limits)
        self._waiting[end.ahead.bit_length()][end] = _Paths(np.zeros(levels), np.zeros(levels, np.int64))
        for count in reversed(range(end.ahead.bit_length() + 1)):
            for state, paths in self._contenders(count):
                self._settled[state] = paths
                if count and state not in self._known:
                    self._known[state] = [*self._moves.of(state, self._limits[paths.cycles < np.inf][-1])]
                for move in self._known.get(state, ()):
                    self._follow(move, paths.cycles)

    def _nested(self, move: Move, choice: int) -> Move | None:
        """A band of the smallest schedule with bands inside it, if it has large tiles."""
        *_, placed = self._moves.placed(move, choice)
        band, step = placed.band, placed.step
        if band is None or not trips_are_alike(band, step):
            return None
        trip = trip_of(band, step)
        if max(map(BYTES, trip.tiles.values())) < _WORTH_NESTING * self.front()[-1].bytes:
            return None
        inside = Schedules(trip.graph, self._machine, may_nest=False)
        front, trips = inside.front(), len(band.trips(step))
        cycles = move.cycles[choice] + trips * inside._moves.total * np.array([point.slowdown for point in front])

        def inner(number: int) -> Placed:
            return placed._replace(inner=(trip, inside.schedule(front[number])[0]))

        return self._moves.nested(move, band, [point.bytes for point in front], cycles, inner)

    def _contenders(self, count: int) -> list[tuple[State, _Paths]]:
        """States with `parts` allow fewer moves, so they do not compete with the others."""
        entries = self._waiting.pop(count, {}).items()
        return [
            e for has_parts in (False, True) for e in _promising([e for e in entries if bool(e[0].parts) == has_parts])
        ]

    def _prices(self, move: Move) -> np.ndarray:
        """For each limit, and each of the move's steps."""
        return np.where(move.sizes <= self._limits[:, None], move.cycles, np.inf)

    def _follow(self, move: Move, so_far: np.ndarray) -> None:
        cycles = so_far + self._prices(move).min(1)
        waiting = self._waiting[move.before.ahead.bit_length()]
        paths = waiting.get(move.before) or _Paths(np.full(len(cycles), np.inf), np.zeros(len(cycles), np.int64))
        if (better := cycles < np.minimum(paths.cycles, MOST_SLOWDOWN * self._moves.total)).any():
            paths.cycles[better], paths.moves[better] = cycles[better], len(self._made)
            waiting[move.before] = paths
            self._made.append(move)

    def front(self) -> list[Point]:
        """Fastest first."""
        cycles = [*self._settled[State(0, frozenset())].cycles.tolist(), np.inf]
        levels = (level for level in range(len(self._limits)) if cycles[level] < cycles[level + 1])
        return [Point(int(self._limits[level]), cycles[level] / self._moves.total, level) for level in levels]

    def schedule(self, point: Point) -> tuple[list[Placed], int]:
        """In the order of execution, with its bytes."""
        path = list(self._path(point))
        placed = [placed for move, choice in path for placed in self._moves.placed(move, choice)]
        return placed, max((int(move.sizes[choice]) for move, choice in path), default=0)

    def _path(self, point: Point) -> Iterator[tuple[Move, int]]:
        """Each move with the number of its step."""
        state = State(0, frozenset())
        while state != self._moves.end:
            move = self._made[self._settled[state].moves[point.level]]
            yield move, int(self._prices(move)[point.level].argmin())
            state = move.after


def _promising(entries: list[tuple[State, _Paths]]) -> list[tuple[State, _Paths]]:
    """The fastest for each limit; and some that need less of the nodes ahead, spread along what that has cost."""
    if len(entries) <= 1:
        return entries
    table = np.array([paths.cycles for _, paths in entries])
    depths, tightest = (table < np.inf).sum(1), (table < np.inf).any(0).sum() - 1
    needs = [sum(map(BYTES, state.later)) for state, _ in entries]
    cheapest: list[int] = []
    for i in sorted(range(len(entries)), key=lambda i: (needs[i], table[i, 0])):
        if all(table[i, 0] < table[j, 0] or depths[i] > depths[j] for j in cheapest):
            cheapest.append(i)
    spread = np.linspace(0, len(cheapest) - 1, _BEAM).round().astype(int)
    return [entries[i] for i in sorted({*table[:, : tightest + 1].argmin(0).tolist(), *(cheapest[k] for k in spread)})]
