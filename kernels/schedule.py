"""Chooses how a kernel runs: which loop is vectorized, the register tile, the loop order and the cache block.

Costs are rough cycle counts on a `Machine`.
"""

import itertools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..dialect.types import TYPICAL_SIZE
from ..planning.schedule.machine import Machine
from .kernel import Body, Kernel

_TRIP, _TILE = 2, 4  # A loop's own instructions in a trip; cycles to set up a tile.
_HIDDEN = 12  # So many of those, or of loads, cost a cycle even where the arithmetic hides them.
_EVERY_OTHER, _LANE_BY_LANE = 3, 2.5  # In loads: two and a shuffle; and for each lane a load, an insert and an address.
_LOAD_AND_STORE, _ACROSS_LANES = 1.5, 4  # Cycles to finish an output vector; to combine its lanes.
_SHORT_BODY, LONG_BODY = 4, 12  # Steps. A long body needs the registers itself, and hides the latency by itself.
_SHAPES = [(4, 3), (6, 2), (5, 2), (4, 2), (3, 3), (3, 2), (2, 2)]  # The tiles that fit those.
_LENGTHS = (4, 7, 8)  # Tiles along one loop: enough to hide the latency, and divisors of common sizes.
_WITHIN_REACH = 3  # Tiling gains no more than this factor, so a vector loop that is worse without it is not tried.
_FAR = 256  # Bytes. Rows this far apart have cache lines of their own, and the hardware does not prefetch them.
_MOST_ROWS, _PANEL_ROWS = 128, 64  # More such rows outgrow the first cache, and are then taken in panels.
_TILES_AHEAD = 2  # A prefetch from there arrives in time.


@dataclass(frozen=True)
class Schedule:
    vector: int | None
    """The loop whose iterations fill the lanes."""
    lanes: int
    tile: dict[int, int] = field(default_factory=dict)
    """For some parallel loops, how many iterations (or vectors) are computed side by side."""
    order: tuple[int, ...] = ()
    """The parallel loops, outermost first. Reductions run inside them, in registers."""
    block: tuple[int, int] | None = None
    """The first reduction loop and a trip count: that many iterations run for all tiles before the next ones."""
    prefetch: tuple[int, int] | None = None
    """A memref and a distance in elements."""
    cycles: float = 0


def _size(kernel: Kernel, loop: int) -> int:
    return kernel.loops[loop].size or TYPICAL_SIZE


def _trips(kernel: Kernel, vector: int | None, lanes: int) -> list[int]:
    return [-(-_size(kernel, d) // (lanes if d == vector else 1)) for d in range(len(kernel.loops))]


def _access_cost(stride: int | None, lanes: int) -> float:
    return 1 if stride in (0, 1) or lanes == 1 else _EVERY_OTHER if stride == 2 else _LANE_BY_LANE * lanes


def _edge_cost(machine: Machine, body: Body, costs: list[float]) -> float:
    """Cycles that a start or a finish takes for one vector."""
    loads = sum(cost for memref, cost in enumerate(costs) if body.reads(memref))
    return max(len(body.steps), loads) / machine.issue


def _cost(machine: Machine, kernel: Kernel, vector: int | None, lanes: int, tile: dict[int, int]) -> float:
    loops, trips = kernel.loops, _trips(kernel, vector, lanes)
    depth = math.prod(trips[d] for d in kernel.reductions)
    rest = math.prod(n for d, n in enumerate(trips) if loops[d].parallel and d not in tile)
    is_across = vector in kernel.reductions
    strides = [0] * len(kernel.elements) if vector is None else loops[vector].strides
    costs = [_access_cost(stride, lanes) for stride in strides]
    written = {*kernel.body.outputs, *(kernel.finish.outputs if kernel.finish else ())}
    finish = sum(_ACROSS_LANES if is_across else costs[o] * _LOAD_AND_STORE for o in written)
    finish += sum(_edge_cost(machine, edge, costs) for edge in (kernel.start, kernel.finish) if edge)
    work, total = max(1, len(kernel.body.steps) - 1), 0.0
    for parts in itertools.product(*([(trips[d] // t, t), (1, trips[d] % t)] for d, t in tile.items())):
        spans = {d: span for d, (_, span) in zip(tile, parts)}
        if points := math.prod(spans.values()):
            loads = sum(costs[m] * math.prod(spans[d] for d in tile if loops[d].strides[m] != 0) for m in kernel.inputs)
            busy = max(points * work, loads) / machine.issue
            step = max(busy, machine.latency if depth > 1 else 0) + (loads + _TRIP) / _HIDDEN
            total += math.prod(count for count, _ in parts) * (depth * step + points * finish + _TILE)
    return total * rest


def _tiles(machine: Machine, kernel: Kernel, vector: int | None, lanes: int) -> Iterator[dict[int, int]]:
    yield {}
    steps, most = len(kernel.body.steps), 0
    if kernel.reductions and steps <= LONG_BODY:
        most = machine.accumulators // len(kernel.body.outputs) if steps <= _SHORT_BODY else machine.latency
    trips = {d: n for d, n in enumerate(_trips(kernel, vector, lanes)) if kernel.loops[d].parallel}
    yield from ({d: min(n, t)} for d, n in trips.items() for t in _LENGTHS if t <= most and n > 1)
    for a, b in itertools.permutations(trips, 2):
        yield from ({a: x, b: y} for x, y in _SHAPES if x * y <= most and x <= trips[a] and y <= trips[b])


def _footprint(kernel: Kernel, memref: int) -> int:
    reach = 1 + sum((_size(kernel, d) - 1) * abs(loop.strides[memref] or 0) for d, loop in enumerate(kernel.loops))
    count = math.prod(_size(kernel, d) for d, loop in enumerate(kernel.loops) if loop.strides[memref] != 0)
    dynamic = any(loop.strides[memref] is None for loop in kernel.loops)
    return (count if dynamic else min(reach, count)) * kernel.element_size(memref)


def choose_schedule(kernel: Kernel, machine: Machine, reassociate: bool) -> Schedule:
    loops = kernel.loops
    lanes = machine.lanes(max(map(kernel.element_size, range(len(kernel.elements)))))
    combiner = kernel.combiner()
    may_cross = combiner is not None and (reassociate or combiner != "addf")
    options: list[tuple[int | None, int]] = [(None, 1)]
    options += [(d, lanes) for d, loop in enumerate(loops) if loop.parallel or may_cross]
    plain = {(v, n): _cost(machine, kernel, v, n, {}) for v, n in options}
    promising = [option for option in options if plain[option] <= _WITHIN_REACH * min(plain.values())]
    choices = [(v, n, tile) for v, n in promising for tile in _tiles(machine, kernel, v, n)]
    priced = ((_cost(machine, kernel, *choice), choice) for choice in choices)
    cycles, (vector, lanes, tile) = min(priced, key=operator.itemgetter(0))

    def stride(memref: int, loop: int) -> float:
        found = loops[loop].strides[memref]
        return math.inf if found is None else abs(found)

    order = sorted(
        (d for d, loop in enumerate(loops) if loop.parallel), key=lambda d: -stride(kernel.body.outputs[0], d)
    )
    reductions, inputs = kernel.reductions, kernel.inputs
    if not reductions or len(inputs) < 2:
        return Schedule(vector, lanes, tile, tuple(order), cycles=cycles)
    # The largest input is read once: a panel of it stays in the cache while the other loops run.
    large = max(inputs, key=lambda memref: _footprint(kernel, memref))
    order.sort(key=lambda d: (stride(large, d) == 0, -sum(stride(m, d) != 0 for m in inputs)))
    first, block, prefetch = reductions[0], None, None
    if stride(large, first) * kernel.element_size(large) >= _FAR and first != vector:
        rows = math.prod(_size(kernel, d) for d in reductions[:-1] or reductions)
        if rows > _MOST_ROWS and loops[first].number is None:
            pieces = -(-rows // _PANEL_ROWS)
            block = first, -(-_size(kernel, first) // pieces)
        if vector is not None and stride(large, vector) == 1 and len(reductions) == 1:
            prefetch = large, _TILES_AHEAD * lanes * tile.get(vector, 1)
    return Schedule(vector, lanes, tile, tuple(order), block, prefetch, cycles)
