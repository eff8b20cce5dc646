"""The builtin ops of `.tflite`, each as a model of its own, in each dtype that tflite-micro runs it in."""

import itertools
import multiprocessing
import os
import zlib
from typing import NamedTuple

import numpy as np
import quantized
from quantized import schema

from bufplan.runtime import BufplanError, jit

from .verdicts import Row, as_tuple, difference, first_line, with_edges

DTYPES = "float32 int8 int16 uint8 int32 int64 bool".split()
ACTIVATIONS = range(4)  # None, RELU, RELU_N1_TO_1 and RELU6.
IMAGE = 1, 7, 9, 6
MODELS = {}
"""For each op, a function that adds it to a probe, and the settings that it is called with."""


class Probe(quantized.Net):
    """A net of one kind of op, whose data has one dtype."""

    def __init__(self, name, dtype):
        super().__init__()
        self.name, self.dtype, self.ranges = name, dtype, {}

    def data(self, shape, scale=None, zero=None, dtype=None):
        dtype = dtype or self.dtype
        if dtype not in ("int8", "uint8", "int16"):
            return quantized.Value(self._tensor(shape, dtype, [], []), tuple(shape), 1, 0, dtype)
        scale = scale or quantized.SCALE * self.rng.uniform(0.4, 2.5) / (256 if dtype == "int16" else 1)
        if zero is None:
            zero = 0 if dtype == "int16" else int(self.rng.integers(-40, 40)) + 128 * (dtype == "uint8")
        return self.value(shape, scale, zero, dtype)

    def like(self, x, shape):
        return self.data(shape, x.scale, x.zero, x.dtype)

    def given(self, shape, like=None, within=None, **options):
        """An input. Its real values are `within` a range, if the op needs that."""
        self.inputs.append(self.like(like, shape) if like else self.data(shape, **options))
        self.ranges[self.inputs[-1]] = within
        return self.inputs[-1]

    def constant(self, like, array):
        quantization = ([like.scale], [like.zero]) if like.dtype in ("int8", "uint8", "int16") else ([], [])
        return self._tensor(np.shape(array), like.dtype, *quantization, np.asarray(array))

    def variable(self, shape, **options):
        self.tensors[(x := self.data(shape, **options)).index].isVariable = True
        return x

    def weights(self, shape, dtype="int8"):
        """With one scale. A product with them is about as large as its other factor."""
        real = self.rng.normal(0, shape[-1] ** -0.5, shape)
        if self.dtype == "float32":
            return quantized.Value(self._tensor(shape, "float32", [], [], real), shape, 1, 0, "float32")
        scale = float(np.float32(np.abs(real).max() / np.iinfo(dtype).max))
        return quantized.Value(self._tensor(shape, dtype, [scale], [0], np.round(real / scale)), shape, scale, 0, dtype)

    def bias(self, count, scale):
        real = self.rng.normal(0, 0.5, count)
        if self.dtype == "float32":
            return self._tensor([count], "float32", [], [], real)
        return self._tensor([count], "int64" if self.dtype == "int16" else "int32", [scale], [0], real / scale)

    def parameters(self, x, shape, axis, per_channel=True, bias="int32"):
        """Weights and a bias."""
        if x.dtype == "float32":
            return [self.constant(x, self.rng.normal(0, 0.3, size)) for size in (shape, [shape[axis]])]
        weights, offsets = self._parameters(x, shape, axis, per_channel)
        if x.dtype == "int16" and (
            bias == "int64" or self.name in ("DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
        ):  # As the kernels read it.
            tensor, buffer = self.tensors[offsets], self.buffers[self.tensors[offsets].buffer]
            tensor.type, buffer.data = schema.TensorType.INT64, buffer.data.view("<i4").astype("<i8").view(np.uint8)
        return [weights, offsets if bias else -1]

    def __call__(self, operands, results, options=None, **fields):
        results = results if isinstance(results, list) else [results]
        self.op(self.name, operands, results[0], options, **fields)
        self.ops[-1].outputs = [result.index for result in results]
        return results

    def arrays(self, kind):
        """Ordinary values, any that an integer type holds, or edge values."""
        for x in self.inputs:
            within, dtype = self.ranges[x], np.dtype(x.dtype)
            real = self.rng.uniform(*within, x.shape) if within else self.rng.normal(0, 2, x.shape)
            if dtype.kind in "iu" and dtype.itemsize <= 2:
                array = quantized._quantized(x, real)
                array = array if within or kind == "ordinary" else self.rng.integers(0, 1 << 16, x.shape).astype(dtype)
            else:
                array = (
                    real > 0
                    if dtype.kind == "b"
                    else (real * (9 if dtype.kind == "i" and not within else 1)).astype(dtype)
                )
            is_free = kind == "edges" and not within
            yield with_edges(array, "large" if dtype.itemsize <= 2 else "small", self.rng, 0.5) if is_free else array


def model(names, **settings):
    """Each setting is a list, and each combination gives a model."""

    def register(build):
        combinations = [dict(zip(settings, values)) for values in itertools.product(*settings.values())]
        MODELS.update(dict.fromkeys(names.split(), (build, combinations)))
        return build

    return register


def options_of(name):
    return f"{name.title().replace('_', '')}Options"


@model("ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGICAL_NOT NEG RELU ROUND SIN SQUARE ZEROS_LIKE", seed=range(3))
def _unary(net, seed):
    return net([net.given([4, 500])], net.data([4, 500]))


@model("RELU6", seed=range(3))
def _relu6(net, seed):
    """Its kernel in tflite-micro takes the result to be quantized as the input is."""
    return net(
        [x := net.given([4, 500], scale=0.1 / 2**seed / (256 if net.dtype == "int16" else 1))], net.like(x, x.shape)
    )


@model("LOG RSQRT SQRT", seed=range(3))
def _of_positive_numbers(net, seed):
    return net([net.given([4, 500], within=(0.1, 3))], net.data([4, 500]))


@model("LEAKY_RELU", alpha=[0.1, 0.0, 1.7, -0.3])
def _leaky(net, alpha):
    return net([net.given([4, 500])], net.data([4, 500]), "LeakyReluOptions", alpha=alpha)


def _squashed(net, shape, is_signed=False):
    """The scale that the kernels of the logistic function, `tanh` and softmax want of their result."""
    if net.dtype == "int16":
        return net.data(shape, 1 / 32768, 0)
    return net.data(shape, 1 / (128 if is_signed else 256), 128 * (is_signed + (net.dtype == "uint8") - 1))


@model("LOGISTIC TANH", scale=[None, None, 1 / 4096, 1 / 8192, 1 / 2048])
def _sigmoid(net, scale):
    scale = scale and scale * (1 if net.dtype == "int16" else 256)
    return net([net.given([4, 4000], scale=scale)], _squashed(net, [4, 4000], net.name == "TANH"))


@model("SOFTMAX", beta=[1.0, 0.3], width=[2, 10, 300], widens=[False, True])
def _softmax(net, beta, width, widens):
    x = net.given([2, 20, width])
    result = net.data(x.shape, 1 / 65536, -32768, "int16") if widens else _squashed(net, x.shape)
    return net([x], result, "SoftmaxOptions", beta=beta) if net.dtype == "int8" or not widens else []


@model("LOG_SOFTMAX", width=[3, 40])
def _log_softmax(net, width):
    return net([net.given([20, width])], net.data([20, width], 1 / 16, 127), "LogSoftmaxOptions")


@model("L2_NORMALIZATION")
def _l2_normalization(net):
    return net([net.given([20, 9])], net.data([20, 9], 1 / 128, 0), "L2NormOptions")


OTHER_SHAPES = [[5, 8, 20], [8, 1], []]


@model("ADD SUB MUL DIV", other=OTHER_SHAPES, activation=ACTIVATIONS)
def _arithmetic(net, other, activation):
    a, b = net.given([5, 8, 20]), net.given(other, within=(1, 9) if net.name == "DIV" else None)
    fields = {"potScaleInt16": False} if net.name in ("ADD", "SUB") else {}
    return net([a, b], net.data(a.shape), options_of(net.name), fusedActivationFunction=activation, **fields)


@model("FLOOR_DIV FLOOR_MOD", other=OTHER_SHAPES, divisors=[(1, 9), (-9, -1)])
def _floor_division(net, other, divisors):
    return net([net.given([5, 8, 20]), net.given(other, within=divisors)], net.data([5, 8, 20]))


@model("SQUARED_DIFFERENCE PRELU LOGICAL_AND LOGICAL_OR", other=OTHER_SHAPES)
def _binary(net, other):
    return net([net.given([5, 8, 20]), net.given(other)], net.data([5, 8, 20]))


@model("MAXIMUM MINIMUM", other=OTHER_SHAPES)
def _extremum(net, other):
    return net([a := net.given([5, 8, 20]), net.given(other, a)], net.like(a, a.shape))


@model("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", other=OTHER_SHAPES[:2], is_alike=[True, False])
def _comparison(net, other, is_alike):
    return net([a := net.given([5, 8, 20]), net.given(other, is_alike and a)], net.data(a.shape, dtype="bool"))


@model("SELECT_V2", other=OTHER_SHAPES)
def _select(net, other):
    flags, a = net.given([5, 8, 20], dtype="bool"), net.given([5, 8, 20])
    return net([flags, a, net.given(other, a)], net.like(a, a.shape))


@model("ADD_N")
def _add_all(net):
    return net(
        [a := net.given([5, 40]), net.given(a.shape, a), net.given(a.shape, a)], net.data(a.shape), "AddNOptions"
    )


@model("QUANTIZE", result=["int8", "int16", "uint8", "int32"], scale=[None, None, 0.5, 1 / 3])
def _quantize(net, result, scale):
    return net([net.given([4, 2000])], net.value([4, 2000], scale, 0 if result in ("int16", "int32") else 7, result))


@model("DEQUANTIZE", seed=range(2))
def _dequantize(net, seed):
    return net([net.given([4, 500])], net.data([4, 500], dtype="float32"))


@model("CAST", result=DTYPES)
def _cast(net, result):
    def plain(dtype):
        return quantized.Value(net._tensor([90], dtype, [], []), (90,), 1, 0, dtype)

    net.inputs.append(x := plain(net.dtype))
    net.ranges[x] = (0, 100) if net.dtype == "float32" else None
    return net([x], plain(result))


WINDOWS = [(3, 1, "same", 1), ((2, 3), 2, "same", 1), (3, 2, "valid", 1), (3, 1, "same", 2), (1, 1, "valid", 1)]
BIASES = [("int32", True), ("int64", True), ("int32", False), (None, True)]


@model("CONV_2D DEPTHWISE_CONV_2D", number=range(10))
def _convolution(net, number):
    (size, stride, padding, dilation), (bias, per_channel) = WINDOWS[number % 5], BIASES[number % 4]
    x, is_depthwise, channels = net.given(IMAGE), net.name != "CONV_2D", 6 * (1 + number % 2)
    size, extents, fields = net._window(x, size, stride, padding, dilation)
    fields |= {"dilationHFactor": dilation, "dilationWFactor": dilation, "fusedActivationFunction": number // 2 % 4}
    fields |= {"depthMultiplier": channels // 6} if is_depthwise else {}
    shape = [1, *size, channels] if is_depthwise else [channels, *size, 3 if number == 9 else 6]
    parameters = net.parameters(x, shape, 3 * is_depthwise, per_channel, bias)
    options = "DepthwiseConv2DOptions" if is_depthwise else "Conv2DOptions"
    return net([x, *(p for p in parameters if p >= 0)], net.data([1, *extents, channels]), options, **fields)


@model("TRANSPOSE_CONV", number=range(8))
def _transposed_convolution(net, number):
    (size, stride, padding, _), (bias, per_channel) = WINDOWS[number % 3], BIASES[number % 4]
    x, size = net.given(IMAGE), (size, size) if isinstance(size, int) else size
    extents = [n * stride + max(k - stride, 0) * (padding == "valid") for n, k in zip(IMAGE[1:3], size)]
    weights, offsets = net.parameters(x, [4, *size, 6], 0, per_channel, bias)
    fields = {"padding": quantized.PADDINGS[padding], "strideH": stride, "strideW": stride}
    operands, result = (
        [net.numbers([1, *extents, 4]), weights, x, *[offsets] * (offsets >= 0)],
        net.data([1, *extents, 4]),
    )
    return net(operands, result, "TransposeConvOptions", fusedActivationFunction=number // 2, **fields)


@model("FULLY_CONNECTED", bias=BIASES, activation=[0, 1, 2])
def _dense(net, bias, activation):
    x, keeps = net.given([2, 15, 30]), bool(activation % 2)
    result, parameters = net.data([2, 15, 20] if keeps else [30, 20]), net.parameters(x, [20, 30], 0, bias[1], bias[0])
    return net([x, *parameters], result, "FullyConnectedOptions", fusedActivationFunction=activation, keepNumDims=keeps)


WITH_STATE = "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM"


@model("UNIDIRECTIONAL_SEQUENCE_LSTM", number=range(4))
def _lstm(net, number):
    shape, is_time_major, clip, cell_scale = [
        ([1, 5, 9], False, 10.0, 2**-12),
        ([4, 2, 9], True, 0.0, 2**-11),
        ([3, 4, 9], False, 0.75, 2**-15),
        ([1, 1, 9], False, 10.0, 2**-9),
    ][number]
    x, width, batch = net.given(shape), 7, shape[is_time_major]
    hidden = net.variable([batch, width], scale=1 / (32768 if net.dtype == "int16" else 140))
    cell = net.variable([batch, width], scale=cell_scale, dtype=None if net.dtype == "float32" else "int16")
    weights = [net.weights([width, terms]) for terms in (shape[2], width) for _ in range(4)]
    biases = [net.bias(width, x.scale * own.scale) for own in weights[:4]]
    operands = [x, *weights, *[-1] * 3, *biases, -1, -1, hidden, cell, *[-1] * 4]
    fields = {"fusedActivationFunction": 4, "cellClip": clip, "timeMajor": is_time_major}
    return net(operands, net.like(hidden, [*shape[:2], width]), "UnidirectionalSequenceLSTMOptions", **fields)


@model("SVDF", rank=[1, 3], state=["int8", "int16"], batch=[1, 2])
def _svdf(net, rank, state, batch):
    x, units, length = net.given([batch, 11]), 6, 5
    # Some releases of tflite-micro wrap a state of bytes round where it saturates, unless its zero point is 0.
    options = {"scale": 0.2, "zero": 9} if (state, batch) == ("int8", 2) else {"zero": 0}
    kept = net.variable([batch, units * rank * length], dtype=None if net.dtype == "float32" else state, **options)
    times = net.weights([units * rank, length], state)
    operands = [x, net.weights([units * rank, 11]), times, net.bias(units, kept.scale * times.scale), kept]
    return net(operands, net.data([batch, units]), "SVDFOptions", rank=rank, fusedActivationFunction=batch - 1)


@model("BATCH_MATMUL", left=[False, True], right=[False, True], batch=[3, 1])
def _product(net, left, right, batch):
    a, b = net.given([3, *[9, 7][:: 1 - 2 * left]]), net.given([batch, *[7, 12][:: 1 - 2 * right]])
    scale = a.scale * b.scale * (50_000 if net.dtype == "int16" else 200)
    return net([a, b], net.data([3, 9, 12], scale), "BatchMatMulOptions", adjX=left, adjY=right)


@model("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", number=range(8))
def _pool(net, number):
    x, (size, stride, padding) = (
        net.given(IMAGE),
        [*(w[:3] for w in WINDOWS[:3]), (7, 1, "valid"), (5, 3, "same")][number % 5],
    )
    (height, width), extents, fields = net._window(x, size, stride, padding)
    fields |= {"filterHeight": height, "filterWidth": width, "fusedActivationFunction": number % 4}
    return net([x], net.like(x, [1, *extents, 6]), "Pool2DOptions", **fields)


@model(
    "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ALL",
    axes=[[1, 2], [3], [-1, 1]],
    keeps=[False, True],
    is_alike=[False, True],
)
def _reduction(net, axes, keeps, is_alike):
    x, gone = net.given([4, 7, 9, 30]), [axis % 4 for axis in axes]
    shape = [1 if d in gone else n for d, n in enumerate(x.shape) if keeps or d not in gone]
    result = net.like(x, shape) if is_alike or net.name.startswith("REDUCE") else net.data(shape)
    return net([x, net.numbers(axes)], result, "ReducerOptions", keepDims=keeps)


@model("ARG_MAX ARG_MIN", axis=[0, 2, -2])
def _position(net, axis):
    result = net.data(np.delete([5, 8, 20], axis).tolist(), dtype="int32")
    return net(
        [net.given([5, 8, 20]), net.numbers([axis])], result, options_of(net.name), outputType=schema.TensorType.INT32
    )


@model("CUMSUM", exclusive=[False, True], reverse=[False, True])
def _running_sum(net, **fields):
    return net([net.given([5, 8]), net.numbers(1)], net.data([5, 8]), "CumsumOptions", **fields)


@model(
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
    size=[[14, 18], [13, 5], [3, 31], [1, 9]],
    flag=[None, "halfPixelCenters", "alignCorners"],
)
def _resize(net, size, flag):
    x = net.given(IMAGE)
    return net(
        [x, net.numbers(size)], net.like(x, [1, *size, 6]), options_of(net.name), **({flag: True} if flag else {})
    )


def _moved(net, shape, settings, result, options=None, **fields):
    x = net.given(shape, zero=0 if net.name == "SPACE_TO_BATCH_ND" else None)  # tflite-micro pads that with 0.
    return net([x, *map(net.numbers, settings)], net.like(x, result), options, **fields)


MOVES = {
    "RESHAPE": [([4, 6], [[3, -1]], [3, 8])],
    "EXPAND_DIMS": [([4, 6], [[-1]], [4, 6, 1]), ([4, 6], [[0]], [1, 4, 6])],
    "TRANSPOSE": [([2, 3, 4, 5], [[2, 0, 3, 1]], [4, 2, 5, 3])],
    "SLICE": [([4, 6, 5], [[1, 0, 2], [2, -1, 3]], [2, 6, 3])],
    "REVERSE_V2": [([4, 6, 5], [[1]], [4, 6, 5]), ([4, 6, 5], [[1, 2]], [4, 6, 5])],
    "BROADCAST_TO": [([4, 1], [[3, 4, 5]], [3, 4, 5])],
    "PAD": [(IMAGE, [[[0, 0], [1, 2], [0, 3], [1, 0]]], [1, 10, 12, 7]), ([4, 6], [[[1, 0], [2, 2]]], [5, 10])],
    "SPACE_TO_BATCH_ND": [([2, 5, 4, 3], [[2, 2], [[1, 0], [0, 2]]], [8, 3, 3, 3])],
    "BATCH_TO_SPACE_ND": [([8, 3, 3, 3], [[2, 2], [[1, 0], [0, 2]]], [2, 5, 4, 3])],
}
for _name, _moves in MOVES.items():
    model(_name, move=_moves)(lambda net, move: _moved(net, *move))


@model("SQUEEZE", axes=[[0], []])
def _squeeze(net, axes):
    return _moved(net, [1, 4, 1, 3], [], [4, 1, 3] if axes else [4, 3], "SqueezeOptions", squeezeDims=axes)


@model("DEPTH_TO_SPACE SPACE_TO_DEPTH")
def _blocks(net):
    shape, result = ([2, 3, 2, 12], [2, 6, 4, 3])[:: 1 if net.name.startswith("DEPTH") else -1]
    return _moved(net, shape, [], result, options_of(net.name), blockSize=2)


@model("MIRROR_PAD", mode=[0, 1])
def _mirror(net, mode):
    return _moved(net, [4, 6], [[[2, 1], [0, 3]]], [7, 9], "MirrorPadOptions", mode=mode)


@model("PADV2")
def _pad_with(net):
    x = net.given([4, 6])
    return net([x, net.numbers([[1, 0], [2, 2]]), net.constant(x, 5)], net.like(x, [5, 10]))


@model("STRIDED_SLICE", number=range(5))
def _strided_slice(net, number):
    lists, index, fields = [
        ([[1, 0, 2], [5, 6, 7], [2, 1, 3]], np.s_[1:5:2, :6, 2:7:3], {}),
        ([[-1, -3, 6], [0, 99, 1], [-1, 1, -2]], np.s_[-1:0:-1, -3:99, 6:1:-2], {}),
        ([[2, 2, 2], [3, 3, 3], [1, -1, 2]], np.s_[:3, ::-1, 2::2], {"beginMask": 3, "endMask": 6}),
        ([[-2, 1, 0], [0, 2, 7], [1, 1, 1]], np.s_[-2, 1, :7], {"shrinkAxisMask": 3}),
        ([[-99, 0, 0], [-1, -1, 5], [3, 4, 4]], np.s_[:-1:3, :-1:4, :5:4], {}),
    ][number]
    return _moved(net, [5, 6, 7], lists, np.zeros([5, 6, 7])[index].shape, "StridedSliceOptions", **fields)


@model("CONCATENATION PACK", axis=[0, -1], activation=[0, 1])
def _join(net, axis, activation):
    parts = [x := net.given([4, 6]), net.given([4, 6], x), net.given([4, 6], x)]
    if net.name == "PACK":
        return net(
            parts, net.like(x, np.stack(np.zeros([3, 4, 6]), axis).shape), "PackOptions", valuesCount=3, axis=axis
        )
    result = net.like(x, np.concatenate(np.zeros([3, 4, 6]), axis).shape)
    return net(parts, result, "ConcatenationOptions", axis=axis, fusedActivationFunction=activation)


@model("SPLIT SPLIT_V UNPACK", axis=[1, -1])
def _part(net, axis):
    x = net.given([4, 3])
    if net.name == "UNPACK":
        return net([x], [net.like(x, [4]) for _ in range(3)], "UnpackOptions", num=3, axis=axis)
    if net.name == "SPLIT":
        return net([net.numbers(axis), x], [net.like(x, [4, 1]) for _ in range(3)], "SplitOptions", numSplits=3)
    results = [net.like(x, [4, n]) for n in (2, 1)]
    return net([x, net.numbers([2, 1]), net.numbers(axis)], results, "SplitVOptions", numSplits=2)


@model("GATHER", axis=[0, 1, -1], batches=[0, 1])
def _gather(net, axis, batches):
    x, at = net.given([5, 6, 7]), net.given([5, 3], within=(0, 5), dtype="int32")
    shape = [*x.shape[: axis % 3], *at.shape[batches:], *x.shape[axis % 3 + 1 :]]
    return (
        net([x, at], net.like(x, shape), "GatherOptions", axis=axis, batchDims=min(batches, axis % 3))
        if axis or not batches
        else []
    )


@model("GATHER_ND", depth=[1, 2, 3])
def _gather_nd(net, depth):
    x, at = net.given([5, 6, 7]), net.given([4, 2, depth], within=(0, 5), dtype="int32")
    return net([x, at], net.like(x, [4, 2, *x.shape[depth:]]), "GatherNdOptions")


@model("EMBEDDING_LOOKUP", is_widened=[False, True])
def _lookup(net, is_widened):
    at, x = net.given([9], within=(0, 5), dtype="int32"), net.given([5, 6], zero=0)
    return net([at, x], net.data([9, 6], dtype="float32") if is_widened else net.like(x, [9, 6]))


@model("DYNAMIC_UPDATE_SLICE")
def _update(net):
    x = net.given([5, 6])
    return net([x, net.given([2, 3], x), net.given([2], within=(-2, 7), dtype="int32")], net.like(x, x.shape))


@model("FILL")
def _fill(net):
    return net([net.numbers([3, 4]), x := net.given([])], net.like(x, [3, 4]))


@model("SHAPE")
def _shape(net):
    return net([net.given([3, 4])], net.data([2], dtype="int32"), "ShapeOptions", outType=schema.TensorType.INT32)


def names():
    return [name for name in vars(schema.BuiltinOperator) if name in MODELS]


def _answer(pipe, file, calls, count):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    pipe.send(quantized.references(file, calls, count))


def _reference(file, calls, count):
    """None if tflite-micro does not run the model. It often says so by aborting, so it gets a process of its own."""
    ours, theirs = multiprocessing.Pipe()
    if not (child := os.fork()):
        try:
            _answer(theirs, file, calls, count)
        finally:
            os._exit(0)
    theirs.close()
    try:
        return ours.recv()
    except EOFError:
        return None
    finally:
        os.waitpid(child, 0)


class Trial(NamedTuple):
    """One model that tflite-micro runs, with the inputs and its results for each of some calls."""

    settings: dict
    calls: list
    expected: list


def _build(net, settings):
    net.rng = np.random.default_rng(zlib.crc32(f"{net.name}{settings}".encode()))
    return MODELS[net.name][0](net, **settings)


def _trials(name, dtype):
    kinds = ("ordinary", "any") * 4 if name in WITH_STATE else ("edges", "any", "ordinary")
    for settings in MODELS[name][1]:
        net = Probe(name, dtype)
        if results := _build(net, settings):
            calls = [[*net.arrays(kind)] for kind in kinds]
            if expected := _reference(net.file(*results), calls, len(results)):
                yield Trial(settings, calls, expected)


def _check(name, dtype, trials):
    """Yields verdicts with their messages. The models are compiled side by side, and in halves if that is refused."""
    net = Probe(name, dtype)
    try:
        main = jit(net.file(*(result for trial in trials for result in _build(net, trial.settings))))
    except BufplanError as error:
        yield "refused", first_line(error.message)
        for part in (trials[: len(trials) // 2], trials[len(trials) // 2 :]) if len(trials) > 1 else ():
            yield from _check(name, dtype, part)
        return
    yield "right", ""
    for call in range(len(trials[0].calls)):
        try:
            results = iter(as_tuple(main(*(array for trial in trials for array in trial.calls[call]))))
        except BufplanError as error:
            yield "wrong", first_line(error.message)
            return
        for trial in trials:
            for theirs, mine in zip(trial.expected[call], results):
                if problem := difference(np.ravel(mine), theirs.ravel()):
                    yield "wrong", f"{problem}, with {trial.settings}"


def run(name, dtypes=DTYPES):
    for dtype in dtypes:
        if trials := [*_trials(name, dtype)]:
            found = dict(_check(name, dtype, trials))
            verdict = next(verdict for verdict in ("wrong", "right", "refused") if verdict in found)
            yield Row(dtype, verdict, found[verdict])
