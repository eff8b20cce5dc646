"""Values, and a writer that keeps the text of a program and its NumPy twin in step."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

DTYPES = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
LARGEST_N = 5


class Dim(NamedTuple):
    """A size of `base + per_n * n`, where n is the argument of `@main`."""

    base: int
    per_n: int = 0

    def at(self, n):
        return self.base + self.per_n * n


def elements(dims):
    return math.prod(dim.at(LARGEST_N) for dim in dims)


def listed(items):
    return ", ".join(map(str, items))


@dataclass(frozen=True)
class Scalar:
    name: str
    type: str

    def __str__(self):
        return self.name


@dataclass(frozen=True)
class Tensor:
    name: str
    dims: tuple
    element: str
    hidden: frozenset = frozenset()
    """The dimensions that are constant, though the type says `?`."""

    def __str__(self):
        return self.name

    def is_static(self, d):
        return not self.dims[d].per_n and d not in self.hidden

    @property
    def dynamic(self):
        return [d for d in range(len(self.dims)) if not self.is_static(d)]

    @property
    def type(self):
        sizes = "".join(f"{dim.base if self.is_static(d) else '?'}x" for d, dim in enumerate(self.dims))
        return f"tensor<{sizes}{self.element}>"


def like(dims, element, hidden=()):
    """A tensor that is not defined yet."""
    return Tensor("", tuple(dims), element, frozenset(d for d in hidden if not dims[d].per_n))


def typed(*values):
    return f"{listed(values)} : {listed(value.type for value in values)}"


def run(steps, env):
    with np.errstate(over="ignore"):
        for step in steps:
            step(env)


N, FLAG = Scalar("%n", "index"), Scalar("%c", "i1")


class Writer:
    def __init__(self, rng):
        self.rng = rng
        self.lines, self.steps, self.count = [], [], 0
        self.scope, self.used = [], set()

    def chance(self, probability):
        return self.rng.random() < probability

    def named(self, value):
        self.count += 1
        return replace(value, name=f"%v{self.count}")

    def define(self, value, text, compute, *operands):
        """One op. `compute` gets the values of `operands`."""
        value = self.named(value)
        self.lines.append(f"{value} = {text}")
        self.steps.append(lambda env: env.__setitem__(value.name, compute(*(env[o.name] for o in operands))))
        self.used.update(operand.name for operand in operands)
        return value

    @contextlib.contextmanager
    def block(self, scope):
        """Collects the lines and steps of a region."""
        outer = self.lines, self.steps, self.scope
        self.lines, self.steps, self.scope = [], [], list(scope)
        yield self.lines, self.steps
        self.lines, self.steps, self.scope = outer

    def constant(self, number, type_="index"):
        return self.define(Scalar("", type_), f"arith.constant {number} : {type_}", lambda: number)

    def index_op(self, name, compute, a, b):
        b = self.constant(b) if isinstance(b, int) else b
        return self.define(Scalar("", "index"), f"arith.{name} {a}, {b} : index", compute, a, b)

    def add(self, a, b):
        return self.index_op("addi", lambda x, y: x + y, a, b)

    def multiply(self, a, b):
        return self.index_op("muli", lambda x, y: x * y, a, b)

    def remainder(self, a, b):
        return self.index_op("remui", lambda x, y: x % y, a, b)

    def size(self, dim):
        """As a constant, from n, or from a tensor that has it."""
        holders = [(tensor, d) for tensor in self.scope for d, own in enumerate(tensor.dims) if own == dim]
        if holders and self.chance(0.5):
            tensor, d = self.rng.choice(holders)
            return self.define(
                Scalar("", "index"), f"tensor.dim {tensor}, {self.constant(d)} : {tensor.type}", dim.at, N
            )
        return self.add(self.multiply(N, dim.per_n), dim.base) if dim.per_n else self.constant(dim.base)

    def dynamic_sizes(self, tensor):
        return listed(self.size(tensor.dims[d]) for d in tensor.dynamic)

    def scalar(self, element):
        if self.chance(0.7):
            return self.constant(self.rng.randint(-9, 99), element)
        return self.define(Scalar("", element), f"arith.index_cast %n : index to {element}", int, N)
