"""Folds the zero point of a TOSA convolution's input into its bias.

    tosa.conv2d(%x, %w, %bias) with the zero point z

becomes

    tosa.conv2d(pad(%x, z), %w, %bias - z * sum(%w)) with none

The sum of `(x - z) * w` is that of `x * w`, less `z` times the sum of the weights, which is known. That holds at the
borders too once they are padded with `z`.
"""

import math

import numpy as np

from ....dialect.builder import Builder
from ....dialect.constants import Integers, array_of, constant_tensor, integers_of
from ....dialect.handles import Operation, Value

CONVOLUTIONS = {"tosa.conv2d": (1, 2, 3), "tosa.conv3d": (1, 2, 3, 4), "tosa.depthwise_conv2d": (0, 1)}
"""Each with the axes of its weights that it sums over."""
_INPUT, _WEIGHTS, _BIAS, _INPUT_ZERO, _WEIGHT_ZERO = range(5)


def _padded(b: Builder, source: Value, pads: list[int], number: int) -> Value:
    """`pads` has those before and after each dimension between the batch and the channels."""
    low, high = [0, *pads[::2], 0], [0, *pads[1::2], 0]
    return b.padded(source, low, high, b.constant(number, source.type.element_type))


def column_sums(weights: Integers, axes: tuple[int, ...], zero_point: int = 0) -> np.ndarray:
    """For each output channel. The weights are read channel by channel, a piece at a time."""
    shape = weights.weight.shape
    by_channel = weights.weight.transposed([*(d for d in range(len(shape)) if d not in axes), *axes])
    terms, start = math.prod(shape[d] for d in axes), 0
    sums = np.zeros(by_channel.count // max(terms, 1), np.int64)
    for piece in by_channel.pieces(weights.dtype):  # It holds whole channels, or a part of one.
        rows = piece.reshape(-1, min(terms, len(piece)))
        sums[start // terms :][: len(rows)] += rows.sum(1, dtype=np.int64)
        start += len(piece)
    return sums - terms * zero_point


def fold_zero_point(op: Operation) -> bool:
    """False unless the weights, the bias and both zero points are constants."""
    weights = integers_of(op.operands[_WEIGHTS])
    bias, input_zero, weight_zero = (array_of(op.operands[i]) for i in (_BIAS, _INPUT_ZERO, _WEIGHT_ZERO))
    if weights is None or bias is None or input_zero is None or weight_zero is None:
        return False
    if not input_zero.any() or bias.dtype != np.int32 or not op.operands[_INPUT].type.has_rank:
        return False
    b, pads = Builder.before(op), list(op.attributes["pad"])
    if any(pads):
        op.operands[_INPUT] = _padded(b, op.operands[_INPUT], pads, input_zero.item())
        op.attributes["pad"] = b.attr([0] * len(pads))
    sums = column_sums(weights, CONVOLUTIONS[op.name], weight_zero.item())
    op.operands[_BIAS] = constant_tensor(b, (bias - input_zero.item() * sums).astype(np.int32))
    op.operands[_INPUT_ZERO] = constant_tensor(b, np.zeros_like(input_zero))
    return True
