"""The ways to place the last node that is still ahead: whole, whole after some nodes are repeated, or in a band."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .band import Band, Stage
from .cost import extra_cycles, whole_cycles
from .graph import Graph, Node, Tensor
from .machine import Machine
from .memory import BYTES, Memory, State, Takes, is_in_place
from .nesting import Trip
from .windows import Cut, cuts_of

MOST_SLOWDOWN = 4  # No front goes on beyond this.
_STAGE_PRICE = 1e-5  # As a share of the whole time. It stands for the code of a stage, and only breaks ties.
_SMALL = 16  # One part in so many of a size does not matter beside it.
_PATIENCE = 12  # Nodes that are repeated with no gain, before no more are tried.
_DEEPEST = 64  # Stages of a band that slides. Each one keeps rows, so a deeper band is no smaller than two.
_CHEAP = 1.0  # Cycles a byte. A tensor that costs no more is about as quick to make again as to keep and read.
_NO_TILES = np.zeros(1)


class Placed(NamedTuple):
    node: Node
    band: Band | None = None
    step: int = 0
    is_late: bool = False
    """Whether the node runs here, just ahead of the next, and not (or not only) where the program has it."""
    inner: tuple[Trip, list[Placed]] | None = None
    """How a trip of the band runs, if it has bands of its own."""


class Move(NamedTuple):
    before: State
    after: State
    sizes: np.ndarray
    cycles: np.ndarray
    """Beyond those of the nodes as they are. There is an entry for each step of a band, as in `sizes`."""
    late: tuple[Node, ...] = ()
    cut: Cut | None = None
    stages: int = 0
    repeats_all: bool = False
    inner: Callable[[int], Placed] | None = None
    """With bands inside, the step is fixed, and each entry is for a way to run a trip."""


def steps_of(rows: int) -> np.ndarray:
    """About two an octave: divisors of the rows, or where there is none, a power of two or its triple."""
    by_size = {round(2 * math.log2(n)): n for k in range(rows.bit_length()) for n in (1 << k, 3 << k) if n < rows}
    divisors = [n for d in range(1, math.isqrt(rows) + 1) if not rows % d for n in (d, rows // d)]
    by_size |= {round(2 * math.log2(n)): n for n in sorted(divisors, key=lambda n: n & -n)}
    return np.array(sorted({*by_size.values(), rows}))


class Moves:
    def __init__(self, graph: Graph, machine: Machine) -> None:
        self._graph, self._machine, self._memory, nodes = graph, machine, Memory(graph), graph.nodes
        self._cuts = [cuts_of(node) for node in nodes]
        self._cycles = [whole_cycles(machine, node) for node in nodes]
        in_cache = replace(machine, stream_bytes=machine.cached_bytes)
        self._cached_cycles = [whole_cycles(in_cache, node) for node in nodes]
        self._touched = [max(map(BYTES, (*node.outputs, *node.inputs)), default=0) for node in nodes]
        self._barriers = sum(1 << n for n, node in enumerate(nodes) if node.is_barrier)
        self._trapping = sum(1 << n for n, node in enumerate(nodes) if node.may_trap)
        self._extras: dict[tuple[Cut, int, int], np.ndarray] = {}
        self.total, self.end = max(sum(self._cycles), 1), self._memory.end
        self.peak, state = 0, self.end
        while state.ahead:
            state, size = self._run(state, state.ahead.bit_length() - 1)
            self.peak = max(self.peak, int(size[0]))

    def of(self, state: State, tightest: float) -> Iterator[Move]:
        """`tightest` is the least limit that any path to the state has kept."""
        number = state.ahead.bit_length() - 1
        node = self._graph.nodes[number]
        for takes in self._memory.takes_of(node, state):
            before, size = self._run(state, number, takes)
            yield (whole := Move(before, state, size, _NO_TILES))
        if self._touched[number] * _SMALL * 4 < tightest and size[0] <= tightest:
            return
        yield from self._repeats(whole, set(node.inputs))
        for cut in self._cuts[number].values() if node.tasks and node.output in state.later - state.parts else ():
            if cut.axis is None or not self._goes_on(number):
                declined: list[Stage] = []
                yield from self._bands(state, cut, declined)
                yield from self._bands(state, cut, None) if declined else ()

    def placed(self, move: Move, choice: int) -> list[Placed]:
        node = self._graph.nodes[move.after.ahead.bit_length() - 1]
        if move.inner:
            return [move.inner(choice)]
        if move.cut is None:
            return [*(Placed(late, is_late=True) for late in reversed(move.late)), Placed(node)]
        band = Band.of(self._graph, move.after.ahead, move.after.later, move.cut)
        for stage in self._offers(band, None if move.repeats_all else []):
            if len(band.stages) == move.stages:
                break
            band.add(stage)
        return [Placed(node, band, int(steps_of(move.cut.rows)[choice]))]

    def nested(
        self, move: Move, band: Band, sizes: list[int], cycles: np.ndarray, inner: Callable[[int], Placed]
    ) -> Move:
        """A band's move, where its trips take these bytes and it these cycles."""
        return self._move(move.after, band, np.array(sizes), cycles, move.repeats_all)._replace(inner=inner)

    def _run(self, state: State, number: int, takes: Takes | None = None) -> tuple[State, np.ndarray]:
        """The state before a whole node, and the bytes while it runs. It stays ahead if a node there needs it."""
        node, memory = self._graph.nodes[number], self._memory
        inputs, takes = [*filter(BYTES, node.inputs)], memory.takes_of(node, state)[0] if takes is None else takes
        stays = any(self._graph.users[tensor] & state.ahead for tensor in node.outputs)
        before = memory.before(state, state.ahead if stays else state.ahead ^ 1 << number, inputs, node.outputs, takes)
        return before, memory.size(state, [*inputs, *node.outputs], takes, _NO_TILES)

    def _may_be_late(self, number: int, ahead: int) -> bool:
        """Whether a node may run after the others that are ahead. What it asserts may guard them."""
        node = self._graph.nodes[number]
        passes = (self._barriers | (self._trapping if node.asserts else 0)) & ahead
        return bool(node.tasks) and not passes >> number + 1

    def _repeats(self, move: Move, wanted: set[Tensor]) -> Iterator[Move]:
        """Makes inputs that would wait long just before the node, as far back as it then needs less."""
        graph, state, sizes, cycles, late = self._graph, move.before, move.sizes, move.cycles, move.late
        least, patience = sum(map(BYTES, state.later)), _PATIENCE
        smallest = max(map(BYTES, wanted), default=0) / _SMALL
        recent = (
            state.ahead >> max(state.ahead.bit_length() - _PATIENCE, 0) << max(state.ahead.bit_length() - _PATIENCE, 0)
        )
        while patience and (waiting := [t for t in wanted if t.bytes > smallest and not graph.users[t] & recent]):
            wanted.remove(tensor := max(waiting, key=graph.producer.__getitem__))
            number = graph.producer[tensor]
            if recent >> number & 1 or not self._may_be_late(number, move.after.ahead):
                continue
            wanted.update(t for t in graph.nodes[number].inputs if t not in state.later)
            (state, size), late = self._run(state, number), (*late, graph.nodes[number])
            sizes, patience = np.maximum(sizes, size), patience - 1
            cycles = cycles + _STAGE_PRICE * self.total + (self._cycles[number] if state.ahead >> number & 1 else 0)
            if (needed := sum(map(BYTES, state.later))) < least - smallest:
                least, patience = needed, _PATIENCE
                yield Move(state, move.after, sizes, cycles, late)

    def _goes_on(self, number: int) -> bool:
        """Whether the next node only overwrites a node's tensor, so that a band may as well end after it."""
        tensor, following = self._graph.nodes[number].output, self._graph.nodes[number + 1]
        is_alone = sum(map(BYTES, following.inputs)) < 2 * tensor.bytes
        return self._graph.users[tensor] == 2 << number and is_in_place(following, tensor) and is_alone

    def _is_dear(self, band: Band, stage: Stage) -> bool:
        """Whether it repeats a node at a real cost: of time, or of inputs that are no smaller than its tensor."""
        new = (tensor for tensor in stage.cut.node.inputs if tensor not in band.inputs and tensor not in band.later)
        is_slow = self._cycles[stage.number] > _CHEAP * self._touched[stage.number]
        return stage.is_repeated and (is_slow or sum(map(BYTES, new)) >= stage.tensor.bytes > self.peak / _SMALL**2)

    def _offers(self, band: Band, declined: list[Stage] | None) -> Iterator[Stage]:
        """The stages that a band may take in next, as long as it takes each. Dear repeats may be `declined`."""
        ahead = band.ahead | 1 << band.sink.number
        while (number := band.next_producer()) is not None:
            if self._may_be_late(number, ahead) and (stage := band.stage_for(number, self._cuts[number])):
                if stage.is_repeated and stage.tensor in band.later:
                    continue  # It is there in any case.
                if declined is not None and self._is_dear(band, stage):
                    declined.append(stage)
                else:
                    yield stage

    def _bands(self, state: State, cut: Cut, declined: list[Stage] | None) -> Iterator[Move]:
        band, steps = Band.of(self._graph, state.ahead, state.later, cut), steps_of(cut.rows)
        trips, cycles = np.ceil(cut.rows / steps), self._extra(band.sink, cut.rows, steps)
        tiles = _Tiles(band.sink.number + 1)
        is_fresh = declined is not None  # Up to the first dear node, the bands are those that decline it.
        least, patience = math.inf, _PATIENCE  # Repeating nodes only pays where the band then needs less.
        offers = self._offers(band, declined)
        while patience and tiles.carried < self.peak / 2 and cycles[-1] < MOST_SLOWDOWN * self.total:
            stage = None if tiles.carried and len(band.stages) == _DEEPEST else next(offers, None)
            if band.needed < least:
                least, patience = band.needed, _PATIENCE
                is_apart = state.parts.isdisjoint(band.inputs) and state.parts.isdisjoint(band.stages)
                if is_fresh and is_apart and len(band.stages) > 1 and not (stage and self._is_free(band, stage)):
                    priced = np.where(steps % band.granule, np.inf, cycles)
                    yield self._move(state, band, tiles.sizes(steps / cut.rows), priced, declined is None)
            if stage is None:
                return
            is_fresh = is_fresh or self._is_dear(band, stage)
            band.add(stage)
            tiles.add(stage)
            cycles = cycles + self._extra(stage, cut.rows, steps)
            if stage.kept:
                cycles += trips * 2 * (self._machine.traffic(stage.cut.row_bytes * stage.kept) + self._machine.call)
            if stage.is_repeated:
                cycles, patience = cycles + self._cached_cycles[stage.number], patience - 1
            else:
                least = math.inf

    def _move(self, state: State, band: Band, tiles: np.ndarray, cycles: np.ndarray, repeats_all: bool) -> Move:
        inputs, results = [*filter(BYTES, band.inputs)], [stage.tensor for stage in band.results]
        takes = {result: [tensor] for result, tensor in band.overwritten().items()}
        before, sizes = (
            self._memory.before(state, band.ahead, inputs, results, takes),
            self._memory.size(state, inputs, takes, tiles),
        )
        return Move(before, state, sizes, cycles, (), band.sink.cut, len(band.stages), repeats_all)

    @staticmethod
    def _is_free(band: Band, stage: Stage) -> bool:
        """Whether a band is only better for one more stage: it is light, and needs no more from outside."""
        added = sum(tensor.bytes for tensor in stage.cut.node.inputs if tensor not in band.inputs)
        is_light = stage.cut.repeated_bytes * _SMALL < stage.tensor.bytes and stage.span == band.sink.span
        is_smaller = added * _SMALL <= stage.tensor.bytes * (_SMALL + 1)
        return is_light and is_smaller and not (stage.is_repeated or stage.is_result or stage.kept)

    def _extra(self, stage: Stage, whole: int, steps: np.ndarray) -> np.ndarray:
        if (key := (stage.cut, stage.span, whole)) not in self._extras:
            rows = steps * (stage.span / whole)
            self._extras[key] = extra_cycles(self._machine, stage.cut, rows) + _STAGE_PRICE * self.total
        return self._extras[key]


class _Tiles:
    """The bytes of a band's own buffers, while each of its stages runs."""

    def __init__(self, most_stages: int) -> None:
        self._new, self._old = np.zeros((2, most_stages + 1))  # The new rows of all trips; and the rows that are kept.
        self._born: dict[Stage, int] = {}
        self._count = 1
        self.carried = 0
        """From one trip to the next."""

    def add(self, stage: Stage) -> None:
        self._count += 1
        if not stage.is_result:
            home = stage.host or stage
            life = slice(self._born.get(home, stage.last_use), self._count)
            self._born[home] = life.stop
            self._new[life] += home.cut.row_bytes * home.span
            self._old[life] += home.cut.row_bytes * home.kept
            self.carried += stage.cut.row_bytes * stage.kept

    def sizes(self, shares: np.ndarray) -> np.ndarray:
        """For each share of the rows that a trip may make."""
        return (self._new[: self._count, None] * shares + self._old[: self._count, None]).max(0) + self.carried
