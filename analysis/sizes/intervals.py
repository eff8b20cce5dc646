"""The least and the greatest value of an integer expression, as a machine of a given width computes it."""

import heapq
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from ...base.units import largest_size
from ...dialect.builder import PREDICATES
from ...dialect.handles import Type
from .expressions import COMPARISONS, DIVISIONS, Expr, in_order

_MOST_STEPS = 100_000  # Ops that the search for a largest value evaluates. Its bound is right whenever it stops.


class Interval(NamedTuple):
    """Both ends are in it. Numbers are signed, so a flag that is true is -1."""

    low: int
    high: int

    @classmethod
    def around(cls, numbers: Iterable[int]) -> "Interval":
        ordered = sorted(numbers)
        return cls(ordered[0], ordered[-1])

    @classmethod
    def whole(cls, bits: int) -> "Interval":
        return cls(-(1 << bits - 1), (1 << bits - 1) - 1)

    @property
    def is_point(self) -> bool:
        return self.low == self.high

    def fits(self, bits: int) -> bool:
        return -(1 << bits - 1) <= self.low and self.high < 1 << bits - 1

    def wrapped(self, bits: int) -> "Interval":
        """What is left of its numbers in so many bits."""
        turns = (self.low + (1 << bits - 1)) >> bits << bits
        shifted = Interval(self.low - turns, self.high - turns)
        return shifted if shifted.fits(bits) else Interval.whole(bits)

    def unsigned(self, bits: int) -> "Interval":
        if self.low < 0 <= self.high:
            return Interval(0, (1 << bits) - 1)
        return Interval(self.low % (1 << bits), self.high % (1 << bits))


def bits_of(type_: Type, pointer_width: int) -> int:
    return getattr(type_, "width", pointer_width)


def _toward_zero(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


_MONOTONE: dict[str, Callable[[int, int], int]] = {
    **{"addi": operator.add, "subi": operator.sub, "muli": operator.mul, "shli": operator.lshift},
    **{"shrsi": operator.rshift, "shrui": operator.rshift, "minsi": min, "minui": min, "maxsi": max, "maxui": max},
    **{"divsi": _toward_zero, "divui": operator.floordiv, "floordivsi": operator.floordiv},
    **dict.fromkeys(("ceildivsi", "ceildivui"), lambda a, b: -(-a // b)),
}
"""With one operand fixed, each only rises or only falls with the other, as long as no divisor changes its sign."""
_BITWISE = {"andi": operator.and_, "ori": operator.or_, "xori": operator.xor}


def _divisors(b: Interval) -> list[int]:
    """Those at which a quotient is extreme. Where a size is computed ahead of its guard, one stands for zero."""
    return [number or 1 for number in (b.low, b.high, -1, 1) if b.low <= number <= b.high]


def _remainder(a: Interval, b: Interval) -> Interval:
    """It has the sign of `a`."""
    divisor = max(abs(b.low), abs(b.high), 1)
    if b.is_point and (quotient := _toward_zero(a.low, divisor)) == _toward_zero(a.high, divisor):
        return Interval(a.low - quotient * divisor, a.high - quotient * divisor)
    return Interval(max(min(a.low, 0), 1 - divisor), min(max(a.high, 0), divisor - 1))


def _bitwise(name: str, a: Interval, b: Interval, bits: int) -> Interval:
    if a.is_point and b.is_point:
        return Interval.around([_BITWISE[name](a.low, b.low)])
    natural = [side.high for side in (a, b) if side.low >= 0]
    if name == "andi":
        for value, mask in ((a, b), (b, a)):
            if mask.is_point and mask.low < 0 and not ~mask.low & -mask.low:  # It rounds down to a power of two.
                return Interval(value.low & mask.low, value.high & mask.low)
        return Interval(0, min(natural)) if natural else Interval.whole(bits)
    return Interval(0, (1 << max(natural).bit_length()) - 1) if len(natural) == 2 else Interval.whole(bits)


def _comparison(predicate: int, a: Interval, b: Interval) -> Interval:
    is_open = PREDICATES[predicate] in ("eq", "ne") and a.low <= b.high and b.low <= a.high
    if is_open and not (a.is_point and b.is_point):
        return Interval(-1, 0)
    return Interval.around(-int(COMPARISONS[predicate](x, y)) for x in a for y in b)


def modulus_of(expr: Expr) -> tuple[Expr, int] | None:
    """`x` and `m`, if it is `x - (x floordiv m) * m`, as an affine `mod` is written."""
    if expr.name != "subi" or (multiple := expr.operands[1]).name != "muli":
        return None
    (quotient, factor), x = multiple.operands, expr.operands[0]
    is_modulus = quotient.name == "floordivsi" and quotient.operands == (x, factor) and (factor.constant or 0) > 0
    return (x, factor.detail) if is_modulus else None


def _unwrapped(expr: Expr, operands: Sequence[Interval], bits: int) -> Interval:
    name = expr.name
    if name == "select":
        flag, *arms = operands
        taken = [arm for arm, way in zip(arms, (-1, 0)) if flag.low <= way <= flag.high]
        return Interval.around(itertools.chain(*taken))
    if len(operands) == 1:
        return operands[0]
    a, b = operands
    if name == "cmpi":
        return _comparison(expr.detail, a, b)
    if name in _BITWISE:
        return _bitwise(name, a, b, bits)
    if name in ("remsi", "remui"):
        return _remainder(a, b)
    if modulus := modulus_of(expr):
        (first, low), (last, high) = (divmod(end, modulus[1]) for end in a)
        return Interval(low, high) if first == last else Interval(0, modulus[1] - 1)
    if name.startswith("sh") and not 0 <= b.low <= b.high < bits:
        return Interval.whole(bits)
    return Interval.around(_MONOTONE[name](x, y) for x in a for y in (_divisors(b) if name in DIVISIONS else b))


def interval_of(expr: Expr, operands: Sequence[Interval], pointer_width: int) -> Interval:
    """From those of its operands. A leaf may be anything that its type holds, but a dimension is a natural number."""
    bits = bits_of(expr.type, pointer_width)
    if expr.constant is not None:
        return Interval(expr.constant, expr.constant).wrapped(bits)
    if not operands:
        return Interval(0, largest_size(pointer_width)) if expr.is_dimension else Interval.whole(bits)
    if expr.name.endswith("ui") or (expr.name == "cmpi" and PREDICATES[expr.detail].startswith("u")):
        operands = [operand.unsigned(bits_of(expr.operands[0].type, pointer_width)) for operand in operands]
    return _unwrapped(expr, operands, bits).wrapped(bits)


def largest_value(expr: Expr, bounds: Mapping[Expr, int], pointer_width: int) -> int | None:
    """No arguments from zero to their bounds give more. None if one that it depends on has no bound.

    It splits the box of arguments whose interval reaches highest, until a corner of some box gives that value.
    """
    order = in_order([expr])
    leaves = [leaf for leaf in order if leaf.name == "argument"]
    if not all(leaf in bounds or str(leaf.type) == "i1" for leaf in leaves):
        return None

    def reach(box: Sequence[Interval]) -> int:
        known = dict(zip(leaves, box))
        for node in (node for node in order if node not in known):
            known[node] = interval_of(node, [known[operand] for operand in node.operands], pointer_width)
        return known[expr].high

    whole = [Interval(-1, 0) if str(leaf.type) == "i1" else Interval(0, bounds[leaf]) for leaf in leaves]
    newest_first = itertools.count(0, -1)
    boxes = [(-reach(whole), next(newest_first), whole)]
    for _ in range(_MOST_STEPS // (3 * len(order))):
        bound, _, box = boxes[0]
        if reach([Interval(side.high, side.high) for side in box]) == -bound:
            break
        heapq.heappop(boxes)
        widest = max(range(len(box)), key=lambda i: box[i].high - box[i].low)
        (low, high), middle = box[widest], sum(box[widest]) // 2
        for half in (Interval(low, middle), Interval(middle + 1, high)):
            part = [*box[:widest], half, *box[widest + 1 :]]
            heapq.heappush(boxes, (-reach(part), next(newest_first), part))
    return -boxes[0][0]
