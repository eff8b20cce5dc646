"""The vectors of a tile: where each starts, how it is loaded and stored, and a body that runs on it."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import cast

from ..dialect.builder import Index
from ..dialect.handles import Value
from ..planning.machine import Machine
from .kernel import Body
from .loop_nest import Cursor, LoopNest
from .schedule import Schedule
from .vectors.body import emit_body
from .vectors.memory import VectorMemory, advance, constant_vector, overlapped_halves

UNREAD = cast(Value, None)
"""Stands for an element that the body does not use."""

Point = dict[int, int]
"""Where a vector starts in its tile, along each parallel loop."""


@dataclass(frozen=True)
class TileVectors:
    nest: LoopNest
    schedule: Schedule
    machine: Machine
    strict: bool

    @property
    def across(self) -> bool:
        """Whether the lanes hold partial results, which are combined at the end."""
        return self.schedule.vector in self.nest.kernel.reductions and not self.schedule.is_dot

    def points(self, at: Cursor) -> list[Point]:
        order, lanes = self.schedule.order, self.schedule.lanes
        axes = [range(0, at.spans[d], lanes if d == self.schedule.vector else 1) for d in order]
        return [dict(zip(order, point)) for point in itertools.product(*axes)]

    def points_in_turn(self, at: Cursor) -> list[tuple[int, Point]]:
        """The longer side of the tile varies slowest, so that only the shorter side's loads stay in registers."""
        points = self.points(at)
        sides = sorted(self.schedule.order, key=lambda d: -len({point[d] for point in points}))
        return sorted(enumerate(points), key=lambda pair: [pair[1][d] for d in sides])

    def place(self, memref: int, point: Point) -> Hashable:
        """Equal for the points of a tile that read the same elements of a memref."""
        return memref, *(offset for d, offset in point.items() if self.nest.kernel.loops[d].strides[memref] != 0)

    def shape(self, at: Cursor, point: Point) -> tuple[Index, int]:
        """How many elements a vector holds, and how many lanes it has."""
        kernel, vector, lanes = self.nest.kernel, self.schedule.vector, self.schedule.lanes
        if self.schedule.is_dot:
            return 1, 1
        if at.filled is not None:
            return at.filled, lanes
        count = min(lanes, at.spans.get(vector, 1) - point.get(vector, 0)) if vector is not None else 1
        is_awkward = count & (count - 1) or 1 < count < self.machine.least_lanes or self.schedule.group is not None
        pad = not self.across and kernel.reductions and is_awkward and not kernel.body.may_trap
        return count, lanes if pad else count

    def access(self, at: Cursor, memref: int, point: Point) -> tuple[Value, Index]:
        """A vector's first element, and the stride between its lanes."""
        strides, vector = self.nest.strides, self.schedule.vector
        offset = at.b.dot(itertools.starmap(at.row, point.items()), (strides[d][memref] for d in point))
        pointer = advance(at.b, at.pointers[memref], offset, self.nest.memory[memref].stored)
        return pointer, 0 if vector is None else strides[vector][memref]

    def _in_halves(self, at: Cursor, point: Point) -> int | None:
        """The count of a vector with spare lanes, if it holds its elements as `overlapped_halves`."""
        count, lanes = self.shape(at, point)
        return count if isinstance(count, int) and count < lanes and not self.machine.has_fast_masks else None

    def load(self, at: Cursor, memref: int, point: Point) -> Value:
        return self._load(at, point, self.nest.memory[memref], *self.access(at, memref, point))

    def load_groups(self, at: Cursor, group: int, memref: int, point: Point) -> Value:
        """So many neighbours for each lane: the same ones for all, or else one run."""
        memory, (pointer, stride) = self.nest.memory[memref], self.access(at, memref, point)
        return memory.ungrouped(at.b, self._load(at, point, memory.in_groups(at.b, group), pointer, int(stride != 0)))

    def _load(self, at: Cursor, point: Point, memory: VectorMemory, pointer: Value, stride: Index) -> Value:
        count, lanes = self.shape(at, point)
        if halved := self._in_halves(at, point):
            return memory.load_halves(at.b, pointer, stride, halved, lanes)
        return memory.load(at.b, pointer, stride, count, lanes)

    def store(self, at: Cursor, memref: int, point: Point, value: Value) -> None:
        memory, place = self.nest.memory[memref], self.access(at, memref, point)
        if halved := self._in_halves(at, point):
            memory.store_halves(at.b, value, *place, halved)
        else:
            memory.store(at.b, value, *place, self.shape(at, point)[0])

    def apply(self, at: Cursor, body: Body, point: Point, known: dict[int, Value]) -> Value:
        """Runs the start or the finish on one vector. The `known` memrefs are in registers."""
        elements = [
            known[m] if m in known else self.load(at, m, point) if body.reads(m) else UNREAD
            for m in range(len(self.nest.memory))
        ]
        return self.run(at, body, point, elements, contract=False)[0]

    def run(
        self, at: Cursor, body: Body, point: Point, elements: list[Value], contract: bool, lanes: int = 0
    ) -> list[Value]:
        b, lanes = at.b, lanes or self.shape(at, point)[1]
        scalars = [b.value("vector.broadcast", [s], b.ir.VectorType.get([lanes], s.type)) for s in self.nest.scalars]
        index = self._indexer(at, point, lanes)
        return emit_body(b, body, elements + scalars, lanes, index, self.strict, contract, self.machine.core)

    def _indexer(self, at: Cursor, point: Point, lanes: int) -> Callable[[int], Value]:
        def index(number: int) -> Value:
            b = at.b
            type_ = b.ir.VectorType.get([lanes], b.index)
            loop = next((d for d, loop in enumerate(self.nest.kernel.loops) if loop.number == number), None)
            start = 0 if loop is None else b.add(at.indices[loop], at.row(loop, point.get(loop, 0)))
            same = b.value("vector.broadcast", [b.materialize(start)], type_)
            if loop is None or loop != self.schedule.vector:
                return same
            held = overlapped_halves(count) if (count := self._in_halves(at, point)) else range(lanes)
            return b.binary("addi", same, constant_vector(b, [*held, *[0] * (lanes - len(held))], b.index))

        return index
