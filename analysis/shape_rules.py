"""What each op assumes of run-time sizes, where its types cannot say it."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

from ..dialect.bindings import ir_of, reassociation
from ..dialect.builder import SLICE_LISTS
from ..dialect.handles import AffineExpr
from ..dialect.structured import Structured, written_maps
from .expressions import Expr
from .sizes import SizeExpressions
from .snapshot import Op, Snapshot, ValueId


class Rule(NamedTuple):
    op: Op
    condition: Expr
    problem: str


class ShapeRules:
    """A valid call keeps them all. An index that the body computes from data or a loop is the program's own affair."""

    def __init__(self, snapshot: Snapshot, sizes: SizeExpressions) -> None:
        self._snapshot, self._sizes, self._ir = snapshot, sizes, ir_of(snapshot.handle)

    def __iter__(self) -> Iterator[Rule]:
        """The rules that the types do not already keep."""
        for op in self._snapshot.ops:
            shapes = [self._snapshot.shape(value) for value in (*op.operands, *op.results)]
            is_static = all(shape is not None and min(shape, default=0) >= 0 for shape in shapes)
            if not is_static or (op.traits.sliced is not None and () in shapes):
                for condition, problem in self._of(op):
                    if not condition.constant:
                        yield Rule(op, condition, f"'{op.name}' {problem}")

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
        elif op.traits.sliced is not None:
            yield from self._slice(op, op.traits.sliced)
        elif op.name in ("memref.expand_shape", "tensor.expand_shape"):
            parts = self._sizes.extents(op.results[0])
            for whole, group in zip(self._sizes.extents(op.operands[0]), reassociation(op.handle)):
                yield self._equal(whole, self._sizes.product(parts[d] for d in group))
        elif op.name == "tensor.reshape":
            before, after = (self._ranked(value) for value in (op.operands[0], op.results[0]))
            if before is not None and after is not None:
                yield self._equal(self._sizes.product(before), self._sizes.product(after))
        elif op.name == "tensor.empty":
            for size in self._sizes.extents(op.results[0]):
                if size.known_at_entry and not _is_dimension(size):
                    yield self._sizes.compare("sge", size, 0), "gets a negative size"

    def _ranked(self, value: ValueId) -> list[Expr] | None:
        return None if self._snapshot.shape(value) is None else self._sizes.extents(value)

    def _equal(self, a: Expr, b: Expr) -> tuple[Expr, str]:
        return self._sizes.compare("eq", a, b), f"needs {_describe(a)} and {_describe(b)} to agree"

    def _agree(self, shapes: Sequence[list[Expr] | None], but: int | None = None) -> Iterator[tuple[Expr, str]]:
        for first, other in pairwise(shape for shape in shapes if shape is not None):
            yield from (self._equal(a, b) for d, (a, b) in enumerate(zip(first, other)) if d != but)

    def _inside(self, ends: Sequence[Expr], counts: Sequence[Expr], size: Expr) -> tuple[Expr, str]:
        """Both ends of a range of indices are below `size`, unless one of `counts` makes the range empty."""
        compare = self._sizes.compare
        inside = [check for end in ends for check in (compare("sge", end, 0), compare("slt", end, size))]
        empty = [compare("sle", count, 0) for count in counts]
        return self._sizes.any_of([self._sizes.all_of(inside), *empty]), f"reaches outside {_describe(size)}"

    def _loops(self, op: Op) -> Iterator[tuple[Expr, str]]:
        counts: dict[int, Expr] = {}
        windows = []
        for operand, subscripts in zip(op.operands, self._subscripts(op)):
            for subscript, size in zip(subscripts, self._sizes.extents(operand)):
                if isinstance(subscript, self._ir.AffineDimExpr):
                    yield self._equal(counts.setdefault(subscript.position, size), size)
                else:
                    windows.append((subscript, size))
        trips = [counts[loop] for loop in sorted(counts)]
        corners = [self._sizes.make("constant", detail=0)] * len(trips), [self._sizes.make("subi", n, 1) for n in trips]
        for subscript, size in windows:
            yield self._inside([self._sizes.affine(subscript, corner) for corner in corners], trips, size)

    def _subscripts(self, op: Op) -> list[list[AffineExpr]]:
        """For each operand, affine expressions."""
        if (maps := written_maps(op.handle)) is not None:
            symbols = any(map_.value.n_symbols for map_ in maps)
            return [] if symbols else [[result.maybe_downcast() for result in map_.value.results] for map_ in maps]
        structured = Structured.of(op.handle)
        return [[self._ir.AffineDimExpr.get(s.loop) for s in map_] for map_ in structured.maps] if structured else []

    def _slice(self, op: Op, whole: int) -> Iterator[tuple[Expr, str]]:
        make = self._sizes.make
        offsets, counts, steps = (self._sizes.mixed(op, name, i) for i, name in enumerate(SLICE_LISTS, whole + 1))
        if whole:
            wanted = (count for count, n in zip(counts, op.handle.attributes["static_sizes"]) if n < 0)
            yield from map(self._equal, self._sizes.dynamic_extents(op.operands[0]), wanted)
        for offset, count, step, size in zip(offsets, counts, steps, self._sizes.extents(op.operands[whole])):
            last = make("addi", offset, make("muli", make("subi", count, 1), step))
            condition, problem = self._inside([offset, last], counts, size)
            if condition.known_at_entry and not (offset.constant == 0 and step.constant == 1 and count is size):
                yield condition, problem


def _is_dimension(size: Expr) -> bool:
    return size.name == "argument" and size.detail[1] is not None


def _describe(size: Expr) -> str:
    if _is_dimension(size):
        return f"dimension {size.detail[1]} of argument {size.detail[0]}"
    if size.name == "argument":
        return f"argument {size.detail[0]}"
    return "a computed size" if size.constant is None else f"a size of {size.constant}"
