"""Integer expressions over a function's arguments and values, and their largest values."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..dialect.handles import Type
from ..dialect.types import TYPICAL_SIZE

Sampler = Callable[..., np.ndarray]
"""An op on arrays of sample values."""

_MAX_SAMPLES = 1 << 16  # Milliseconds for each op of an expression, and every length up to that of a long text.


@dataclass(frozen=True, eq=False)
class Expr:
    """An `arith` op, a "constant", an "argument" or a "value" that we do not see through.

    The `detail` of the last two is a position or a value's number, and a dimension of it or None. That of a
    "step" is a memref's number, and 0 for its offset or else 1 + the dimension of a stride. That of a "given"
    is a value that the snapshot does not have.
    """

    name: str
    type: Type
    operands: tuple[Expr, ...] = ()
    detail: Any = None
    known_at_entry: bool = True
    """Whether the arguments alone decide it."""

    @property
    def constant(self) -> int | None:
        return self.detail if self.name == "constant" else None


def _nonzero(divisor: np.ndarray) -> np.ndarray:
    return np.where(divisor == 0, 1, divisor)


def _remainder(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.fmod(a, _nonzero(b))


DIVISIONS: dict[str, Sampler] = {
    **dict.fromkeys(("divsi", "divui"), lambda a, b: (a - _remainder(a, b)) // _nonzero(b)),
    **dict.fromkeys(("remsi", "remui"), _remainder),
    **dict.fromkeys(("ceildivsi", "ceildivui"), lambda a, b: -(-a // _nonzero(b))),
    "floordivsi": lambda a, b: a // _nonzero(b),
}
ARITH: dict[str, Sampler] = {
    **DIVISIONS,
    **dict.fromkeys(("index_cast", "index_castui", "extsi", "extui", "trunci"), np.asarray),
    **dict.fromkeys(("maxsi", "maxui"), np.maximum),
    **dict.fromkeys(("minsi", "minui"), np.minimum),
    **dict.fromkeys(("shrsi", "shrui"), np.right_shift),
    **{"addi": np.add, "subi": np.subtract, "muli": np.multiply, "shli": np.left_shift, "select": np.where},
    **{"andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor},
}
"""The ops that we read, each with its value on small numbers."""
COMPARISONS = [operator.eq, operator.ne, *[operator.lt, operator.le, operator.gt, operator.ge] * 2]


def in_order(roots: Iterable[Expr], known: Container[Expr] = ()) -> list[Expr]:
    """The expressions under `roots` that are not `known`, operands first."""
    order: dict[Expr, None] = {}
    stack = list(roots)[::-1]
    while stack:
        missing = [e for e in stack[-1].operands if e not in order and e not in known]
        if missing:
            stack += missing
        elif (expr := stack.pop()) not in known:
            order[expr] = None
    return list(order)


def _evaluate(order: list[Expr], values: dict[Expr, np.ndarray]) -> dict[Expr, np.ndarray]:
    with np.errstate(all="ignore"):
        for expr in order:
            if expr.name == "constant":
                values[expr] = np.asarray(expr.detail, np.int64)
            elif expr.name != "argument":
                compute = COMPARISONS[expr.detail] if expr.name == "cmpi" else ARITH[expr.name]
                values[expr] = np.asarray(compute(*(values[operand] for operand in expr.operands)), np.int64)
    return values


def estimate(expr: Expr, bounds: dict[Expr, int]) -> tuple[int, bool]:
    """The largest value found within the bounds, and True; or a typical value, and False, if a bound is missing.

    Small domains are searched whole, large ones on a grid with its corners. So a plan must still check it.
    """
    order = in_order([expr])
    leaves = [e for e in order if e.name == "argument"]
    flags = {leaf for leaf in leaves if str(leaf.type) == "i1"}
    limits = [1 if leaf in flags else bounds.get(leaf, TYPICAL_SIZE) for leaf in leaves]
    steps = max(2, int(_MAX_SAMPLES ** (1 / max(1, len(leaves)))))
    bounded = all(leaf in bounds or leaf in flags for leaf in leaves)
    axes = [np.linspace(0, limit, min(steps, limit + 1) if bounded else 2)[::-1].round() for limit in limits]
    grid = np.array(list(itertools.islice(itertools.product(*axes), _MAX_SAMPLES)), np.int64)
    return int(np.max(_evaluate(order, dict(zip(leaves, grid.T)))[expr])), bounded
