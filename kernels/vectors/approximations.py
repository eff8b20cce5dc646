"""`exp`, `tanh` and `erf` on vectors of f32, by polynomials. They are within a few ulp, and keep NaN and infinity."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ...dialect.builder import Builder
from ...dialect.handles import Value

_ROUNDER = 1.5 * 2**23  # Adding it leaves the nearest integer in the low bits.
_LN2_HIGH = 355 / 512  # Short, so that its product with an exponent is exact.
_UNDERFLOW, _OVERFLOW = -104.0, 89.0  # Beyond these, `exp` is 0 or infinite.


class _Sigmoid(NamedTuple):
    """An odd function that levels off at one, as x·P(x²) / Q(x²). The coefficients have the highest power first.

    They give the least relative error up to where the function rounds to one. The quotient rises on from there.
    """

    numerator: Sequence[float]
    denominator: Sequence[float]
    limit: float
    """Here the quotient is above one, however it is rounded."""


_ERF = _Sigmoid(
    (1.9898548e-06, 0.00028382408, 0.0038564652, 0.053019624, 0.19293658, 1.1283792),
    (3.7412785e-05, 0.0011787687, 0.015154031, 0.11509676, 0.5043184, 1.0),
    limit=4.4,
)
_TANH = _Sigmoid(
    (1.3419638e-08, 2.0661131e-05, 0.0034989882, 0.13383974, 1.0),
    (7.804654e-07, 0.00032910254, 0.025890175, 0.46717295, 1.0),
    limit=10.0,
)


@cache
def _fit(function: Callable[[float], float], low: float, high: float, degree: int) -> list[float]:
    """The Chebyshev interpolant's coefficients, highest power first."""
    series = np.polynomial.Chebyshev.interpolate(np.vectorize(function), degree, [low, high])
    return [float(np.float32(c)) for c in series.convert(kind=np.polynomial.Polynomial).coef[::-1]]


def _exp_rest(r: float) -> float:
    return (math.expm1(r) - r) / r**2 if abs(r) > 1e-6 else 0.5


class VectorMath:
    def __init__(self, builder: Builder, like: Value) -> None:
        self._b, self._type = builder, like.type
        self._integers = builder.ir.VectorType.get(like.type.shape, builder.integer(32))
        self._contract = builder.ir.Attribute.parse("#arith.fastmath<contract>")

    def _values(self, *operands: Value | float) -> list[Value]:
        return [self._b.constant(o, self._type) if isinstance(o, float) else o for o in operands]

    def _op(self, name: str, *operands: Value | float) -> Value:
        return self._b.value(name if "." in name else f"arith.{name}", self._values(*operands), fastmath=self._contract)

    def _fma(self, a: Value | float, b: Value | float, c: Value | float) -> Value:
        return self._op("addf", self._op("mulf", a, b), c)

    def _polynomial(self, x: Value, coefficients: Sequence[float]) -> Value:
        result = self._fma(coefficients[0], x, coefficients[1])
        for coefficient in coefficients[2:]:
            result = self._fma(result, x, coefficient)
        return result

    def _if_less(self, a: Value | float, b: Value | float, then: Value | float, otherwise: Value) -> Value:
        less = self._b.compare_floats("olt", *self._values(a, b))
        return self._b.value("arith.select", [less, *self._values(then, otherwise)])

    def _clamped(self, x: Value, low: float, high: float) -> Value:
        """A NaN stays one."""
        x = self._if_less(high, x, high, x)
        return self._if_less(x, low, low, x)

    def exp(self, x: Value) -> Value:
        b, integers = self._b, self._integers
        x = self._clamped(x, _UNDERFLOW, _OVERFLOW)
        shifted = self._fma(x, math.log2(math.e), _ROUNDER)
        n = self._op("subf", shifted, _ROUNDER)
        r = self._fma(n, _LN2_HIGH - math.log(2), self._fma(n, -_LN2_HIGH, x))
        result = self._polynomial(r, [*_fit(_exp_rest, -0.35, 0.35, 4), 1.0, 1.0])
        # 2**n in two factors, so that neither overflows where the result is subnormal or infinite.
        bias = int(np.float32(_ROUNDER).view(np.int32)) - 2 * 127
        total = b.binary("subi", b.value("arith.bitcast", [shifted], integers), b.constant(bias, integers))
        half = b.binary("shrsi", total, b.constant(1, integers))
        for exponent in (half, b.binary("subi", total, half)):
            power = b.value("arith.bitcast", [b.binary("shli", exponent, b.constant(23, integers))], self._type)
            result = self._op("mulf", result, power)
        return result

    def _sigmoid(self, x: Value, function: _Sigmoid) -> Value:
        x = self._clamped(x, -function.limit, function.limit)
        square = self._op("mulf", x, x)
        ratio = self._op("divf", *(self._polynomial(square, own) for own in (function.numerator, function.denominator)))
        return self._clamped(self._op("mulf", x, ratio), -1.0, 1.0)

    def tanh(self, x: Value) -> Value:
        return self._sigmoid(x, _TANH)

    def erf(self, x: Value) -> Value:
        return self._sigmoid(x, _ERF)
