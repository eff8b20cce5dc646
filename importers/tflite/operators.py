"""The operators whose TOSA from the converter differs from tflite-micro's result. We finish them, or write them anew.

Before the file is converted, each is followed or replaced by a custom op. That comes through the converter as it is,
and gives way to what one of the functions here makes of its operands.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...base.errors import BufplanError
from ...dialect.bindings import defining_op
from ...dialect.builder import Builder
from ...dialect.constants import array_of
from ...dialect.handles import Operation, Type, Value
from . import activations, recurrent
from .flatbuffer import Code, Operator
from .scalars import Scalar, activation_range, elementwise, fixed_point, like, reduction, rounded, table_of

Finish = Callable[..., Value | list[Value]]
"""It takes a builder, the operator, and the type of its first result; then its operands, or the converter's result."""

_ACTIVATION_FIELDS: dict[int, int] = {Code.AVERAGE_POOL_2D: 5, Code.MAX_POOL_2D: 5, Code.TRANSPOSE_CONV: 3, Code.MUL: 0}


def _limits(op: Operator) -> tuple[float, float]:
    """Of its result, within its fused activation. The converter keeps `uint8` as `int8`, 128 lower."""
    result, kind = op.results[0], op.option(_ACTIVATION_FIELDS[op.code]) if op.code in _ACTIVATION_FIELDS else 0
    if result.dtype == "float32":
        return activation_range(kind)
    steps, limits = np.array(activation_range(kind), np.float32) / np.float32(result.scale), np.iinfo(result.dtype)
    ends = result.zero_point + rounded(steps.astype(np.float64))
    low, high = (np.clip(ends, limits.min, limits.max) - 128 * (result.dtype == "uint8")).astype(int).tolist()
    return low, high


def _to_result(op: Operator, steps: Scalar) -> Scalar:
    result = op.results[0]
    return (steps + (result.zero_point - 128 * (result.dtype == "uint8"))).clamp(*_limits(op))


def _activate(b: Builder, op: Operator, type_: Type, result: Value) -> Value:
    """The converter drops the fused activation."""
    low, high = _limits(op)
    if op.results[0].dtype != "float32":
        return elementwise(b, [result], type_, lambda x: x.clamp(low, high))
    return elementwise(b, [result], type_, lambda x: x.apply("arith.maximumf", low).apply("arith.minimumf", high))


def _rescale_behind(result: Value) -> Operation:
    while (op := defining_op(result)) is not None and op.name != "tosa.rescale" and len(op.operands):
        result = op.operands[0]
    if op is None or op.name != "tosa.rescale":
        raise BufplanError("the converter has left out its rescale")
    return op


def _rescale_in_32_bits(b: Builder, op: Operator, type_: Type, result: Value) -> Value:
    """With an `int32` bias, sums of `int16` are scaled as those of `int8` are, by all 31 bits of the factor."""
    rescale, (first, second, _) = _rescale_behind(result), op.operands
    ahead, sums = Builder.before(rescale), rescale.operands[0]
    products = first.scale * second.scales
    if op.code == Code.FULLY_CONNECTED and len(products) == 1:
        products = products.astype(np.float32).astype(np.float64)
    multipliers, shifts = zip(*map(fixed_point, products / op.results[0].scale))
    operands = (
        elementwise(ahead, [sums], like(sums, ahead.integer(32)), lambda x: x),
        table_of(ahead, multipliers, "i4"),
        table_of(ahead, shifts, "i1"),
    )
    for position, operand in enumerate((*operands, table_of(ahead, [0], "i4"))):
        rescale.operands[position] = operand
    for name, flag in (("scale32", True), ("per_channel", len(multipliers) > 1)):
        rescale.attributes[name] = b.ir.BoolAttr.get(flag)
    rescale.attributes["rounding_mode"] = b.ir.Attribute.parse("#tosa.rounding_mode<DOUBLE_ROUND>")
    return result


def _multiply(b: Builder, op: Operator, type_: Type, left: Value, right: Value) -> Value:
    """The converter works out the factor in `f32`."""
    first, second = op.operands
    factor = first.scale * second.scale / op.results[0].scale

    def body(x: Scalar, y: Scalar) -> Scalar:
        return _to_result(op, ((x.to(32) - first.zero_point) * (y.to(32) - second.zero_point)).scaled(factor))

    return elementwise(b, [left, right], type_, body)


def _sum(b: Builder, op: Operator, type_: Type, x: Value, given: Value) -> Value:
    """The converter scales each term."""
    if (listed := array_of(given)) is None:
        raise BufplanError("the axes of a SUM must be constants")
    axes, source = sorted({axis % x.type.rank for axis in listed.ravel().tolist()}), op.operands[0]
    sums, offset = (
        reduction(b, x, axes, 0, Scalar.__add__),
        source.zero_point * math.prod(x.type.shape[d] for d in axes),
    )
    along = [d for d in range(x.type.rank) if d not in axes] if type_.rank == x.type.rank else range(type_.rank)
    factor = source.scale / op.results[0].scale
    return elementwise(b, [sums], type_, lambda total: _to_result(op, (total - offset).scaled(factor)), [along])


def _quantize(b: Builder, op: Operator, type_: Type, x: Value) -> Value:
    """It divides, rounds ties away from zero, and saturates. The converter does none of these."""

    def body(real: Scalar) -> Scalar:
        exact = real.apply("arith.divf", op.results[0].scale).clamp(-(1 << 17), 1 << 17)
        whole = exact.convert("arith.fptosi", b.integer(32))
        rest = exact.apply("arith.subf", whole.convert("arith.sitofp", exact.value.type))
        return _to_result(op, rest.below(0.5, rest.apply("arith.negf").below(0.5, whole, whole - 1), whole + 1))

    return elementwise(b, [x], type_, body)


def _requantize(b: Builder, op: Operator, type_: Type, x: Value) -> Value:
    """TOSA allows `int16` no zero point, and a softmax gives it one."""
    source, factor = op.operands[0], op.operands[0].scale / op.results[0].scale
    return elementwise(b, [x], type_, lambda q: _to_result(op, (q.to(32) - source.zero_point).scaled(factor)))


def _truncate(b: Builder, op: Operator, type_: Type, x: Value) -> Value:
    """The converter rounds."""
    return elementwise(
        b,
        [x],
        type_,
        lambda real: real.convert("arith.fptosi", b.integer(max(32, type_.element_type.width))),
    )


def _round(b: Builder, op: Operator, type_: Type, x: Value) -> Value:
    """Ties go to the even number."""
    return elementwise(b, [x], type_, lambda real: real.apply("math.roundeven"))


def _floor_mod(b: Builder, op: Operator, type_: Type, left: Value, right: Value) -> Value:
    def body(x: Scalar, y: Scalar) -> Scalar:
        rest = x.apply("arith.remf", y)
        moved = rest.apply("arith.addf", y)
        return y.below(0, rest.apply("arith.negf").below(0, moved, rest), rest.below(0, moved, rest))

    return elementwise(b, [left, right], type_, body)


def _neighbours(op: Operator, old: int, new: int) -> list[np.ndarray]:
    """For each new pixel along an axis: the two old ones that it lies between, and the second one's share of 1024."""
    has_corners, has_centres = op.option(2) and new > 1, op.option(3)
    step = (1024 * (old - has_corners) + (new - has_corners) // 2) // (new - has_corners)
    at = np.arange(new) * step + (step // 2 - 512 if has_centres else 0)
    before, after = (np.clip(index, 0, old - 1) for index in (at // 1024, -(-at // 1024)))
    return [before, after, at - 1024 * before]


def _resize(b: Builder, op: Operator, type_: Type, image: Value, _: Value) -> Value:
    """Positions have ten bits of fraction, and the result is rounded away from zero."""
    axes = [_neighbours(op, image.type.shape[d], type_.shape[d]) for d in (1, 2)]
    bits = 32 if type_.element_type.width == 8 else 64

    def body(top: Scalar, bottom: Scalar, down: Scalar, left: Scalar, right: Scalar, across: Scalar) -> Scalar:
        batch, channel = (Scalar(top.b, top.b.value("linalg.index", [], b.index, dim=d)) for d in (0, 3))

        def between(first: Scalar, second: Scalar, share: Scalar) -> Scalar:
            return (first << 10) + (second - first) * share.to(bits)

        pixels = [
            [batch.read(image, row, column, channel).to(bits) for column in (left, right)] for row in (top, bottom)
        ]
        upper, lower = (between(first, second, across) for first, second in pixels)
        total = between(upper, lower, down)
        return total.below(0, total + ((1 << 19) - 1), total + (1 << 19)) >> 20

    tables = [table_of(b, numbers, "int32") for axis in axes for numbers in axis]
    return elementwise(b, tables, type_, body, [[1]] * 3 + [[2]] * 3)


def _of_floats(op: Operator) -> Finish | None:
    if op.code == Code.CAST and op.results[0].dtype.startswith("int"):
        return _truncate
    if op.code == Code.QUANTIZE and op.results[0].dtype in ("int8", "uint8", "int16"):
        return _quantize
    return _floor_mod if op.code == Code.FLOOR_MOD else _round if op.code == Code.ROUND else None


def _of_int16(op: Operator) -> Finish | None:
    if op.code in (Code.CONV_2D, Code.FULLY_CONNECTED) and [operand.dtype for operand in op.operands[2:]] == ["int32"]:
        return _rescale_in_32_bits
    if op.code in (Code.LOGISTIC, Code.TANH):
        return partial(activations.sigmoid, is_tanh=op.code == Code.TANH)
    return activations.softmax if op.code == Code.SOFTMAX else None


_OF_STATE: dict[int, Finish] = {
    Code.READ_VARIABLE: lambda b, op, type_, value: value,
    Code.SVDF: recurrent.svdf,
    Code.UNIDIRECTIONAL_SEQUENCE_LSTM: recurrent.lstm,
}


def finish_of(op: Operator) -> Finish | None:
    """None if the converter is right about it."""
    if op.code in _OF_STATE:
        return _OF_STATE[op.code]
    if len(op.results) != 1 or not op.operands:
        return None
    dtype, result = op.operands[2 if op.code == Code.TRANSPOSE_CONV else 0].dtype, op.results[0]
    found = _of_floats(op) if dtype == "float32" else _of_int16(op) if dtype == result.dtype == "int16" else None
    if (op.code, dtype, result.dtype) == (Code.SOFTMAX, "int8", "int16"):
        return activations.widening_softmax
    if op.code == Code.QUANTIZE and dtype == "int16" and result.dtype.startswith("int"):
        return _requantize
    if found is None and dtype == result.dtype and dtype in ("int8", "int16") and result.quantization:
        integers: dict[int, Finish] = {Code.MUL: _multiply, Code.SUM: _sum, Code.RESIZE_BILINEAR: _resize}
        found = integers.get(op.code)
    loses_activation = op.code in _ACTIVATION_FIELDS and op.code != Code.MUL and op.option(_ACTIVATION_FIELDS[op.code])
    return found or (_activate if loses_activation else None)


def follows_the_converter(finish: Finish) -> bool:
    return finish in (_activate, _rescale_in_32_bits)
