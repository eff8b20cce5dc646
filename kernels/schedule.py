"""Chooses how a kernel runs: which loop is vectorized, the register tile, the loop order and the cache block.

Costs are rough cycle counts for a core that issues two loads and two vector operations a cycle.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field

from .kernel import Kernel

_ASSUMED_SIZE = 120
_LATENCY = 4
_ACCUMULATORS = 12
_LINE = 64
_PANEL_LINES = 256
_SHAPES = [(4, 3), (6, 2), (5, 2), (4, 2), (3, 3), (3, 2), (2, 2)]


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


def _size(kernel: Kernel, loop: int) -> int:
    return kernel.loops[loop].size or _ASSUMED_SIZE


def _access_cost(stride: int | None, lanes: int) -> float:
    return 1 if stride in (0, 1) or lanes == 1 else 3 if stride == 2 else 2.5 * lanes


def _cost(kernel: Kernel, vector: int | None, lanes: int, tile: dict[int, int]) -> float:
    loops = kernel.loops
    trips = [-(-_size(kernel, d) // (lanes if d == vector else 1)) for d in range(len(loops))]
    depth = math.prod(n for n, loop in zip(trips, loops) if not loop.parallel)
    rest = math.prod(n for d, n in enumerate(trips) if loops[d].parallel and d not in tile)
    costs = [
        1 if vector is None else _access_cost(s, lanes)
        for s in (loops[vector].strides if vector is not None else kernel.elements)
    ]
    across = vector is not None and not loops[vector].parallel
    finish = sum(4 if across else costs[o] * 1.5 for o in kernel.outputs)
    work = max(1, len(kernel.steps) - 1)
    total = 0.0
    for parts in itertools.product(*([(trips[d] // t, t), (1, trips[d] % t)] for d, t in tile.items())):
        if points := math.prod(span for _, span in parts):
            loads = sum(
                costs[m] * math.prod(span for d, (_, span) in zip(tile, parts) if loops[d].strides[m] != 0)
                for m in range(kernel.outputs[0])
            )
            step = max(points * work / 2, loads / 2, _LATENCY if depth > 1 else 0) + (loads + 2) / 12
            total += math.prod(count for count, _ in parts) * (depth * step + points * finish + 4)
    return total * rest


def _tiles(kernel: Kernel, vector: int | None, lanes: int) -> list[dict[int, int]]:
    loops = kernel.loops
    if all(loop.parallel for loop in loops):
        return [{}]
    trips = {d: -(-_size(kernel, d) // (lanes if d == vector else 1)) for d, loop in enumerate(loops) if loop.parallel}
    most = _ACCUMULATORS // len(kernel.yields) if len(kernel.steps) <= 4 else 4 if len(kernel.steps) <= 12 else 1
    tiles: list[dict[int, int]] = [{}]
    tiles += [{d: min(n, t)} for d, n in trips.items() for t in (4, 7, 8) if t <= most and n > 1]
    for a, b in itertools.permutations(trips, 2):
        tiles += [{a: x, b: y} for x, y in _SHAPES if x * y <= most and x <= trips[a] and y <= trips[b]]
    return tiles


def _footprint(kernel: Kernel, memref: int) -> int:
    reach = 1 + sum((_size(kernel, d) - 1) * abs(loop.strides[memref] or 0) for d, loop in enumerate(kernel.loops))
    count = math.prod(_size(kernel, d) for d, loop in enumerate(kernel.loops) if loop.strides[memref] != 0)
    dynamic = any(loop.strides[memref] is None for loop in kernel.loops)
    return (count if dynamic else min(reach, count)) * kernel.element_size(memref)


def choose_schedule(kernel: Kernel, vector_bytes: int, reassociate: bool) -> Schedule:
    loops = kernel.loops
    lanes = max(1, vector_bytes // max(4, *map(kernel.element_size, range(len(kernel.elements)))))
    combiner = kernel.combiner()
    may_cross = combiner is not None and (reassociate or combiner != "addf")
    options: list[tuple[int | None, int]] = [(None, 1)]
    options += [(d, lanes) for d, loop in enumerate(loops) if loop.parallel or may_cross]
    plain = {(v, n): _cost(kernel, v, n, {}) for v, n in options}
    promising = [option for option in options if plain[option] <= 3 * min(plain.values())]
    choices = [(v, n, tile) for v, n in promising for tile in _tiles(kernel, v, n)]
    vector, lanes, tile = min(choices, key=lambda choice: _cost(kernel, *choice))

    def stride(memref: int, loop: int) -> float:
        found = loops[loop].strides[memref]
        return math.inf if found is None else abs(found)

    order = sorted((d for d, loop in enumerate(loops) if loop.parallel), key=lambda d: -stride(kernel.outputs[0], d))
    reductions = [d for d, loop in enumerate(loops) if not loop.parallel]
    inputs = range(kernel.outputs[0])
    if not reductions or len(inputs) < 2:
        return Schedule(vector, lanes, tile, tuple(order))
    # The largest input is read once: a panel of it stays in the cache while the other loops run.
    large = max(inputs, key=lambda memref: _footprint(kernel, memref))
    order.sort(key=lambda d: (stride(large, d) == 0, -sum(stride(m, d) != 0 for m in inputs)))
    first, block, prefetch = reductions[0], None, None
    if stride(large, first) * kernel.element_size(large) >= 4 * _LINE and first != vector:
        rows = math.prod(_size(kernel, d) for d in reductions[:-1]) if len(reductions) > 1 else _size(kernel, first)
        if rows > _PANEL_LINES // 2 and loops[first].number is None:
            pieces = -(-rows // (_PANEL_LINES // 4))
            block = first, -(-_size(kernel, first) // pieces)
        if vector is not None and stride(large, vector) == 1 and len(reductions) == 1:
            prefetch = large, 2 * lanes * tile.get(vector, 1)
    return Schedule(vector, lanes, tile, tuple(order), block, prefetch)
