"""What an op needs of its run-time operands, so that it stays inside its buffers and does not trap."""

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

from ...base.units import largest_size
from ...dialect.bindings import int_attribute, ir_of
from ...dialect.builder import SLICE_LISTS
from ...dialect.handles import AffineExpr
from ...dialect.types import element_bytes, is_identity, layout_of
from ..flow.ops import Op, ValueId
from ..flow.snapshot import Snapshot
from ..sizes.counters import counters_of, subscripts_of
from ..sizes.expressions import DIVISIONS, Expr, describe
from ..sizes.intervals import bits_of
from ..sizes.reader import SizeExpressions
from .prover import Prover
from .reach import Reach


class Requirement(NamedTuple):
    what: Reach | Expr
    problem: str
    """What the op does otherwise, as in "divides by zero"."""
    unless: tuple[Expr, ...] = ()
    """Each of these excuses it."""
    each_iteration: bool = False
    """Whether it speaks of the counters of the op itself."""

    def condition(self, sizes: SizeExpressions) -> Expr:
        own = self.what.condition(sizes) if isinstance(self.what, Reach) else self.what
        return sizes.any_of([own, *self.unless])


_SIZED = ("expand_shape", "reshape", "realloc", "view", "reinterpret_cast")
"""Beside fresh buffers and slices, the ops of `tensor` and `memref` that take the sizes of their result."""


class Rules:
    def __init__(self, snapshot: Snapshot, sizes: SizeExpressions, prover: Prover, pointer_width: int) -> None:
        self._snapshot, self._sizes, self._prover, self._pointer_width = snapshot, sizes, prover, pointer_width
        self._ir = ir_of(snapshot.handle)
        self._by_name = {
            **dict.fromkeys(("tensor.dim", "memref.dim"), self._dimension),
            **dict.fromkeys(("vector.extract", "vector.insert"), self._lane),
            **dict.fromkeys(("scf.for", "scf.parallel", "scf.forall"), self._steps),
            "memref.assume_alignment": self._assumed_alignment,
            "memref.view": self._view,
            "memref.reinterpret_cast": self._reinterpretation,
            "memref.cast": self._promised_layout,
        }

    def of(self, op: Op) -> Iterator[Requirement]:
        """Each may rest on those before it."""
        dialect, _, name = op.name.partition(".")
        if dialect == "affine":
            yield from self._affine_divisions(op)
        if op.name == "tensor.pad":
            yield from self._padding(op)
        if op.traits.fresh or op.traits.sliced == 0 or (dialect in ("tensor", "memref") and name in _SIZED):
            yield from self._result_size(op)
        if op.traits.indexed is not None:
            yield from self._access(op, op.traits.indexed)
        elif op.traits.sliced is not None:
            yield from self._slice(op, op.traits.sliced)
        elif op.traits.structured:
            yield from self._windows(op)
        elif op.traits.may_trap and dialect in ("arith", "index", "math"):
            yield from self._division(op)
        elif op.name in self._by_name:
            yield from self._by_name[op.name](op)

    def _inside(self, first: Expr, size: Expr, count: Expr | int = 1, step: Expr | int = 1) -> Requirement:
        make = self._sizes.make
        axes = () if count == 1 else ((make("subi", count, 1), self._sizes.exprs(step)[0]),)
        return Requirement(Reach(first, size, axes), f"reaches outside {describe(size)}")

    def _result_size(self, op: Op) -> Iterator[Requirement]:
        sizes, result = self._sizes, op.results[0]
        if not (extents := sizes.dynamic_extents(result)):
            return
        for extent in extents:
            yield from map(self._no_overflow, self._prover.may_wrap(extent))
            yield Requirement(sizes.compare("sge", extent, 0), "gets a negative size")
        type_ = self._snapshot.types[result]
        row = (element_bytes(type_.element_type, self._pointer_width) or 1) * math.prod(n for n in type_.shape if n > 0)
        (room,) = sizes.exprs(largest_size(self._pointer_width) // row)
        if not (op.traits.sliced == 0 and self._is_part(op)):
            for extent in extents:
                yield Requirement(
                    sizes.compare("sle", extent, room), "runs out of memory: its size outgrows the address space"
                )
                room = sizes.make("divui", room, sizes.make("maxsi", extent, 1))

    def _is_part(self, slice_: Op) -> bool:
        """Whether it is no larger than its source, which it may be with a step of zero."""
        return all(step.constant for step in self._sizes.mixed(slice_, "static_strides", 3))

    def _no_overflow(self, arithmetic: Expr) -> Requirement:
        """Later passes take the sums and products that give a size for polynomials."""
        sizes, make, (a, b) = self._sizes, self._sizes.make, arithmetic.operands
        if arithmetic.name == "muli" and (factor := a.constant or b.constant):
            other, most = b if a.constant else a, ((1 << self._pointer_width - 1) - 1) // abs(factor)
            exact = sizes.all_of([sizes.compare("sge", other, -most), sizes.compare("sle", other, most)])
        elif arithmetic.name == "muli":
            exact = sizes.any_of([sizes.compare("eq", a, 0), sizes.compare("eq", make("divsi", arithmetic, a), b)])
        else:
            signs = make("xori", a, arithmetic), make("xori", b, arithmetic if arithmetic.name == "addi" else a)
            exact = sizes.compare("sge", make("andi", *signs), 0)
        return Requirement(exact, "runs out of memory: the arithmetic for its size overflows")

    def _padding(self, op: Op) -> Iterator[Requirement]:
        for amount in (*self._sizes.mixed(op, "static_low", 1), *self._sizes.mixed(op, "static_high", 2)):
            yield Requirement(self._sizes.compare("sge", amount, 0), "gets a negative amount of padding")
        for size, padded in zip(self._sizes.extents(op.results[0]), self._sizes.padded_extents(op)):
            yield Requirement(self._sizes.compare("eq", size, padded), f"does not come to {describe(size)}")

    def _dimension(self, op: Op) -> Iterator[Requirement]:
        if (shape := self._snapshot.shape(op.operands[0])) is not None:
            (rank,) = self._sizes.exprs(len(shape))
            yield Requirement(
                Reach(self._sizes.number(op.operands[1]), rank), "asks for a dimension that does not exist"
            )

    def _slice(self, op: Op, whole: int) -> Iterator[Requirement]:
        offsets, counts, steps = (self._sizes.mixed(op, name, i) for i, name in enumerate(SLICE_LISTS, whole + 1))
        empty = tuple(self._sizes.compare("sle", count, 0) for count in counts)
        for offset, count, step, size in zip(offsets, counts, steps, self._sizes.extents(op.operands[whole])):
            if not (offset.constant == 0 and step.constant == 1 and count is size):
                yield self._inside(offset, size, count, step)._replace(unless=empty)

    def _windows(self, op: Op) -> Iterator[Requirement]:
        """The verifier looks at static shapes only, and only at the first iteration and the last."""
        is_static = all(min(self._snapshot.shape(value) or (0,)) >= 0 for value in op.operands)
        if (op.structured and is_static) or not (counters := counters_of(op, self._sizes)):
            return
        indices = [counter.value for counter in counters]
        for operand, subscripts in zip(op.operands, subscripts_of(op)):
            for subscript, size in zip(subscripts, self._sizes.extents(operand)):
                if not isinstance(subscript, self._ir.AffineDimExpr):
                    yield self._inside(self._sizes.affine(subscript, indices), size)._replace(each_iteration=True)

    def indices(self, op: Op, position: int) -> list[Expr]:
        """Of an access to the operand at a position."""
        rest = op.operands[position + 1 :]
        if op.name.startswith("affine."):
            return self._sizes.mapped(op.handle.attributes["map"], rest)
        return [*map(self._sizes.number, rest[: len(self._snapshot.shape(op.operands[position]) or ())])]

    def _access(self, op: Op, position: int) -> Iterator[Requirement]:
        shaped, indices = op.operands[position], self.indices(op, position)
        sizes, lanes = self._sizes.extents(shaped), self._lanes(op, shaped)
        if op.name.startswith("vector.transfer_"):
            yield from self._transfer(op, indices, sizes, lanes)
        elif op.traits.masked:
            return  # Its lanes are checked one by one.
        elif len(lanes) == 1 < len(sizes):  # It may go on into the next row.
            yield self._inside(*self.place_and_span(shaped, indices), lanes[0])
        else:
            yield from map(self._inside, indices, sizes, [1] * (len(sizes) - len(lanes)) + lanes)
        if (alignment := int_attribute(op.handle, "alignment")) and self._snapshot.is_memref[shaped]:
            yield from self._aligned(shaped, indices, alignment)

    def _lanes(self, op: Op, shaped: ValueId) -> list[int]:
        """The shape of the vector that an op loads or stores. Nothing if that is one element."""
        types = [self._snapshot.types[value] for value in (*op.results, *op.operands)]
        vector = next((type_ for type_ in types if isinstance(type_, self._ir.VectorType)), None)
        element = self._snapshot.types[shaped].element_type
        return [] if vector is None else vector.shape[: vector.rank - getattr(element, "rank", 0)]

    def _transfer(self, op: Op, indices: list[Expr], sizes: list[Expr], lanes: list[int]) -> Iterator[Requirement]:
        """Along a dimension that is not declared in bounds, the op itself stops at the end."""
        results = (result.maybe_downcast() for result in op.handle.attributes["permutation_map"].value.results)
        axes = zip(results, lanes, op.handle.attributes["in_bounds"])
        along = {axis.position: (n, flag.value) for axis, n, flag in axes if isinstance(axis, self._ir.AffineDimExpr)}
        for dimension, (index, size) in enumerate(zip(indices, sizes)):
            count, is_declared = along.get(dimension, (1, True))
            limit = self._sizes.exprs(min(largest_size(self._pointer_width), (1 << 31) - 1 - count))[0]
            need = self._inside(index, size, count)
            yield need if is_declared else need._replace(what=Reach(index, self._sizes.make("maxsi", size, limit)))

    def _strides(self, shaped: ValueId) -> tuple[Expr, list[Expr]]:
        """The offset, and the strides."""
        sizes, type_ = self._sizes, self._snapshot.types[shaped]
        layout = layout_of(type_) if self._snapshot.is_memref[shaped] and not is_identity(type_) else None
        if layout is None:
            extents = sizes.extents(shaped)
            return sizes.exprs(0)[0], [sizes.product(extents[d + 1 :]) for d in range(len(extents))]
        numbers = enumerate((layout.offset, *layout.strides))
        offset, *strides = sizes.exprs(
            *(n if isinstance(n, int) else sizes.make("step", detail=(shaped, i)) for i, n in numbers)
        )
        return offset, strides

    def _dot(self, left: Sequence[Expr], right: Sequence[Expr]) -> Expr:
        products = map(partial(self._sizes.make, "muli"), left, right)
        return reduce(partial(self._sizes.make, "addi"), products, *self._sizes.exprs(0))

    def place_and_span(self, shaped: ValueId, indices: Sequence[Expr]) -> tuple[Expr, Expr]:
        """Counted from the first element: where some indices lead, and where the last element ends."""
        sizes, strides, extents = self._sizes, self._strides(shaped)[1], self._sizes.extents(shaped)
        span = sizes.make("addi", self._dot([sizes.make("subi", n, 1) for n in extents], strides), 1)
        if not self._snapshot.is_memref[shaped] or is_identity(self._snapshot.types[shaped]):
            return self._dot(indices, strides), sizes.product(extents)
        is_empty = sizes.any_of(sizes.compare("eq", n, 0) for n in extents)
        return self._dot(indices, strides), sizes.make("select", is_empty, 0, span)

    def _root(self, memref: ValueId) -> ValueId:
        """The memref from whose pointer a view counts."""
        while (op := self._snapshot.defining_op(memref)) and op.semantics.aliases == {0: (0,)}:
            if op.name == "memref.view" or memref != op.results[0]:
                break
            memref = op.operands[0]
        return memref

    def _bytes(self, memref: ValueId) -> int:
        return element_bytes(self._snapshot.types[memref].element_type, self._pointer_width) or 1

    def _aligned(self, memref: ValueId, indices: Sequence[Expr], alignment: int) -> Iterator[Requirement]:
        """Of an argument. The planner aligns the buffers that it places."""
        make, root = self._sizes.make, self._root(memref)
        if root in self._snapshot.arguments:
            offset, strides = self._strides(memref)
            distance = make("muli", make("addi", offset, self._dot(indices, strides)), self._bytes(memref))
            address = make("addi", make("address", detail=(root, None)), distance)
            problem = f"needs argument {self._snapshot.arguments.index(root)} to be aligned to {alignment} bytes"
            yield Requirement(self._sizes.compare("eq", make("andi", address, alignment - 1), 0), problem)

    def _assumed_alignment(self, op: Op) -> Iterator[Requirement]:
        return self._aligned(op.operands[0], (), int_attribute(op.handle, "alignment"))

    def _view(self, op: Op) -> Iterator[Requirement]:
        count = self._sizes.product([*self._sizes.extents(op.results[0]), self._bytes(op.results[0])])
        need = self._inside(self._sizes.number(op.operands[1]), self._sizes.extent(op.operands[0], 0), count)
        yield need._replace(unless=(self._sizes.compare("eq", count, 0),))

    def _reinterpretation(self, op: Op) -> Iterator[Requirement]:
        """Only the maker of a buffer knows its size. A private function may be handed a part of one."""
        sizes, root = self._sizes, self._root(op.operands[0])
        maker, type_ = self._snapshot.defining_op(root), self._snapshot.types[root]
        is_whole = maker.traits.fresh or maker.name == "memref.get_global" if maker else self._is_entry_argument(root)
        if is_whole and type_.has_rank and is_identity(type_):
            (offset,), counts, steps = (sizes.mixed(op, name, i) for i, name in enumerate(SLICE_LISTS, 1))
            axes = tuple((sizes.make("subi", count, 1), step) for count, step in zip(counts, steps))
            empty = tuple(sizes.compare("sle", count, 0) for count in counts)
            yield Requirement(
                Reach(offset, sizes.product(sizes.extents(root)), axes), "reaches outside its buffer", empty
            )

    def _is_entry_argument(self, value: ValueId) -> bool:
        function = self._sizes.function
        return value in self._snapshot.arguments and function.program.is_entry(function)

    def _promised_layout(self, op: Op) -> Iterator[Requirement]:
        values = op.operands[0], op.results[0]
        layouts = [layout_of(self._snapshot.types[value]) for value in values]
        if not all(layouts) or all(is_identity(self._snapshot.types[value]) for value in values):
            return
        sizes, extents, (offset, strides) = self._sizes, self._sizes.extents(values[0]), self._strides(values[0])
        promised_offset, promised = self._strides(values[1])
        empty = tuple(sizes.compare("eq", n, 0) for n in extents)
        for found, wanted, extent in zip((offset, *strides), (promised_offset, *promised), (None, *extents)):
            if wanted.name != "step":
                unless = empty if extent is None else (*empty, sizes.compare("eq", extent, 1))
                yield Requirement(sizes.compare("eq", found, wanted), "gets another layout than it promises", unless)

    def _lane(self, op: Op) -> Iterator[Requirement]:
        vector = op.operands[op.name == "vector.insert"]
        positions = self._sizes.mixed(op, "static_position", op.operands.index(vector) + 1)
        for position, size in zip(positions, self._sizes.exprs(*self._snapshot.types[vector].shape)):
            if position.constant is None:
                yield self._inside(position, size)

    def _steps(self, op: Op) -> Iterator[Requirement]:
        sizes = self._sizes
        for counter in counters_of(op, sizes) or ():
            index, lower, upper, step = counter
            if step.constant == 1:
                continue
            make, empty = partial(sizes.make, type_=index.type), (counter.is_empty(sizes),)
            yield Requirement(
                sizes.compare("sgt", step, sizes.like(index, 0)), "gets a step that is not positive", empty
            )
            room = make(
                "subi", sizes.like(index, (1 << min(bits_of(index.type, self._pointer_width), 64) - 1) - 1), step
            )
            last = make("addi", lower, make("muli", counter.last_trip(sizes), step))
            fits = sizes.any_of([sizes.compare("sle", upper, room), sizes.compare("sle", last, room)])
            yield Requirement(fits, "counts past the largest number", empty)

    def _division(self, op: Op) -> Iterator[Requirement]:
        sizes, type_, name = self._sizes, self._snapshot.types[op.results[0]], op.name.partition(".")[2]
        name = f"{name}i" if op.name.startswith("index.") else name
        if name not in (*DIVISIONS, "ipowi") or not isinstance(type_, self._ir.IntegerType | self._ir.IndexType):
            return
        a, b = map(sizes.number, op.operands)
        zero, bits = sizes.like(a, 0), bits_of(type_, self._pointer_width)
        if name == "ipowi":
            yield Requirement(sizes.compare("ne", a, zero), "divides by zero", (sizes.compare("sge", b, zero),))
            return
        yield Requirement(sizes.compare("ne", b, zero), "divides by zero")
        if name.endswith("si") and 1 < bits <= 64:
            is_not_least = sizes.compare("ne", a, sizes.like(a, -(1 << bits - 1)))
            yield Requirement(
                sizes.compare("ne", b, sizes.like(b, -1)), "divides the least integer by -1", (is_not_least,)
            )

    def _affine_divisions(self, op: Op) -> Iterator[Requirement]:
        """By a symbol."""
        if "map" not in op.handle.attributes or not (map_ := op.handle.attributes["map"].value).n_symbols:
            return
        numbers = [*map(self._sizes.number, op.operands[len(op.operands) - map_.n_inputs :])]
        for divisor in (found for result in map_.results for found in _divisors(result)):
            number = self._sizes.affine(divisor, numbers[: map_.n_dims], numbers[map_.n_dims :])
            yield Requirement(self._sizes.compare("sgt", number, 0), "divides by a number that is not positive")


def _divisors(expr: AffineExpr) -> Iterator[AffineExpr]:
    ir, expr = ir_of(expr), expr.maybe_downcast()
    if isinstance(expr, ir.AffineBinaryExpr):
        yield from (*_divisors(expr.lhs), *_divisors(expr.rhs))
        if not isinstance(expr, ir.AffineAddExpr | ir.AffineMulExpr):
            yield expr.rhs
