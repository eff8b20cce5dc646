"""Walks the loops of a kernel, tile by tile.

What does not fill a tile gets a smaller one. Only the rows of a reduction, if the run tells how many are left, may get
a whole tile whose spare rows repeat the last. A tile reads all before it writes, so they store the same again.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ..dialect.builder import Builder, Index
from ..dialect.handles import Value
from .kernel import Kernel
from .schedule import Schedule
from .vectors.memory import VectorMemory, advance

_FEWEST_ROWS = 3  # For a whole tile. Fewer go one by one, though each then waits for its own sums.


class Cursor(NamedTuple):
    """A place in the iteration space, and the extent of the tile that starts there."""

    b: Builder
    pointers: list[Value]
    indices: dict[int, Index]
    spans: dict[int, int]
    filled: Value | None = None
    """In the rest of a vector loop whose size only the run tells: the lanes that hold elements."""
    lasts: tuple[tuple[int, Value], ...] = ()
    """The loops whose tile may have spare rows, each with the last row that there is, counted from this place."""

    def row(self, loop: int, number: int) -> Index:
        """Where so many rows into the tile lead."""
        last = dict(self.lasts).get(loop) if number else None
        return number if last is None else self.b.binary("minui", number, last)


class ThreadsRun(NamedTuple):
    """The one of a loop's runs of tiles that this thread takes."""

    number: Value
    of: Index


TileBody = Callable[[Cursor, list[Value]], list[Value]]
"""From a place and the values that are carried through a loop, to their next values."""


class LoopNest:
    def __init__(self, b: Builder, kernel: Kernel, schedule: Schedule, arguments: Sequence[Value]) -> None:
        """The arguments are those of the kernel's function."""
        self.kernel, self.schedule = kernel, schedule
        self.sizes, self.strides, self.scalars = kernel.numbers(arguments)
        self.memory = [VectorMemory(b, element, kernel.element_size(m)) for m, element in enumerate(kernel.elements)]
        self.runs: dict[int, ThreadsRun] = {}
        self.start = Cursor(b, list(arguments[: len(kernel.elements)]), {}, {})

    def move(self, at: Cursor, loop: int, index: Index, span: int) -> Cursor:
        b = at.b
        steps = zip(at.pointers, self.strides[loop], self.memory)
        moved = [advance(b, pointer, b.mul(index, stride), memory.stored) for pointer, stride, memory in steps]
        return Cursor(b, moved, {**at.indices, loop: index}, {**at.spans, loop: span}, at.filled, at.lasts)

    def _in_tiles(self, b: Builder, loop: int) -> Index:
        """The iterations that whole tiles take, with any spare ones."""
        size, tile, rest = self.sizes[loop], self.schedule.span(loop), self._rest(loop)
        if rest is not None:
            return b.add(size, -rest)
        reach = b.add(size, tile - _FEWEST_ROWS) if self._repeats_rows(loop) else size
        return b.binary("subi", reach, b.binary("remui", reach, tile))

    def _rest(self, loop: int) -> int | None:
        size = self.sizes[loop]
        return size % self.schedule.span(loop) if isinstance(size, int) else dict(self.schedule.rests).get(loop)

    def _repeats_rows(self, loop: int) -> bool:
        is_tall = loop != self.schedule.vector and self.schedule.span(loop) > _FEWEST_ROWS
        return self.schedule.repeats_rows and is_tall and self._rest(loop) is None

    def own_tiles(self, b: Builder, loop: int) -> tuple[Index, Index]:
        """The first whole tile that this thread takes, and the one after its last."""
        whole, span = self._in_tiles(b, loop), self.schedule.span(loop)
        count = whole // span if isinstance(whole, int) else b.binary("divui", whole, span)
        return b.run_of(count, *self.runs[loop]) if loop in self.runs else (0, count)

    def sweep(self, at: Cursor, loop: int, body: TileBody, carried: list[Value]) -> list[Value]:
        """Covers a loop with whole tiles. A static rest is one more tile; a dynamic one takes small steps."""
        b, size, schedule = at.b, self.sizes[loop], self.schedule
        tile, rest, whole = schedule.span(loop), self._rest(loop), self._in_tiles(b, loop)

        def trip(step: int, start: Cursor, inner: Builder, i: Value, values: list[Value]) -> list[Value]:
            if step > 1 and self._repeats_rows(loop):
                start = start._replace(lasts=(*start.lasts, (loop, inner.binary("subi", inner.add(size, -1), i))))
            return body(self.move(start._replace(b=inner), loop, i, step), values)

        def masked_trip(inner: Builder, i: Value, values: list[Value]) -> list[Value]:
            filled = inner.binary("minui", schedule.lanes, inner.binary("subi", size, i))
            return trip(schedule.lanes, at._replace(filled=filled), inner, i, values)

        def finish(inner: Builder) -> list[Value]:
            if rest is not None:
                return body(self.move(at._replace(b=inner), loop, whole, rest), carried)
            if loop == schedule.vector and schedule.lanes > 1 and not self.kernel.body.may_trap:
                return inner.loop(whole, size, schedule.lanes, masked_trip, carried)
            return inner.loop(whole, size, 1, partial(trip, 1, at), carried)

        if run := self.runs.get(loop):
            first, stop = self.own_tiles(b, loop)
            b.loop(b.mul(first, tile), b.mul(stop, tile), tile, partial(trip, tile, at))
            if rest != 0:
                b.when(b.compare("eq", run.number, b.add(run.of, -1)), finish)
            return []
        if isinstance(whole, int) and not schedule.rolls(self.kernel, loop):
            for index in range(0, whole, tile):
                carried = body(self.move(at, loop, index, tile), carried)
        else:
            carried = b.loop(0, whole, tile, partial(trip, tile, at), carried)
        return carried if rest == 0 else finish(b)
