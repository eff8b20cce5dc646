"""What the algebra says of generated size arithmetic holds on every call that the assertions let pass."""

import itertools
import operator
import random

import pytest

from bufplan.analysis import Program
from bufplan.analysis.sizes.symbolic import sizes_of
from bufplan.base.polynomial import is_natural
from bufplan.dialect.builder import PREDICATES
from bufplan.importers.source import load

CALLS = list(itertools.product((0, 1, 2, 3, 7, 1 << 60), (0, 1, 2, 6), (-(1 << 62), -3, -1, 0, 1, 2, (1 << 62) + 1)))
"""The length of each of two tensors, and an index."""
CONSTANTS = (-2, -1, 0, 0, 1, 1, 2, 3, 9, (1 << 31) - 1, 1 << 62)


def signed(n):
    return (n + (1 << 63)) % (1 << 64) - (1 << 63)


def unsigned(op):
    return lambda a, b: op(a % (1 << 64), b % (1 << 64))


def divide(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
COMPARISONS = {"eq": operator.eq, "ne": operator.ne}
COMPARISONS |= {f"s{name}": op for name, op in ORDERS.items()}
COMPARISONS |= {f"u{name}": unsigned(op) for name, op in ORDERS.items()}
RING = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul}
EXTREMA = {"minsi": min, "maxsi": max, "minui": unsigned(min), "maxui": unsigned(max)}
DIVISIONS = {"divsi": divide, "floordivsi": operator.floordiv, "remsi": lambda a, b: a - b * divide(a, b)}
DIVISIONS |= {"divui": unsigned(operator.floordiv), "remui": unsigned(operator.mod)}
LOGIC = {"andi": operator.and_, "ori": operator.or_, "xori": operator.xor}
BINARY = RING | EXTREMA | DIVISIONS | LOGIC


class Arithmetic:
    """A function, and the value of each of its numbers on each of the CALLS."""

    def __init__(self, rng):
        self.rng, self.lines, self.values, self.passes = rng, [], [], [True] * len(CALLS)
        self.numbers, self.flags = {"%k": [call[2] for call in CALLS]}, {}
        zero = self.constant(0)
        for position, name in enumerate("ab"):
            self.add(self.numbers, f"tensor.dim %{name}, {zero} : tensor<?xi8>", [call[position] for call in CALLS])
        for _ in range(14):
            rng.choice([self.binary] * 4 + [self.compare] * 2 + [self.select, self.join, self.check])()

    def add(self, table, text, values):
        name = f"%v{len(self.values)}"
        self.lines.append(f"{name} = {text}")
        self.values.append(values)
        table[name] = values
        return name

    def constant(self, n):
        return self.add(self.numbers, f"arith.constant {n} : index", [n] * len(CALLS))

    def operands(self):
        first = self.rng.choice([name for name, values in self.numbers.items() if len(set(values)) > 1])
        second = (
            self.constant(self.rng.choice(CONSTANTS)) if self.rng.random() < 0.5 else self.rng.choice([*self.numbers])
        )
        return self.rng.sample([first, second], 2) if self.rng.random() < 0.3 else (first, second)

    def binary(self):
        name, (a, b) = self.rng.choice([*RING, *RING, *EXTREMA, *DIVISIONS]), self.operands()
        if name not in DIVISIONS or {0, -1}.isdisjoint(self.numbers[b]):
            values = map(signed, map(BINARY[name], self.numbers[a], self.numbers[b]))
            self.add(self.numbers, f"arith.{name} {a}, {b} : index", [*values])

    def compare(self, names=tuple(COMPARISONS)):
        name, (a, b) = self.rng.choice(names), self.operands()
        values = [*map(COMPARISONS[name], self.numbers[a], self.numbers[b])]
        return self.add(self.flags, f"arith.cmpi {name}, {a}, {b} : index", values)

    def select(self):
        flag, (a, b) = self.compare(), self.operands()
        values = [x if c else y for c, x, y in zip(self.flags[flag], self.numbers[a], self.numbers[b])]
        self.add(self.numbers, f"arith.select {flag}, {a}, {b} : index", values)

    def join(self):
        name, a, b = self.rng.choice([*LOGIC]), self.compare(), self.compare()
        self.add(self.flags, f"arith.{name} {a}, {b} : i1", [*map(LOGIC[name], self.flags[a], self.flags[b])])

    def check(self):
        flag = self.compare(("eq", "eq", "sge", "sge", "ne", "sle"))
        if any(passes := [*map(operator.and_, self.passes, self.flags[flag])]):
            self.passes = passes
            self.lines.append(f'cf.assert {flag}, "assumed"')

    @property
    def text(self):
        return "\n".join(["func.func @main(%a: tensor<?xi8>, %b: tensor<?xi8>, %k: index) {", *self.lines, "return }"])


def evaluate(expr, call):
    if expr.name in ("constant", "argument"):
        return expr.detail if expr.name == "constant" else call[expr.detail[0]]
    operands = [evaluate(operand, call) for operand in expr.operands]
    if expr.name == "select":
        return operands[1] if operands[0] else operands[2]
    return (
        COMPARISONS[PREDICATES[expr.detail]](*operands) if expr.name == "cmpi" else signed(BINARY[expr.name](*operands))
    )


def check(seed):
    made = Arithmetic(random.Random(seed))
    module = load(made.text)
    with module.context:
        function = Program(module.operation)["main"]
        sizes, results = sizes_of(function), [result for op in function.snapshot.ops for result in op.results]
        for result, values in zip(results, made.values, strict=True):
            if (size := sizes.number(result)) is None:
                continue
            expr = sizes.algebra.expression(size)
            for call, value in itertools.compress(zip(CALLS, values), made.passes):
                assert signed(evaluate(expr, call)) == value, f"{size} on {call} in\n{made.text}"
                assert value >= 0 or not (is_natural(size) and sizes.algebra.fits(size)), f"{size} in\n{made.text}"


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_polynomials_have_the_values_of_their_arithmetic(first):
    for seed in range(first, first + 100):
        check(seed)
