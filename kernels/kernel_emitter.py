"""The function of a kernel, given its schedule: threads outside, then blocks of the reduction, then the tiles."""

import math
from collections.abc import Sequence
from functools import reduce

from ..dialect.builder import Builder, Index
from ..dialect.handles import Value
from ..planning.machine import Machine
from .kernel import Kernel
from .loop_nest import Cursor, LoopNest, ThreadsRun
from .schedule import Schedule
from .tile_emitter import TileEmitter
from .tile_vectors import TileVectors


class KernelEmitter:
    def __init__(self, kernel: Kernel, schedule: Schedule, strict: bool, machine: Machine) -> None:
        self.kernel, self.schedule, self.strict, self.machine = kernel, schedule, strict, machine

    def emit(self, b: Builder, arguments: Sequence[Value]) -> None:
        self._nest = LoopNest(b, self.kernel, self.schedule, arguments)
        self._tile = TileEmitter(TileVectors(self._nest, self.schedule, self.machine, self.strict))
        if self.schedule.ways:
            self._on_threads(self._nest.start)
        else:
            self._in_blocks(self._nest.start)

    def _on_threads(self, start: Cursor) -> None:
        b, least = start.b, self.schedule.least_iterations
        is_large = b.compare("uge", reduce(b.mul, self._nest.sizes), least) if least else None

        def if_large(count: int) -> Index:
            return count if is_large is None else b.select(is_large, count, 1)

        ways = {loop: if_large(count) for loop, count in self.schedule.ways}

        def part(inner: Builder, number: Value) -> None:
            for loop, count in ways.items():
                self._nest.runs[loop] = ThreadsRun(inner.binary("remui", number, count), count)
                number = inner.binary("divui", number, count)
            self._in_blocks(start._replace(b=inner))

        b.parallel(if_large(math.prod(count for _, count in self.schedule.ways)), part)

    def _in_blocks(self, start: Cursor) -> None:
        if self.schedule.block is None:
            self._parallel(start, 0)
            return
        nest, (loop, step) = self._nest, self.schedule.block
        size = nest.sizes[loop]

        def block(inner: Builder, i: Value, _: list[Value]) -> None:
            even = isinstance(size, int) and size % step == 0
            nest.sizes[loop] = step if even else inner.binary("minui", step, inner.binary("subi", size, i))
            self._parallel(nest.move(start._replace(b=inner), loop, i, 1), 0)

        start.b.loop(0, size, step, block)

    def _parallel(self, at: Cursor, depth: int) -> list[Value]:
        if depth == len(self.schedule.order):
            self._tile.emit(at)
            return []
        return self._nest.sweep(at, self.schedule.order[depth], lambda inner, _: self._parallel(inner, depth + 1), [])
