"""Sums of products of quantized activations and bytes, in 32 bits.

The activations are first centered, in 16 bits, which suits any core. `narrow-factors` undoes that for some.
"""

import string
from functools import partial

from ...dialect.builder import Builder, Index, Row
from ...dialect.handles import Value
from ...dialect.structured import Linear
from .tensors import compute, setting, sizes_of


def _widen(b: Builder, byte: Value, is_unsigned: Value, bits: int) -> Value:
    return b.extend(byte, b.integer(bits), is_signed=not setting(is_unsigned))


def _centered(b: Builder, x: Value, is_unsigned: Value, zero: Value) -> Value:
    def difference(b: Builder, *bytes_: Value) -> Value:
        return b.binary("subi", *(_widen(b, byte, is_unsigned, 16) for byte in bytes_))

    letters = string.ascii_lowercase[: x.type.rank]
    return compute(b, f"{letters},->{letters}", [x, zero], b.integer(16), difference)


def _add_product(is_unsigned: Value, b: Builder, x: Value, weight: Value, total: Value) -> Value:
    return b.sum(total, b.binary("muli", b.cast_index(x, total.type), _widen(b, weight, is_unsigned, 32)))


def multiply_integers(
    b: Builder, x: Value, x_is_unsigned: Value, zero: Value, weights: Value, is_unsigned: Value
) -> list[Value]:
    rows, x = string.ascii_uppercase[: x.type.rank - 1], _centered(b, x, x_is_unsigned, zero)
    zeros = b.filled([*sizes_of(b, x)[:-1], b.dim(weights, 1)], b.zero(b.integer(32)))
    return [compute(b, f"{rows}k,kn->{rows}n", [x, weights], zeros, partial(_add_product, is_unsigned))]


def _windows(b: Builder, size: Index, reach: int, step: int) -> Index:
    return (
        (size - reach - 1) // step + 1
        if isinstance(size, int)
        else b.binary("divui", b.add(size, step - reach - 1), step)
    )


def convolve_integers(
    b: Builder, x: Value, x_is_unsigned: Value, zero: Value, weights: Value, is_unsigned: Value, *settings: Value
) -> list[Value]:
    """With one group, or one for each channel. The settings are that count, strides, dilations and both paddings."""
    rank, (groups, *numbers) = x.type.rank - 2, [*map(setting, settings)]
    steps, gaps, lows, highs = (numbers[start : start + rank] for start in range(0, 4 * rank, rank))
    x = b.padded(_centered(b, x, x_is_unsigned, zero), [0, 0, *lows], [0, 0, *highs], b.zero(b.integer(16)))
    (batch, _, *sizes), (outputs, _, *taps) = sizes_of(b, x), weights.type.shape
    counts = [_windows(b, size, (count - 1) * gap, step) for size, count, gap, step in zip(sizes, taps, gaps, steps)]
    zeros, inputs = b.filled([batch, outputs, *counts], b.zero(b.integer(32))), 2 + rank
    pixels = [Linear(0, ((2 + d, steps[d]), (inputs + 1 + d, gaps[d]))) for d in range(rank)]
    rows: list[Row] = [[0, inputs if groups == 1 else 1, *pixels], [1, *range(inputs, inputs + 1 + rank)]]
    op, body, elements = b.generic([x, weights], [zeros], [*rows, range(inputs)], inputs + 1 + rank)
    body.op("linalg.yield", [_add_product(is_unsigned, body, *elements)])
    return [op.result]
