"""Ranges of indices, and how they follow the counters of loops."""

from typing import NamedTuple

from ..sizes.counters import Counter
from ..sizes.expressions import Expr, in_order
from ..sizes.reader import SizeExpressions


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
