"""Integer expressions over a function's arguments and values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...dialect.handles import Type

Sampler = Callable[..., np.ndarray]
"""An op on arrays of sample values."""

RING = ("addi", "subi", "muli")


@dataclass(frozen=True, eq=False)
class Expr:
    """An `arith` op, a "constant", an "argument" or a "value" that we do not see through.

    The `detail` of the last two is a position or a value's number, and a dimension of it or None. That of a
    "step" is a memref's number, and 0 for its offset or else 1 + the dimension of a stride. That of a "given"
    is a value that the snapshot does not have. That of an "address" starts with a memref's number, and that of a
    "counter" is the point of a linalg op and one of its loops.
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

    @property
    def is_dimension(self) -> bool:
        return self.name in ("argument", "value") and self.detail[1] is not None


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


def describe(size: Expr) -> str:
    """For a message."""
    if size.name == "argument":
        position, dimension = size.detail
        return f"argument {position}" if dimension is None else f"dimension {dimension} of argument {position}"
    return "a computed size" if size.constant is None else f"a size of {size.constant}"
