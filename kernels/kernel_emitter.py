"""The loop nest of a kernel, given its schedule.

Parallel loops run outside, tile by tile. A tile's outputs stay in registers while the reductions run.
What does not fill a tile gets a smaller one, so no element is computed twice, and each is read before it
is written: an update in place is right under any schedule.
"""

import copy
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, cast

from ..dialect.builder import Builder, Index
from ..dialect.handles import Value
from ..planning.kernel_cost import COMBINERS, PAIR, Tiling
from ..planning.machine import Machine
from .cortex_m import DOTS
from .kernel import Body, Kernel
from .schedule import Schedule
from .vector_body import emit_body
from .vector_memory import VectorMemory, advance, constant_vector, first_lanes, overlapped_halves, shuffle

_UNREAD = cast(Value, None)


class _Cursor(NamedTuple):
    """A place in the iteration space, and the extent of the tile that starts there."""

    b: Builder
    pointers: list[Value]
    indices: dict[int, Index]
    spans: dict[int, int]
    filled: Value | None = None
    """In the rest of a vector loop whose size only the run tells: the lanes that hold elements."""


class _ThreadsRun(NamedTuple):
    """The one of a loop's runs of tiles that this thread takes."""

    number: Value
    of: Index


_TileBody = Callable[[_Cursor, list[Value]], list[Value]]


class KernelEmitter:
    def __init__(self, kernel: Kernel, schedule: Schedule, strict: bool, machine: Machine) -> None:
        self.kernel, self.schedule, self.strict, self.machine = kernel, schedule, strict, machine
        self.across = schedule.vector in self.kernel.reductions and not schedule.is_dot
        """Whether the lanes hold partial results, which are combined at the end."""

    def emit(self, b: Builder, arguments: Sequence[Value]) -> None:
        kernel, count = self.kernel, len(self.kernel.elements)
        self.sizes, self.strides, self.scalars = kernel.numbers(arguments)
        self.memory = [VectorMemory(b, element, kernel.element_size(m)) for m, element in enumerate(kernel.elements)]
        self.runs: dict[int, _ThreadsRun] = {}
        start = _Cursor(b, list(arguments[:count]), {}, {})
        if self.schedule.ways:
            self._on_threads(start)
        else:
            self._in_panels(start)

    def _on_threads(self, start: _Cursor) -> None:
        b, least = start.b, self.schedule.least_iterations
        is_large = b.compare("uge", reduce(b.mul, self.sizes), least) if least else None

        def if_large(count: int) -> Index:
            return count if is_large is None else b.select(is_large, count, 1)

        ways = {loop: if_large(count) for loop, count in self.schedule.ways}

        def part(inner: Builder, number: Value) -> None:
            for loop, count in ways.items():
                self.runs[loop] = _ThreadsRun(inner.binary("remui", number, count), count)
                number = inner.binary("divui", number, count)
            self._in_panels(start._replace(b=inner))

        b.parallel(if_large(math.prod(count for _, count in self.schedule.ways)), part)

    def _in_panels(self, start: _Cursor) -> None:
        if self.schedule.block is None:
            self._parallel(start, 0)
            return
        loop, step = self.schedule.block
        size = self.sizes[loop]

        def block(inner: Builder, i: Value, _: list[Value]) -> None:
            even = isinstance(size, int) and size % step == 0
            self.sizes[loop] = step if even else inner.binary("minui", step, inner.binary("subi", size, i))
            self._parallel(self._move(start._replace(b=inner), loop, i, 1), 0)

        start.b.loop(0, size, step, block)

    def _move(self, at: _Cursor, loop: int, index: Index, span: int) -> _Cursor:
        b = at.b
        steps = zip(at.pointers, self.strides[loop], self.memory)
        moved = [advance(b, pointer, b.mul(index, stride), memory.stored) for pointer, stride, memory in steps]
        return _Cursor(b, moved, {**at.indices, loop: index}, {**at.spans, loop: span}, at.filled)

    def _sweep(self, at: _Cursor, loop: int, body: _TileBody, carried: list[Value]) -> list[Value]:
        """Covers a loop with whole tiles. A static rest is one more tile; a dynamic one takes small steps."""
        b, size, schedule = at.b, self.sizes[loop], self.schedule
        tile = schedule.span(loop)
        rest = size % tile if isinstance(size, int) else dict(schedule.rests).get(loop)
        whole = b.binary("subi", size, b.binary("remui", size, tile)) if rest is None else b.add(size, -rest)

        def trip(step: int, start: _Cursor, inner: Builder, i: Value, values: list[Value]) -> list[Value]:
            return body(self._move(start._replace(b=inner), loop, i, step), values)

        def masked_trip(inner: Builder, i: Value, values: list[Value]) -> list[Value]:
            filled = inner.binary("minui", schedule.lanes, inner.binary("subi", size, i))
            return trip(schedule.lanes, at._replace(filled=filled), inner, i, values)

        def finish(inner: Builder) -> list[Value]:
            if rest is not None:
                return body(self._move(at._replace(b=inner), loop, whole, rest), carried)
            if loop == schedule.vector and schedule.lanes > 1 and not self.kernel.body.may_trap:
                return inner.loop(whole, size, schedule.lanes, masked_trip, carried)
            return inner.loop(whole, size, 1, partial(trip, 1, at), carried)

        if run := self.runs.get(loop):
            first, stop = b.run_of(b.binary("divui", whole, tile), *run)
            b.loop(b.mul(first, tile), b.mul(stop, tile), tile, partial(trip, tile, at))
            if rest != 0:
                b.when(b.compare("eq", run.number, b.add(run.of, -1)), finish)
            return []
        if isinstance(whole, int) and not schedule.rolls(self.kernel, loop):
            for index in range(0, whole, tile):
                carried = body(self._move(at, loop, index, tile), carried)
        else:
            carried = b.loop(0, whole, tile, partial(trip, tile, at), carried)
        return carried if rest == 0 else finish(b)

    def _parallel(self, at: _Cursor, depth: int) -> list[Value]:
        if depth == len(self.schedule.order):
            self._tile(at)
            return []
        loop = self.schedule.order[depth]
        return self._sweep(at, loop, lambda inner, _: self._parallel(inner, depth + 1), [])

    def _points(self, at: _Cursor) -> list[dict[int, int]]:
        """Where each vector of a tile starts."""
        order, lanes = self.schedule.order, self.schedule.lanes
        axes = [range(0, at.spans[d], lanes if d == self.schedule.vector else 1) for d in order]
        return [dict(zip(order, point)) for point in itertools.product(*axes)]

    def _shape(self, at: _Cursor, point: dict[int, int]) -> tuple[Index, int]:
        """How many elements a vector holds, and how many lanes it has."""
        vector, lanes = self.schedule.vector, self.schedule.lanes
        if self.schedule.is_dot:
            return 1, 1
        if at.filled is not None:
            return at.filled, lanes
        count = min(lanes, at.spans.get(vector, 1) - point.get(vector, 0)) if vector is not None else 1
        is_awkward = count & (count - 1) or (count == 2 and self.machine.core == "helium")  # Its lanes would be wide.
        pad = not self.across and self.kernel.reductions and is_awkward and not self.kernel.body.may_trap
        return count, lanes if pad else count

    def _access(self, at: _Cursor, memref: int, point: dict[int, int]) -> tuple[Value, Index]:
        offset = at.b.dot(point.values(), (self.strides[d][memref] for d in point))
        stride = 0 if self.schedule.vector is None else self.strides[self.schedule.vector][memref]
        return advance(at.b, at.pointers[memref], offset, self.memory[memref].stored), stride

    def _in_halves(self, at: _Cursor, point: dict[int, int]) -> int | None:
        """The count of a vector with spare lanes, if it holds its elements as `overlapped_halves`."""
        count, lanes = self._shape(at, point)
        return count if isinstance(count, int) and count < lanes and not self.machine.has_fast_masks else None

    def _load(self, at: _Cursor, memref: int, point: dict[int, int]) -> Value:
        memory, place, (count, lanes) = self.memory[memref], self._access(at, memref, point), self._shape(at, point)
        if halved := self._in_halves(at, point):
            return memory.load_halves(at.b, *place, halved, lanes)
        return memory.load(at.b, *place, count, lanes)

    def _store(self, at: _Cursor, memref: int, point: dict[int, int], value: Value) -> None:
        memory, place = self.memory[memref], self._access(at, memref, point)
        if halved := self._in_halves(at, point):
            memory.store_halves(at.b, value, *place, halved)
        else:
            memory.store(at.b, value, *place, self._shape(at, point)[0])

    def _tile(self, at: _Cursor) -> None:
        values = [
            self._neutral(at.b, self.schedule.lanes) if self.across else self._first_value(at, *place)
            for place in self._places(at)
        ]
        values = self._reduce(at, 0, values)
        if self.schedule.gathered:
            self._finish_gathered(at, self.schedule.gathered, values)
        else:
            self._finish(at, values)

    def _finish_gathered(self, at: _Cursor, vectors: Tiling, sums: list[Value]) -> None:
        b, element, loop, finisher = at.b, self.kernel.elements[-1], cast(int, vectors.vector), copy.copy(self)
        finisher.schedule = replace(self.schedule, vector=loop, lanes=vectors.lanes, is_dot=False)
        points, values = self._points(at), list[Value]()
        for first in finisher._points(at):
            count, lanes = finisher._shape(at, first)
            own = (sums[points.index({**first, loop: first[loop] + i})] for i in range(cast(int, count)))
            parts = [b.value("vector.extract", [total], element, static_position=[0]) for total in own]
            parts += parts[:1] * (lanes - len(parts))
            values.append(b.value("vector.from_elements", parts, b.ir.VectorType.get([lanes], element)))
        finisher._finish(at, values)

    def _places(self, at: _Cursor) -> list[tuple[dict[int, int], int]]:
        return [(point, output) for point in self._points(at) for output in self.kernel.body.outputs]

    def _finish(self, at: _Cursor, values: list[Value]) -> None:
        b, kernel = at.b, self.kernel
        stores: list[tuple[dict[int, int], int, Value]] = []  # Last, so that finishes share their loads.
        for (point, output), value in zip(self._places(at), values):
            if self.across:
                first = self._first_value(at, point, output)
                value = b.binary(kernel.combiner() or "", first, self._combine_lanes(b, value))
            values_of = {output: value} if kernel.stores_sums else {}
            if kernel.finish:
                values_of[kernel.finish.outputs[0]] = self._apply(at, kernel.finish, point, {output: value})
            stores += ((point, memref, final) for memref, final in values_of.items())
        for point, memref, final in stores:
            self._store(at, memref, point, final)

    def _first_value(self, at: _Cursor, point: dict[int, int], output: int) -> Value:
        kernel = self.kernel
        if kernel.start:
            return self._apply(at, kernel.start, point, {})
        return self._load(at, output, point) if kernel.reductions or kernel.body.reads(output) else _UNREAD

    def _apply(self, at: _Cursor, body: Body, point: dict[int, int], known: dict[int, Value]) -> Value:
        """Runs the start or the finish on one vector. The `known` memrefs are in registers."""
        elements = [
            known[m] if m in known else self._load(at, m, point) if body.reads(m) else _UNREAD
            for m in range(len(self.kernel.elements))
        ]
        return self._run(at, body, point, elements, contract=False)[0]

    def _run(
        self, at: _Cursor, body: Body, point: dict[int, int], elements: list[Value], contract: bool, lanes: int = 0
    ) -> list[Value]:
        b, lanes = at.b, lanes or self._shape(at, point)[1]
        scalars = [b.value("vector.broadcast", [s], b.ir.VectorType.get([lanes], s.type)) for s in self.scalars]
        index = self._indexer(at, point, lanes)
        return emit_body(b, body, elements + scalars, lanes, index, self.strict, contract, self.machine.core)

    def _reduce(self, at: _Cursor, depth: int, values: list[Value]) -> list[Value]:
        if self.kernel.reductions[depth:] == [self.schedule.pairs]:
            return self._add_pairs(at, values)
        if depth == len(self.kernel.reductions):
            return self._add_dots(at, values) if self.schedule.is_dot else self._compute(at, values)
        loop = self.kernel.reductions[depth]
        return self._sweep(at, loop, lambda inner, carried: self._reduce(inner, depth + 1, carried), values)

    def _compute(self, at: _Cursor, values: list[Value]) -> list[Value]:
        b, kernel, width = at.b, self.kernel, len(self.kernel.body.outputs)
        if self.schedule.prefetch:
            memref, distance = self.schedule.prefetch
            hints = {key: b.ir.IntegerAttr.get(b.integer(32), n) for key, n in (("rw", 0), ("hint", 2), ("cache", 1))}
            ahead = advance(b, at.pointers[memref], distance, self.memory[memref].stored)
            b.op("llvm.intr.prefetch", [ahead], [], hints)
        loaded: dict[Hashable, Value] = {}
        slots: dict[int, list[Value]] = {}
        for number, point in self._points_in_turn(at):
            old = values[number * width : (number + 1) * width]
            _, lanes = self._shape(at, point)
            elements = [_UNREAD] * kernel.body.outputs[0]
            for memref in kernel.inputs:
                if (key := (self._place(memref, point), lanes)) not in loaded:
                    loaded[key] = self._load(at, memref, point)
                elements[memref] = loaded[key]
            narrow = self.across and lanes < self.schedule.lanes
            elements += [shuffle(b, old[0], old[0], range(lanes))] if narrow else old
            new = self._run(at, kernel.body, point, elements, contract=bool(kernel.reductions) and not self.strict)
            if narrow:
                full = self.schedule.lanes
                wide = shuffle(b, new[0], new[0], [i % lanes for i in range(full)])
                new = [shuffle(b, wide, old[0], [i if i < lanes else full + i for i in range(full)])]
            elif self.across and at.filled is not None:
                new = [b.select(first_lanes(b, at.filled, lanes), new[0], old[0])]
            slots[number] = new
        return [value for number in sorted(slots) for value in slots[number]]

    def _add_pairs(self, at: _Cursor, values: list[Value]) -> list[Value]:
        """The terms fill twice the lanes, and neighbours are joined. LLVM makes one instruction of all that."""
        b, kernel, sums, lanes = at.b, self.kernel, list(values), self.schedule.lanes
        loaded: dict[Hashable, Value] = {}
        for number, point in self._points_in_turn(at):
            elements = [_UNREAD] * kernel.body.outputs[0]
            for memref in kernel.inputs:
                if (key := self._place(memref, point)) not in loaded:
                    loaded[key] = self.memory[memref].load_pairs(b, *self._access(at, memref, point), lanes)
                elements[memref] = loaded[key]
            (terms,) = self._run(
                at, kernel.body, point, [*elements, self._neutral(b, PAIR * lanes)], False, PAIR * lanes
            )
            first, second = (shuffle(b, terms, terms, range(start, PAIR * lanes, PAIR)) for start in range(PAIR))
            join = partial(b.binary, kernel.combiner() or "")
            sums[number] = join(sums[number], join(first, second))
        return sums

    def _add_dots(self, at: _Cursor, values: list[Value]) -> list[Value]:
        b, dot, sums = at.b, DOTS[self.machine.core], list(values)
        count = at.spans[cast(int, self.schedule.vector)]
        loaded: dict[Hashable, list[Value]] = {}
        for number, point in self._points_in_turn(at):
            for memref in (memref for memref in self.kernel.inputs if self._place(memref, point) not in loaded):
                pointer, _ = self._access(at, memref, point)
                loaded[self._place(memref, point)] = dot.load(b, self.memory[memref], pointer, count)
            left, right = (loaded[self._place(memref, point)] for memref in self.kernel.inputs)
            total = b.value("vector.extract", [sums[number]], self.kernel.elements[-1], static_position=[0])
            if total.type.width == 32:
                total = dot.add(b, total, left, right, count)
            else:  # One run's products fit a word.
                total = b.sum(total, b.cast_index(dot.add(b, b.zero(b.integer(32)), left, right, count), total.type))
            sums[number] = b.value("vector.broadcast", [total], sums[number].type)
        return sums

    def _points_in_turn(self, at: _Cursor) -> list[tuple[int, dict[int, int]]]:
        """The longer side of the tile varies slowest, so that only the shorter side's loads stay in registers."""
        points = self._points(at)
        sides = sorted(self.schedule.order, key=lambda d: -len({point[d] for point in points}))
        return sorted(enumerate(points), key=lambda pair: [pair[1][d] for d in sides])

    def _place(self, memref: int, point: dict[int, int]) -> Hashable:
        """Equal for the points of a tile that read the same elements of a memref."""
        return memref, *(offset for d, offset in point.items() if self.kernel.loops[d].strides[memref] != 0)

    def _indexer(self, at: _Cursor, point: dict[int, int], lanes: int) -> Callable[[int], Value]:
        def index(number: int) -> Value:
            b = at.b
            type_ = b.ir.VectorType.get([lanes], b.index)
            loop = next((d for d, loop in enumerate(self.kernel.loops) if loop.number == number), None)
            start = 0 if loop is None else b.add(at.indices[loop], point.get(loop, 0))
            same = b.value("vector.broadcast", [b.materialize(start)], type_)
            if loop is None or loop != self.schedule.vector:
                return same
            held = overlapped_halves(count) if (count := self._in_halves(at, point)) else range(lanes)
            return b.binary("addi", same, constant_vector(b, [*held, *[0] * (lanes - len(held))], b.index))

        return index

    def _neutral(self, b: Builder, lanes: int) -> Value:
        element = self.kernel.elements[-1]
        half = 1 << (element.width - 1)
        floats = {"addf": -0.0, "maximumf": -math.inf, "minimumf": math.inf}
        integers = {"muli": 1, "andi": -1, "minui": -1, "maxsi": -half, "minsi": half - 1}
        number = (floats | integers).get(self.kernel.combiner() or "", 0)
        return b.constant(number, b.ir.VectorType.get([lanes], element))

    def _combine_lanes(self, b: Builder, value: Value) -> Value:
        kind = b.ir.Attribute.parse(f"#vector.kind<{COMBINERS[self.kernel.combiner() or '']}>")
        flags = b.ir.Attribute.parse("#arith.fastmath<reassoc>")
        # Without a start of its own, a sum of floats would start from +0.0, and lose the sign of -0.0.
        start = [b.constant(-0.0, value.type.element_type)] if self.kernel.combiner() == "addf" else []
        total = b.value("vector.reduction", [value, *start], value.type.element_type, kind=kind, fastmath=flags)
        return b.value("vector.broadcast", [total], b.ir.VectorType.get([1], total.type))
