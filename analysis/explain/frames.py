"""The numbers of one call: what a function's sizes come to, given those of its arguments."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping

import numpy as np

from ...base.units import Bytes
from ...dialect.types import element_bytes
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from ..sizes.counters import counters_of
from ..sizes.expressions import ARITH, COMPARISONS, Expr, in_order
from ..sizes.reader import SizeExpressions

Leaf = tuple[int, int | None]
"""An argument's position, and one of its dimensions, or None for the value of an integer."""
Numbers = dict[int | None, int | None]
"""Of one value, in the same way. None where only the data tells."""


def whole_expressions(function: Function) -> SizeExpressions:
    """Read in program order, so that no chain of arithmetic is too long to be seen through."""
    sizes, snapshot = SizeExpressions(function), function.snapshot
    for op in (op for op in snapshot.ops if op.name.startswith("arith.")):
        sizes.number(op.results[0])
    return sizes


class Frame:
    def __init__(self, function: Function, given: Mapping[Leaf, int | None], sizes: SizeExpressions) -> None:
        self.function, self.sizes = function, sizes
        self._leaves: dict[tuple[str, tuple[int, int | None]], int | None]
        self._leaves = {("argument", leaf): number for leaf, number in given.items()}
        self._assumed: dict[Expr, int] = {}
        self._known: dict[Expr, int | None] = {}

    def copy(self) -> Frame:
        twin = copy.copy(self)
        twin._leaves, twin._assumed, twin._known = dict(self._leaves), dict(self._assumed), {}
        return twin

    def evaluate(self, expr: Expr) -> int | None:
        for node in in_order([expr], self._known):
            self._known[node] = self._assumed[node] if node in self._assumed else self._compute(node)
        return self._known[expr]

    def _compute(self, expr: Expr) -> int | None:
        if not expr.operands:
            return expr.constant if expr.name == "constant" else self._leaves.get((expr.name, expr.detail))
        operands = [self._known[operand] for operand in expr.operands]
        if expr.name == "select" and operands[0] is not None:
            return operands[1 if operands[0] else 2]
        if None in operands:
            return None
        compute = COMPARISONS[expr.detail] if expr.name == "cmpi" else ARITH[expr.name]
        with np.errstate(all="ignore"):
            return int(compute(*np.array(operands, np.int64)))

    def number(self, value: ValueId) -> int | None:
        return self.evaluate(self.sizes.number(value))

    def bounds(self, loop: Op) -> list[int | None]:
        """The lower one, the upper one and the step of an `scf.for`."""
        counters = counters_of(loop, self.sizes) if loop.name == "scf.for" else None
        return [*map(self.evaluate, counters[0][1:])] if counters else [None] * 3

    def numbers(self, value: ValueId) -> Numbers:
        """A scalar's value, or the dimensions of anything else."""
        if self.function.snapshot.is_memref[value]:
            return {d: self.evaluate(extent) for d, extent in enumerate(self.sizes.extents(value))}
        return {None: self.number(value)}

    def bytes(self, value: ValueId, pointer_width: int = 64) -> Bytes | None:
        """Of a memref."""
        snapshot, extents = self.function.snapshot, [*self.numbers(value).values()]
        element = element_bytes(snapshot.types[value].element_type, pointer_width)
        if element is None or None in extents or snapshot.shape(value) is None:
            return None
        return Bytes(element * math.prod(max(extent or 0, 0) for extent in extents))

    def bind(self, value: ValueId, numbers: Numbers) -> None:
        """What a block's argument or an op's result is, from now on."""
        self._leaves.update((("value", (value, dimension)), number) for dimension, number in numbers.items())
        self._known = {}

    def assume(self, condition: ValueId, truth: int) -> None:
        """Until `forget`."""
        self._assumed[self.sizes.number(condition)] = truth
        self._known = {}

    def forget(self) -> None:
        self._assumed, self._known = {}, {}

    def passed_by(self, call: Op) -> dict[Leaf, int | None]:
        numbers = enumerate(map(self.numbers, call.operands))
        return {(position, dimension): number for position, own in numbers for dimension, number in own.items()}


def frames_from(entry: Function, given: Mapping[Leaf, int | None]) -> dict[str, Frame]:
    """For an entry and all that it calls, by name. A callee is as at the first of its calls."""
    program, frames = entry.program, {entry.name: Frame(entry, given, whole_expressions(entry))}
    bodies, pending = {function.name for function in program.functions}, [frames[entry.name]]
    for frame in pending:
        for call in frame.function.snapshot.named("func.call"):
            if call.callee in bodies and call.callee not in frames:
                callee = program[call.callee]
                frames[callee.name] = Frame(callee, frame.passed_by(call), whole_expressions(callee))
                pending.append(frames[callee.name])
    return frames
