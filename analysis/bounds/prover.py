"""Proves conditions on integers from what is known at a point of a function.

    with prover.scope():
        prover.assume(i_is_below_n)
        prover.holds(i_plus_one_is_at_most_n)

An integer is a linear form of *atoms*. Arithmetic that may wrap around is an atom itself, so a form is the very number
that the machine has. A proof removes the newest atom of its goal by a fact about that atom, or by one of its ends.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from ...base.polynomial import Size, Symbol, product_of, terms_of
from ...dialect.builder import PREDICATES
from ..sizes.expressions import RING, Expr, in_order
from ..sizes.intervals import Interval, bits_of, interval_of, modulus_of
from ..sizes.reader import SizeExpressions

_STEPS = 100  # For one condition. The border of a stencil in a tile takes about a dozen.
_MOST_FACTS, _MOST_TERMS = 8, 16  # The newest facts on an atom, and the atoms of a form.
_NEGATED = dict(zip(PREDICATES, ["ne", "eq", "sge", "sgt", "sle", "slt", "uge", "ugt", "ule", "ult"]))
_MISSING = object()


def _weight(form: Size, atom: Symbol) -> int:
    return dict(terms_of(form)).get((atom,), 0)


class Prover:
    def __init__(self, sizes: SizeExpressions, pointer_width: int) -> None:
        self._sizes, self._pointer_width = sizes, pointer_width
        self._atoms: dict[Expr, Symbol] = {}
        self._sources: dict[Symbol, Expr] = {}
        self._forms: dict[Expr, Size] = {}
        self._intervals: dict[Symbol, Interval] = {}
        self._facts: dict[Symbol, tuple[Size, ...]] = {}
        """Forms that are not negative, under each of their atoms."""
        self._truths: dict[Expr, bool] = {}
        self._asked: dict[Expr, bool] = {}
        self._undo: list[tuple[dict, object, object]] = []
        self._steps = 0

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is assumed meanwhile is forgotten afterwards, with all that was worked out from it."""
        start = len(self._undo)
        yield
        while len(self._undo) > start:
            table, key, old = self._undo.pop()
            if old is _MISSING:
                del table[key]
            else:
                table[key] = old

    def _note(self, table: dict, key: object, value: object) -> None:
        self._undo.append((table, key, table.get(key, _MISSING)))
        table[key] = value

    def interval(self, expr: Expr) -> Interval:
        return self._ends(self._form(expr))

    def may_wrap(self, expr: Expr) -> Iterator[Expr]:
        """The sums and products at the top of an index that may wrap around, inner ones first, and each only once."""
        pending = [expr]
        while pending:
            node = pending[-1]
            if node.name not in RING or node in self._asked:
                pending.pop()
            elif inner := [e for e in node.operands if e.name in RING and e not in self._asked]:
                pending += inner
            else:
                self._note(self._asked, node, True)
                a, b = map(self.interval, node.operands)
                is_small = node.name == "muli" and Interval.around(x * y for x in a for y in b).fits(
                    self._pointer_width
                )
                if not is_small and self._linear(node) is None:
                    yield node

    def _ends(self, form: Size) -> Interval:
        low = high = 0
        for monomial, weight in terms_of(form):
            ends = [weight * end for end in (self._intervals[monomial[0]] if monomial else (1,))]
            low, high = low + min(ends), high + max(ends)
        return Interval(low, high)

    def _form(self, expr: Expr) -> Size:
        if expr not in self._forms:
            for node in in_order([expr], self._forms):
                form = None if modulus_of(node) else self._linear(node)
                self._note(self._forms, node, self._atom(node) if form is None else form)
        return self._forms[expr]

    def _linear(self, expr: Expr) -> Size | None:
        name, operands = expr.name, [self._forms[operand] for operand in expr.operands]
        if name in ("addi", "subi"):
            form = operands[0] + operands[1] if name == "addi" else operands[0] - operands[1]
        elif name == "muli" and any(isinstance(operand, int) for operand in operands):
            form = operands[0] * operands[1]
        elif len(operands) == 1 and (not name.endswith("ui") or self._ends(operands[0]).low >= 0):
            form = operands[0]
        else:
            return None
        fits = self._ends(form).fits(bits_of(expr.type, self._pointer_width))
        return form if fits and len(terms_of(form)) <= _MOST_TERMS else None

    def _atom(self, expr: Expr) -> Size:
        interval = interval_of(expr, [*map(self.interval, expr.operands)], self._pointer_width)
        if interval.is_point:
            return interval.low
        if expr not in self._atoms:
            self._atoms[expr] = Symbol(f"{len(self._atoms):09}", None, 0)
            self._sources[self._atoms[expr]] = expr
        self._note(self._intervals, self._atoms[expr], interval)
        return product_of([self._atoms[expr]])

    def assume_within(self, expr: Expr, interval: Interval) -> None:
        self._assume_natural(self._form(expr) - interval.low)
        self._assume_natural(interval.high - self._form(expr))

    def _assume_natural(self, form: Size) -> None:
        weights = {monomial[0]: weight for monomial, weight in terms_of(form) if monomial}
        if self._ends(form).low >= 0:
            return
        for atom, weight in weights.items():
            rest, (low, high) = self._ends(form - product_of([atom], weight)).high, self._intervals[atom]
            low, high = (max(low, -(rest // weight)), high) if weight > 0 else (low, min(high, rest // -weight))
            if low <= high:  # If not, this point is never reached.
                self._note(self._intervals, atom, Interval(low, high))
            if len(weights) > 1:
                self._note(self._facts, atom, (form, *self._facts.get(atom, ()))[:_MOST_FACTS])

    def assume(self, condition: Expr, truth: bool = True) -> None:
        self._steps = _STEPS
        self._assume(condition, truth)

    def _assume(self, condition: Expr, truth: bool) -> None:
        if condition in self._truths:
            return
        self._note(self._truths, condition, truth)
        if condition.name == ("andi" if truth else "ori"):
            for part in condition.operands:
                self._assume(part, truth)
        elif condition.name == "xori" and condition.operands[1].constant:
            self._assume(condition.operands[0], not truth)
        elif condition.name == "cmpi":
            self._assume_order(*self._order(condition, truth))

    def _order(self, comparison: Expr, truth: bool) -> tuple[str, Size, Size]:
        """As `eq`, `ne`, `sle` or `ule`; or `ult`, since one more than an unsigned number may be none."""
        predicate = PREDICATES[comparison.detail] if truth else _NEGATED[PREDICATES[comparison.detail]]
        a, b = map(self._form, comparison.operands)
        if predicate[1] == "g":
            predicate, a, b = predicate.replace("g", "l"), b, a
        return ("sle", a + 1, b) if predicate == "slt" else (predicate, a, b)

    def _assume_order(self, predicate: str, a: Size, b: Size) -> None:
        if predicate == "ne":
            known = [gap - 1 for gap in (a - b, b - a) if self._is_natural(gap)]
        elif predicate.startswith("u"):
            known = [a, b - a - (predicate == "ult")] if self._is_natural(b) else []
        else:
            known = [b - a, *[a - b] * (predicate == "eq")]
        for form in known:
            self._assume_natural(form)

    def holds(self, condition: Expr) -> bool:
        self._steps = _STEPS
        return self._holds(condition, True)

    def _holds(self, condition: Expr, truth: bool) -> bool:
        if condition.constant is not None or condition in self._truths:
            return self._truths.get(condition, bool(condition.constant)) == truth
        if condition.name == ("andi" if truth else "ori"):
            return all(self._holds(part, truth) for part in condition.operands)
        if condition.name in ("andi", "ori"):
            first, second = condition.operands
            return self._holds_given(first, truth, second, not truth) or self._holds(second, truth)
        if condition.name != "cmpi":
            return False
        predicate, a, b = self._order(condition, truth)
        if predicate == "ne":
            return self._differ(*condition.operands)
        if predicate.startswith("u"):
            return self._is_natural(a) and self._is_natural(b - a - (predicate == "ult"))
        return self._is_natural(b - a) and (predicate == "sle" or self._is_natural(a - b))

    def _holds_given(self, condition: Expr, truth: bool, other: Expr, way: bool) -> bool:
        with self.scope():
            self._assume(other, way)
            return self._holds(condition, truth)

    def _differ(self, a: Expr, b: Expr) -> bool:
        gap, compare = self._form(a) - self._form(b), self._sizes.compare
        if self._truths.get(compare("eq", a, b)) is False or self._is_natural(gap - 1) or self._is_natural(-gap - 1):
            return True
        if a.name != "select" or self._steps <= 0:
            return False
        flag, *arms = a.operands
        return all(self._holds_given(compare("ne", arm, b), True, flag, way) for arm, way in zip(arms, (True, False)))

    def _is_natural(self, goal: Size, used: tuple[Size, ...] = ()) -> bool:
        ends = self._ends(goal)
        if ends.low >= 0 or ends.high < 0 or self._steps <= 0:
            return ends.low >= 0
        self._steps -= 1
        (atom,), weight = terms_of(goal)[0]
        for fact in (*self._facts.get(atom, ()), *self._definition(atom)):
            own = _weight(fact, atom)
            if own * weight > 0 and fact not in used:
                # The goal is an integer, so it is enough that it is above -1.
                rest = abs(own) * (goal + 1) - 1 - abs(weight) * fact
                if self._is_natural(rest, (*used, fact)):
                    return True
        rest = goal - product_of([atom], weight)
        return self._in_each_case(rest, weight, self._sources[atom], used) or self._is_natural(
            rest + weight * self._intervals[atom][weight < 0], used
        )

    def _in_each_case(self, rest: Size, weight: int, choice: Expr, used: tuple[Size, ...]) -> bool:
        """Whether `rest + weight * choice` is natural, whichever operand a minimum, maximum or select takes."""
        if choice.name == "select":
            flag, *arms = choice.operands
        elif choice.name.startswith(("min", "max")):
            arms = [*choice.operands]
            flag = self._sizes.compare(choice.name[3] + ("le" if choice.name.startswith("min") else "ge"), *arms)
        else:
            return False
        for arm, way in zip(arms, (True, False)):
            with self.scope():
                self._assume(flag, way)
                if not self._is_natural(rest + weight * self._form(arm), used):
                    return False
        return True

    def _definition(self, atom: Symbol) -> list[Size]:
        """The facts that follow from how an atom is computed."""
        expr, own = self._sources[atom], product_of([atom])
        if len(expr.operands) != 2:
            return []
        name, (a, b) = expr.name, map(self._form, expr.operands)
        is_a_natural, is_b_natural = self._ends(a).low >= 0, self._ends(b).low >= 0
        if name == "minsi" or (name in ("minui", "andi") and is_a_natural and is_b_natural):
            return [a - own, b - own]
        if name == "maxsi":
            return [own - a, own - b]
        if name in ("remui", "remsi") and self._ends(b).low > 0:
            return [b - 1 - own, *[a - own] * is_a_natural]
        if not isinstance(b, int) or b <= 0:
            return []
        if name == "floordivsi" or (name in ("divsi", "divui") and is_a_natural):
            return [a - b * own, b * own + b - 1 - a]
        if name == "ceildivsi" or (name == "ceildivui" and is_a_natural):
            return [b * own - a, a + b - 1 - b * own]
        return []
