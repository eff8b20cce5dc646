"""Counted loops, and the subscripts that are linear in their counters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from ...base.polynomial import (
    Size,
    Symbol,
    at_most,
    divide,
    exact_quotient,
    is_natural,
    product_of,
    symbols_of,
    terms_of,
    typical,
)
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from ..sizes.counters import Counter, counters_of
from ..sizes.expressions import Expr
from ..sizes.reader import SizeExpressions
from ..sizes.symbolic import sizes_of

LOOPS = ("affine.for", "scf.for")
PARALLEL_LOOPS = ("affine.parallel", "scf.parallel", "scf.forall")
ANY_LOOP = (*LOOPS, *PARALLEL_LOOPS)
LOADS, STORES = ("affine.load", "memref.load"), ("affine.store", "memref.store")


@dataclass(frozen=True, eq=False)
class Loop:
    """Its *counter* goes from 0 up to `trips`, and its variable is `lower + step * counter`."""

    op: Op
    variable: Symbol
    lower: Size
    step: int
    trips: Size
    """It is never negative."""
    span: Size
    """From its lower bound to its upper one."""


class Subscript(NamedTuple):
    """`offset + sum(coefficient * counter)`, with the outer loops first."""

    offset: Size
    terms: tuple[tuple[Loop, Size], ...] = ()

    @classmethod
    def of(cls, loop: Loop) -> Subscript:
        return cls(0, ((loop, 1),))

    @property
    def runs_forwards(self) -> bool:
        return all(isinstance(coefficient, int) and coefficient > 0 for _, coefficient in self.terms)

    @property
    def first(self) -> Size:
        """The least, if each loop makes a trip."""
        return self.offset + sum(c * (loop.trips - 1) for loop, c in self.terms if not is_natural(c))

    @property
    def last(self) -> Size:
        return self.offset + sum(c * (loop.trips - 1) for loop, c in self.terms if is_natural(c))

    @property
    def has_ends(self) -> bool:
        """Whether `first` and `last` are right: each coefficient has a known sign."""
        return all(isinstance(coefficient, int) or is_natural(coefficient) for _, coefficient in self.terms)


Subscripts = tuple[Subscript, ...]


def memref_of(access: Op) -> ValueId:
    return access.operands[access.traits.indexed or 0]


def indices_of(access: Op, expressions: SizeExpressions) -> list[Expr]:
    """Of a load or a store."""
    operands = access.operands[(access.traits.indexed or 0) + 1 :]
    if access.name.startswith("affine."):
        return expressions.mapped(access.handle.attributes["map"], operands)
    return [*map(expressions.number, operands)]


class Linearizer:
    """Reads what is inside one op, as numbers that are known ahead of it and the counters of its loops."""

    def __init__(self, function: Function, scope: Op) -> None:
        self._snapshot, self._algebra, self._scope = function.snapshot, sizes_of(function).algebra, scope

    def is_inside(self, value: ValueId) -> bool:
        maker = self._snapshot.maker(value)
        return maker is not None and (maker is self._scope or self._scope.encloses(maker))

    def is_invariant(self, size: Size) -> bool:
        leaves = self._algebra.leaves(size)
        return not any(leaf.name != "value" or self.is_inside(leaf.detail[0]) for leaf in leaves)

    def loop(self, op: Op) -> Loop | None:
        """Of one of the `LOOPS`."""
        return next(iter(self.loops(op)), None) if op.name in LOOPS else None

    def loops(self, op: Op) -> list[Loop]:
        """One for each index, if their bounds are the same in each run of the scope, and their steps numbers."""
        counters = counters_of(op, self._algebra.expressions) if op.name in ANY_LOOP else None
        found = [self._loop(op, counter) for counter in counters or ()]
        return [] if None in found else [*filter(None, found)]

    def _loop(self, op: Op, counter: Counter) -> Loop | None:
        if str(counter.value.type) != "index":
            return None
        variable, lower, upper, step = map(self._algebra.size, counter)
        if not (isinstance(step, int) and step > 0 and self.is_invariant(lower) and self.is_invariant(upper)):
            return None
        span = upper - lower
        trips = max(-(-span // step), 0) if isinstance(span, int) else exact_quotient(span, step)
        if trips is None or not is_natural(trips):
            make, expression = self._algebra.expressions.make, self._algebra.expression
            whole = make("ceildivsi", expression(span), step) if trips is None else expression(trips)
            trips = self._algebra.natural(whole, max(typical(span) // step, 2))
        return Loop(op, symbols_of(variable)[0], lower, step, trips, span)

    def subscript(self, index: Expr, loops: Sequence[Loop]) -> Subscript | None:
        by_variable = {loop.variable: loop for loop in loops}
        factors: dict[Loop, Size] = dict.fromkeys(loops, 0)
        offset: Size = 0
        for monomial, coefficient in terms_of(self._algebra.size(index)):
            moving = [by_variable[symbol] for symbol in monomial if symbol in by_variable]
            rest = product_of((symbol for symbol in monomial if symbol not in by_variable), coefficient)
            if len(moving) > 1 or not self.is_invariant(rest):
                return None
            if moving:
                factors[moving[0]] += rest
            offset += rest * moving[0].lower if moving else rest
        terms = ((loop, factor * loop.step) for loop, factor in factors.items() if factor != 0 and loop.trips != 1)
        return Subscript(offset, tuple(terms))

    def subscripts(self, access: Op, loops: Sequence[Loop]) -> Subscripts | None:
        found = [self.subscript(index, loops) for index in indices_of(access, self._algebra.expressions)]
        return None if None in found else tuple(filter(None, found))


def delinearized(flat: Subscript, count: Size) -> tuple[tuple[Size, ...], Subscripts] | None:
    """A shape for a flat buffer, and the subscripts in it: `a[n * i + j]` is `a[i][j]`, if `j` stays below `n`.

    The shape may be that of a leading part, which holds all that is accessed.
    """
    strides = sorted({coefficient for _, coefficient in flat.terms} | {1}, key=typical, reverse=True)
    inner = [exact_quotient(outer, stride) for outer, stride in pairwise(strides)]
    if len(flat.terms) < 2 or not inner or None in inner or not all(map(is_natural, strides)):
        return None
    subscripts, rest = [], flat.offset
    for stride in strides:
        digit, rest = divide(rest, stride)
        subscripts.append(Subscript(digit, tuple((loop, 1) for loop, c in flat.terms if c == stride)))
    sizes = [size for size in inner if size is not None]
    if not all(is_natural(own.offset) and at_most(own.last + 1, size) for own, size in zip(subscripts[1:], sizes)):
        return None
    rows = exact_quotient(count, strides[0])
    if rows is None and all(own.last + 1 == size for own, size in zip(subscripts[1:], sizes)):
        rows = subscripts[0].last + 1
    return None if rows is None or not is_natural(rows) else ((rows, *sizes), tuple(subscripts))
