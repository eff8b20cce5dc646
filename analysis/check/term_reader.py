"""Reads a function's integers and memref sizes as terms. It is the checker's own, apart from the planner's reader."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence

import numpy as np

from ...dialect.bindings import argument_attribute, ir_of
from ...dialect.builder import PREDICATES
from ...dialect.handles import AffineExpr
from ...dialect.plan import MAX_SHAPE, MAX_VALUE
from ..flow.ops import Op, ValueId
from ..flow.snapshot import Snapshot
from .terms import ONE, SAMPLES, ZERO, Term, Terms

_Wanted = tuple[ValueId, int | None]
"""A value, and a dimension of it if it is a memref."""
_Reading = Generator[_Wanted, Term, Term]
"""Yields each key that it needs, and is sent its term. So a long chain needs no deep recursion."""

_SAMPLE_BITS = 16
"""An integer of this width holds any sample."""
_SIGNED: dict[str, Callable[..., np.ndarray]] = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "divsi": lambda a, b: (a - np.fmod(a, b)) // b,
    "floordivsi": np.floor_divide,
    "ceildivsi": lambda a, b: -(-a // b),
    "remsi": np.fmod,
    "maxsi": np.maximum,
    "minsi": np.minimum,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "shli": np.left_shift,
    "shrsi": np.right_shift,
    "select": np.where,
    "index_cast": np.positive,
    "extsi": np.positive,
    "trunci": np.positive,
    "eq": np.equal,
    "ne": np.not_equal,
    "slt": np.less,
    "sle": np.less_equal,
    "sgt": np.greater,
    "sge": np.greater_equal,
}
_UNSIGNED: dict[str, Callable[..., np.ndarray]] = {
    "divui": np.floor_divide,
    "ceildivui": lambda a, b: a // b + (a % b != 0),
    "remui": np.mod,
    "maxui": np.maximum,
    "minui": np.minimum,
    "shrui": np.right_shift,
    "index_castui": np.positive,
    "extui": np.positive,
    "ult": np.less,
    "ule": np.less_equal,
    "ugt": np.greater,
    "uge": np.greater_equal,
}
_AFFINE = {"Add": "addi", "Mul": "muli", "FloorDiv": "floordivsi", "CeilDiv": "ceildivsi"}


def _evaluate(name: str, operands: Sequence[Term], operand_width: int, width: int) -> np.ndarray:
    """On the samples. Every integer is held with its sign extended."""
    values = [operand.values for operand in operands]
    if name in _UNSIGNED:
        values = [value.view(np.uint64) & np.uint64((1 << operand_width) - 1) for value in values]
    with np.errstate(all="ignore"):
        result = (_UNSIGNED.get(name) or _SIGNED[name])(*values).astype(np.int64)
    return result << 64 - width >> 64 - width


def _without_guard(divisor: Term) -> Term:
    """`d == 0 ? 1 : d` is `d` wherever a division by `d` is defined."""
    if (choice := divisor.as_atom) and choice.kind == "select":
        test, then, otherwise = choice.operands
        if then == ONE and [(atom.kind, atom.operands) for atom in test.atoms] == [("eq", (otherwise, ZERO))]:
            return otherwise
    return divisor


class TermReader:
    """With a `call`, given with the reader of its function, the arguments are that call's operands."""

    def __init__(self, snapshot: Snapshot, call: tuple[TermReader, Op] | None = None) -> None:
        self.snapshot = snapshot
        self.terms: Terms = call[0].terms if call else Terms()
        self._call = call
        self._ir = ir_of(snapshot.handle)
        self._known: dict[_Wanted, Term] = {}

    def number(self, value: ValueId) -> Term:
        return self._term((value, None))

    def extent(self, value: ValueId, dimension: int) -> Term:
        return self._term((value, dimension))

    def assertions(self) -> list[tuple[Op, Term]]:
        """Those of the entry block that the arguments decide."""
        found = ((op, self.number(op.operands[0])) for op in self.snapshot.blocks[0].ops if op.name == "cf.assert")
        return [(op, condition) for op, condition in found if condition.is_known]

    def runs(self, op: Op) -> Term:
        """0 where the arguments show that no branch around an op leads to it, and 1 elsewhere."""
        flags = ONE
        while parent := op.block.parent:
            if parent.name == "scf.if" and (condition := self.number(parent.operands[0])).is_known:
                flags *= self.terms.flag(condition, op.block is parent.regions[0][0])
            op = parent
        return flags

    def _term(self, wanted: _Wanted) -> Term:
        readings: dict[_Wanted, _Reading] = {} if wanted in self._known else {wanted: self._read(*wanted)}
        answer: Term | None = None
        while readings:
            key = next(reversed(readings))
            try:
                needed = next(readings[key]) if answer is None else readings[key].send(answer)
            except StopIteration as end:
                answer = self._known[key] = end.value
                del readings[key]
                continue
            # Unreachable code may define a value by itself.
            answer = self._unknown(*needed) if needed in readings else self._known.get(needed)
            if answer is None:
                readings[needed] = self._read(*needed)
        return self._known[wanted]

    def _width(self, value: ValueId) -> int | None:
        type_ = self.snapshot.types[value]
        if isinstance(type_, self._ir.IntegerType):
            return type_.width if type_.width <= 64 else None
        return 64 if isinstance(type_, self._ir.IndexType) else None

    def _unknown(self, value: ValueId, dimension: int | None) -> Term:
        return self.terms.variable((self, value, dimension), None, -1 if dimension is None else 0, None)

    def _argument(self, position: int, dimension: int | None) -> Term:
        if self._call:
            caller, call = self._call
            return caller._term((call.operands[position], dimension))
        function, key = self.snapshot.handle, (position, dimension)
        if dimension is not None:
            shape = argument_attribute(function, position, MAX_SHAPE)
            bounds = list(shape) if shape is not None and isinstance(shape, self._ir.DenseI64ArrayAttr) else []
            highest = bounds[dimension] if dimension < len(bounds) else None
            return self.terms.variable(key, f"dimension {dimension} of argument {position}", 0, highest)
        width = self._width(self.snapshot.arguments[position]) or 64
        highest = (1 << width - 1) - 1 if width < _SAMPLE_BITS else None
        bound = argument_attribute(function, position, MAX_VALUE)
        if bound is not None and isinstance(bound, self._ir.IntegerAttr):
            highest = bound.value
        return self.terms.variable(key, f"argument {position}", -1, highest)

    def _read(self, value: ValueId, dimension: int | None) -> _Reading:
        shape, op = self.snapshot.shape(value), self.snapshot.defining_op(value)
        if dimension is not None and shape and shape[dimension] >= 0:
            return Term.of(shape[dimension])
        if value in self.snapshot.arguments:
            return self._argument(self.snapshot.arguments.index(value), dimension)
        if op is None or (dimension is None and self._width(value) is None):
            return self._unknown(value, dimension)
        reading = self._read_number(op, value) if dimension is None else self._read_extent(op, value, dimension)
        return (yield from reading)

    def _read_extent(self, op: Op, value: ValueId, dimension: int) -> _Reading:
        earlier = sum(size < 0 for size in (self.snapshot.shape(value) or ())[:dimension])
        if op.traits.first_size is not None:
            return (yield op.operands[op.traits.first_size + earlier], None)
        if op.name in ("memref.subview", "memref.reinterpret_cast"):
            return (yield op.operands[1 + op.handle.attributes["operandSegmentSizes"][1] + earlier], None)
        if op.traits.casts and self.snapshot.is_memref[op.operands[0]]:
            return (yield op.operands[0], dimension)
        if op.name == "memref.expand_shape":
            sizes = list(op.handle.attributes["static_output_shape"])
            position = 1 + sum(size < 0 for size in sizes[:dimension])
            return Term.of(sizes[dimension]) if sizes[dimension] >= 0 else (yield op.operands[position], None)
        if op.name == "memref.collapse_shape":
            product = ONE
            for part in op.handle.attributes["reassociation"][dimension]:
                product = self.terms.times(product, (yield op.operands[0], part.value))
            return product
        return self._unknown(value, dimension)

    def _read_number(self, op: Op, value: ValueId) -> _Reading:
        width, name = self._width(value) or 64, op.name.removeprefix("arith.")
        if name == "constant":
            number = int(op.handle.attributes["value"].value)
            return Term.of(-number if width == 1 and number > 0 else number)
        if name == "cmpi":
            name = PREDICATES[op.handle.attributes["predicate"].value]
        is_read = name in _SIGNED or name in _UNSIGNED or name == "affine.apply"
        if name == "memref.dim":
            dimension = (yield op.operands[1], None).constant
            if dimension is not None and 0 <= dimension < len(self.snapshot.shape(op.operands[0]) or ()):
                return (yield op.operands[0], dimension)
        if not is_read or not all(map(self._width, op.operands)):
            return self._unknown(value, None)
        operands = []
        for operand in op.operands:
            operands.append((yield operand, None))
        if name == "affine.apply":
            map_ = op.handle.attributes["map"].value
            return self._affine(map_.results[0], operands[: map_.n_dims], operands[map_.n_dims :])
        return self._apply(name, operands, self._width(op.operands[-1]) or 64, width)

    def _affine(self, expr: AffineExpr, dimensions: list[Term], symbols: list[Term]) -> Term:
        expr = expr.maybe_downcast()
        kind = type(expr).__name__.removeprefix("Affine").removesuffix("Expr")
        if kind == "Constant":
            return Term.of(expr.value)
        if kind in ("Dim", "Symbol"):
            return (dimensions if kind == "Dim" else symbols)[expr.position]
        left, right = sides = [self._affine(side, dimensions, symbols) for side in (expr.lhs, expr.rhs)]
        if kind == "Mod":
            return left - self.terms.times(self._apply("floordivsi", sides, 64, 64), right)
        return self._apply(_AFFINE[kind], sides, 64, 64)

    def _apply(self, name: str, operands: list[Term], operand_width: int, width: int) -> Term:
        if "div" in name or "rem" in name:
            operands = [operands[0], _without_guard(operands[1])]
        if operand_width == width == 64 and (term := self._structured(name, *operands)) is not None:
            return term
        label = name if operand_width == 64 and width in (1, 64) else f"{name} from {operand_width} to {width} bits"
        return self.terms.opaque(label, operands, _evaluate(name, operands, operand_width, width))

    def _structured(self, name: str, a: Term, b: Term = ZERO, c: Term = ZERO) -> Term | None:
        """For the ops on sizes that the prover can reason about."""
        if name in ("addi", "subi", "index_cast"):
            return a - b if name == "subi" else a + b
        if name in ("muli", "maxsi"):
            return self.terms.times(a, b) if name == "muli" else self.terms.maximum(a, b)
        if name == "andi" and (mask := b.constant) is not None and mask < 0 and (-mask).bit_count() == 1:
            return self.terms.floor(a, -mask)
        if name == "select" and (ZERO in (b, c) or a.constant is not None):
            return self.terms.flag(a, True) * b + self.terms.flag(a, False) * c
        return None


def feasible_samples(assertions: Sequence[tuple[Op, Term]]) -> np.ndarray:
    return np.logical_and.reduce([np.ones(SAMPLES, bool), *(condition.values != 0 for _, condition in assertions)])


def asserted_margin(condition: Term) -> Term | None:
    """A term that is not negative where an asserted comparison holds."""
    comparison = condition.atoms[0] if len(condition.atoms) == 1 else None
    if comparison is None or comparison.kind[1:] not in ("le", "lt", "ge", "gt"):
        return None
    low, high = comparison.operands if comparison.kind[1] == "l" else comparison.operands[::-1]
    if comparison.kind[0] == "u" and not high.is_natural:
        return None
    return high - low - (ONE if comparison.kind[2] == "t" else ZERO)
