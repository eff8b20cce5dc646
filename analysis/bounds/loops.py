"""The counters of loops, and ranges of indices that follow them."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

from ...dialect.bindings import attribute, ir_of
from ...dialect.handles import AffineExpr, Attribute
from ...dialect.structured import Structured, written_maps
from ..expressions import Expr, in_order
from ..sizes import SizeExpressions
from ..snapshot import Op, ValueId


class Counter(NamedTuple):
    """It goes from `lower` up to `upper`, which it does not reach."""

    value: Expr
    lower: Expr
    upper: Expr
    step: Expr

    def is_empty(self, sizes: SizeExpressions) -> Expr:
        return sizes.compare("sle", self.upper, self.lower)

    def last_trip(self, sizes: SizeExpressions) -> Expr:
        """Counted from zero, and unsigned. It means something only if there is any trip."""
        make = partial(sizes.make, type_=self.value.type)
        distance = make("subi", make("subi", self.upper, self.lower), sizes.like(self.value, 1))
        return distance if self.step.constant == 1 else make("divui", distance, self.step)


def subscripts_of(op: Op) -> list[list[AffineExpr]]:
    """Of a linalg op, for each operand. Nothing if they cannot be read."""
    if (maps := written_maps(op.handle)) is not None:
        symbols = any(map_.value.n_symbols for map_ in maps)
        return [] if symbols else [[result.maybe_downcast() for result in map_.value.results] for map_ in maps]
    structured, dimension = op.structured or Structured.of(op.handle), ir_of(op.handle).AffineDimExpr.get
    return [[dimension(subscript.loop) for subscript in map_] for map_ in structured.maps] if structured else []


def trips_of(op: Op, sizes: SizeExpressions) -> Iterator[tuple[int, Expr]]:
    """Of a linalg op: each dimension of an operand that a loop runs through, with that loop."""
    for operand, subscripts in zip(op.operands, subscripts_of(op)):
        for subscript, size in zip(subscripts, sizes.extents(operand)):
            if isinstance(subscript, ir_of(op.handle).AffineDimExpr):
                yield subscript.position, size


def _extreme(sizes: SizeExpressions, name: str, map_: Attribute, operands: Sequence[ValueId]) -> Expr:
    return reduce(partial(sizes.make, name), sizes.mapped(map_, operands))


def _parallel_bounds(op: Op, sizes: SizeExpressions) -> Iterator[list[Expr]]:
    """Of an `affine.parallel`: the lower ones, and then the upper ones."""
    operands = iter(op.operands)
    for side, name in (("lower", "maxsi"), ("upper", "minsi")):
        map_ = op.handle.attributes[f"{side}BoundsMap"]
        results = iter(sizes.mapped(map_, [*islice(operands, map_.value.n_inputs)]))
        groups = op.handle.attributes[f"{side}BoundsGroups"]
        yield [reduce(partial(sizes.make, name), islice(results, groups[i])) for i in range(len(groups))]


def _bounds(op: Op, sizes: SizeExpressions) -> Sequence[Sequence[Expr | int]]:
    """The lower ones, the upper ones and the steps."""
    attributes, numbers = op.handle.attributes, map(sizes.number, op.operands)
    if op.name == "scf.for" and attribute(op.handle, "unsignedCmp") is None:
        return [[number] for number in islice(numbers, 3)]
    if op.name == "scf.parallel":
        return [[*islice(numbers, attributes["operandSegmentSizes"][0])] for _ in range(3)]
    if op.name == "scf.forall":
        return [sizes.mixed(op, f"static{name}", i) for i, name in enumerate(("LowerBound", "UpperBound", "Step"))]
    if op.name == "affine.for":
        first, second, _ = attributes["operandSegmentSizes"]
        lower = _extreme(sizes, "maxsi", attributes["lowerBoundMap"], op.operands[:first])
        upper = _extreme(sizes, "minsi", attributes["upperBoundMap"], op.operands[first : first + second])
        return [lower], [upper], [attributes["step"].value]
    if op.name == "affine.parallel":
        return *_parallel_bounds(op, sizes), [step.value for step in attributes["steps"]]
    if op.name == "tensor.generate":
        extents = sizes.extents(op.results[0])
        return [0] * len(extents), extents, [1] * len(extents)
    return ()


def counters_of(op: Op, sizes: SizeExpressions) -> list[Counter] | None:
    """None unless the op runs its one block once for each of their values. A linalg op may have none at all."""
    if op.traits.structured and len(op.handle.regions):
        trips = dict(sorted(trips_of(op, sizes), key=lambda found: found[1].constant is not None))
        zero, one = sizes.exprs(0, 1)
        counters = [Counter(sizes.counter(op, loop), zero, trips[loop], one) for loop in sorted(trips)]
        return counters if subscripts_of(op) else None
    if not op.regions or not (bounds := _bounds(op, sizes)):
        return None
    indices = map(sizes.number, op.regions[0][0].arguments)
    return [Counter(index, *sizes.exprs(*own)) for index, *own in zip(indices, *bounds)]


class Reach(NamedTuple):
    """The indices from `first` on, in steps along several axes, all of which must be below `size`."""

    first: Expr
    size: Expr
    axes: tuple[tuple[Expr, Expr], ...] = ()
    """For each, how many steps there are, and how long they are."""

    def condition(self, sizes: SizeExpressions) -> Expr:
        """No axis is longer than the size, so no end can have wrapped around into it."""
        make, low, high, short = sizes.make, self.first, self.first, []
        for count, step in self.axes:
            span = make("muli", count, step)
            if step.constant is None:
                low, high = make("addi", low, make("minsi", span, 0)), make("addi", high, make("maxsi", span, 0))
                room = make("divui", self.size, make("maxsi", step, make("subi", 0, step)))
                short.append(sizes.any_of([sizes.compare("eq", step, 0), sizes.compare("ule", count, room)]))
            elif step.constant:
                low, high = (low, make("addi", high, span)) if step.constant > 0 else (make("addi", low, span), high)
                room = self.size if abs(step.constant) == 1 else make("divui", self.size, abs(step.constant))
                short.append(sizes.compare("ule", count, room))
        return sizes.all_of([sizes.compare("ult", low, self.size), sizes.compare("ult", high, self.size), *short])

    def over(self, counter: Counter, sizes: SizeExpressions) -> "Reach | None":
        """For all values of a counter. None unless only `first` follows it, and linearly."""
        if counter.value in in_order([self.size, *(number for axis in self.axes for number in axis)]):
            return None
        if (split := _split(self.first, counter, sizes)) is None:
            return None
        first, slope = split
        if slope.constant == 0:
            return self
        count = counter.last_trip(sizes)
        count = count if count.type == first.type else sizes.make("index_castui", count)
        return Reach(first, self.size, (*self.axes, (count, sizes.make("muli", slope, sizes.as_index(counter.step)))))


def _split(index: Expr, counter: Counter, sizes: SizeExpressions) -> tuple[Expr, Expr] | None:
    """The value of an index in a counter's first trip, and by how much it grows as the counter grows by one."""
    make, (zero, one) = sizes.make, sizes.exprs(0, 1)
    parts: dict[Expr, tuple[Expr, Expr] | None] = {sizes.as_index(counter.value): (sizes.as_index(counter.lower), one)}
    for expr in in_order([index], parts):
        operands = [parts[operand] for operand in expr.operands]
        known = [part for part in operands if part is not None]
        if expr is counter.value or len(known) < len(operands):
            parts[expr] = None
        elif all(slope is zero for _, slope in known):
            parts[expr] = expr, zero
        elif expr.name in ("addi", "subi"):
            (a, a_slope), (b, b_slope) = known
            parts[expr] = make(expr.name, a, b), make(expr.name, a_slope, b_slope)
        elif expr.name == "muli" and any(slope is zero for _, slope in known):
            (a, a_slope), (b, b_slope) = known
            parts[expr] = make("muli", a, b), make("muli", b, a_slope) if b_slope is zero else make("muli", a, b_slope)
        else:
            parts[expr] = None
    return parts[index]
