"""The logistic function, `tanh` and softmax to `int16`, with the tables and the rounding of TFLite's kernels."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ...dialect.builder import Builder
from ...dialect.handles import Type, Value
from .flatbuffer import Operator
from .scalars import Scalar, elementwise, fixed_point, like, reduction, rounded, table_of

LOW, HIGH = -32768, 32767
_ONE = (1 << 31) - 1  # As near as 31 bits of fraction come.
_Wide = TypeVar("_Wide", np.ndarray, Scalar)


def _logistic_table() -> np.ndarray:
    """At steps of 1/24, in 16 bits, up to the top. Each entry is raised by half the error of the chord after it."""
    at, middle, after = (65536 / (1 + np.exp(-(np.arange(256) + shift) / 24)) for shift in (0, 0.5, 1))
    return np.append(np.round(at + (middle - (at + after) / 2) / 2)[:-1], 65535)


def _to_table_steps(scale: float, exact_shifts: tuple[int, ...]) -> tuple[int, int]:
    """The multiplier and the shift that give an input the scale 1 / (3 * 4096)."""
    power = math.log2(scale) + 12
    if abs(power - round(power)) < 1e-3 and round(power) in exact_shifts:
        return 3 << round(power), 0
    multiplier, shift = scale * 4096 * 3, 0
    while multiplier <= HIGH / 2 and shift <= 30:
        multiplier, shift = 2 * multiplier, shift + 1
    return int(multiplier), shift


def logistic_table(b: Builder) -> Value:
    return table_of(b, _logistic_table().astype(np.uint16), "int16")


def squashed(table: Value, element: Scalar, multiplier: int, shift: int, is_tanh: bool) -> Scalar:
    """With 15 bits of fraction. `tanh(x)` is `2 * logistic(2 * x) - 1`, so it reads the same table with a bit less."""
    steps, bits = (element.to(32) * multiplier + (1 << shift >> 1)) >> shift, 9 - is_tanh
    size = steps.apply("arith.maxsi", -steps)
    at = (size >> bits).clamp(0, 254)
    low, high = (index.read(table).to(32) & 0xFFFF for index in (at, at + 1))
    between = (low << bits) + (size & (1 << bits) - 1) * (high - low)
    share = size.below(255 << bits, between, Scalar(size.b, size.of(0xFFFF << 8 if is_tanh else HIGH << 10)))
    if is_tanh:
        return steps.below(0, -share + ((1 << 23) + 127), share - ((1 << 23) - 128)) >> 8
    return steps.below(0, -share + ((1 << 25) + 511), share + 512) >> 10


def sigmoid(b: Builder, op: Operator, type_: Type, x: Value, is_tanh: bool) -> Value:
    table, steps = logistic_table(b), _to_table_steps(op.operands[0].scale, (0, 1) if is_tanh else (0,))
    return elementwise(b, [x], type_, lambda element: squashed(table, element, *steps, is_tanh))


def _interpolation_table(function: Callable[[np.ndarray], np.ndarray], span: float, zero_point: int) -> np.ndarray:
    """513 entries in `f32` arithmetic, each moved by half the error of the chord that starts there."""
    scale, one = np.float32(span) / np.float32(65535), np.float32(2) / np.float32(65535)
    first, last = (scale * np.float32(end - zero_point) for end in (LOW, HIGH))
    step, factor = (
        (last - first) / np.float32(512),
        np.float32(65536) / (one * np.float32(HIGH) - one * np.float32(LOW)),
    )
    places = first + np.arange(513, dtype=np.float32) * step
    values, middles = function(places) * factor, function(places[:-1] + step / np.float32(2)) * factor
    samples = rounded(values[:-1].astype(np.float64))
    chords = rounded((values[1:] + samples.astype(np.float32)).astype(np.float64) / 2)
    entries = samples - rounded((chords - rounded(middles.astype(np.float64))) / 2)
    return np.clip([*entries, *rounded(function(last.reshape(1)) * factor)], LOW, HIGH)


def _interpolated(table: Value, x: Scalar) -> Scalar:
    x = x.clamp(LOW, HIGH)
    low, high = (((x >> 7) + offset).read(table).to(32) for offset in (256, 257))
    return low + (((high - low) * (x & 127) + 64) >> 7)


def softmax(b: Builder, op: Operator, type_: Type, x: Value) -> Value:
    """The exponentials come from a table on [-10, 0], and the inverse of their sum from one of `1 / (1 + x)`."""
    factor, rank = op.operands[0].scale * op.option(0, "<f4") / (10 / 65535), x.type.rank
    exponentials = table_of(
        b, _interpolation_table(lambda v: np.exp(v, dtype=np.float64).astype(np.float32), 10, HIGH), "int16"
    )
    inverses = table_of(b, _interpolation_table(lambda v: 1 / (1 + v), 1, LOW), "int16")
    along = range(rank), range(rank - 1)

    def exponential(element: Scalar, most: Scalar) -> Scalar:
        return _interpolated(exponentials, (element.to(32) - most).scaled(factor) + HIGH)

    def share(term: Scalar, total: Scalar) -> Scalar:
        zeros = total.apply("math.ctlz")
        fraction = (((total << zeros - 1).to(64) + (1 << 13)) >> 14).to(32) - (3 << 15)
        product, shift = (term.to(32) * _interpolated(inverses, fraction)).to(64), (-zeros + 31).to(64)
        return (((product >> shift - 1) + 1) >> 1).to(32).clamp(0, HIGH)

    largest = reduction(b, x, [rank - 1], LOW, lambda element, most: element.apply("arith.maxsi", most))
    terms = elementwise(b, [x, largest], x.type, exponential, along)
    return elementwise(b, [terms, reduction(b, terms, [rank - 1], 0, Scalar.__add__)], type_, share, along)


def _times(a: _Wide, b: _Wide | int) -> _Wide:
    """Of numbers of 64 bits, one of which has 31 bits of fraction."""
    return (a * b + (1 << 30)) >> 31


def _exponentials(factor: float) -> np.ndarray:
    """Of `-factor * n` for each difference of two bytes, with 31 bits of fraction, as gemmlowp rounds them.

    That is a polynomial about -1/8 for what is left below a quarter, times a constant for each higher bit.
    """
    (multiplier, shift), quarter = fixed_point(min(factor * (1 << 26), _ONE)), 1 << 24
    differences = np.arange(256) << max(31 - shift, 0)
    is_near = differences <= 31 << 26
    exponents = _times(-np.where(is_near, differences, 0), multiplier)
    rests = (exponents & quarter - 1) - quarter
    x = (rests << 5) + (1 << 28)
    square = _times(x, x)
    higher = _times(((_times(square, square) + 2) >> 2) + _times(square, x), round(2**31 / 3)) + square
    found = _times(x + ((higher + (higher >= 0)) >> 1), centre := round(math.exp(-1 / 8) * 2**31)) + centre
    for bit in range(7):
        is_set = (rests - exponents) & quarter << bit
        found = np.where(is_set, _times(found, round(math.exp(-(2.0**bit) / 4) * 2**31)), found)
    return np.where(is_near, np.where(exponents, found, _ONE), 0)


def _inverse(total: Scalar) -> Scalar:
    """Of a sum without its leading zeros, by three steps of Newton's. It has 31 bits of fraction."""
    half = ((total << total.apply("math.ctlz")).to(64) & 0xFFFF_FFFF) >> 1
    x = _times(half, round(-32 / 17 * 2**29)) + round(48 / 17 * 2**29)
    for _ in range(3):
        x = x + (_times(x, -_times(half, x) + (1 << 29)) << 2)
    return (x << 1).clamp(0, _ONE)


def widening_softmax(b: Builder, op: Operator, type_: Type, x: Value) -> Value:
    """From `int8`. The sums have 19 bits of fraction."""
    table, rank = table_of(b, _exponentials(op.operands[0].scale * op.option(0, "<f4")), "int32"), x.type.rank
    whole, rows, word = range(rank), range(rank - 1), b.integer(32)

    def exponential(element: Scalar, most: Scalar) -> Scalar:
        return ((most - element.to(32)) & 255).read(table)

    def share(element: Scalar, most: Scalar, total: Scalar, inverse: Scalar) -> Scalar:
        product, shift = _times(exponential(element, most).to(64), inverse.to(64)), -total.apply("math.ctlz") + 27
        return ((((product >> (shift - 1).to(64)) + 1) >> 1) + LOW).clamp(LOW, HIGH)

    largest = reduction(b, x, [rank - 1], LOW, lambda element, most: element.apply("arith.maxsi", most))
    terms = elementwise(
        b, [x, largest], like(x, word), lambda *given: ((exponential(*given) >> 11) + 1) >> 1, [whole, rows]
    )
    totals = reduction(b, terms, [rank - 1], 0, Scalar.__add__)
    inverses = elementwise(b, [totals], totals.type, _inverse)
    return elementwise(b, [x, largest, totals, inverses], type_, share, [whole, rows, rows, rows])
