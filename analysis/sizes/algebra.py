"""Integer expressions as polynomials, so that sizes which are computed in different ways are seen to be equal.

Sums and products wrap around as polynomials do. Comparisons and divisions are only worked out for numbers that *fit*:
those that are no larger than some tensor's count of elements, and so cannot have wrapped.
"""

from collections.abc import Callable, Hashable
from fractions import Fraction
from functools import partial, reduce
from typing import cast

from ...base.polynomial import (
    Monomial,
    Size,
    Symbol,
    at_most,
    exact_quotient,
    is_natural,
    product_of,
    substituted,
    symbols_of,
    terms_of,
    typical,
)
from ...dialect.builder import PREDICATES
from ...dialect.handles import Value
from .expressions import ARITH, DIVISIONS, Expr, in_order
from .reader import SizeExpressions

_MOST_TERMS, _MOST_DEGREE = 32, 8  # More is no size, and multiplying it out would take exponential time.
_LARGEST_NUMBER = 1 << 31  # Beyond this, an index wraps around on some targets.
_ENDLESS = 1 << 62  # Above any size. Frameworks end a slice at such a number, to mean "all".
_RING: dict[str, Callable[[Size, Size], Size]] = {
    "addi": lambda a, b: a + b,
    "subi": lambda a, b: a - b,
    "muli": lambda a, b: a * b,
}
_LOGIC = ("andi", "ori", "xori")


def _is_small(size: Size) -> bool:
    terms = terms_of(size)
    return len(terms) <= _MOST_TERMS and all(len(m) <= _MOST_DEGREE and abs(c) < _LARGEST_NUMBER for m, c in terms)


def _is_shifted_symbol(size: Size) -> bool:
    """Such as `n - 2`. If that equals a number which fits, it has not wrapped."""
    return _is_small(size) and [(len(monomial), c) for monomial, c in terms_of(size) if monomial] == [(1, 1)]


class Algebra:
    """An index always has a polynomial. An `i64` has one if it fits, and a flag if it is constant."""

    def __init__(self, expressions: SizeExpressions, length: int) -> None:
        """`length` is the typical value of what has no declared bound."""
        self.expressions, self._length = expressions, length
        self.bounds = expressions.bounds()
        self._known: dict[Expr, Size | None] = {}
        self._symbols: dict[Expr, Symbol] = {}
        self._sources: dict[Symbol, Expr] = {}
        self._solved: dict[Symbol, Size] = {}
        self._counts: dict[Monomial, int] = {}
        """For a product of symbols, the largest multiple of it that is known to fit."""

    def of(self, expr: Expr) -> Size | None:
        if expr not in self._known:
            for node in in_order([expr], self._known):
                self._known[node] = self._fold(node, [self._known[operand] for operand in node.operands])
        return self._known[expr]

    def size(self, expr: Expr) -> Size:
        """Of an index."""
        found = self.of(expr)
        assert found is not None
        return found

    def expression(self, size: Size) -> Expr:
        make = self.expressions.make
        products = (self.expressions.product([*map(self._sources.__getitem__, m), c]) for m, c in terms_of(size))
        return reduce(partial(make, "addi"), products)

    def name(self, value: Value, usual: int) -> Size:
        """A symbol for an index that the snapshot does not have."""
        return self._atom(self.expressions.make("given", detail=cast(Hashable, value)), False, usual, fits=False)

    def natural(self, expr: Expr, usual: int) -> Size:
        """The larger of an index and zero."""
        return self._atom(self.expressions.make("maxsi", expr, 0), True, usual, fits=False)

    def least_of(self, a: Size, b: Size) -> Size:
        return self.size(self._rebuilt("minsi", a, b))

    def known_at_entry(self, size: Size) -> bool:
        return all(self._sources[symbol].known_at_entry for symbol in symbols_of(size))

    def leaves(self, size: Size) -> list[Expr]:
        """What it is computed from, other than arguments and constants."""
        sources = (self._sources[symbol] for symbol in symbols_of(size))
        return [expr for expr in in_order(sources) if not expr.operands and not expr.known_at_entry]

    def assume(self, leaf: Expr, size: Size) -> None:
        """Until `forget`."""
        self._known[leaf] = size

    def forget(self) -> None:
        self._known.clear()

    def note_count(self, count: Size) -> None:
        """A tensor has this many elements."""
        if is_natural(count):
            for monomial, coefficient in terms_of(count):
                self._counts[monomial] = max(self._counts.get(monomial, 0), coefficient)

    def fits(self, size: Size) -> bool:
        """An index holds the sum of two counts."""
        terms = [(monomial, c) for monomial, c in terms_of(size) if monomial]
        if not _is_small(size) or not all(self._counts.get(monomial) for monomial, _ in terms):
            return False
        return sum(Fraction(abs(c), self._counts[monomial]) for monomial, c in terms) <= 2

    def learn(self, condition: Expr) -> bool:
        """Takes a comparison to hold from here on. True if that tells something new about one symbol."""
        left, right = map(self.of, condition.operands) if condition.name == "cmpi" else (None, None)
        if left is None or right is None:
            return False
        if PREDICATES[condition.detail] == "sge":
            return right == 0 and self._learn_natural(left)
        fitting = [*filter(self.fits, (left, right))]
        are_exact = len(fitting) == 2 or (bool(fitting) and all(map(_is_shifted_symbol, (left, right))))
        return PREDICATES[condition.detail] == "eq" and are_exact and self._solve(left - right)

    def _learn_natural(self, size: Size) -> bool:
        (monomial, weight), *rest = terms_of(size)
        if len(monomial) != 1 or weight < 0 or any(other for other, _ in rest) or is_natural(size):
            return False
        old, least = monomial[0], -(sum(number for _, number in rest) // weight)
        is_guessed = self._sources[old].name == "argument" and self._sources[old] not in self.bounds
        usual = self._length // weight if is_guessed else old.typical  # The guess is for the size, not for its factor.
        new = Symbol(f"{old.name}+", least, max(usual, least + 2, 2))
        self._sources[new] = self._sources[old]
        self._replace(old, product_of([new]))
        return True

    def _solve(self, zero: Size) -> bool:
        for symbol in sorted(symbols_of(zero), key=self._expendability, reverse=True):
            for value in (product_of([symbol]) - zero, product_of([symbol]) + zero):
                if symbol not in symbols_of(value) and self._may_stand_for(symbol, value):
                    self._replace(symbol, value)
                    return True
        return False

    def _replace(self, symbol: Symbol, value: Size) -> None:
        self._solved = {s: substituted(old, {symbol: value}) for s, old in self._solved.items()} | {symbol: value}
        for monomial, multiple in list(self._counts.items()):
            self.note_count(substituted(product_of(monomial, multiple), self._solved))
        self.forget()

    def _expendability(self, symbol: Symbol) -> tuple[bool, bool, int, str]:
        source = self._sources[symbol]
        return source.name != "argument", source not in self.bounds, symbol.typical, symbol.name

    def _may_stand_for(self, symbol: Symbol, value: Size) -> bool:
        """Nothing that is known of the symbol may be lost."""
        keeps_bound = self._sources[symbol] not in self.bounds or self.is_bounded(value)
        return keeps_bound and self.known_at_entry(value) and (symbol.least is None or is_natural(value))

    def is_bounded(self, size: Size) -> bool:
        """Whether declared bounds limit it."""
        sources = [self._sources[symbol] for symbol in symbols_of(size)]
        return all(expr in self.bounds for expr in in_order(sources) if not expr.operands and expr.constant is None)

    def _atom(self, expr: Expr, natural: bool, usual: int, fits: bool) -> Size:
        if expr not in self._symbols:
            symbol = self._symbols[expr] = Symbol(f"{len(self._symbols):06}", 0 if natural else None, max(usual, 2))
            self._sources[symbol] = expr
            self._counts[symbol,] = int(fits)
        return self._solved.get(self._symbols[expr], product_of([self._symbols[expr]]))

    def _fold(self, expr: Expr, operands: list[Size | None]) -> Size | None:
        kind = str(expr.type)
        if kind == "i1":
            truth = self._decide(expr, operands)
            return None if truth is None else int(truth)
        found = expr.constant if not operands else self._compute(expr, operands) if kind in ("index", "i64") else None
        if kind != "index":
            return found if found is not None and (isinstance(found, int) or self.fits(found)) else None
        if found is not None and (isinstance(found, int) or _is_small(found)):
            return found
        return self._atom(expr, expr.is_dimension, self.bounds.get(expr, self._length), fits=expr.is_dimension)

    def _compute(self, expr: Expr, operands: list[Size | None]) -> Size | None:
        name, known = expr.name, [operand for operand in operands if operand is not None]
        if name == "select":
            return self._select(expr, *operands)
        if len(known) < len(operands):
            return None
        source = str(expr.operands[0].type)
        if name == "index_cast" and source != "i1" or (name, source) == ("extui", "i1"):
            return known[0]
        if name in _RING:
            result = _RING[name](*known)
            return result if _is_small(result) else None
        is_extremum, is_signed = name.startswith(("min", "max")), name.endswith("si") or all(map(is_natural, known))
        if is_extremum and known[0] == known[1]:
            return known[0]
        if is_extremum and is_signed and (ordered := self._in_order(*known)):
            return ordered[name.startswith("max")]
        if (name in DIVISIONS or is_extremum) and is_signed:
            return self._of_two(name, *known)
        return None

    def _of_two(self, name: str, a: Size, b: Size) -> Size | None:
        """A division, a minimum or a maximum."""
        usual = int(ARITH[name](*(min(abs(typical(n)), _ENDLESS) for n in (a, b))))
        if not (self.fits(a) and self.fits(b)):
            is_clamp = name == "minsi" and isinstance(b, int) and self.fits(b)
            return self._atom(self._rebuilt(name, a, b), False, typical(b), fits=False) if is_clamp else None
        if name in DIVISIONS and (quotient := exact_quotient(a, b)) is not None:
            return 0 if name.startswith("rem") else quotient
        if isinstance(a, int) and isinstance(b, int):
            return int(ARITH[name](a, b)) if b else None
        natural = (any if name.startswith("max") else all)(map(is_natural, (a, b)))
        return self._atom(self._rebuilt(name, a, b), natural, usual, fits=True)

    def _rebuilt(self, name: str, *operands: Size) -> Expr:
        return self.expressions.make(name, *map(self.expression, operands))

    def _select(self, expr: Expr, flag: Size | None, a: Size | None, b: Size | None) -> Size | None:
        if flag is not None or a == b:
            return a if flag else b
        if a is None or b is None or not (self.fits(a) and self.fits(b)):
            return None
        choice = self.expressions.make("select", self.plain(expr.operands[0]), *map(self.expression, (a, b)))
        return self._atom(choice, is_natural(a) and is_natural(b), max(typical(a), typical(b)), fits=True)

    def plain(self, condition: Expr) -> Expr:
        """A flag, written with the expressions of its polynomials where it compares two that fit."""
        if condition.name in ("andi", "ori"):
            join = self.expressions.all_of if condition.name == "andi" else self.expressions.any_of
            return join(self.plain(part) for part in condition.operands)
        if (truth := self.of(condition)) is not None:
            return self.expressions.make("constant", type_=condition.type, detail=truth)
        sides = [*map(self.of, condition.operands)] if condition.name == "cmpi" else [None]
        fitting = [self.expression(side) for side in sides if side is not None and self.fits(side)]
        is_plain = len(fitting) == 2 and str(condition.operands[0].type) in ("index", "i64")
        return self.expressions.compare(PREDICATES[condition.detail], *fitting) if is_plain else condition

    def _at_most(self, a: Size, b: Size) -> bool:
        if isinstance(a, int) and isinstance(b, int):
            return a <= b
        return self.fits(a) and (b >= _ENDLESS if isinstance(b, int) and not self.fits(b) else self._fits_above(a, b))

    def _fits_above(self, a: Size, b: Size) -> bool:
        return self.fits(b) and at_most(a, b)

    def _in_order(self, a: Size, b: Size) -> tuple[Size, Size] | None:
        return (a, b) if self._at_most(a, b) else (b, a) if self._at_most(b, a) else None

    def _decide(self, expr: Expr, operands: list[Size | None]) -> bool | None:
        if expr.constant is not None:
            return bool(expr.constant)
        if expr.name in _LOGIC:
            absorbing = {"andi": 0, "ori": 1}.get(expr.name, -1)
            is_open = None in operands and absorbing not in operands
            return None if is_open else bool(absorbing if None in operands else ARITH[expr.name](*operands))
        if expr.name != "cmpi" or str(expr.operands[0].type) == "i1":
            return None
        (a, b), predicate = operands, PREDICATES[expr.detail]
        if a is None or b is None or (predicate.startswith("u") and not (is_natural(a) and is_natural(b))):
            return None
        if predicate in ("eq", "ne"):
            differ = self._at_most(a + 1, b) or self._at_most(b + 1, a)
            return (predicate == "eq") == (a == b) if a == b or differ else None
        low, high = (a, b) if predicate[1] == "l" else (b, a)
        margin = int(predicate[2] == "t")
        return True if self._at_most(low + margin, high) else False if self._at_most(high + 1 - margin, low) else None
