"""Sizes as expressions of a function's arguments, which can be computed before its body runs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from ..dialect.bindings import Type, argument_attribute, attribute, constant_of, ir_of
from ..dialect.errors import BufplanError
from ..dialect.plan import ARENA, MAX_SHAPE, MAX_VALUE
from .program import Function
from .snapshot import Op

_TYPICAL = 128
_MAX_SAMPLES = 1 << 16
_MAX_DEPTH = 150
_SIZES_START = {"memref.alloc": 0, "memref.alloca": 0, ARENA: 0, "memref.expand_shape": 1, "memref.view": 2}
"""For ops that take the dynamic sizes of their result, the first such operand."""


@dataclass(frozen=True, eq=False)
class Expr:
    """An `arith` op, a "constant", or an "argument" (its position, and a dimension or None)."""

    name: str
    type: Type
    operands: tuple[Expr, ...] = ()
    detail: Any = None


def _nonzero(divisor: np.ndarray) -> np.ndarray:
    return np.where(divisor == 0, 1, divisor)


def _remainder(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.fmod(a, _nonzero(b))


DIVISIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("divsi", "divui"), lambda a, b: (a - _remainder(a, b)) // _nonzero(b)),
    **dict.fromkeys(("remsi", "remui"), _remainder),
    **dict.fromkeys(("ceildivsi", "ceildivui"), lambda a, b: -(-a // _nonzero(b))),
    "floordivsi": lambda a, b: a // _nonzero(b),
}
_ARITH: dict[str, Callable[..., Any]] = {
    **DIVISIONS,
    **dict.fromkeys(("index_cast", "index_castui", "extsi", "extui", "trunci"), np.int64),
    **dict.fromkeys(("maxsi", "maxui"), np.maximum),
    **dict.fromkeys(("minsi", "minui"), np.minimum),
    **dict.fromkeys(("shrsi", "shrui"), np.right_shift),
    **{"addi": np.add, "subi": np.subtract, "muli": np.multiply, "shli": np.left_shift, "select": np.where},
    **{"andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor},
}
_COMPARISONS = [np.equal, np.not_equal, *[np.less, np.less_equal, np.greater, np.greater_equal] * 2]
_AFFINE = {"AffineAddExpr": "addi", "AffineMulExpr": "muli", "AffineFloorDivExpr": "floordivsi"} | {
    "AffineCeilDivExpr": "ceildivsi"
}


def in_order(roots: Iterable[Expr], known: Any = ()) -> list[Expr]:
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


class SizeExpressions:
    """Equal expressions are the same object."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._snapshot = function.snapshot
        self._ir = ir_of(function.handle)
        self._index = self._ir.IndexType.get()
        self._interned: dict[tuple[Any, ...], Expr] = {}
        self._values: dict[int, Expr | None] = {}

    def make(self, name: str, *operands: Expr | int, type_: Type | None = None, detail: Any = None) -> Expr:
        exprs = tuple(self.make("constant", detail=o) if isinstance(o, int) else o for o in operands)
        key = (name, self._index if type_ is None else type_, exprs, detail)
        return self._interned.get(key) or self._interned.setdefault(key, Expr(*key))

    def elements(self, alloc: Op) -> Expr | None:
        """The element count of an alloc; zero if the arguments show that it will not run."""
        count = self.make("constant", detail=1)
        for dimension in range(self._snapshot.types[alloc.results[0]].rank):
            if (size := self.dimension(alloc.results[0], dimension, 0)) is None:
                return None
            count = self.make("muli", count, self.make("maxsi", size, 0))
        # A branch may be there to avoid a huge size, so the size counts only if the branch is taken.
        op = alloc
        while parent := op.block.parent:
            if parent.name == "scf.if" and (condition := self._value(parent.operands[0], 0)):
                arms: tuple[Expr | int, ...] = (count, 0) if op.block is parent.regions[0][0] else (0, count)
                count = self.make("select", condition, *arms)
            elif parent.semantics.regions == "once":
                return None
            op = parent
        dominates = self._function.dominance.dominates
        return count if all(dominates(op.point, end.point) for end in self._snapshot.named("func.return")) else None

    def dimension(self, value: int, dimension: int, depth: int = 0) -> Expr | None:
        type_, op = self._snapshot.types[value], self._snapshot.defining_op(value)
        if not isinstance(type_, self._ir.MemRefType) or not 0 <= dimension < type_.rank or depth > _MAX_DEPTH:
            return None
        if type_.shape[dimension] >= 0:
            return self.make("constant", detail=type_.shape[dimension])
        if value in self._snapshot.arguments:
            return self.make("argument", detail=(self._snapshot.arguments.index(value), dimension))
        if op is None:
            return None
        if op.name in _SIZES_START or op.name == "memref.subview":
            first = (
                _SIZES_START[op.name] if op.name in _SIZES_START else 1 + op.handle.attributes["operandSegmentSizes"][1]
            )
            return self._value(op.operands[first + sum(size < 0 for size in type_.shape[:dimension])], depth + 1)
        if op.name == "memref.collapse_shape":
            group = op.handle.attributes["reassociation"][dimension]
            sizes = [size for d in group if (size := self.dimension(op.operands[0], d.value, depth + 1))]
            return reduce(partial(self.make, "muli"), sizes) if len(sizes) == len(group) else None
        return self.dimension(op.operands[0], dimension, depth + 1) if op.name == "memref.cast" else None

    def _value(self, value: int, depth: int) -> Expr | None:
        if value not in self._values:
            self._values[value] = None
            self._values[value] = self._read(value, depth + 1) if depth < _MAX_DEPTH else None
        return self._values[value]

    def _read(self, value: int, depth: int) -> Expr | None:
        snapshot = self._snapshot
        type_, op = snapshot.types[value], snapshot.defining_op(value)
        if not isinstance(type_, self._ir.IndexType | self._ir.IntegerType):
            return None
        if op is None:
            is_argument = value in snapshot.arguments
            return (
                self.make("argument", type_=type_, detail=(snapshot.arguments.index(value), None))
                if is_argument
                else None
            )
        if op.name == "arith.constant":
            return self.make("constant", type_=type_, detail=int(op.handle.attributes["value"].value))
        if op.name == "memref.dim":
            dimension = constant_of(snapshot.values[op.operands[1]])
            return None if dimension is None else self.dimension(op.operands[0], int(dimension), depth)
        dialect, _, name = op.name.partition(".")
        if op.name != "affine.apply" and (dialect != "arith" or (name not in _ARITH and name != "cmpi")):
            return None
        operands = [expr for operand in op.operands if (expr := self._value(operand, depth))]
        if len(operands) < len(op.operands):
            return None
        if dialect == "affine":
            map_ = op.handle.attributes["map"].value
            return self._affine(map_.results[0], operands[: map_.n_dims], operands[map_.n_dims :])
        predicate = attribute(op.handle, "predicate")
        return self.make(name, *operands, type_=type_, detail=None if predicate is None else predicate.value)

    def _affine(self, expr: Any, dimensions: list[Expr], symbols: list[Expr]) -> Expr:
        expr = expr.maybe_downcast()
        kind = type(expr).__name__
        if kind == "AffineConstantExpr":
            return self.make("constant", detail=expr.value)
        if kind in ("AffineDimExpr", "AffineSymbolExpr"):
            return (dimensions if kind == "AffineDimExpr" else symbols)[expr.position]
        left, right = (self._affine(side, dimensions, symbols) for side in (expr.lhs, expr.rhs))
        if kind == "AffineModExpr":
            return self.make("subi", left, self.make("muli", self.make("floordivsi", left, right), right))
        return self.make(_AFFINE[kind], left, right)

    def bounds(self) -> dict[Expr, int]:
        """The upper bounds that the function declares for its arguments."""
        found, handle = {}, self._function.handle
        for position, value in enumerate(self._snapshot.arguments):
            type_ = self._snapshot.types[value]
            if (shape := argument_attribute(handle, position, MAX_SHAPE)) is not None:
                fits = isinstance(shape, self._ir.DenseI64ArrayAttr) and len(shape) == getattr(type_, "rank", -1)
                if not fits or min(shape, default=0) < 0:
                    message = (
                        f"'{MAX_SHAPE}' of argument {position} must be an array<i64> with a size for each dimension"
                    )
                    raise BufplanError(message, handle.location)
                for dimension, bound in enumerate(shape):
                    if type_.shape[dimension] < 0:
                        found[self.make("argument", detail=(position, dimension))] = bound
            if (bound := argument_attribute(handle, position, MAX_VALUE)) is not None:
                leaf = self._value(value, 0)
                if leaf is None or not isinstance(bound, self._ir.IntegerAttr) or bound.value < 0:
                    message = f"'{MAX_VALUE}' of argument {position} must be an integer, at least 0, on an integer"
                    raise BufplanError(message, handle.location)
                found[leaf] = bound.value
        return found


def _evaluate(order: list[Expr], values: dict[Expr, Any]) -> dict[Expr, Any]:
    with np.errstate(all="ignore"):
        for expr in order:
            if expr.name == "constant":
                values[expr] = np.int64(expr.detail)
            elif expr.name != "argument":
                compute = _COMPARISONS[expr.detail] if expr.name == "cmpi" else _ARITH[expr.name]
                values[expr] = np.asarray(compute(*(values[operand] for operand in expr.operands)), np.int64)
    return values


def estimate(expr: Expr, bounds: dict[Expr, int]) -> tuple[int, bool]:
    """The largest value found within the bounds, and True; or a typical value, and False, if a bound is missing.

    Small domains are searched whole, large ones on a grid with its corners. So a plan must still check it.
    """
    order = in_order([expr])
    leaves = [e for e in order if e.name == "argument"]
    flags = {leaf for leaf in leaves if str(leaf.type) == "i1"}
    limits = [1 if leaf in flags else bounds.get(leaf, _TYPICAL) for leaf in leaves]
    steps = max(2, int(_MAX_SAMPLES ** (1 / max(1, len(leaves)))))
    bounded = all(leaf in bounds or leaf in flags for leaf in leaves)
    axes = [np.linspace(0, limit, min(steps, limit + 1) if bounded else 2)[::-1].round() for limit in limits]
    grid = np.array(list(itertools.islice(itertools.product(*axes), _MAX_SAMPLES)), np.int64)
    return int(np.max(_evaluate(order, dict(zip(leaves, grid.T)))[expr])), bounded
