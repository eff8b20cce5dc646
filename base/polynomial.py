"""Numbers that only the run tells, as polynomials. What cannot be shown of one is taken to be false.

So `a == b` means that two sizes are equal in every run, and `a != b` only that they may differ.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

TYPICAL_SIZE = 512
"""Where a choice needs a number, a size or trip count that only the run tells is about that of a layer or a text."""
_REMEMBERED = 4096  # Results. A model has a few dozen sizes, and its search asks about them again and again.


class Symbol(NamedTuple):
    name: str
    """Symbols that differ and are used together have different names."""
    least: int | None
    """It is never below this. None if it may be anything."""
    typical: int
    """What choices assume of it. No safety condition rests on that."""


Monomial = tuple[Symbol, ...]
"""A product, sorted."""
Summand = tuple[Monomial, int]


@dataclass(frozen=True)
class Polynomial:
    """Arithmetic gives an int again where the symbols cancel. `//` and `%` are those of `divide`."""

    terms: frozenset[Summand]

    def __add__(self, other: Size) -> Size:
        return _sum([*self.terms, *terms_of(other)]) if other else self

    def __mul__(self, other: Size) -> Size:
        return 0 if other == 0 else self if other == 1 else _product(self, other)

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return divide(self, other)[0]

    def __rfloordiv__(self, other: Size) -> Size:
        return divide(other, self)[0]

    def __mod__(self, other: Size) -> Size:
        return divide(self, other)[1]

    def __rmod__(self, other: Size) -> Size:
        return divide(other, self)[1]

    __radd__, __rmul__ = __add__, __mul__

    @cached_property
    def typical(self) -> int:
        return sum(c * math.prod(symbol.typical for symbol in monomial) for monomial, c in self.terms)


Size = int | Polynomial


def symbol(name: str, least: int | None = None, typical: int = TYPICAL_SIZE) -> Polynomial:
    return Polynomial(frozenset([((Symbol(name, least, typical),), 1)]))


def terms_of(size: Size) -> list[Summand]:
    """The highest degree first, and the constant last."""
    return [((), size)] if isinstance(size, int) else sorted(size.terms, key=lambda t: (len(t[0]), t[0]), reverse=True)


def symbols_of(size: Size) -> list[Symbol]:
    return sorted({symbol for monomial, _ in terms_of(size) for symbol in monomial})


def _sum(terms: Iterable[Summand]) -> Size:
    total: dict[Monomial, int] = defaultdict(int)
    for monomial, coefficient in terms:
        total[monomial] += coefficient
    kept = frozenset(term for term in total.items() if term[1])
    return Polynomial(kept) if any(monomial for monomial, _ in kept) else total[()]


def product_of(symbols: Iterable[Symbol], coefficient: int = 1) -> Size:
    return _sum([(tuple(sorted(symbols)), coefficient)])


@lru_cache(_REMEMBERED)
def _product(a: Size, b: Size) -> Size:
    return _sum((tuple(sorted(m + n)), x * y) for m, x in terms_of(a) for n, y in terms_of(b))


def substituted(size: Size, values: Mapping[Symbol, Size]) -> Size:
    if isinstance(size, int) or not values:
        return size
    products = (
        math.prod((values.get(s, product_of([s])) for s in monomial), start=c) for monomial, c in terms_of(size)
    )
    return sum(products)


def constant(size: Size) -> int | None:
    return size if isinstance(size, int) else None


def typical(size: Size) -> int:
    return size if isinstance(size, int) else size.typical


def is_natural(size: Size) -> bool:
    """Whether it is shown never to be negative."""
    return at_most(0, size)


def at_most(a: Size, b: Size, nonzero: Size = 1) -> bool:
    """In every run in which `nonzero` is not zero."""
    return margin >= 0 if isinstance(margin := b - a, int) else _is_never_negative(margin, nonzero)


@lru_cache(_REMEMBERED)
def _is_never_negative(size: Polynomial, nonzero: Size) -> bool:
    """Each symbol is counted from its least value. The coefficients then tell."""
    from_least = {s: product_of([s]) + (s.least or 0) for s in (*symbols_of(size), *symbols_of(nonzero))}
    first, *others = (set(monomial) for monomial, _ in terms_of(substituted(nonzero, from_least)))
    from_least.update((s, from_least[s] + 1) for s in first.intersection(*others))
    has_least = all(s.least is not None for s in symbols_of(size))
    return has_least and all(c >= 0 for _, c in terms_of(substituted(size, from_least)))


def _without(monomial: Monomial, factors: Monomial) -> list[Symbol] | None:
    rest = list(monomial)
    for factor in factors:
        if factor not in rest:
            return None
        rest.remove(factor)
    return rest


@lru_cache(_REMEMBERED)
def divide(a: Size, b: Size) -> tuple[Size, Size]:
    """A quotient and a remainder, by long division, with `a == quotient * b + remainder`.

    With symbols, the remainder need not lie between 0 and `b` in every run. A caller that relies on that must show it.
    """
    (leading, weight), remainder = terms_of(b)[0], a
    quotient: Size = 0
    while True:
        parts = ((_without(monomial, leading), c // weight) for monomial, c in terms_of(remainder))
        if not (part := next((product_of(rest, c) for rest, c in parts if rest is not None and c), 0)):
            break
        quotient, remainder = quotient + part, remainder - part * b
    if not at_most(0, remainder, b) and at_most(0, remainder + b, b):
        return quotient - 1, remainder + b
    return quotient, remainder


def exact_quotient(a: Size, b: Size) -> Size | None:
    return a // b if b != 0 and a % b == 0 else None


def floor_quotient(a: Size, b: Size) -> int | None:
    """A number whose product with `b`, if that is positive, is at most `a`. Of two ints, it is the largest."""
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    quotient, remainder = divide(a, b)
    return quotient if isinstance(quotient, int) and at_most(0, remainder, b) else None


def unit_of(size: Size) -> Size:
    """What is left of it without its largest constant factor: 1 of an int, and `n + 1` of `64 * n + 64`."""
    return 1 if isinstance(size, int) else size // math.gcd(*(coefficient for _, coefficient in size.terms))


def common_factor(a: Size, b: Size) -> Size:
    """One that divides both. Of two ints or two products, it is the largest."""
    if isinstance(a, int) and isinstance(b, int):
        return math.gcd(a, b)
    contents = [math.gcd(*(c for _, c in terms_of(size))) for size in (a, b)]
    for primitive, other in ((a // contents[0], b), (b // contents[1], a)):
        if other % primitive == 0:
            return primitive * math.gcd(*contents)
    monomials = [monomial for size in (a, b) for monomial, _ in terms_of(size)]
    shared = (s for s in set(monomials[0]) for _ in range(min(monomial.count(s) for monomial in monomials)))
    return product_of(shared, math.gcd(*contents))


def usual(size: Size) -> int:
    """The number at which a size is priced. What is legal never depends on it."""
    return size if isinstance(size, int) else max(typical(size), 1)
