"""What each op assumes of run-time sizes, where its types cannot say it."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

from ...dialect.bindings import reassociation
from ..flow.ops import Op, ValueId
from ..flow.snapshot import Snapshot
from .counters import trips_of
from .expressions import Expr, describe
from .reader import SizeExpressions


class ShapeRule(NamedTuple):
    condition: Expr
    problem: str


class ShapeRules:
    """A valid call keeps them all, so the analysis of sizes may learn from them. `bounds/` has those on indices."""

    def __init__(self, snapshot: Snapshot, sizes: SizeExpressions) -> None:
        self._snapshot, self._sizes = snapshot, sizes

    def of(self, op: Op) -> list[ShapeRule]:
        """The rules that the types do not already keep."""
        shapes = (self._snapshot.shape(value) for value in (*op.operands, *op.results))
        if all(shape is not None and min(shape, default=0) >= 0 for shape in shapes):
            return []
        return [ShapeRule(condition, problem) for condition, problem in self._of(op) if not condition.constant]

    def _of(self, op: Op) -> Iterator[tuple[Expr, str]]:
        if op.traits.structured and len(op.handle.regions):
            yield from self._loops(op)
        elif op.traits.casts or op.traits.copies:
            yield from self._agree([self._ranked(value) for value in (*op.operands, *op.results)])
        elif op.name == "tensor.concat":
            axis = op.handle.attributes["dim"].value
            yield from self._agree([self._sizes.extents(part) for part in (*op.operands, *op.results)], but=axis)
            total = reduce(partial(self._sizes.make, "addi"), (self._sizes.extent(part, axis) for part in op.operands))
            yield self._equal(total, self._sizes.extent(op.results[0], axis))
        elif op.traits.sliced:
            yield from self._insertion(op)
        elif op.name in ("memref.expand_shape", "tensor.expand_shape"):
            parts = self._sizes.extents(op.results[0])
            for whole, group in zip(self._sizes.extents(op.operands[0]), reassociation(op.handle)):
                yield self._equal(whole, self._sizes.product(parts[d] for d in group))
        elif op.name in ("memref.reshape", "tensor.reshape"):
            before, after = (self._ranked(value) for value in (op.operands[0], op.results[0]))
            if before is not None and after is not None:
                yield self._equal(self._sizes.product(before), self._sizes.product(after))
        elif op.name == "tensor.empty":
            yield from self.of_sizes(op)

    def of_sizes(self, op: Op) -> Iterator[ShapeRule]:
        """Of an op that makes a tensor or a buffer."""
        for size in self._sizes.dynamic_extents(op.results[0]):
            if size.known_at_entry and not size.is_dimension:
                yield ShapeRule(self._sizes.compare("sge", size, 0), "gets a negative size")

    def _ranked(self, value: ValueId) -> list[Expr] | None:
        return None if self._snapshot.shape(value) is None else self._sizes.extents(value)

    def _equal(self, a: Expr, b: Expr) -> tuple[Expr, str]:
        return self._sizes.compare("eq", a, b), f"needs {describe(a)} and {describe(b)} to agree"

    def _agree(self, shapes: Sequence[list[Expr] | None], but: int | None = None) -> Iterator[tuple[Expr, str]]:
        for first, other in pairwise(shape for shape in shapes if shape is not None):
            yield from (self._equal(a, b) for d, (a, b) in enumerate(zip(first, other)) if d != but)

    def _loops(self, op: Op) -> Iterator[tuple[Expr, str]]:
        counts: dict[int, Expr] = {}
        for loop, size in trips_of(op, self._sizes):
            yield self._equal(counts.setdefault(loop, size), size)

    def _insertion(self, op: Op) -> Iterator[tuple[Expr, str]]:
        counts = self._sizes.mixed(op, "static_sizes", 3)
        wanted = (count for count, n in zip(counts, op.handle.attributes["static_sizes"]) if n < 0)
        return map(self._equal, self._sizes.dynamic_extents(op.operands[0]), wanted)
