"""Sums of products of 16-bit activations and 8-bit weights, in 32 bits. No zero point is left in the activations."""

import string
from functools import partial

from ...dialect.builder import Builder, Index, Row
from ...dialect.handles import Value
from ...dialect.structured import Linear
from .tensors import compute, setting, sizes_of


def _add_product(is_unsigned: Value, b: Builder, x: Value, weight: Value, total: Value) -> Value:
    wide = (
        b.cast_index(x, total.type),
        b.value("arith.extui" if setting(is_unsigned) else "arith.extsi", [weight], total.type),
    )
    return b.sum(total, b.binary("muli", *wide))


def multiply_integers(b: Builder, x: Value, weights: Value, is_unsigned: Value) -> list[Value]:
    rows = string.ascii_uppercase[: x.type.rank - 1]
    zeros = b.filled([*sizes_of(b, x)[:-1], b.dim(weights, 1)], b.zero(b.integer(32)))
    return [compute(b, f"{rows}k,kn->{rows}n", [x, weights], zeros, partial(_add_product, is_unsigned))]


def _windows(b: Builder, size: Index, reach: int, step: int) -> Index:
    return (
        (size - reach - 1) // step + 1
        if isinstance(size, int)
        else b.binary("divui", b.add(size, step - reach - 1), step)
    )


def convolve_integers(
    b: Builder, x: Value, weights: Value, is_unsigned: Value, groups: Value, *settings: Value
) -> list[Value]:
    """With one group, or one for each channel. The settings are the strides, the dilations, and both paddings."""
    rank, numbers = x.type.rank - 2, [*map(setting, settings)]
    steps, gaps, lows, highs = (numbers[start : start + rank] for start in range(0, 4 * rank, rank))
    x = b.padded(x, [0, 0, *lows], [0, 0, *highs], b.zero(x.type.element_type))
    (batch, _, *sizes), (outputs, _, *taps) = sizes_of(b, x), weights.type.shape
    counts = [_windows(b, size, (count - 1) * gap, step) for size, count, gap, step in zip(sizes, taps, gaps, steps)]
    zeros, inputs = b.filled([batch, outputs, *counts], b.zero(b.integer(32))), 2 + rank
    pixels = [Linear(0, ((2 + d, steps[d]), (inputs + 1 + d, gaps[d]))) for d in range(rank)]
    rows: list[Row] = [[0, inputs if setting(groups) == 1 else 1, *pixels], [1, *range(inputs, inputs + 1 + rank)]]
    op, body, elements = b.generic([x, weights], [zeros], [*rows, range(inputs)], inputs + 1 + rank)
    body.op("linalg.yield", [_add_product(is_unsigned, body, *elements)])
    return [op.result]
