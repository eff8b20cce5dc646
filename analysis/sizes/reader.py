"""The sizes of a function's memrefs and tensors, as expressions.

sizes = SizeExpressions(function)
sizes.extent(value, 0).known_at_entry    # whether it can be computed before the body runs
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial, reduce

from ...base.errors import BufplanError
from ...dialect.bindings import argument_attribute, attribute, ir_of, permutation, reassociation
from ...dialect.builder import PREDICATES
from ...dialect.constants import array_of
from ...dialect.handles import AffineExpr, Attribute, Type
from ...dialect.plan import MAX_SHAPE, MAX_VALUE
from ..flow.dominance import dominance_of
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from .expressions import ARITH, COMPARISONS, Expr

_MAX_DEPTH = 100
"""Of integer ops under one another. What lies deeper is not seen through."""
_AFFINE = {
    "AffineAddExpr": "addi",
    "AffineMulExpr": "muli",
    "AffineFloorDivExpr": "floordivsi",
    "AffineCeilDivExpr": "ceildivsi",
}
_EXTREMES = {"affine.apply": "minsi", "affine.min": "minsi", "affine.max": "maxsi"}
"""How each joins the results of its map. The first has only one."""
_FOLDS: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "maxsi": max,
}
_LATE = ("value", "step", "given", "address", "counter")
"""The leaves that the arguments alone do not decide."""
_MOST_LISTED = 16  # Sizes in the table of a `memref.reshape`.
_NEUTRAL = {"addi": 0, "muli": 1}
_FITS_ANY_INDEX = range(-(1 << 31), 1 << 31)


class SizeExpressions:
    """Equal expressions are the same object.

    Without `through_arithmetic`, an integer that the function computes stays a value, which a rewrite can use as it is.
    """

    def __init__(self, function: Function, through_arithmetic: bool = True) -> None:
        self.function = function
        self._snapshot = function.snapshot
        self._through_arithmetic = through_arithmetic
        self._ir = ir_of(function.handle)
        self._index = self._ir.IndexType.get()
        self._flag = self._ir.IntegerType.get_signless(1)
        self._positions = {value: position for position, value in enumerate(self._snapshot.arguments)}
        self._interned: dict[tuple[object, ...], Expr] = {}
        self._numbers: dict[ValueId, Expr] = {}
        self._extents: dict[tuple[ValueId, int], Expr] = {}
        self._next_point = 0

    def make(self, name: str, *operands: Expr | int, type_: Type | None = None, detail: Hashable = None) -> Expr:
        exprs = self.exprs(*operands)
        type_ = self._index if type_ is None else type_
        if type_ == self._index and (folded := self._fold(name, exprs)):
            return folded
        key = (name, type_, exprs, detail)
        if key not in self._interned:
            self._interned[key] = Expr(*key, name not in _LATE and all(e.known_at_entry for e in exprs))
        return self._interned[key]

    def exprs(self, *indices: Expr | int) -> tuple[Expr, ...]:
        return tuple(self.make("constant", detail=index) if isinstance(index, int) else index for index in indices)

    def like(self, other: Expr, number: int) -> Expr:
        """A constant of the same type."""
        return self.make("constant", type_=other.type, detail=number)

    def counter(self, op: Op, loop: int) -> Expr:
        return self.make("counter", detail=(op.point, loop))

    def define(self, value: ValueId, number: Expr) -> None:
        self._numbers[value] = number

    def define_extents(self, value: ValueId, extents: Iterable[Expr]) -> None:
        self._extents.update(((value, dimension), extent) for dimension, extent in enumerate(extents))

    def _fold(self, name: str, operands: Sequence[Expr]) -> Expr | None:
        if name not in _FOLDS:
            return None
        left, right = operands
        if left.constant is not None and right.constant is not None:
            number = _FOLDS[name](left.constant, right.constant)
            return self.make("constant", detail=number) if number in _FITS_ANY_INDEX else None
        if name in _NEUTRAL and _NEUTRAL[name] in (left.constant, right.constant):
            return right if left.constant == _NEUTRAL[name] else left
        return None

    def product(self, factors: Iterable[Expr | int]) -> Expr:
        return reduce(partial(self.make, "muli"), factors, self.make("constant", detail=1))

    def compare(self, predicate: str, a: Expr | int, b: Expr | int) -> Expr:
        number = PREDICATES.index(predicate)
        comparison = self.make("cmpi", a, b, type_=self._flag, detail=number)
        left, right = comparison.operands
        if left is right:
            return self.make("constant", type_=self._flag, detail=int(COMPARISONS[number](0, 0)))
        if left.constant is not None and right.constant is not None and not predicate.startswith("u"):
            return self.make("constant", type_=self._flag, detail=int(COMPARISONS[number](left.detail, right.detail)))
        return comparison

    def all_of(self, flags: Iterable[Expr]) -> Expr:
        return self._join("andi", flags, neutral=1)

    def any_of(self, flags: Iterable[Expr]) -> Expr:
        return self._join("ori", flags, neutral=0)

    def _join(self, name: str, flags: Iterable[Expr], neutral: int) -> Expr:
        telling = [flag for flag in dict.fromkeys(flags) if flag.constant != neutral]
        if not telling or any(flag.constant is not None for flag in telling):
            return self.make("constant", type_=self._flag, detail=1 - neutral if telling else neutral)
        return reduce(partial(self.make, name, type_=self._flag), telling)

    def factors(self, alloc: Op) -> list[Expr] | None:
        """The dimensions of an alloc. The dynamic ones are zero if the arguments show that it will not run."""
        buffer = alloc.results[0]
        sizes = self.extents(buffer)
        dynamic = [d for d, size in enumerate(self._snapshot.types[buffer].shape) if size < 0]
        for d in dynamic:
            sizes[d] = self.make("maxsi", sizes[d], 0)
        # A branch may be there to avoid a huge size, so the size counts only if the branch is taken.
        op = alloc
        while parent := op.block.parent:
            if parent.name == "scf.if":
                condition, taken = self.number(parent.operands[0]), op.block is parent.regions[0][0]
                for d in dynamic:
                    sizes[d] = self.make("select", condition, sizes[d] if taken else 0, 0 if taken else sizes[d])
            elif parent.semantics.regions == "once":
                return None
            op = parent
        dominates = dominance_of(self.function).dominates
        always = all(dominates(op.point, end.point) for end in self._snapshot.named("func.return"))
        return sizes if always and all(size.known_at_entry for size in sizes) else None

    def dynamic_extents(self, value: ValueId) -> list[Expr]:
        return [self.extent(value, d) for d, size in enumerate(self._snapshot.shape(value) or ()) if size < 0]

    def extents(self, value: ValueId) -> list[Expr]:
        """Of a ranked value."""
        return [self.extent(value, d) for d in range(len(self._snapshot.shape(value) or ()))]

    def extent(self, value: ValueId, dimension: int) -> Expr:
        shape = self._snapshot.shape(value)
        if shape and shape[dimension] >= 0:
            return self.make("constant", detail=shape[dimension])
        if op := self._snapshot.defining_op(value):
            self._read_up_to(op)
        return self._extents.get((value, dimension)) or self._leaf(value, dimension, self._index)

    def _leaf(self, value: ValueId, dimension: int | None, type_: Type) -> Expr:
        if value in self._positions:
            return self.make("argument", type_=type_, detail=(self._positions[value], dimension))
        return self.make("value", type_=type_, detail=(value, dimension))

    def _read_up_to(self, last: Op) -> None:
        """Reads ops in program order, so that a long chain needs no deep recursion."""
        while self._next_point <= last.point:
            op = self._snapshot.ops[self._next_point]
            self._next_point += 1
            for position, result in enumerate(op.results):
                shape = self._snapshot.shape(result)
                if shape and min(shape) < 0:
                    for dimension, extent in enumerate(self._result_extents(op, position, shape)):
                        self._extents[result, dimension] = extent

    def mixed(self, op: Op, name: str, segment: int) -> list[Expr]:
        """A list such as `static_sizes`, with the operands of a segment in the place of its dynamic entries."""
        counts = attribute(op.handle, "operandSegmentSizes")
        operands = iter(op.operands[segment if counts is None else sum(list(counts)[:segment]) :])
        dynamic = self._ir.ShapedType.get_dynamic_size()
        entries = op.handle.attributes[name]
        return [self.number(next(operands)) if n == dynamic else self.make("constant", detail=n) for n in entries]

    def _result_extents(self, op: Op, position: int, shape: Sequence[int]) -> list[Expr]:
        """Nothing, if the op does not tell."""
        if (like := self._shaped_like(op, position)) is not None:
            return self.extents(like)
        if op.name == "memref.reinterpret_cast":  # Its type may leave open a size that it lists as static.
            return self.mixed(op, "static_sizes", 2)
        if op.name == "memref.transpose":
            return [self.extent(op.operands[0], d) for d in permutation(op.handle)]
        first = 1 + op.handle.attributes["operandSegmentSizes"][1] if op.traits.sliced == 0 else op.traits.first_size
        if first is not None:
            sizes = iter(op.operands[first:])
            return [self.number(next(sizes)) if n < 0 else self.make("constant", detail=n) for n in shape]
        if op.name in ("memref.expand_shape", "tensor.expand_shape"):
            return self.mixed(op, "static_output_shape", 1)
        if op.name in ("memref.collapse_shape", "tensor.collapse_shape"):
            source = self.extents(op.operands[0])
            return [self.product(source[d] for d in group) for group in reassociation(op.handle)]
        if op.name == "tensor.pad":
            return self.padded_extents(op)
        if op.name == "tensor.concat":
            joined, axis = self.extents(op.operands[0]), op.handle.attributes["dim"].value
            joined[axis] = reduce(partial(self.make, "addi"), (self.extent(part, axis) for part in op.operands))
            return joined
        if op.name == "memref.realloc":
            return [self.number(op.operands[1])]
        if op.name == "tensor.reshape":
            listed = self._snapshot.defining_op(op.operands[1])
            if listed and listed.name == "tensor.from_elements":
                return [self.as_index(self.number(size)) for size in listed.operands]
            if (array := array_of(self._snapshot.values[op.operands[1]])) is not None:
                return [self.make("constant", detail=int(size)) for size in array]
        if op.name == "memref.reshape":
            return [self.as_index(self.number(size)) for size in self._listed_in(op.operands[1], op)]
        return []

    def _listed_in(self, table: ValueId, reader: Op) -> list[ValueId]:
        """The elements of a buffer that is stored once at each index ahead of its reader, and used in no other way."""
        snapshot, stored = self._snapshot, dict[int | None, ValueId]()
        maker, users, shape = snapshot.defining_op(table), snapshot.users[table], snapshot.shape(table) or ()
        if not maker or not maker.traits.fresh or len(shape) != 1 or not 0 < shape[0] <= _MOST_LISTED:
            return []
        stores = [user for user in users if user.name not in ("memref.reshape", "memref.load", "memref.dealloc")]
        for store in (op for op in stores if op.name == "memref.store" and op.block is maker.block):
            if store.point < reader.point and reader.ancestor_in(maker.block):
                stored[self.number(store.operands[2]).constant] = store.operands[0]
        indices = range(shape[0])
        is_known = len(stores) == len(indices) and stored.keys() == set(indices)
        return [stored[index] for index in indices] if is_known else []

    def padded_extents(self, pad: Op) -> list[Expr]:
        parts = zip(self.mixed(pad, "static_low", 1), self.extents(pad.operands[0]), self.mixed(pad, "static_high", 2))
        return [self.make("addi", self.make("addi", low, size), high) for low, size, high in parts]

    def _shaped_like(self, op: Op, position: int) -> ValueId | None:
        """The operand that has the shape of a result."""
        is_copy = op.name == "bufferization.alloc_tensor" and op.handle.attributes["operandSegmentSizes"][1]
        if op.traits.casts or is_copy:
            return op.operands[0]
        if op.name.startswith(("arith.", "math.")) and not self._snapshot.is_memref[op.results[0]]:
            return op.operands[-1] if op.operands else None
        return op.destination(position)

    def as_index(self, number: Expr) -> Expr:
        if number.type == self._index:
            return number
        if number.constant is not None:
            return self.make("constant", detail=-abs(number.constant) if number.type == self._flag else number.constant)
        widened = number.name == "index_cast" and number.type.width >= 64
        return number.operands[0] if widened else self.make("index_cast", number)

    def number(self, value: ValueId, depth: int = 0) -> Expr:
        """The expression of an integer or an index."""
        if value not in self._numbers:
            # Unreachable code may define a value by itself.
            self._numbers[value] = self._leaf(value, None, self._snapshot.types[value])
            op = self._snapshot.defining_op(value)
            found = self._read_number(op, depth + 1) if op and depth < _MAX_DEPTH else None
            if op and found and (self._through_arithmetic or op.traits.measures or found.constant is not None):
                self._numbers[value] = found
        return self._numbers[value]

    def whole_number(self, value: ValueId) -> Expr:
        """As `number`, at any depth. It reads the ops ahead of the value in order, so each finds its operands read."""
        if maker := self._snapshot.defining_op(value):
            for op in maker.block.ops[: maker.position]:
                if len(op.results) == 1 and self._snapshot.types[op.results[0]] in (self._index, self._flag):
                    self.number(op.results[0])
        return self.number(value)

    def _read_number(self, op: Op, depth: int) -> Expr | None:
        snapshot = self._snapshot
        type_ = snapshot.types[op.results[0]]
        if type_ != self._index and not (isinstance(type_, self._ir.IntegerType) and type_.width <= 64):
            return None
        if op.name in ("arith.constant", "index.constant"):
            return self.make("constant", type_=type_, detail=int(op.handle.attributes["value"].value))
        if op.name in ("memref.dim", "tensor.dim"):
            source, dimension = op.operands[0], self.number(op.operands[1], depth).constant
            in_range = dimension is not None and 0 <= dimension < len(snapshot.shape(source) or ())
            return self.extent(source, dimension or 0) if in_range else None
        if op.name == "memref.load" and (listed := self._listed_in(op.operands[0], op)):
            position = self.number(op.operands[1], depth).constant
            return self.number(listed[position or 0], depth) if position in range(len(listed)) else None
        if op.name in _EXTREMES:
            return self.formula(op, depth)
        dialect, _, name = op.name.partition(".")
        name = f"{name}i" if dialect == "index" else name
        if dialect not in ("arith", "index") or (name not in ARITH and op.name != "arith.cmpi"):
            return None
        operands = [self.number(operand, depth) for operand in op.operands]
        if name == "index_cast" and type_ == self._index:
            return self.as_index(operands[0])
        predicate = attribute(op.handle, "predicate")
        return self.make(name, *operands, type_=type_, detail=None if predicate is None else predicate.value)

    def formula(self, op: Op, depth: int = 0) -> Expr:
        """Of an `affine.apply`, `min` or `max`."""
        results = self.mapped(op.handle.attributes["map"], op.operands, depth)
        return reduce(partial(self.make, _EXTREMES[op.name]), results)

    def mapped(self, map_: Attribute, operands: Sequence[ValueId], depth: int = 0) -> list[Expr]:
        """The results of an affine map."""
        numbers, count = [self.number(operand, depth) for operand in operands], map_.value.n_dims
        return [self.affine(result, numbers[:count], numbers[count:]) for result in map_.value.results]

    def affine(self, expr: AffineExpr, dimensions: Sequence[Expr], symbols: Sequence[Expr] = ()) -> Expr:
        expr = expr.maybe_downcast()
        kind = type(expr).__name__
        if kind == "AffineConstantExpr":
            return self.make("constant", detail=expr.value)
        if kind in ("AffineDimExpr", "AffineSymbolExpr"):
            return (dimensions if kind == "AffineDimExpr" else symbols)[expr.position]
        left, right = (self.affine(side, dimensions, symbols) for side in (expr.lhs, expr.rhs))
        if kind == "AffineModExpr":
            return self.make("subi", left, self.make("muli", self.make("floordivsi", left, right), right))
        return self.make(_AFFINE[kind], left, right)

    def bounds(self) -> dict[Expr, int]:
        """The upper bounds that the function declares for its arguments."""
        found, handle = {}, self.function.handle
        for position, value in enumerate(self._snapshot.arguments):
            type_ = self._snapshot.types[value]
            if (shape := argument_attribute(handle, position, MAX_SHAPE)) is not None:
                fits = isinstance(shape, self._ir.DenseI64ArrayAttr) and len(shape) == getattr(type_, "rank", -1)
                if not fits or min(shape, default=0) < 0:
                    wanted = "an array<i64> with a size for each dimension"
                    raise BufplanError(f"'{MAX_SHAPE}' of argument {position} must be {wanted}", handle.location)
                for dimension, bound in enumerate(shape):
                    if type_.shape[dimension] < 0:
                        found[self.make("argument", detail=(position, dimension))] = bound
            if (bound := argument_attribute(handle, position, MAX_VALUE)) is not None:
                is_integer = isinstance(type_, self._ir.IndexType | self._ir.IntegerType)
                if not is_integer or not isinstance(bound, self._ir.IntegerAttr) or bound.value < 0:
                    message = f"'{MAX_VALUE}' of argument {position} must be an integer, at least 0, on an integer"
                    raise BufplanError(message, handle.location)
                found[self.number(value)] = bound.value
        return found
