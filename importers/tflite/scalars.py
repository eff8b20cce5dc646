"""Writes the arithmetic of a kernel as Python expressions, in the body of a linalg op."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partialmethod

import numpy as np

from ...base.errors import BufplanError
from ...dialect.bindings import ir_of
from ...dialect.builder import Builder
from ...dialect.constants import constant_tensor
from ...dialect.handles import Type, Value

_ACTIVATION_RANGES = {0: (-math.inf, math.inf), 1: (0, math.inf), 2: (-1, 1), 3: (0, 6)}


def activation_range(kind: int) -> tuple[float, float]:
    """Of an `ActivationFunctionType`."""
    if kind not in _ACTIVATION_RANGES:
        raise BufplanError(f"the fused activation {kind} is not lowered")
    return _ACTIVATION_RANGES[kind]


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

    @property
    def is_float(self) -> bool:
        return isinstance(self.value.type, self.b.ir.FloatType)

    def of(self, other: Scalar | float) -> Value:
        return other.value if isinstance(other, Scalar) else self.b.constant(other, self.value.type)

    def apply(self, name: str, *others: Scalar | float) -> Scalar:
        return Scalar(self.b, self.b.value(name, [self.value, *map(self.of, others)]))

    def _arithmetic(self, name: str, other: Scalar | float) -> Scalar:
        return self.apply(f"arith.{name}{'f' if self.is_float else 'i'}", other)

    __add__, __sub__ = partialmethod(_arithmetic, "add"), partialmethod(_arithmetic, "sub")
    __mul__, __and__ = partialmethod(_arithmetic, "mul"), partialmethod(apply, "arith.andi")
    __lshift__, __rshift__ = partialmethod(apply, "arith.shli"), partialmethod(apply, "arith.shrsi")

    def __neg__(self) -> Scalar:
        return Scalar(self.b, self.of(0)) - self

    def below(self, other: Scalar | float, then: Scalar | float, otherwise: Scalar) -> Scalar:
        """One of two values, by whether this one is less than another."""
        b = self.b
        if self.is_float:
            test = b.compare_floats("olt", self.value, self.of(other))
        else:
            test = b.compare("slt", self.value, self.of(other))
        return Scalar(b, b.select(test, otherwise.of(then), otherwise.value))

    def clamp(self, low: float, high: float) -> Scalar:
        if self.is_float:
            return self.below(low, low, self.below(high, self, Scalar(self.b, self.of(high))))
        return self.apply("arith.maxsi", low).apply("arith.minsi", high)

    def convert(self, name: str, type_: Type) -> Scalar:
        return Scalar(self.b, self.b.value(name, [self.value], type_))

    def to(self, bits: int) -> Scalar:
        return Scalar(self.b, self.b.cast_index(self.value, self.b.integer(bits)))

    def scaled(self, factor: float) -> Scalar:
        """Of 32 bits, it is rounded twice. Of 64, the multiplier is cut to 15 bits, and the result has 32."""
        (multiplier, shift), b = fixed_point(factor), self.b
        if self.value.type.width == 64:
            short = min((multiplier + (1 << 15)) >> 16, 0x7FFF)
            return ((self * short + (1 << shift - 17)) >> shift - 16).to(32)
        mode = b.ir.Attribute.parse("#tosa.rounding_mode<DOUBLE_ROUND>")
        operands = [self.value, self.of(multiplier), b.constant(shift, b.integer(8))]
        return Scalar(b, b.value("tosa.apply_scale", operands, self.value.type, rounding_mode=mode))

    def read(self, tensor: Value, *indices: Scalar) -> Scalar:
        """The element at this index and those that follow."""
        at = [self.b.cast_index(index.value, self.b.index) for index in (self, *indices)]
        return Scalar(self.b, self.b.value("tensor.extract", [tensor, *at], tensor.type.element_type))


def like(tensor: Value, element: Type) -> Type:
    """The type of its shape."""
    return ir_of(element).RankedTensorType.get(tensor.type.shape, element)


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
