"""One tile of a kernel. Its outputs stay in registers from their start, through the reductions, to their finish.

Each element is read before it is written, so an update in place is right under any schedule.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

from ..dialect.builder import Builder
from ..dialect.handles import Value
from ..planning.kernel_cost import COMBINERS, Tiling
from ..planning.machine import PAIR, QUAD, Core
from .loop_nest import Cursor
from .prefetch import prefetch
from .tile_vectors import UNREAD, Point, TileVectors
from .vectors import aarch64, x86
from .vectors.cortex_m import DOTS
from .vectors.intrinsics import ByteFactor
from .vectors.memory import first_lanes, shuffle

_Loaded = TypeVar("_Loaded")
_BYTE_PRODUCTS: dict[tuple[Core, int], Callable[[Builder, Value, ByteFactor, ByteFactor], Value]] = {
    ("vnni", QUAD): x86.add_quads,
    ("dotprod", QUAD): aarch64.add_quads,
    ("dotprod", PAIR): aarch64.add_pairs,
    ("neon", PAIR): aarch64.add_pairs,
}
"""By the core and the terms of a group, for bytes whose signs suit it."""


class TileEmitter:
    def __init__(self, vectors: TileVectors) -> None:
        self.vectors, self.nest, self.schedule = vectors, vectors.nest, vectors.schedule
        self.kernel = vectors.nest.kernel

    def emit(self, at: Cursor) -> None:
        values = [
            self._neutral(at.b, self.schedule.lanes) if self.vectors.across else self._first_value(at, *place)
            for place in self._places(at)
        ]
        values = self._reduce(at, 0, values)
        if self.schedule.gathered:
            self._finish_gathered(at, self.schedule.gathered, values)
        else:
            self._finish(at, values)

    def _places(self, at: Cursor) -> list[tuple[Point, int]]:
        return [(point, output) for point in self.vectors.points(at) for output in self.kernel.body.outputs]

    def _first_value(self, at: Cursor, point: Point, output: int) -> Value:
        kernel = self.kernel
        if kernel.start:
            return self.vectors.apply(at, kernel.start, point, {})
        return self.vectors.load(at, output, point) if kernel.reductions or kernel.body.reads(output) else UNREAD

    def _reduce(self, at: Cursor, depth: int, values: list[Value]) -> list[Value]:
        reductions, wanted = self.kernel.reductions, self.schedule.prefetch
        if wanted and depth and reductions[depth - 1] == wanted.step:
            prefetch(self.nest, at, wanted)
        if reductions[depth:] == [self.schedule.group]:
            return self._add_groups(at, values)
        if depth == len(reductions):
            return self._add_dots(at, values) if self.schedule.is_dot else self._compute(at, values)
        return self.nest.sweep(at, reductions[depth], lambda inner, sums: self._reduce(inner, depth + 1, sums), values)

    def _inputs_in_turn(
        self, at: Cursor, load: Callable[[int, Point], _Loaded]
    ) -> Iterator[tuple[int, Point, dict[int, _Loaded]]]:
        """Each vector of the tile with its number, and with what it reads. Those that read the same share a load."""
        loaded: dict[Hashable, _Loaded] = {}
        for number, point in self.vectors.points_in_turn(at):
            keys = {m: (self.vectors.place(m, point), self.vectors.shape(at, point)[1]) for m in self.kernel.inputs}
            loaded |= {key: load(memref, point) for memref, key in keys.items() if key not in loaded}
            yield number, point, {memref: loaded[key] for memref, key in keys.items()}

    def _elements(self, inputs: dict[int, Value]) -> list[Value]:
        return [inputs.get(memref, UNREAD) for memref in range(self.kernel.body.outputs[0])]

    def _compute(self, at: Cursor, values: list[Value]) -> list[Value]:
        b, kernel, vectors, width = at.b, self.kernel, self.vectors, len(self.kernel.body.outputs)
        contract, full, new_values = bool(kernel.reductions) and not vectors.strict, self.schedule.lanes, list(values)
        for number, point, inputs in self._inputs_in_turn(at, partial(vectors.load, at)):
            own, (_, lanes) = slice(number * width, (number + 1) * width), vectors.shape(at, point)
            old, is_narrow = values[own], vectors.across and lanes < full
            outputs = [shuffle(b, old[0], old[0], range(lanes))] if is_narrow else old
            new = vectors.run(at, kernel.body, point, [*self._elements(inputs), *outputs], contract)
            if is_narrow:
                wide = shuffle(b, new[0], new[0], [i % lanes for i in range(full)])
                new = [shuffle(b, wide, old[0], [i if i < lanes else full + i for i in range(full)])]
            elif vectors.across and at.filled is not None:
                new = [b.select(first_lanes(b, at.filled, lanes), new[0], old[0])]
            new_values[own] = new
        return new_values

    def _add_groups(self, at: Cursor, values: list[Value]) -> list[Value]:
        b, kernel, sums = at.b, self.kernel, list(values)
        machine, signs = self.vectors.machine, kernel.byte_signs
        group = cast(int, kernel.loops[cast(int, self.schedule.group)].size)
        add = _BYTE_PRODUCTS.get((machine.core, group)) if machine.takes_bytes(signs) else None
        for number, point, inputs in self._inputs_in_turn(at, partial(self.vectors.load_groups, at, group)):
            if add:
                sums[number] = add(b, sums[number], *map(ByteFactor, inputs.values(), signs))
            else:
                sums[number] = self._with_pairs(at, point, inputs, sums[number])
        return sums

    def _with_pairs(self, at: Cursor, point: Point, inputs: dict[int, Value], sums: Value) -> Value:
        """The terms fill twice the lanes, and neighbours are joined. For x86, LLVM makes `pmaddwd` of all that."""
        b, lanes = at.b, PAIR * self.schedule.lanes
        elements = [*self._elements(inputs), self._neutral(b, lanes)]
        (terms,) = self.vectors.run(at, self.kernel.body, point, elements, contract=False, lanes=lanes)
        first, second = (shuffle(b, terms, terms, range(start, lanes, PAIR)) for start in range(PAIR))
        join = partial(b.binary, self.kernel.combiner() or "")
        return join(sums, join(first, second))

    def _add_dots(self, at: Cursor, values: list[Value]) -> list[Value]:
        b, dot, sums = at.b, DOTS[self.vectors.machine.core], list(values)
        count = at.spans[cast(int, self.schedule.vector)]

        def load(memref: int, point: Point) -> list[Value]:
            return dot.load(b, self.nest.memory[memref], self.vectors.access(at, memref, point)[0], count)

        for number, _, inputs in self._inputs_in_turn(at, load):
            left, right = inputs.values()
            total = b.value("vector.extract", [sums[number]], self.kernel.elements[-1], static_position=[0])
            if total.type.width == 32:
                total = dot.add(b, total, left, right, count)
            else:  # One run's products fit a word.
                total = b.sum(total, b.cast_index(dot.add(b, b.zero(b.integer(32)), left, right, count), total.type))
            sums[number] = b.value("vector.broadcast", [total], sums[number].type)
        return sums

    def _finish(self, at: Cursor, values: list[Value]) -> None:
        b, kernel = at.b, self.kernel
        stores: list[tuple[Point, int, Value]] = []  # Last, so that finishes share their loads.
        for (point, output), value in zip(self._places(at), values):
            if self.vectors.across:
                first = self._first_value(at, point, output)
                value = b.binary(kernel.combiner() or "", first, self._combine_lanes(b, value))
            values_of = {output: value} if kernel.stores_sums else {}
            if kernel.finish:
                values_of[kernel.finish.outputs[0]] = self.vectors.apply(at, kernel.finish, point, {output: value})
            stores += ((point, memref, final) for memref, final in values_of.items())
        for point, memref, final in stores:
            self.vectors.store(at, memref, point, final)

    def _finish_gathered(self, at: Cursor, tiling: Tiling, sums: list[Value]) -> None:
        b, element, loop = at.b, self.kernel.elements[-1], cast(int, tiling.vector)
        gathered = replace(self.vectors, schedule=replace(self.schedule, vector=loop, lanes=tiling.lanes, is_dot=False))
        points, values = self.vectors.points(at), list[Value]()
        for first in gathered.points(at):
            count, lanes = gathered.shape(at, first)
            own = (sums[points.index({**first, loop: first[loop] + i})] for i in range(cast(int, count)))
            parts = [b.value("vector.extract", [total], element, static_position=[0]) for total in own]
            parts += parts[:1] * (lanes - len(parts))
            values.append(b.value("vector.from_elements", parts, b.ir.VectorType.get([lanes], element)))
        TileEmitter(gathered)._finish(at, values)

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
