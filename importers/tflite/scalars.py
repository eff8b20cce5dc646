"""Writes the integer arithmetic of a kernel as Python expressions, in the body of a linalg op."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partialmethod

import numpy as np

from ...dialect.builder import Builder
from ...dialect.constants import constant_tensor
from ...dialect.handles import Type, Value


def rounded(x: np.ndarray) -> np.ndarray:
    """Ties go away from zero."""
    return np.trunc(x + np.copysign(0.5, x))


def fixed_point(factor: float) -> tuple[int, int]:
    """A multiplier of 31 bits, and the shift to the right that goes with it, as TFLite rounds them."""
    fraction, exponent = math.frexp(factor)
    multiplier = math.floor(fraction * (1 << 31) + 0.5)
    multiplier, exponent = (multiplier // 2, exponent + 1) if multiplier == 1 << 31 else (multiplier, exponent)
    return (0, 31) if exponent < -31 else (multiplier, 31 - exponent)


@dataclass(frozen=True, eq=False)
class Scalar:
    b: Builder
    value: Value

    def of(self, other: Scalar | float) -> Value:
        return other.value if isinstance(other, Scalar) else self.b.constant(other, self.value.type)

    def apply(self, name: str, *others: Scalar | float) -> Scalar:
        return Scalar(self.b, self.b.value(name, [self.value, *map(self.of, others)]))

    __add__, __sub__ = partialmethod(apply, "arith.addi"), partialmethod(apply, "arith.subi")
    __mul__, __and__ = partialmethod(apply, "arith.muli"), partialmethod(apply, "arith.andi")
    __lshift__, __rshift__ = partialmethod(apply, "arith.shli"), partialmethod(apply, "arith.shrsi")

    def __neg__(self) -> Scalar:
        return Scalar(self.b, self.of(0)) - self

    def below(self, other: Scalar | float, then: Scalar | float, otherwise: Scalar) -> Scalar:
        """One of two values, by whether this one is less than another."""
        b = self.b
        if isinstance(self.value.type, b.ir.FloatType):
            test = b.compare_floats("olt", self.value, self.of(other))
        else:
            test = b.compare("slt", self.value, self.of(other))
        return Scalar(b, b.select(test, otherwise.of(then), otherwise.value))

    def clamp(self, low: float, high: float) -> Scalar:
        if isinstance(self.value.type, self.b.ir.FloatType):
            return self.below(low, low, self.below(high, self, Scalar(self.b, self.of(high))))
        return self.apply("arith.maxsi", low).apply("arith.minsi", high)

    def convert(self, name: str, type_: Type) -> Scalar:
        return Scalar(self.b, self.b.value(name, [self.value], type_))

    def to(self, bits: int) -> Scalar:
        return Scalar(self.b, self.b.cast_index(self.value, self.b.integer(bits)))

    def scaled(self, factor: float) -> Scalar:
        """Of 32 bits, rounded twice."""
        (multiplier, shift), b = fixed_point(factor), self.b
        mode = b.ir.Attribute.parse("#tosa.rounding_mode<DOUBLE_ROUND>")
        operands = [self.value, self.of(multiplier), b.constant(shift, b.integer(8))]
        return Scalar(b, b.value("tosa.apply_scale", operands, self.value.type, rounding_mode=mode))

    def read(self, tensor: Value, *indices: Scalar) -> Scalar:
        """The element at this index and those that follow."""
        at = [self.b.cast_index(index.value, self.b.index) for index in (self, *indices)]
        return Scalar(self.b, self.b.value("tensor.extract", [tensor, *at], tensor.type.element_type))


def table_of(b: Builder, numbers: Sequence[float] | np.ndarray, dtype: str) -> Value:
    return constant_tensor(b, np.asarray(numbers).astype(dtype))


def elementwise(
    b: Builder, inputs: Sequence[Value], type_: Type, body: Callable[..., Scalar], along: Sequence[Sequence[int]] = ()
) -> Value:
    """`along` has the dimensions of the result that each input runs through. By default they are its last ones."""
    along = along or [range(type_.rank - value.type.rank, type_.rank) for value in inputs]
    rows = [[d if n == type_.shape[d] else "0" for d, n in zip(own, v.type.shape)] for own, v in zip(along, inputs)]
    op, inside, elements = b.generic(
        inputs, [b.value("tensor.empty", [], type_)], [*rows, range(type_.rank)], type_.rank
    )
    result = body(*(Scalar(inside, element) for element in elements[:-1]))
    is_integer = isinstance(type_.element_type, b.ir.IntegerType)
    inside.op("linalg.yield", [(result.to(type_.element_type.width) if is_integer else result).value])
    return op.result


def reduction(b: Builder, tensor: Value, axes: Sequence[int], start: int, body: Callable[..., Scalar]) -> Value:
    """To 32 bits. The body takes an element and the total."""
    rank, word = tensor.type.rank, b.integer(32)
    kept = [d for d in range(rank) if d not in axes]
    type_ = b.ir.RankedTensorType.get([tensor.type.shape[d] for d in kept], word)
    first = Scalar(b, b.constant(start, word))
    init = elementwise(b, [], type_, lambda: first)
    op, inside, elements = b.generic([tensor], [init], [range(rank), kept], rank)
    inside.op("linalg.yield", [body(Scalar(inside, elements[0]).to(32), Scalar(inside, elements[1])).value])
    return op.result
