"""The front of bytes against cycles: a shortest path from the last node back to the first, for all limits at once.

A path is made of the moves of `moves.py`. No limit is an input, so a looser one never does worse.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .graph import Graph
from .machine import Machine
from .memory import BYTES, State
from .moves import MOST_SLOWDOWN, Move, Moves, Placed

_LEVELS_AN_OCTAVE, _OCTAVES = 16, 9  # The limits that are searched for: 4% apart, down to 1/512 of the peak.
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
    def __init__(self, graph: Graph, machine: Machine) -> None:
        self._moves = moves = Moves(graph, machine)
        self._limits = np.ceil(moves.peak * 0.5 ** (np.arange(_LEVELS_AN_OCTAVE * _OCTAVES) / _LEVELS_AN_OCTAVE))
        self._made: list[Move] = []
        self._waiting: dict[int, dict[State, _Paths]] = defaultdict(dict)
        self._settled: dict[State, _Paths] = {}
        start = _Paths(np.zeros(len(self._limits)), np.zeros(len(self._limits), np.int64))
        self._waiting[moves.end.ahead.bit_length()][moves.end] = start
        for count in reversed(range(len(graph.nodes))):
            for state, paths in self._contenders(count):
                self._settled[state] = paths
                for move in moves.of(state, self._limits[paths.cycles < np.inf][-1]) if count else ():
                    self._follow(move, paths.cycles)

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
        state, placed, size = State(0, frozenset()), [], 0
        while state != self._moves.end:
            move = self._made[self._settled[state].moves[point.level]]
            choice = int(self._prices(move)[point.level].argmin())
            placed += self._moves.placed(move, choice)
            state, size = move.after, max(size, int(move.sizes[choice]))
        return placed, size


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
