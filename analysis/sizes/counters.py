"""The counters of any loop, as expressions."""

import re
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

from ...dialect.bindings import ir_of
from ...dialect.handles import AffineExpr, Attribute
from ...dialect.loops import Bounds, bounds_of
from ...dialect.structured import Structured, written_maps
from ..flow.ops import Op, ValueId
from .expressions import Expr
from .reader import SizeExpressions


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
    """Of a loop outside `scf`: the lower ones, the upper ones and the steps."""
    attributes = op.handle.attributes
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


def _counter(bounds: Bounds, sizes: SizeExpressions) -> Counter:
    ids = sizes.function.snapshot.ids
    index = sizes.number(ids[bounds.variable])
    return Counter(index, *(sizes.like(index, n) if isinstance(n, int) else sizes.number(ids[n]) for n in bounds[1:]))


def counters_of(op: Op, sizes: SizeExpressions) -> list[Counter] | None:
    """None unless the op runs its one block once for each of their values. A linalg op may have none at all."""
    if op.traits.structured and len(op.handle.regions):
        trips = dict(sorted(trips_of(op, sizes), key=lambda found: found[1].constant is not None))
        zero, one = sizes.exprs(0, 1)
        counters = [Counter(sizes.counter(op, loop), zero, trips[loop], one) for loop in sorted(trips)]
        return counters if subscripts_of(op) else None
    if plain := bounds_of(op.handle):
        return [_counter(own, sizes) for own in plain]
    if not op.regions or not (bounds := _bounds(op, sizes)):
        return None
    indices = map(sizes.number, op.regions[0][0].arguments)
    return [Counter(index, *sizes.exprs(*own)) for index, *own in zip(indices, *bounds)]


def condition_of(op: Op, sizes: SizeExpressions) -> Expr:
    """Of an `affine.if`. The bindings cannot open the attribute of a set, so its text is read as that of a map."""
    text = str(op.handle.attributes["condition"])
    as_map = re.sub(r" [>=]= 0", "", text).replace("affine_set", "affine_map").replace(" : ", " -> ")
    sides = sizes.mapped(ir_of(op.handle).Attribute.parse(as_map), op.operands)
    predicates = ("sge" if sign == ">" else "eq" for sign in re.findall(r" ([>=])= 0", text))
    return sizes.all_of(sizes.compare(predicate, side, 0) for predicate, side in zip(predicates, sides))
