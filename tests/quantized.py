"""Writes quantized `.tflite` models with random weights, and runs them in tflite-micro. It needs the extra `micro`."""

import math
from dataclasses import dataclass

import flatbuffers
import numpy as np
from tflite_micro.python.tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

ACTIVATIONS = {None: 0, "relu": 1, "relu6": 3}
PADDINGS = {"same": 0, "valid": 1}
SCALE = 0.04
"""About that of every activation: a deviation of 1 is 25 steps."""


@dataclass(frozen=True)
class Value:
    index: int
    shape: tuple
    scale: float
    zero: int
    dtype: str = "int8"


def _table(name, /, **fields):
    table = getattr(schema, f"{name}T")()
    for key, value in fields.items():
        assert hasattr(table, key), key
        setattr(table, key, value)
    return table


class Net:
    """Its scales keep each layer's outputs spread over their range, so that a wrong result shows."""

    def __init__(self, seed=0, dynamic_batch=False, activations="int8"):
        self.rng, self.dynamic_batch, self.activations = np.random.default_rng(seed), dynamic_batch, activations
        self.other_graphs = []
        self.tensors, self.buffers, self.ops, self.codes, self.inputs = [], [_table("Buffer")], [], [], []

    def _tensor(self, shape, dtype, scales, zeros, data=None, axis=0):
        tensor = _table("Tensor", shape=list(shape), type=getattr(schema.TensorType, dtype.upper()))
        tensor.name = f"t{len(self.tensors)}"
        if len(scales):
            fields = {"scale": list(scales), "zeroPoint": list(zeros), "quantizedDimension": axis}
            tensor.quantization = _table("QuantizationParameters", **fields)
        if data is not None:
            tensor.buffer = len(self.buffers)
            self.buffers.append(_table("Buffer", data=np.frombuffer(data.astype(dtype).tobytes(), np.uint8)))
        elif self.dynamic_batch:
            tensor.shapeSignature = [-1, *shape[1:]]
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def value(self, shape, scale=None, zero=None, dtype=None):
        if dtype is None and self.activations == "int16":
            return self.value(shape, scale or SCALE * self.rng.uniform(0.7, 1.4) / 256, 0, "int16")
        dtype = dtype or "int8"
        scale = float(np.float32(scale or SCALE * self.rng.uniform(0.7, 1.4)))
        zero = int(self.rng.integers(-20, 20)) if zero is None else zero
        quantization = ([], []) if dtype == "float32" else ([scale], [zero])
        return Value(self._tensor(shape, dtype, *quantization), tuple(shape), scale, zero, dtype)

    def like(self, x, shape):
        return self.value(shape, x.scale, x.zero)

    def activated(self, shape, activation):
        is_shifted = activation and self.activations == "int8"
        return self.value(shape, SCALE * self.rng.uniform(0.4, 0.8), -128) if is_shifted else self.value(shape)

    def numbers(self, values):
        return self._tensor(np.shape(values), "int32", [], [], np.array(values))

    def input(self, *shape, **options):
        self.inputs.append(self.value(shape, **options))
        return self.inputs[-1]

    def op(self, name, operands, result, options=None, **fields):
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if code == schema.BuiltinOperator.CUSTOM else None
        self.codes.append(
            _table("OperatorCode", deprecatedBuiltinCode=min(code, 127), builtinCode=code, customCode=custom)
        )
        inputs = [getattr(operand, "index", operand) for operand in operands]
        outputs = [result.index] if result else []
        self.ops.append(op := _table("Operator", opcodeIndex=len(self.codes) - 1, inputs=inputs, outputs=outputs))
        if options:
            op.builtinOptionsType, op.builtinOptions = (
                getattr(schema.BuiltinOptions, options),
                _table(options, **fields),
            )
        return result

    def _parameters(self, x, shape, axis, per_channel=True):
        channels = shape[axis]
        weights = np.clip(np.round(self.rng.normal(0, 45, shape)), -127, 127)
        scales = self.rng.uniform(0.5, 2, channels if per_channel else 1) / 45 / math.sqrt(weights.size / channels)
        scales, zeros = scales.astype(np.float32), [0] * len(scales)
        bias = self.rng.normal(0, 0.3, channels) / (x.scale * scales)
        return [
            self._tensor(shape, "int8", scales, zeros, weights, axis),
            self._tensor(
                [channels],
                "int32" if self.activations == "int8" else "int64",
                np.float32(x.scale) * scales,
                zeros,
                bias,
            ),
        ]

    @staticmethod
    def _window(x, size, stride, padding, dilation=1):
        """The size, the result's height and width, and the options that say so."""
        size = (size, size) if isinstance(size, int) else size
        lost = [(k - 1) * dilation * (padding == "valid") for k in size]
        extents = [-(-(n - k) // stride) for n, k in zip(x.shape[1:3], lost)]
        return size, extents, {"padding": PADDINGS[padding], "strideH": stride, "strideW": stride}

    def conv(self, x, channels, size=1, stride=1, padding="same", activation="relu", dilation=1, depthwise=False):
        size, extents, fields = self._window(x, size, stride, padding, dilation)
        fields |= {"dilationHFactor": dilation, "dilationWFactor": dilation}
        fields |= {"fusedActivationFunction": ACTIVATIONS[activation]}
        result = self.activated([x.shape[0], *extents, channels], activation)
        if not depthwise:
            operands = [x, *self._parameters(x, [channels, *size, x.shape[3]], 0)]
            return self.op("CONV_2D", operands, result, "Conv2DOptions", **fields)
        operands, fields["depthMultiplier"] = [x, *self._parameters(x, [1, *size, channels], 3)], channels // x.shape[3]
        return self.op("DEPTHWISE_CONV_2D", operands, result, "DepthwiseConv2DOptions", **fields)

    def depthwise(self, x, size=3, stride=1, multiplier=1, **options):
        return self.conv(x, x.shape[3] * multiplier, size, stride, depthwise=True, **options)

    def transposed(self, x, channels, size, stride):
        result = self.value([1, *(n * stride for n in x.shape[1:3]), channels])
        weights, bias = self._parameters(x, [channels, size, size, x.shape[3]], 0)
        operands = [self.numbers(result.shape), weights, x, bias]
        return self.op("TRANSPOSE_CONV", operands, result, "TransposeConvOptions", strideH=stride, strideW=stride)

    def _handle(self, name):
        handle = Value(self._tensor([], "resource", [], []), (), 1, 0)
        return self.op("VAR_HANDLE", [], handle, "VarHandleOptions", container="", sharedName=name)

    def _assign_once(self, name, like, initial):
        own, self.tensors, self.ops = (self.tensors, self.ops), [], []
        constant = self._tensor(initial.shape, like.dtype, [like.scale], [like.zero], initial)
        self.op("ASSIGN_VARIABLE", [self._handle(name), constant], None)
        self.other_graphs.append(_table("SubGraph", tensors=self.tensors, operators=self.ops, inputs=[], outputs=[]))
        self.tensors, self.ops = own
        self.op("CALL_ONCE", [], None, "CallOnceOptions", initSubgraphIndex=len(self.other_graphs))

    def history(self, x, rows, first=None):
        """`x` behind `rows` of earlier calls, in a variable. That then keeps as many from `first`: by default the last."""
        name, shape = f"history{len(self.ops)}", [1, rows, *x.shape[2:]]
        self._assign_once(name, x, self.rng.integers(-100, 100, shape))
        old = self.op("READ_VARIABLE", [handle := self._handle(name)], self.like(x, shape))
        window = self.like(x, [1, rows + x.shape[1], *x.shape[2:]])
        self.op("CONCATENATION", [old, x], window, "ConcatenationOptions", axis=1)
        starts = self.numbers([0, x.shape[1] if first is None else first, 0, 0])
        new = self.op("SLICE", [window, starts, self.numbers(shape)], self.like(x, shape))
        self.op("ASSIGN_VARIABLE", [handle, new], None)
        return window

    def dense(self, x, channels, activation=None):
        x = self.reshape(x, x.shape[0], math.prod(x.shape[1:])) if len(x.shape) > 2 else x
        operands = [x, *self._parameters(x, [channels, x.shape[1]], 0, per_channel=False)]
        result, kind = self.activated([x.shape[0], channels], activation), ACTIVATIONS[activation]
        return self.op("FULLY_CONNECTED", operands, result, "FullyConnectedOptions", fusedActivationFunction=kind)

    def pool(self, x, kind, size, stride, padding="valid"):
        (height, width), extents, fields = self._window(x, size, stride, padding)
        result = self.like(x, [x.shape[0], *extents, x.shape[3]])
        return self.op(
            f"{kind}_POOL_2D", [x], result, "Pool2DOptions", filterHeight=height, filterWidth=width, **fields
        )

    def add(self, a, b, activation=None):
        kind = ACTIVATIONS[activation]
        return self.op("ADD", [a, b], self.activated(a.shape, activation), "AddOptions", fusedActivationFunction=kind)

    def mul(self, a, b):
        return self.op("MUL", [a, b], self.value(a.shape), "MulOptions")

    def reshape(self, x, *shape):
        return self.op("RESHAPE", [x, self.numbers(shape)], self.like(x, shape))

    def pad(self, x, before, after):
        shape = [x.shape[0], *(n + before + after for n in x.shape[1:3]), x.shape[3]]
        return self.op("PAD", [x, self.numbers([[0, 0], *[[before, after]] * 2, [0, 0]])], self.like(x, shape))

    def concat(self, a, b):
        b = self.op("QUANTIZE", [b], self.like(a, b.shape))
        result = self.like(a, [*a.shape[:3], a.shape[3] + b.shape[3]])
        return self.op("CONCATENATION", [a, b], result, "ConcatenationOptions", axis=3)

    def logistic(self, x):
        return self.op("LOGISTIC", [x], self.value(x.shape, 1 / 256, -128))

    def softmax(self, x):
        return self.op("SOFTMAX", [x], self.value(x.shape, 1 / 256, -128), "SoftmaxOptions", beta=1.0)

    def file(self, *results):
        ends = {"inputs": [x.index for x in self.inputs], "outputs": [x.index for x in results]}
        graph = _table("SubGraph", tensors=self.tensors, operators=self.ops, name="main", **ends)
        model = _table(
            "Model", version=3, operatorCodes=self.codes, subgraphs=[graph, *self.other_graphs], buffers=self.buffers
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def sample(self):
        """An array for each input."""
        reals = [(x, self.rng.normal(0, 1.5, x.shape)) for x in self.inputs]
        return [real.astype(x.dtype) if x.dtype == "float32" else _quantized(x, real) for x, real in reals]


def _quantized(x, real):
    limits = np.iinfo(x.dtype)
    return np.clip(np.round(real / x.scale + x.zero), limits.min, limits.max).astype(x.dtype)


def references(file, calls, count=1):
    """For each of some calls of one interpreter, the first results that tflite-micro gives."""
    interpreter, found = runtime.Interpreter.from_bytes(file, arena_size=1 << 24), []
    for inputs in calls:
        for position, array in enumerate(inputs):
            interpreter.set_input(array, position)
        interpreter.invoke()
        found.append([interpreter.get_output(position) for position in range(count)])
    return found


def reference(file, inputs, count=1):
    return references(file, [inputs], count)[0]


def streaming_spotter(net):
    """Like a wake word's: each call takes two more rows."""
    x = net.conv(net.history(net.input(1, 2, 1, 20), 3), 16, (5, 1), padding="valid")
    for rows in (4, 8):
        x = net.conv(net.depthwise(net.history(x, rows), (rows + 1, 1), padding="valid", activation=None), 24)
    return net.dense(x, 12)


def keyword_spotter(net):
    """The model of examples/cortex_m."""
    x = net.conv(net.input(1, 49, 10, 1), 24, (10, 4), 2)
    for _ in range(2):
        x = net.conv(net.depthwise(x), 24)
    return net.softmax(net.dense(net.pool(x, "AVERAGE", x.shape[1:3], 1), 8))
