"""Writes TOSA's transposed convolution as the ordinary one that `split-phases` knows.

    tosa.transpose_conv2d(%x, %w) with the stride 2

becomes

    tosa.conv2d(tensor.insert_slice %x into %zero_points [..] [..] [2], %flipped_w)

Upstream would pad and reverse the weights in each call, and keep all sums wide.
"""

import numpy as np

from ....base.weights import Weight
from ....dialect.builder import Builder, replace_op
from ....dialect.constants import array_of, numbers_of, weight_constant
from ....dialect.handles import Operation


def spread_input(op: Operation) -> None:
    """Leaves the op as it is unless its shapes are static, and its weights and its zero point constants."""
    x, weights, bias, zero, weight_zero = op.operands
    b, element, numbers = Builder.before(op), x.type.element_type, numbers_of(weights)
    zero_point = np.zeros(1) if isinstance(element, b.ir.FloatType) else array_of(zero)  # That of floats must be zero.
    if numbers is None or zero_point is None or not (x.type.has_static_shape and op.result.type.has_static_shape):
        return
    reaches, (top, _, left, _) = [size - 1 for size in numbers.shape[1:3]], op.attributes["out_pad"]
    sizes = [size + reach for size, reach in zip(op.result.type.shape[1:3], reaches)]
    blank = b.filled([x.type.shape[0], *sizes, x.type.shape[3]], b.constant(zero_point.item(), element))
    offsets, steps = [0, reaches[0] + top, reaches[1] + left, 0], [1, *op.attributes["stride"], 1]
    spread = b.slice(x, offsets, x.type.shape, steps, into=blank)
    flipped = weight_constant(b, Weight.of(np.ascontiguousarray(numbers[:, ::-1, ::-1])), weights.type, "flipped")
    settings = {"pad": [0] * 4, "stride": [1, 1], "dilation": [1, 1], "acc_type": op.attributes["acc_type"]}
    replace_op(op, b.op("tosa.conv2d", [spread, flipped, bias, zero, weight_zero], [op.result.type], settings).results)
