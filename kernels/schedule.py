"""Chooses how a kernel runs: which loop is vectorized, the register tile, the loop order and the cache block."""

import math
from dataclasses import dataclass, field, replace

from ..base.polynomial import constant, typical, usual
from ..planning.kernel_cost import Nest, Tiling, Work, gathered, tilings, unrolled
from ..planning.machine import Machine
from .kernel import Body, Kernel

_FAR = 256  # Bytes. Rows this far apart have cache lines of their own, and the hardware does not prefetch them.
_MOST_ROWS, _PANEL_ROWS = 128, 64  # More such rows outgrow the first cache, and are then taken in panels.
_TILES_AHEAD = 2  # A prefetch from there arrives in time.


@dataclass(frozen=True)
class Schedule:
    vector: int | None
    """The loop whose iterations fill the lanes."""
    lanes: int
    tile: dict[int, int] = field(default_factory=dict, hash=False)
    """For some parallel loops, how many iterations (or vectors) are computed side by side."""
    order: tuple[int, ...] = ()
    """The parallel loops, outermost first. Reductions run inside them, in registers."""
    block: tuple[int, int] | None = None
    """The first reduction loop and a trip count: that many iterations run for all tiles before the next ones."""
    prefetch: tuple[int, int] | None = None
    """A memref and a distance in elements."""
    rests: tuple[tuple[int, int], ...] = ()
    """Loops whose size is passed, each with the iterations that are known to be left after its whole tiles."""
    is_dot: bool = False
    """Whether the vector loop is a reduction whose lanes are added at once, to sums that are scalars."""
    gathered: Tiling | None = field(default=None, hash=False)
    """If so, the vectors in which those sums are finished."""
    pairs: int | None = None
    """The innermost reduction, if it has two trips that each lane does at once."""
    unrolled: int = 1
    """The innermost reduction has no loop up to this many trips."""
    ways: tuple[tuple[int, int], ...] = ()
    """The loops whose tiles are divided among threads, each with the number of its runs."""
    least_iterations: int = 0
    """With fewer in all, one thread does the work."""
    cycles: float = field(default=0, compare=False)

    def span(self, loop: int) -> int:
        """The iterations of a whole tile."""
        return (self.lanes if loop == self.vector else 1) * self.tile.get(loop, 1)

    def rest(self, kernel: Kernel, loop: int) -> int | None:
        """The iterations that are left after a loop's whole tiles. None if only the run tells."""
        return constant(kernel.loops[loop].size % self.span(loop))

    def rolls(self, kernel: Kernel, loop: int) -> bool:
        """Whether a loop may have more whole tiles than are written out one by one."""
        size = constant(kernel.loops[loop].size)
        return size is None or size // self.span(loop) > (self.unrolled if kernel.reductions[-1:] == [loop] else 1)


def typical_size(kernel: Kernel, loop: int) -> int:
    return usual(kernel.loops[loop].size)


def footprint(kernel: Kernel, memref: int) -> int:
    strides = [abs(typical(loop.strides[memref])) for loop in kernel.loops]
    reach = 1 + sum((typical_size(kernel, d) - 1) * stride for d, stride in enumerate(strides))
    count = math.prod(typical_size(kernel, d) for d, stride in enumerate(strides) if stride)
    return min(reach, count) * kernel.element_size(memref)


def _work(kernel: Kernel, body: Body, is_reduction: bool = False) -> Work:
    inputs = filter(body.reads, range(kernel.body.outputs[0]))
    return Work.of([step.name for step in body.steps], inputs, body.outputs, is_reduction)


def _nest(kernel: Kernel, reassociate: bool) -> Nest:
    width = max(map(kernel.element_size, range(len(kernel.elements))))
    keeps_order = (combiner := kernel.combiner()) is None or (combiner == "addf" and not reassociate)
    body = _work(kernel, kernel.body, bool(kernel.reductions))
    edges = tuple(_work(kernel, edge) for edge in (kernel.start, kernel.finish) if edge)
    return Nest(kernel.loops, width, str(kernel.elements[-1]), body, edges, kernel.factor_width, keeps_order)


def choose_schedule(kernel: Kernel, machine: Machine, reassociate: bool) -> Schedule:
    loops = kernel.loops
    nest = _nest(kernel, reassociate)
    cycles, tiling = tilings(machine, nest)[0]
    vector, lanes, tile, is_dot, pairs = tiling
    written_out, finish = unrolled(machine, nest, tiling), gathered(machine, nest, tiling)
    plain = Schedule(
        vector, lanes, tile, is_dot=is_dot, gathered=finish, pairs=pairs, unrolled=written_out, cycles=cycles
    )

    def stride(memref: int, loop: int) -> int:
        return abs(typical(loops[loop].strides[memref]))

    order = sorted(
        (d for d, loop in enumerate(loops) if loop.parallel), key=lambda d: -stride(kernel.body.outputs[0], d)
    )
    reductions, inputs = kernel.reductions, kernel.inputs
    if not reductions or len(inputs) < 2:
        return replace(plain, order=tuple(order))
    # The largest input is read once: a panel of it stays in the cache while the other loops run.
    large = max(inputs, key=lambda memref: footprint(kernel, memref))
    order.sort(key=lambda d: (stride(large, d) == 0, -sum(stride(m, d) != 0 for m in inputs)))
    first, block, prefetch = reductions[0], None, None
    row = math.prod(typical_size(kernel, d) for d in (*reductions[1:], *(d for d in order if d == vector)))
    is_panel = stride(large, first) == row and vector is not None and typical_size(kernel, vector) <= lanes
    if (
        machine.has_cache
        and stride(large, first) * kernel.element_size(large) >= _FAR
        and first != vector
        and not is_panel
    ):
        rows = math.prod(typical_size(kernel, d) for d in reductions[:-1] or reductions)
        if rows > _MOST_ROWS and loops[first].number is None and kernel.stores_sums:
            pieces = -(-rows // _PANEL_ROWS)
            block = first, -(-typical_size(kernel, first) // pieces)
        if vector is not None and loops[vector].strides[large] == 1 and len(reductions) == 1:
            prefetch = large, _TILES_AHEAD * lanes * tile.get(vector, 1)
    return replace(plain, order=tuple(order), block=block, prefetch=prefetch)
