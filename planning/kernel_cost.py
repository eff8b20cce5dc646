"""The cycles that a loop nest takes as a vector kernel.

Kernels choose their register tiles by this model, and the scheduler prices the tiles of a band with it.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ..base.polynomial import Size, usual
from .machine import PAIR, Machine, Signs

_REMEMBERED = 4096  # Nests. The layers of a model repeat a few.
_WORD = 4
_TRIP, _TILE = 2, 4  # A loop's own instructions in a trip; cycles to set up a tile of a reduction.
_HIDDEN = 12  # So many of those, or of loads, cost a cycle even where the arithmetic hides them.
_EVERY_OTHER, _LANE_BY_LANE = 3, 2.5  # In loads: two and a shuffle; and for each lane a load, an insert and an address.
_LOAD_AND_STORE = 1.5  # Cycles to finish an output vector. Combining its lanes takes one more for each halving.
_SHORT_BODY, LONG_BODY = 4, 12  # Steps. A long body needs the registers itself, and hides the latency by itself.
_SHAPES = [(8, 2), (7, 2), (4, 4), (4, 3), (6, 2), (5, 2), (4, 2), (3, 3), (3, 2), (2, 2)]  # The tiles that fit those.
_LENGTHS = (4, 7, 8)  # Tiles along one loop: enough to hide the latency, and divisors of common sizes.
_SHORT_LENGTHS = (2, 3)  # Where there is none to hide.
_WITHIN_REACH = 3  # Tiling gains no more than this factor, so a vector loop that is worse without it is not tried.
_CODE_WEIGHT = 1 / 4  # On a microcontroller, one percent of a kernel's time is worth four of its flash.
_LOOPS = 40  # Instructions around the tiles.
_FOR_LOADS = 4  # The vector registers that are not accumulators.
_LEAST_GATHERED = 4  # Lanes. Fewer do not repay moving the sums into a vector.
_OUTER_TRIP = 6  # Instructions to move the pointers on, and to start the innermost reduction again.
MOST_FIELDS = 4  # Of a byte of weights. Their loop is written out, so that each has a constant shift.
_UNROLLED_DOTS = 3  # Each is a whole tile of several loads and products, so more would mostly add code.

_WORK = {"arith.constant": 0, "arith.extsi": 0, "arith.extui": 0, "arith.divf": 6, "math.sqrt": 8, "math.rsqrt": 14}
_WORK |= {"math.exp": 16, "math.tanh": 20, "math.erf": 22}
"""In vector operations: the cycles of a divider, or the length of a polynomial."""
_WORK |= dict.fromkeys(("math.sin", "math.cos", "math.log", "math.powf", "tensor.extract"), 100)
"""These have no vector form: each lane calls libm, or loads by itself."""

COMBINERS = {
    **{"addf": "add", "addi": "add", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor"},
    **{name: name for name in ("maximumf", "minimumf", "maxsi", "minsi", "maxui", "minui")},
}
"""The ops of `arith` whose terms may be joined in any order, each with its kind of `vector.reduction`."""
EXTENSIONS = ("arith.extsi", "arith.extui")
_CONVERSIONS = {"arith.sitofp", "arith.uitofp", "arith.extf"}

Count = int | np.ndarray
"""An array stands for several sizes, which are priced at once."""


class Loop(NamedTuple):
    size: Size
    strides: tuple[Size, ...]
    """For each operand, in elements."""
    parallel: bool
    number: int | None = None
    """Its number in the body's `linalg.index` ops, if they use it."""

    @property
    def numbers(self) -> tuple[Size, ...]:
        return self.size, *self.strides

    def with_numbers(self, numbers: Sequence[Size]) -> "Loop":
        return self._replace(size=numbers[0], strides=tuple(numbers[1:]))


def _operations(names: Iterable[str]) -> int:
    return sum(_WORK.get(name, 1) for name in names)


class Work(NamedTuple):
    """What a body does in an iteration."""

    steps: int
    operations: int
    """On vectors. In a reduction, a product and a sum are one."""
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    combines: bool
    """Whether it ends in an op that may join the terms of a reduction in any order."""
    integer_products: int = 0
    signs: Signs = ()
    """If it only widens two integers and adds their product: whether each is signed, in no order."""
    widening: int = 0
    """The operations that make a float factor of the narrowest input, once for all the sums that share it.

    They are not among the others, nor among the steps.
    """

    @classmethod
    def of(
        cls, names: Sequence[str], inputs: Iterable[int], outputs: Iterable[int] = (-1,), is_reduction: bool = False
    ) -> "Work":
        """Of a body whose ops have these names."""
        is_widened = is_reduction and [*names[-2:]] == ["arith.mulf", "arith.addf"] and _CONVERSIONS & {*names}
        widening, names = (_operations(names[:-2]), names[-2:]) if is_widened else (0, names)
        operations, products = max(1, _operations(names) - is_reduction), names.count("arith.muli")
        combines = any(name == "bufplan.sum" or name.removeprefix("arith.") in COMBINERS for name in names[-1:])
        is_product = combines and len(names) == 4 and names[2] == "arith.muli" and {*names[:2]} <= {*EXTENSIONS}
        signs = tuple(name == "arith.extsi" for name in names[:2] if is_product)
        return cls(len(names), operations, tuple(inputs), tuple(outputs), combines, products, signs, widening)


@dataclass(frozen=True)
class Nest:
    loops: tuple[Loop, ...]
    widths: tuple[int, ...]
    """Bytes of an element, for each operand."""
    element: str
    """The type of the output's."""
    body: Work
    edges: tuple[Work, ...] = ()
    """What runs once for each element of the output, before or after the reductions."""
    keeps_order: bool = False
    """Whether the terms of a reduction must be joined one after the other, whatever the body."""

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(usual(loop.size) for loop in self.loops)

    @property
    def width(self) -> int:
        return max(self.widths)

    @property
    def factor_width(self) -> int:
        """If the body adds the product of a byte and an integer, both signed: the bytes of that integer, one or two."""
        widths = sorted(self.widths[m] for m in self.body.inputs)
        return widths[-1] if self.body.signs == (True, True) and widths in ([1, 1], [1, 2]) else 0

    @property
    def byte_signs(self) -> Signs:
        """If the body adds the product of two bytes to a word."""
        are_bytes = [self.widths[m] for m in self.body.inputs] == [1, 1]
        return self.body.signs if are_bytes and self.width == _WORD else ()

    @property
    def may_cross(self) -> bool:
        """Whether the lanes may run along a reduction."""
        return self.body.combines and not self.keeps_order

    @cached_property
    def reductions(self) -> list[int]:
        return [d for d, loop in enumerate(self.loops) if not loop.parallel]


class Tiling(NamedTuple):
    vector: int | None
    """The loop whose iterations fill the lanes."""
    lanes: int
    tile: dict[int, int]
    """For some parallel loops, how many iterations (or vectors) are computed side by side."""
    is_dot: bool = False
    group: int | None = None
    """A reduction of a few trips that each lane does at once, as x86's `pmaddwd` does with two."""


def in_memory_order(loops: Sequence[Loop]) -> list[Loop]:
    """With the reductions in another order, if in that each operand's strides fall."""
    reductions = [loop for loop in loops if not loop.parallel]
    order = sorted(reductions, key=lambda loop: -sum(map(usual, loop.strides)))
    moves = ([usual(stride) for stride in own if stride != 0] for own in zip(*(loop.strides for loop in order)))
    if any(own != sorted(own, reverse=True) for own in moves):
        return [*loops]
    return [loop if loop.parallel else order.pop(0) for loop in loops]


def coalesced(loops: Sequence[Loop]) -> tuple[Loop, ...]:
    """Joins loops that together walk every operand with one stride. Reductions keep their order."""
    for (a, outer), (b, inner) in itertools.permutations(enumerate(loops), 2):
        if outer.parallel != inner.parallel or outer.number is not None or inner.number is not None:
            continue
        in_order = outer.parallel or (a < b and all(loop.parallel for loop in loops[a + 1 : b]))
        if in_order and all(o == i * inner.size for o, i in zip(outer.strides, inner.strides)):
            joined = inner._replace(size=outer.size * inner.size)
            return coalesced([joined if d == b else loop for d, loop in enumerate(loops) if d != a])
    return tuple(loops)


def _trips(sizes: Sequence[Count], vector: int | None, lanes: int) -> list[Count]:
    return [-(-size // lanes) if d == vector else size for d, size in enumerate(sizes)]


def _access(stride: Size, lanes: int) -> float:
    return 1 if stride in (0, 1) or lanes == 1 else _EVERY_OTHER if stride == 2 else _LANE_BY_LANE * lanes


def _larger(a: float | np.ndarray, b: float | np.ndarray) -> float | np.ndarray:
    """Of numbers or arrays, and much faster for numbers than NumPy's."""
    return (a + b + abs(a - b)) / 2


def unrolled(machine: Machine, nest: Nest, tiling: Tiling) -> int:
    """The most trips of the innermost reduction that are written out."""
    if tiling.is_dot:
        return _UNROLLED_DOTS
    if tiling.vector in nest.reductions:
        return 1
    last = nest.loops[nest.reductions[-1]] if nest.reductions else None
    if last and last.number is not None and nest.body.widening:
        return MOST_FIELDS
    # Neighbours in a tile would share the loads of a window, and keep more of them than there are registers.
    has_broadcasts = tiling.vector is not None and any(
        nest.loops[tiling.vector].strides[m] == 0 for m in nest.body.inputs
    )
    return 1 if has_broadcasts and tiling.tile and not machine.is_microcontroller else machine.unrolled


def gathered(machine: Machine, nest: Nest, tiling: Tiling) -> Tiling | None:
    """How a tile of dots is finished, if its sums first fill vectors: along a loop in which the results are runs."""
    lanes = machine.lanes(nest.width, computes=True)
    if not tiling.is_dot or not nest.edges or lanes < _LEAST_GATHERED:
        return None
    runs = (d for d in tiling.tile if all(nest.loops[d].strides[m] == 1 for m in nest.edges[-1].outputs))
    return next((Tiling(d, lanes, {}) for d in runs), None)


def cycles(machine: Machine, nest: Nest, tiling: Tiling, sizes: Sequence[Count]) -> float | np.ndarray:
    """With all operands in the first cache."""
    (vector, lanes, tile, is_dot, group), loops, body = tiling, nest.loops, nest.body
    dot = machine.dots[nest.factor_width - 1] if is_dot else None
    trips = _trips(sizes, vector, lanes)
    depth = math.prod(trips[d] for d in nest.reductions if d != group)
    untiled = math.prod(n for d, n in enumerate(trips) if loops[d].parallel and d not in tile)

    def access(operand: int) -> float:
        if group is not None and loops[group].strides[operand]:
            is_a_run = vector is not None and loops[vector].strides[operand] != 0
            return 1 + (is_a_run and not machine.takes_bytes(nest.byte_signs))  # It is widened too.
        return 1 if vector is None else _access(loops[vector].strides[operand], lanes)

    def steps_a_load(operand: int) -> Count:
        """A scale is loaded once for its block."""
        still = itertools.takewhile(lambda d: loops[d].strides[operand] == 0, nest.reductions[::-1])
        return math.prod(np.maximum(trips[d], 1) for d in still) if body.widening else 1

    in_a_step = {m: access(m) / steps_a_load(m) for m in body.inputs}
    # Beside a broadcast, each vector is a new line from a farther cache, and counts twice.
    in_vectors = [m for m in body.inputs if vector is not None and loops[vector].strides[m] != 0]
    streamed = in_vectors if nest.reductions and len(in_vectors) < len(body.inputs) else []
    written = {output for work in (body, *nest.edges) for output in work.outputs}
    finish = _LOAD_AND_STORE * sum(map(access, written))
    finish += math.log2(lanes) if vector in nest.reductions and not dot else 0
    finish += sum(max(edge.operations, sum(map(access, edge.inputs))) for edge in nest.edges) / machine.issue
    operations = body.operations + body.integer_products * machine.integer_product * (group is None)
    narrowest = min(body.inputs, key=nest.widths.__getitem__, default=0)
    latency, setup = (machine.latency * (depth > 1), _TILE) if nest.reductions else (0, 0)
    trip, gathering = _TRIP, gathered(machine, nest, tiling)
    if machine.is_microcontroller and nest.reductions:
        innermost = np.maximum(trips[nest.reductions[-1]], 1)
        is_rolled = innermost > unrolled(machine, nest, tiling)
        trip = _TRIP * is_rolled + (len(nest.reductions) > 1) * np.where(is_rolled, _OUTER_TRIP, _TRIP) / innermost
    total: float | np.ndarray = 0
    for parts in itertools.product(*([(trips[d] // t, t), (trips[d] % t > 0, trips[d] % t)] for d, t in tile.items())):
        spans = {d: span for d, (_, span) in zip(tile, parts)}
        points = math.prod(spans.values())
        loads_of = {
            m: each * math.prod(spans[d] for d in tile if loops[d].strides[m] != 0) for m, each in in_a_step.items()
        }
        loads = sum(loads_of.values())
        work, loads = (points * dot.product, loads * dot.load) if dot else (points * operations, loads)
        work += body.widening * math.prod(spans[d] for d in tile if loops[d].strides[narrowest] != 0)
        step = work + loads + trip
        if machine.issue > 1:
            hidden = loads + sum(loads_of[m] for m in streamed) + _TRIP
            step = _larger(_larger(work, loads) / machine.issue, latency) + hidden / _HIDDEN
        finished = points
        if gathering:
            finished = math.prod(-(-n // gathering.lanes) if d == gathering.vector else n for d, n in spans.items())
        total = total + math.prod(count for count, _ in parts) * (depth * step + finished * finish + setup)
    return total * untiled


def _register_tiles(machine: Machine, nest: Nest, vector: int | None, lanes: int) -> Iterator[dict[int, int]]:
    if not nest.reductions or nest.body.steps > LONG_BODY:
        return
    registers = machine.accumulators if "f" in nest.element else machine.integer_accumulators
    most = registers // len(nest.body.outputs) if nest.body.steps <= _SHORT_BODY else machine.latency
    trips = {d: int(n) for d, n in enumerate(_trips(nest.sizes, vector, lanes)) if nest.loops[d].parallel}
    lengths = _LENGTHS if machine.latency > 1 else (*_SHORT_LENGTHS, *_LENGTHS)
    yield from ({d: min(n, t)} for d, n in trips.items() for t in lengths if t <= most and n > 1)
    for a, b in itertools.permutations(trips, 2):
        yield from ({a: x, b: y} for x, y in _SHAPES if x * y <= most and x <= trips[a] and y <= trips[b])


def _leaves_a_register(machine: Machine, tile: dict[int, int]) -> bool:
    """For a product on its way to its sum, beside the loads of the tile's shorter side and one of the longer."""
    return math.prod(tile.values()) + min(tile.values()) + 2 <= machine.accumulators + _FOR_LOADS


def _code(machine: Machine, nest: Nest, tiling: Tiling) -> float:
    """About how many instructions are written out: for the whole tiles, and for each kind of rest."""
    trips = [int(count) for count in _trips(nest.sizes, tiling.vector, tiling.lanes)]
    points = math.prod(span + trips[d] % span for d, span in tiling.tile.items())
    innermost = trips[nest.reductions[-1]] if nest.reductions else 1
    steps = innermost if innermost <= unrolled(machine, nest, tiling) else 1
    step = nest.body.operations + len(nest.body.inputs)
    return _LOOPS + points * (steps * step + sum(edge.operations for edge in nest.edges))


def _dots(machine: Machine, nest: Nest) -> Iterator[Tiling]:
    """Along each reduction of known size in which both inputs are runs."""
    if nest.factor_width and machine.dots:
        for d in nest.reductions:
            size, strides, _, _ = nest.loops[d]
            if isinstance(size, int) and all(strides[m] == 1 for m in nest.body.inputs):
                yield Tiling(d, machine.dots[nest.factor_width - 1].lanes, {}, is_dot=True)


def _groups(machine: Machine, nest: Nest, lanes: int) -> Iterator[Tiling]:
    """If the innermost reduction is one group, which in each input is the same for all lanes, or lies lane by lane."""
    if not (nest.reductions and machine.has_cache and nest.may_cross and nest.body.integer_products == 1):
        return
    group, terms = nest.loops[last := nest.reductions[-1]], machine.group_for(nest.byte_signs)
    for d, loop in enumerate(nest.loops if group.size in (PAIR, terms) and group.number is None else ()):
        walks = {(loop.strides[m], group.strides[m]) for m in nest.body.inputs}
        if loop.parallel and loop.number is None and walks == {(0, 1), (group.size, 1)}:
            yield Tiling(d, lanes, {}, group=last)


@lru_cache(_REMEMBERED)
def tilings(machine: Machine, nest: Nest) -> list[tuple[float, Tiling]]:
    """Those worth trying, with their cycles. The best is first."""
    computes = nest.body.steps > (not nest.body.inputs)  # A fill may have its constant.
    lanes = machine.lanes(nest.width, computes)
    vectors = (d for d, loop in enumerate(nest.loops) if loop.parallel or nest.may_cross)

    def priced(options: Iterable[Tiling]) -> list[tuple[float, Tiling]]:
        return [(float(cycles(machine, nest, tiling, nest.sizes)), tiling) for tiling in options]

    found = priced(
        [
            Tiling(None, 1, {}),
            *(Tiling(d, lanes, {}) for d in vectors),
            *_dots(machine, nest),
            *_groups(machine, nest, lanes),
        ]
    )
    reach = _WITHIN_REACH * min(price for price, _ in found)
    for plain in [tiling for price, tiling in found if price <= reach]:
        tiles = _register_tiles(machine, nest, plain.vector, plain.lanes)
        found += priced(plain._replace(tile=t) for t in tiles if plain.group is None or _leaves_a_register(machine, t))
    if machine.is_microcontroller:
        return sorted(found, key=lambda pair: pair[0] * _code(machine, nest, pair[1]) ** _CODE_WEIGHT)
    return sorted(found, key=lambda pair: pair[0])
