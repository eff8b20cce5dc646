"""`exp`, `tanh` and `erf` on vectors of f32, as polynomials. They are within a few ulp, and keep NaN and infinity."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ..dialect.builder import Builder
from ..dialect.handles import Value

_ROUNDER = 1.5 * 2**23  # Adding it leaves the nearest integer in the low bits.
_LN2_HIGH = 355 / 512  # Short, so that its product with an exponent is exact.
_UNDERFLOW, _OVERFLOW, _SATURATED = -104.0, 89.0, 4.0  # Beyond these, `exp` is 0 or infinite, and `erf` is 1.
_TANH_NEAR, _ERF_NEAR = 0.625, 1.0  # Below these, the formulas for large arguments cancel too many bits.


@cache
def _fit(function: Callable[[float], float], low: float, high: float, degree: int) -> list[float]:
    """The Chebyshev interpolant's coefficients, highest power first."""
    series = np.polynomial.Chebyshev.interpolate(np.vectorize(function), degree, [low, high])
    return [float(np.float32(c)) for c in series.convert(kind=np.polynomial.Polynomial).coef[::-1]]


def _exp_rest(r: float) -> float:
    return (math.expm1(r) - r) / r**2 if abs(r) > 1e-6 else 0.5


def _tanh_near_zero(square: float) -> float:
    return math.tanh(square**0.5) / square**0.5


def _erf_near_zero(square: float) -> float:
    return math.erf(square**0.5) / square**0.5


def _log_erfc(shifted: float) -> float:
    return math.log(math.erfc(shifted + 1))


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

    def _polynomial(self, x: Value, coefficients: list[float]) -> Value:
        result = self._fma(coefficients[0], x, coefficients[1])
        for coefficient in coefficients[2:]:
            result = self._fma(result, x, coefficient)
        return result

    def _if_less(self, a: Value | float, b: Value | float, then: Value | float, otherwise: Value) -> Value:
        less = self._b.compare_floats("olt", *self._values(a, b))
        return self._b.value("arith.select", [less, *self._values(then, otherwise)])

    def exp(self, x: Value) -> Value:
        b, integers = self._b, self._integers
        x = self._if_less(x, _UNDERFLOW, _UNDERFLOW, self._if_less(_OVERFLOW, x, _OVERFLOW, x))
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

    def _odd(
        self, x: Value, limit: float, near: Callable[[float], float], degree: int, far: Callable[[Value], Value]
    ) -> Value:
        size = self._op("math.absf", x)
        small = self._op("mulf", x, self._polynomial(self._op("mulf", x, x), _fit(near, 0, limit**2, degree)))
        return self._if_less(size, limit, small, self._op("math.copysign", far(size), x))

    def tanh(self, x: Value) -> Value:
        def far(size: Value) -> Value:
            grown = self._op("addf", self.exp(self._op("mulf", size, 2.0)), 1.0)
            return self._op("subf", 1.0, self._op("divf", 2.0, grown))

        return self._odd(x, _TANH_NEAR, _tanh_near_zero, 5, far)

    def erf(self, x: Value) -> Value:
        def far(size: Value) -> Value:
            shifted = self._op("subf", self._if_less(_SATURATED, size, _SATURATED, size), 1.0)
            return self._op("subf", 1.0, self.exp(self._polynomial(shifted, _fit(_log_erfc, 0, 3, 8))))

        return self._odd(x, _ERF_NEAR, _erf_near_zero, 6, far)
