"""Lookups in a table: a `tensor.extract` or a `memref.load` in the body of a linalg op.

Most take whole rows: their last index is that of a loop, and nothing else about them changes along that loop.
"""

from __future__ import annotations

from dataclasses import dataclass

from ...dialect.bindings import defining_op
from ...dialect.handles import Operation, Value
from ...dialect.structured import Structured
from ...dialect.traits import traits_of


@dataclass(frozen=True)
class Lookup:
    access: Operation
    steps: list[Operation]
    """The ops of the body that give its indices, and the assertions before it with what they need."""
    inputs: list[int]
    """The operands that those read."""
    loops: list[int]
    """The loops along which any of that changes."""
    row: int | None
    """The one of them that runs along a row of the table."""

    @classmethod
    def of(cls, op: Structured, access: Operation) -> Lookup | None:
        """None unless it could run apart from the rest of the body."""
        earlier = op.body[: op.body.index(access)] if access in op.body else None
        if earlier is None or not all(map(_only_reads_or_asserts, earlier)):
            return None
        indices, assertions = list(access.operands)[1:], [own for own in earlier if traits_of(own.name).asserts]
        conditions = [own.operands[0] for own in assertions]
        inputs, needed = op.needed_for([*indices, *conditions])
        if any(position >= op.inputs for position in inputs):
            return None
        steps = [own for own in earlier if own in needed or own in assertions]
        moves = _Moves(op, steps)
        row = moves.stepping(indices[-1]) if indices else None
        if row in moves.of(*indices[:-1], *conditions):
            row = None
        return cls(access, steps, inputs, sorted(moves.of(*indices, *conditions)), row)


def _only_reads_or_asserts(op: Operation) -> bool:
    traits = traits_of(op.name)
    return not len(op.regions) and (traits.pure or traits.reads_only or traits.asserts)


class _Moves:
    """The loops along which each value of a body changes."""

    def __init__(self, op: Structured, steps: list[Operation]) -> None:
        pairs = zip(op.arguments, op.maps)
        self._loops = {argument: {loop for s in map_ for loop, _ in s.terms} for argument, map_ in pairs}
        for step in steps:
            loops = {step.attributes["dim"].value} if step.name == "linalg.index" else self.of(*step.operands)
            self._loops |= dict.fromkeys(step.results, loops)

    def of(self, *values: Value) -> set[int]:
        return {loop for value in values for loop in self._loops.get(value, ())}

    def stepping(self, index: Value) -> int | None:
        """A loop with whose each trip the index grows by one."""
        if not self.of(index) or (op := defining_op(index)) is None:
            return None
        if op.name == "linalg.index":
            return op.attributes["dim"].value
        if op.name == "arith.addi":
            for one, other in (op.operands, list(op.operands)[::-1]):
                if (loop := self.stepping(one)) is not None and loop not in self.of(other):
                    return loop
        return None
