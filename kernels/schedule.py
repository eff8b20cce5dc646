"""Chooses how a kernel runs: which loop is vectorized, the register tile, the loop order and the cache block."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from ..base.polynomial import constant, typical, usual
from ..planning.kernel_cost import LONG_BODY, MOST_FIELDS, Nest, Tiling, Work, gathered, tilings, unrolled
from ..planning.machine import Machine
from .kernel import Body, Kernel

_FAR = 256  # Bytes. Rows this far apart have cache lines of their own, and the hardware does not prefetch them.
_MOST_ROWS, _BLOCK_ROWS = 128, 64  # More such rows outgrow the first cache, and are then taken in blocks.
_CHAINS = (4, 2, 1)  # Vectors that a long body computes side by side: the most that the loop fills.
_TILES_AHEAD = 2  # A prefetch from there arrives in time.


class Prefetch(NamedTuple):
    memref: int
    step: int
    """The reduction that asks in each of its trips."""
    distance: int
    """In bytes: how far ahead it asks, or with `columns`, what it reads of one panel in a trip."""
    columns: int | None = None
    """The loop through the panels, if it asks for those that come next."""
    rows: tuple[int, ...] = ()
    """The loops inside that one whose tiles use the same panels."""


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
    prefetch: Prefetch | None = None
    rests: tuple[tuple[int, int], ...] = ()
    """Loops whose size is passed, each with the iterations that are known to be left after its whole tiles."""
    is_dot: bool = False
    """Whether the vector loop is a reduction whose lanes are added at once, to sums that are scalars."""
    gathered: Tiling | None = field(default=None, hash=False)
    """If so, the vectors in which those sums are finished."""
    group: int | None = None
    """The innermost reduction, if it has a few trips that each lane does at once."""
    unrolled: int = 1
    """The innermost reduction has no loop up to this many trips."""
    repeats_rows: bool = False
    """Whether a last tile may have spare rows. Each row then needs a register for its place."""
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
    widths = tuple(map(kernel.element_size, range(len(kernel.elements))))
    keeps_order = (combiner := kernel.combiner()) is None or (combiner == "addf" and not reassociate)
    body = _work(kernel, kernel.body, bool(kernel.reductions))._replace(signs=kernel.factor_signs)
    edges = tuple(_work(kernel, edge) for edge in (kernel.start, kernel.finish) if edge)
    return Nest(kernel.loops, widths, str(kernel.elements[-1]), body, edges, keeps_order)


def _stride(kernel: Kernel, memref: int, loop: int) -> int:
    return abs(typical(kernel.loops[loop].strides[memref]))


def _interleaved(kernel: Kernel, schedule: Schedule, nest: Nest, machine: Machine) -> Schedule:
    """A long elementwise body is one chain of results, as a lone sum is. On wider vectors, chains run abreast."""
    vector = schedule.vector
    is_lone_sum = vector in kernel.reductions and not schedule.tile
    is_chain = is_lone_sum if kernel.reductions else nest.body.operations > LONG_BODY
    is_chain = is_chain and not machine.is_microcontroller and not kernel.body.may_trap
    if vector is None or not is_chain or not {*kernel.loops[vector].strides} <= {0, 1}:
        return schedule
    vectors = typical_size(kernel, vector) // schedule.lanes
    return replace(schedule, lanes=schedule.lanes * next(n for n in _CHAINS if n <= max(vectors, 1)))


def _fields(kernel: Kernel, schedule: Schedule, machine: Machine) -> dict[int, int]:
    """As a tile: a short loop whose index picks a part of what the body reads. Written out, that is a constant."""
    for d, (size, strides, _, number) in enumerate(kernel.loops if machine.has_cache else ()):
        is_short = isinstance(size, int) and size <= MOST_FIELDS
        if number is not None and is_short and d != schedule.vector and not any(strides[m] for m in kernel.inputs):
            return {d: usual(size)}
    return {}


def _next_panels(kernel: Kernel, schedule: Schedule, memref: int) -> Prefetch | None:
    """If the memref lies in panels, and one loop goes through them while those inside it use the same ones."""
    moving = [d for d in schedule.order if _stride(kernel, memref, d) and d != schedule.vector]
    terms = [d for d in kernel.reductions if _stride(kernel, memref, d) and d != schedule.group]
    if len(moving) != 1 or not terms or schedule.vector in (None, *kernel.reductions):
        return None
    (columns,), step = moving, terms[-1]
    run = _stride(kernel, memref, step)
    is_dense = _stride(kernel, memref, columns) == run * math.prod(typical_size(kernel, d) for d in terms)
    rows = tuple(d for d in schedule.order[schedule.order.index(columns) :] if not _stride(kernel, memref, d))
    turns = math.prod(-(-typical_size(kernel, d) // schedule.span(d)) for d in rows)
    return Prefetch(memref, step, run * kernel.element_size(memref), columns, rows) if is_dense and turns > 1 else None


def _for_far_rows(kernel: Kernel, schedule: Schedule, memref: int) -> Schedule:
    """Where each trip of the first reduction reads other lines of the memref, too far on for the hardware to follow."""
    reductions, vector, width = kernel.reductions, schedule.vector, kernel.element_size(memref)
    first, block, prefetch = reductions[0], None, None
    row = math.prod(typical_size(kernel, d) for d in (*reductions[1:], *(d for d in schedule.order if d == vector)))
    is_narrow = vector is not None and typical_size(kernel, vector) <= schedule.lanes
    is_panel = is_narrow and _stride(kernel, memref, first) == row
    if _stride(kernel, memref, first) * width < _FAR or first == vector or is_panel:
        return schedule
    rows = math.prod(typical_size(kernel, d) for d in reductions[:-1] or reductions)
    if rows > _MOST_ROWS and kernel.loops[first].number is None and kernel.stores_sums:
        pieces = -(-rows // _BLOCK_ROWS)
        block = first, -(-typical_size(kernel, first) // pieces)
    if vector is not None and kernel.loops[vector].strides[memref] == 1 and len(reductions) == 1:
        prefetch = Prefetch(memref, first, _TILES_AHEAD * schedule.span(vector) * width)
    return replace(schedule, block=block, prefetch=prefetch)


def _loop_order(kernel: Kernel, large: int | None) -> list[int]:
    """A large input is read once: a panel of it stays in the cache while the other loops run."""
    parallel = (d for d, loop in enumerate(kernel.loops) if loop.parallel)
    order = sorted(parallel, key=lambda d: -_stride(kernel, kernel.body.outputs[0], d))
    if large is None:
        return order
    moved = {d: sum(_stride(kernel, m, d) != 0 for m in kernel.inputs) for d in order}
    return sorted(order, key=lambda d: (_stride(kernel, large, d) == 0, -moved[d]))


def choose_schedule(kernel: Kernel, machine: Machine, reassociate: bool) -> Schedule:
    nest, inputs = _nest(kernel, reassociate), kernel.inputs
    large = max(inputs, key=partial(footprint, kernel)) if kernel.reductions and len(inputs) > 1 else None
    order = _loop_order(kernel, large)
    cycles, tiling = tilings(machine, nest)[0]
    vector, lanes, tile, is_dot, group = tiling
    plain = Schedule(
        vector,
        lanes,
        tile,
        tuple(order),
        is_dot=is_dot,
        gathered=gathered(machine, nest, tiling),
        group=group,
        unrolled=unrolled(machine, nest, tiling),
        repeats_rows=bool(kernel.reductions) and machine.has_spare_registers and not is_dot,
        cycles=cycles,
    )
    if not kernel.reductions:
        plain = replace(plain, tile=_fields(kernel, plain, machine))
    plain = _interleaved(kernel, plain, nest, machine)
    if large is None or not machine.has_cache:
        return plain
    for memref in (m for m in inputs if vector is not None and _stride(kernel, m, vector)):
        if panels := _next_panels(kernel, plain, memref):
            return replace(plain, prefetch=panels)
    return _for_far_rows(kernel, plain, large)
