"""The time that nodes take, whole and in tiles, in cycles."""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from ...base.polynomial import usual
from ..kernel_cost import Count, Loop, Nest, Tiling, Work, coalesced, cycles, tilings
from ..machine import Machine
from .nodes import Node, Operand, Task
from .windows import Cut

_REMEMBERED = 4096  # Nests. The layers of a model repeat a few.


class NodeCost(NamedTuple):
    whole: float
    cached: float
    """If the temporaries that it touches were in the cache, as they are in a band."""


class TileCost(NamedTuple):
    """What running a node in tiles adds. Each array has an entry for each size of a tile."""

    cycles: np.ndarray
    """For the calls, and for lanes and registers that a small tile leaves idle."""
    gaps: np.ndarray
    """The cycles that it adds to write the tiles into a whole tensor."""


def _bytes(task: Task, operand: Operand) -> int:
    view = operand.view(task.sizes)
    return operand.tensor.width * usual(view.count)


def _runs(read: Task) -> int:
    """The separate runs of elements that it takes from its input."""
    length = 1
    for stride, size in read.inputs[0].walk(read.sizes).axes:
        length *= usual(size) if usual(stride) == length else 1
    return math.prod(map(usual, read.sizes)) // length


def _nest(task: Task, cut: int | None = None) -> Nest:
    """The loop `cut` is joined with none around it, and is found by its `number`."""
    operands, loops = (*task.inputs, task.output), []
    for d, size in enumerate(task.sizes):
        if size != 1 or d == cut:
            strides = tuple(operand.step(d) for operand in operands)
            loops.append(Loop(size, strides, d not in task.reductions, d if d == cut else None))
    joined = _joined_with_cut(coalesced(loops))
    # What no reduction moves through is read once for each sum, if that stays in registers.
    inputs = range(len(task.inputs))
    once = tuple(m for m in inputs if task.finish and not any(map(task.inputs[m].step, task.reductions)))
    terms = tuple(m for m in inputs if m not in once)
    body = Work.of(task.steps, terms, is_reduction=bool(task.reductions))
    edges = (Work.of(task.finish, once),) if task.finish else ()
    widths = tuple(operand.tensor.width for operand in operands)
    return Nest(joined, widths, str(task.output.tensor.element), body, edges)


def _joined_with_cut(loops: tuple[Loop, ...]) -> tuple[Loop, ...]:
    """The cut loop takes in the one that runs through each of its rows."""
    for cut in (loop for loop in loops if loop.number is not None):
        for inner in (loop for loop in loops if loop is not cut):
            pair = coalesced([cut._replace(number=None), inner])
            if len(pair) == 1 and pair[0].strides == inner.strides:
                joined = pair[0]._replace(number=cut.number)
                return tuple(joined if loop is inner else loop for loop in loops if loop is not cut)
    return loops


def _likely_tilings(machine: Machine, nest: Nest, cut: int) -> list[Tiling]:
    """The best for the whole nest, and the best that do not count on one loop being long."""
    options = [tiling for _, tiling in tilings(machine, nest)]
    untiled = next(tiling for tiling in options if cut not in tiling.tile)
    crosswise = next(tiling for tiling in options if tiling.vector != cut)
    return [tiling for tiling in options if tiling in (options[0], untiled, crosswise)]


@lru_cache(_REMEMBERED)
def _added_cycles(machine: Machine, nest: Nest, count: int, rows: tuple[int, ...]) -> np.ndarray:
    """When the `count` iterations of the cut loop run so many at a time."""
    cut = next(d for d, loop in enumerate(nest.loops) if loop.number is not None)
    tile = np.minimum(rows, count)
    sizes: list[Count] = [*nest.sizes]
    sizes[cut] = np.concatenate([tile, count % tile]) * (nest.sizes[cut] // count)
    times = np.array([cycles(machine, nest, tiling, sizes) for tiling in _likely_tilings(machine, nest, cut)]).min(0)
    total = count // tile * times[: len(tile)] + (count % tile > 0) * times[len(tile) :]
    return np.maximum(total - tilings(machine, nest)[0][0], 0) + (np.ceil(count / tile) - 1) * machine.call


class Costs:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.of_tiles, self.repeated_bytes = cache(self._of_tiles), cache(self._repeated_bytes)
        self._nest = cache(_nest)

    def of_node(self, node: Node) -> NodeCost:
        """What is not temporary, such as weights, is touched for the first time and so is in no cache."""
        machine = self.machine
        computing = sum(tilings(machine, _nest(task))[0][0] + machine.call for task in node.tasks)
        sizes = [(o.tensor, _bytes(task, o)) for task in node.tasks for o in (*task.inputs, task.output)]
        streaming = sum(size for tensor, size in sizes if not tensor.bytes) / machine.stream_bytes
        temporaries = sum(size for tensor, size in sizes if tensor.bytes)
        whole, cached = (streaming + temporaries * float(machine.cycles_a_byte(n)) for n in (temporaries, 0))
        reads = (task for task in node.tasks if task.is_a_read)
        reading = sum(machine.cycles_to_read(_bytes(task, task.inputs[0]), _runs(task)) for task in reads)
        return NodeCost(max(computing, whole, reading), max(computing, cached, reading))

    def _of_tiles(self, cut: Cut, rows: tuple[int, ...]) -> TileCost:
        added, gaps = np.zeros((2, len(rows)))
        later_trips = np.ceil(usual(cut.rows) / np.array(rows)) - 1
        for task, loop, _ in cut.tasks:
            added += _added_cycles(self.machine, self._nest(task, loop), usual(task.sizes[loop]), rows)
            added += later_trips * sum(self._gaps(task, loop, o) for o in task.inputs if not o.tensor.bytes)
            gaps += later_trips * self._gaps(task, loop, task.output)
        return TileCost(added, gaps)

    @staticmethod
    def _repeated_bytes(cut: Cut) -> int:
        """What each trip goes through again, since the cut does not move through it."""
        operands = ((task, loop, o) for task, loop, _ in cut.tasks for o in (*task.inputs, task.output))
        return sum(_bytes(task, operand) for task, loop, operand in operands if not operand.step(loop))

    def _gaps(self, task: Task, loop: int, operand: Operand) -> float:
        """A tile is a short run in each period of a whole tensor. Each run costs about one more line, or read."""
        step, axes = usual(operand.step(loop)), operand.walk(task.sizes).axes
        runs = math.prod(usual(size) for stride, size in axes if usual(stride) > step) if step else 0
        machine = self.machine
        return runs * (machine.read_call if operand.tensor.is_paged else machine.line / machine.stream_bytes)
