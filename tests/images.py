"""Generates convolutional networks with constant weights. All numbers are small and whole, so that sums are exact."""

import random

import numpy as np
from chain_checks import assert_same_bits
from stock import STOCK
from support import transform, without_llvm_optimization

from bufplan.runtime import jit


class Network:
    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.lines, self.shapes = [], {"%x": (self.rng.choice([1, 2]), self.rng.choice([3, 8]), 13, 10)}

    def type(self, value):
        return f"tensor<{'x'.join(map(str, self.shapes.get(value, value)))}xf32>"

    def add(self, shape, text):
        """In the text, `TYPE` stands for that of the result."""
        self.shapes[name := f"%v{len(self.lines)}"] = tuple(shape)
        self.lines.append(f"{name} = {text.replace('TYPE', self.type(name))}")
        return name

    def linalg(self, op, inputs, init):
        ins = f"{', '.join(inputs)} : {', '.join(map(self.type, inputs))}"
        return self.add(self.shapes[init], f"linalg.{op} ins({ins}) outs({init} : TYPE) -> TYPE")

    def zeros(self, shape):
        return self.add(
            shape, f"linalg.fill ins(%zero : f32) outs({self.add(shape, 'tensor.empty() : TYPE')} : TYPE) -> TYPE"
        )

    def weights(self, *shape):
        array = self.numbers.integers(-1, 2, shape).astype(np.float32)
        return self.add(shape, f'arith.constant dense<"0x{array.tobytes().hex()}"> : TYPE')

    def windows(self, op, x, channels, weights):
        (batch, inputs, *sizes), taps, step = self.shapes[x], self.shapes[weights][-2:], self.rng.choice([1, 1, 2])
        body = "{ ^bb0(%n: index, %c: index, %h: index, %w: index): tensor.yield %zero : f32 }"
        text = (
            f"tensor.pad {x} low[0, 0, {taps[0] - 1}, 0] high[0, 0, 0, {taps[1] - 1}] {body} : {self.type(x)} to TYPE"
        )
        padded = self.add([batch, inputs, *(size + count - 1 for size, count in zip(sizes, taps))], text)
        start = self.zeros([batch, channels, *(-(-size // step) for size in sizes)])
        settings = f"{{strides = dense<{step}> : vector<2xi64>, dilations = dense<1> : vector<2xi64>}}"
        return self.linalg(f"{op} {settings}", [padded, weights], start)

    def convolution(self, x):
        channels, taps = self.rng.choice([5, 16, 24]), self.rng.choice([(1, 1), (3, 3), (2, 3)])
        return self.windows("conv_2d_nchw_fchw", x, channels, self.weights(channels, self.shapes[x][1], *taps))

    def depthwise(self, x):
        return self.windows("depthwise_conv_2d_nchw_chw", x, self.shapes[x][1], self.weights(self.shapes[x][1], 3, 3))

    def pool(self, x):
        return self.windows("pooling_nchw_max", x, self.shapes[x][1], self.add([2, 2], "tensor.empty() : TYPE"))

    def residual(self, x):
        other = self.rng.choice([value for value in self.stages if self.shapes[value] == self.shapes[x]])
        return self.linalg("max", [x, other], self.zeros(self.shapes[x]))

    def concat(self, x):
        axis, shape = self.rng.choice([1, 2]), [*self.shapes[x]]
        shape[axis] *= 2
        return self.add(
            shape, f"tensor.concat dim({axis}) {x}, {self.residual(x)} : ({self.type(x)}, {self.type(x)}) -> TYPE"
        )

    def crop(self, x):
        """It needs the order that it was written for."""
        shape = [self.shapes[x][0], max(self.shapes[x][1] - 1, 1), *self.shapes[x][2:]]
        return self.add(shape, f"tensor.extract_slice {x}[0, 0, 0, 0] {shape} [1, 1, 1, 1] : {self.type(x)} to TYPE")

    def text(self):
        steps = [*[self.convolution] * 2, self.depthwise, self.pool, self.residual, self.concat, self.crop]
        self.stages = [self.convolution("%x")]
        for _ in range(self.rng.randint(2, 4)):
            self.stages.append(self.rng.choice(steps)(self.stages[-1]))
        results = [self.stages[-1], *self.rng.sample(self.stages, self.rng.choice([0, 0, 1]))]
        types = ", ".join(map(self.type, results))
        head = f"func.func @main(%x: {self.type('%x')}) -> ({types}) {{\n%zero = arith.constant 0.0 : f32"
        return "\n".join([head, *self.lines, f"return {', '.join(results)} : {types}", "}"])


def check_images(seed):
    """Returns whether any tensor gets its channels last."""
    text = (network := Network(seed)).text()
    x = network.numbers.integers(-2, 3, network.shapes["%x"]).astype(np.float32)
    with without_llvm_optimization():
        assert_same_bits([jit(text, strict_fp=seed % 4 == 0), jit(text, pipeline=STOCK)], [[x]])
    return transform(text, "put-channels-last") != transform(text, "")
