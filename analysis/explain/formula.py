"""A run-time size as text that a user can read, and Python can evaluate: the largest of a few polynomials."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from itertools import groupby, product

from ...base.polynomial import Size, Symbol, at_most, is_natural, product_of, substituted, symbols_of, terms_of
from ...base.units import round_up
from ..sizes.expressions import Expr, in_order
from .frames import Leaf

FUNCTIONS = ("max", "min", "align", "int")
"""`align(x, n)` rounds up to a multiple of `n`. The others are Python's."""
_LONGEST = 1000  # Characters. Nobody reads more, and shared parts could multiply without end.
_MOST_CANDIDATES = 64
_FORMS = {
    **dict.fromkeys(("divui", "floordivsi"), "({} // {})"),
    **dict.fromkeys(("ceildivsi", "ceildivui"), "(-(-{} // {}))"),
    **dict.fromkeys(("minsi", "minui"), "min({}, {})"),
    **dict.fromkeys(("shrsi", "shrui"), "({} >> {})"),
    **{"divsi": "int({} / {})", "remui": "({} % {})", "remsi": "({0} - {1} * int({0} / {1}))", "shli": "({} << {})"},
    **{"andi": "({} & {})", "ori": "({} | {})", "xori": "({} ^ {})", "select": "({1} if {0} else {2})"},
    **{"muli": "{}*{}", "subi": "({} - {})"},
}
_COMPARISONS = ["==", "!=", *["<", "<=", ">", ">="] * 2]
_UNSIGNED = {"divsi": "divui", "remsi": "remui"}

Maximum = list[Size]
"""A number is the largest of these."""


class _NoFormula(Exception):
    pass


def _polynomial_text(size: Size) -> str:
    def term(monomial: tuple[Symbol, ...], coefficient: int) -> str:
        powers = [(symbol.name, len([*same])) for symbol, same in groupby(monomial)]
        factors = [name if power == 1 else f"{name}**{power}" for name, power in powers]
        return "*".join(factors if abs(coefficient) == 1 and factors else [str(abs(coefficient)), *factors])

    text = " ".join(f"{'-' if c < 0 else '+'} {term(monomial, c)}" for monomial, c in terms_of(size))
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


def _text(candidates: Maximum) -> str:
    texts = [*map(_polynomial_text, candidates)]
    if sum(map(len, texts)) > _LONGEST:
        raise _NoFormula
    return texts[0] if len(texts) == 1 else f"max({', '.join(texts)})"


def _operand_text(candidates: Maximum) -> str:
    text = _text(candidates)
    return text if text.isalnum() or len(candidates) > 1 else f"({text})"


class _Reader:
    def __init__(self, leaves: Mapping[Leaf, Size]) -> None:
        self._leaves = leaves
        self._aligned: dict[Symbol, tuple[Size, int]] = {}

    def read(self, expr: Expr, operands: list[Maximum]) -> Maximum:
        name = expr.name
        if name == "constant":
            return [abs(expr.detail) if str(expr.type) == "i1" else expr.detail]
        if not operands:
            if name != "argument" or expr.detail not in self._leaves:
                raise _NoFormula
            return [self._leaves[expr.detail]]
        if len(operands) == 1:  # A cast.
            return operands[0]
        a, b = operands[:2]
        if name.startswith("max"):
            return self._largest([*a, *b])
        if name == "addi":
            return self._largest(x + y for x, y in product(a, b))
        if name == "subi" and len(b) == 1:
            return [x - b[0] for x in a]
        if name == "muli" and (len(a) == len(b) == 1 or all(map(is_natural, (*a, *b)))):
            return self._largest(x * y for x, y in product(a, b))
        if name == "andi" and isinstance(mask := b[0], int) and b == [mask] and mask < 0 and -mask & ~mask == 0:
            return self._largest(self._align(x + mask + 1, -mask) for x in a)
        return [self._atom(expr, operands)]

    def _atom(self, expr: Expr, operands: list[Maximum]) -> Size:
        is_plain = all(any(map(is_natural, operand)) for operand in operands[expr.name == "select" :])
        name = _UNSIGNED.get(expr.name, expr.name) if is_plain else expr.name
        form = f"({{}} {_COMPARISONS[expr.detail]} {{}})" if name == "cmpi" else _FORMS[name]
        text = form.format(*map(_operand_text, operands))
        return product_of(
            [Symbol(f"({text})" if name == "muli" else text, 0 if is_plain and name != "subi" else None, 0)]
        )

    def _align(self, size: Size, step: int) -> Size:
        rest: Size = sum(
            product_of(monomial, c) for monomial, c in terms_of(size) if not self._divides(step, monomial, c)
        )
        if isinstance(rest, int):
            return size - rest + round_up(rest, step)
        symbol = Symbol(f"align({_polynomial_text(rest)}, {step})", 0 if is_natural(rest) else None, 0)
        self._aligned[symbol] = rest, step
        return size - rest + product_of([symbol])

    def _divides(self, step: int, monomial: tuple[Symbol, ...], coefficient: int) -> bool:
        return not coefficient * math.prod(self._aligned[s][1] for s in monomial if s in self._aligned) % step

    def _largest(self, sizes: Iterable[Size]) -> Maximum:
        kept: Maximum = []
        for size in sizes:
            if not any(self._is_below(size, other) for other in kept):
                kept = [*(other for other in kept if not self._is_below(other, size)), size]
        if len(kept) > _MOST_CANDIDATES:
            raise _NoFormula
        return kept

    def _is_below(self, low: Size, high: Size) -> bool:
        """What is rounded up is no less than it was, and no more than with each coefficient rounded up."""
        if at_most(low, high):
            return True
        margin: Size = 0
        for monomial, c in terms_of(high - low):
            ends = {s: self._end(s, is_upper=c < 0) for s in monomial if s in self._aligned}
            if any(s.least is None for s in monomial):
                return False
            margin += substituted(product_of(monomial, c), ends)
        return is_natural(margin)

    def _end(self, aligned: Symbol, is_upper: bool) -> Size:
        size, step = self._aligned[aligned]
        is_plain = all(symbol.least is not None for symbol in symbols_of(size))
        if not is_upper:
            return size
        return sum(product_of(m, round_up(c, step)) for m, c in terms_of(size)) if is_plain else size + step


def formula_of(size: Expr, leaves: Mapping[Leaf, Size]) -> str | None:
    """None if it is too long to be of use, or rests on more than `leaves`."""
    reader, known = _Reader(leaves), dict[Expr, Maximum]()
    try:
        for expr in in_order([size]):
            known[expr] = reader.read(expr, [known[operand] for operand in expr.operands])
        return _text(known[size])
    except _NoFormula:
        return None
