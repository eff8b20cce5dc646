"""The bands that end in a node. Each is the one before it with more stages, so all are priced as one grows."""

import math
from collections.abc import Iterator
from enum import Enum, auto
from functools import partial
from itertools import chain, islice, zip_longest

import numpy as np

from ...base.polynomial import usual
from ..graph.windows import Cut
from .band import Band, Stage
from .limits import CHEAP, DEEPEST, LONG_CALLS, OVERLAP, PATIENCE, SHALLOW, SMALL
from .memory import BYTES, Frontier, Tiles
from .nesting import resists_nesting
from .overlays import Overlay, overlay_of
from .problem import Problem, Stretch
from .schedule import Choice, Placed
from .siblings import siblings_for
from .steps import barred_steps, rows_at_steps, steps_of


class _Shared(Enum):
    """What a band does about a dear producer that nodes ahead of it use too."""

    LEAVE = auto()
    REPEAT = auto()
    TAKE_USERS = auto()


def band_choices(problem: Problem, state: Frontier, cuts: list[Cut], tightest: float) -> Iterator[Choice]:
    """For each cut, those that repeat only cheap nodes, and then, if that left any out, those that take them in."""
    grown: list[_Growth] = []
    for cut in cuts:
        if (stretch := problem.stretches.get(cut.axis)) and stretch.covers(state.last, tightest):
            continue
        plain = _Growth(problem, state, cut, _Shared.LEAVE)
        for growth in chain([plain], plain.others()):
            if not any(map(growth.mirrors, grown)):
                yield from growth.choices()
                grown.append(growth)
                if growth.halfway is not None:
                    problem.stretches[cut.axis] = Stretch(range(growth.halfway + 1, state.last), tightest)


def choices_with_siblings(problem: Problem, state: Frontier, cut: Cut) -> Iterator[Choice]:
    return _Growth(problem, state, cut, _Shared.TAKE_USERS).choices()


def with_tiles(
    problem: Problem, state: Frontier, band: Band, tiles: Tiles, overwrites: bool = True
) -> tuple[Frontier, np.ndarray]:
    """The state before a band that leads to `state`, and the bytes while it runs."""
    inputs, results = [*filter(BYTES, band.inputs)], [stage.tensor for stage in band.results]
    takes = {result: [tensor] for result, tensor in band.overwritten().items()} if overwrites else {}
    memory = problem.memory
    return memory.before(state, band.ahead, inputs, results, takes), memory.size(state, inputs, takes, tiles)


def _outline(stage: Stage) -> object:
    return stage.number, stage.span, stage.first, stage.kept, stage.cut.wholes


class _Growth:
    def __init__(self, problem: Problem, state: Frontier, cut: Cut, shared: _Shared) -> None:
        self._problem, self._state, self._cut, self._shared = problem, state, cut, shared
        self._could = set[_Shared]()
        """What else it could have done about the producers that it has left out."""
        self.halfway: int | None = None
        """The number of its middle node, if it ended only for lack of effort."""
        self._band, self._is_cut_short = self._seed(), True

    def others(self) -> Iterator["_Growth"]:
        """Once it has grown."""
        for shared in (shared for shared in _Shared if shared in self._could):
            yield _Growth(self._problem, self._state, self._cut, shared)

    def mirrors(self, other: "_Growth") -> bool:
        """Whether it would give the same bands in shorter runs, as the columns of a square image do after its rows."""
        if other._shared is not self._shared or self._cut.axis is None or other._cut.rows != self._cut.rows:
            return False
        band = self._seed()
        stages = chain([band.sink], self._offers(band))
        for theirs, ours in zip_longest(other._band.stages.values(), islice(stages, len(other._band.stages))):
            if ours is None or _outline(ours) != _outline(theirs):
                return False
            if ours is not band.sink:
                band.add(ours)
        return other._is_cut_short or next(stages, None) is None

    def choices(self) -> Iterator[Choice]:
        problem, band = self._problem, self._band
        price, offers = _Price(problem, band.sink), self._offers(band)
        is_new = self._shared is _Shared.LEAVE  # Up to the first dear node, the bands are those that decline it.
        is_late = problem.effort.is_used_up
        least, patience = math.inf, PATIENCE  # Repeating nodes only pays where the band then needs less.
        while patience and price.carried < problem.peak / 2 and price.least < problem.spare_cycles:
            is_deep = len(band.stages) >= (DEEPEST if price.carried else SHALLOW if is_late else math.inf)
            stage = None if is_deep else next(offers, None)
            if band.needed < least:
                least, patience = band.needed, PATIENCE
                if is_new and self._may_end(band) and not (stage and self._is_free(band, stage)):
                    yield from self._ending_here(price)
            if stage is None:
                self._is_cut_short = is_deep
                if is_deep and not price.carried:
                    self.halfway = [*band.stages.values()][SHALLOW // 2].number
                return
            is_new = is_new or self._is_dear(band, stage) or not band.needs.get(stage.tensor)
            band.add(stage)
            price.add(stage)
            least, patience = (least, patience - 1) if stage.is_repeated else (math.inf, patience)

    def _ending_here(self, price: "_Price") -> Iterator[Choice]:
        """The band as it is, and with a result on top of an input."""
        problem, band, state, tiles = self._problem, self._band, self._state, price.tiles()
        before, sizes = with_tiles(problem, state, band, tiles)
        cycles, placed = price.cycles(tiles, band), partial(self._placed, len(band.stages))
        resists = resists_nesting(band)
        yield Choice(before, state, sizes, cycles, partial(placed, None), resists)
        taken = band.overwritten()
        if overlay := overlay_of(band, taken, sizes[0] / SMALL):
            takes = {result: [old] for result, old in taken.items()} | {overlay.result: [overlay.old, overlay.result]}
            common = Tiles(tiles.total + overlay.bytes, np.maximum(tiles.largest, overlay.bytes))
            sizes = problem.memory.size(state, filter(BYTES, band.inputs), takes, common)
            moving = 2 * overlay.moved * problem.costs.machine.cycles_a_byte(overlay.moved)
            yield Choice(before, state, sizes, cycles + moving, partial(placed, overlay), resists)

    def _seed(self) -> Band:
        return Band.of(
            self._problem.graph, self._state.ahead, self._state.later, self._cut, self._problem.memory.reserved
        )

    def _placed(self, stages: int, overlay: Overlay | None, variant: int) -> list[Placed]:
        """Grows the band again, since it has grown on."""
        band = self._seed()
        for stage in islice(self._offers(band), stages - 1):
            band.add(stage)
        return [Placed(self._cut.node, band, steps_of(self._cut.rows)[variant], overlay=overlay)]

    def _offers(self, band: Band) -> Iterator[Stage]:
        """The stages that a band may take in next, as long as it takes each."""
        problem, sink = self._problem, 1 << band.sink.number
        ahead = band.ahead | sink
        while (number := band.next_producer()) is not None:
            stage = problem.may_be_late(number, ahead) and band.stage_for(number, problem.cuts[number])
            if not stage or (stage.is_repeated and stage.tensor in band.later):  # That is there in any case.
                continue
            may_repeat = self._shared is _Shared.REPEAT and not stage.cut.node.reads_a_stream
            if may_repeat or not self._is_dear(band, stage):
                yield stage
            elif (siblings := siblings_for(problem, band, stage)) is None:
                self._could.add(_Shared.REPEAT)
            elif stage.tensor.bytes < problem.least_shared:
                self._could.add(_Shared.REPEAT)
                key = self._state, self._cut
                problem.passed_over[key] = max(problem.passed_over.get(key, 0), stage.tensor.bytes)
            elif self._shared is _Shared.LEAVE:
                self._could |= {_Shared.REPEAT, _Shared.TAKE_USERS}
            else:  # The last of them comes in. The others are then producers, or the last in their turn.
                yield band.sibling(*siblings.popitem())
                band.offer_again(number)

    def _may_end(self, band: Band) -> bool:
        parts = self._state.parts
        return len(band.stages) > 1 and not any(part in band.inputs or part in band.stages for part in parts)

    def _is_dear(self, band: Band, stage: Stage) -> bool:
        """Whether it repeats a node at a real cost: of time, or of inputs that are no smaller than its tensor."""
        if not stage.is_repeated or stage.cut.node.reads_a_stream:
            return stage.is_repeated
        problem = self._problem
        new = (tensor for tensor in stage.cut.node.inputs if tensor not in band.inputs and tensor not in band.later)
        is_slow = problem.cycles[stage.number].cached > CHEAP * problem.touched[stage.number]
        return is_slow or sum(map(BYTES, new)) >= stage.tensor.bytes > problem.peak / SMALL**2

    def _is_free(self, band: Band, stage: Stage) -> bool:
        """Whether a band is only better for one more stage: it is light, and needs no more from outside."""
        if stage.is_repeated or stage.is_result or stage.kept or stage.span != band.sink.span:
            return False
        added = sum(tensor.bytes for tensor in stage.cut.node.inputs if tensor not in band.inputs)
        repeated = self._problem.costs.repeated_bytes(stage.cut)
        return repeated * SMALL < stage.tensor.bytes and added * SMALL <= stage.tensor.bytes * (SMALL + 1)


class _Price:
    """The bytes of a band's own buffers and the cycles that it adds, for each of its steps."""

    def __init__(self, problem: Problem, sink: Stage) -> None:
        self._problem, self._machine, self._rows = problem, problem.costs.machine, sink.span
        steps, rows = np.array(rows_at_steps(sink.span, sink.span)), usual(sink.span)
        self._shares, self._trips = steps / rows, np.ceil(rows / steps)
        self._cycles, self._hidden = np.zeros((2, len(steps)))
        """What it adds; and of the reads that each trip repeats, what the arithmetic hides."""
        self._saved = 0.0
        self._repeated = self._count = self._largest = 0
        self._weight = 1
        self._new, self._old = np.zeros((2, sink.number + 2))
        """While each stage runs, the bytes of the windows: for the new rows of all trips, and for the kept rows."""
        self._born: dict[Stage, int] = {}
        self.carried = 0
        """Bytes from one trip to the next."""
        self.add(sink)

    @property
    def least(self) -> float:
        return self._cycles[-1]

    def add(self, stage: Stage) -> None:
        problem = self._problem
        problem.effort.spent += 1
        cost = problem.costs.of_tiles(stage.cut, rows_at_steps(stage.span, self._rows))
        whole, cached = problem.cycles[stage.number]
        self._cycles += cost.cycles + (problem.price_of_code(stage.number) + stage.is_repeated * cached)
        self._saved += 0 if stage.is_repeated or stage.is_result else whole - cached
        repeated = problem.costs.repeated_bytes(stage.cut)
        self._repeated += repeated
        if self._machine.has_cache:
            self._hidden += np.minimum((self._trips - 1) * repeated / self._machine.cached_bytes, cached * OVERLAP)
        self._count += 1
        if stage.is_result:
            self._cycles += cost.gaps
            return
        home = stage.host or stage
        life = slice(self._born.get(home, stage.last_use), self._count)
        self._born[home] = life.stop
        self._new[life] += (made := home.cut.row_bytes * usual(home.span))
        self._largest, self._weight = max(self._largest, made), max(self._weight, home.tensor.weight)
        if home.kept:
            self._old[life] += home.cut.row_bytes * home.kept
        if kept := stage.cut.row_bytes * stage.kept:  # The rows are copied out of the window, and back in.
            self.carried += kept
            self._cycles += self._trips * 2 * (kept / self._machine.cached_bytes + self._machine.call)

    def tiles(self) -> Tiles:
        windows = self._new[: self._count, None] * self._shares + self._old[: self._count, None]
        return Tiles(windows.max(0) + self.carried, self._largest * self._shares + 1)

    def cycles(self, tiles: Tiles, band: Band) -> np.ndarray:
        """What a trip reads again is in the cache only if all that the last trip touched fits there.

        Windows that fit save time. That offsets what the band adds, but never all of it: no band is for speed alone.
        """
        machine, windows = self._machine, tiles.total / self._weight
        again = (self._trips - 1) * self._repeated * machine.cycles_a_byte(self._repeated + windows)
        added = self._cycles + again * machine.has_cache - self._hidden  # Otherwise those loads are counted already.
        net = np.maximum(added - self._saved * (1 - machine.missed(windows)), added / SMALL)
        net *= LONG_CALLS if self._weight > 1 else 1
        return net + barred_steps(self._rows, band.granule, band.is_level)
