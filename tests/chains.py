"""Generates chains of linalg ops on tensors, with odd sizes, strides, padding, reshapes and several users."""

import math
import random

import numpy as np


def _type(shape):
    return f"tensor<{''.join(f'{n}x' for n in shape)}f32>"


class Chain:
    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.lines, self.inputs, self.shapes = [], [], {}

    def argument(self, shape):
        self.inputs.append(self.numbers.uniform(-1, 1, shape).astype(np.float32))
        self.shapes[name := f"%arg{len(self.inputs) - 1}"] = tuple(shape)
        return name

    def value(self, shape, text):
        self.shapes[name := f"%v{len(self.lines)}"] = tuple(shape)
        self.lines.append(f"{name} = {text}")
        return name

    def typed(self, *values):
        return f"{', '.join(values)} : {', '.join(_type(self.shapes[v]) for v in values)}"

    def init(self, shape, fill=None):
        empty = self.value(shape, f"tensor.empty() : {_type(shape)}")
        return (
            self.value(shape, f"linalg.fill ins({fill} : f32) outs({self.typed(empty)}) -> {_type(shape)}")
            if fill
            else empty
        )

    def named(self, op, inputs, shape, fill="%zero"):
        return self.value(
            shape,
            f"linalg.{op} ins({self.typed(*inputs)}) outs({self.typed(self.init(shape, fill))}) -> {_type(shape)}",
        )

    def generic(self, inputs, maps, sizes, body, fill=None):
        loops = ", ".join(f"d{d}" for d in range(len(sizes)))
        text = ", ".join(f"affine_map<({loops}) -> ({', '.join(f'd{d}' for d in m)})>" for m in maps)
        kinds = ", ".join('"parallel"' if d in maps[-1] else '"reduction"' for d in range(len(sizes)))
        shape = [sizes[d] for d in maps[-1]]
        arguments = ", ".join(f"%{name}: f32" for name in [*"ab"[: len(inputs)], "out"])
        op = f"generic {{indexing_maps = [{text}], iterator_types = [{kinds}]}} ins({self.typed(*inputs)}) outs({self.typed(self.init(shape, fill))})"
        return self.value(
            shape, f"linalg.{op} {{\n^bb0({arguments}):\n{body}\nlinalg.yield %r : f32\n}} -> {_type(shape)}"
        )

    def elementwise(self, x):
        shape = self.shapes[x]
        loops = list(range(len(shape)))
        other = self.rng.choice([v for v, s in self.shapes.items() if s == shape and v in self.stages])
        index = f"%i = linalg.index {self.rng.choice(loops)} : index\n%j = arith.index_cast %i : index to i32\n%f = arith.sitofp %j : i32 to f32"
        body = self.rng.choice(
            [
                "%r = arith.addf %a, %b : f32",
                "%t = math.tanh %b : f32\n%r = arith.subf %a, %t : f32",
                f"{index}\n%s = math.sin %f : f32\n%r = arith.addf %a, %s : f32",
            ]
        )
        return self.generic([x, other], [loops] * 3, shape, body)

    def normalize(self, x):
        shape = self.shapes[x]
        loops = list(range(len(shape)))
        kept = [d for d in loops if d != self.rng.choice(loops[1:])][: len(loops) - 1]
        most = self.generic([x], [loops, kept], shape, "%r = arith.maximumf %a, %out : f32", "%zero")
        return self.generic([x, most], [loops, kept, loops], shape, "%r = arith.subf %a, %b : f32")

    def pad(self, x):
        low, high = ([0, 0, self.rng.randint(0, 2), self.rng.randint(0, 2)] for _ in range(2))
        shape = [n + a + b for n, a, b in zip(self.shapes[x], low, high)]
        region = "{\n^bb0(%i0: index, %i1: index, %i2: index, %i3: index):\ntensor.yield %half : f32\n}"
        return self.value(
            shape, f"tensor.pad {x} low{low} high{high} {region} : {_type(self.shapes[x])} to {_type(shape)}"
        )

    def window(self, x):
        x = self.pad(x) if self.rng.random() < 0.7 else x
        n, c, h, w = self.shapes[x]
        k, stride, dilation = self.rng.choice((1, 2, 3)), self.rng.choice((1, 1, 2)), self.rng.choice((1, 1, 2))
        if min(h, w) < 8:
            k = stride = 1
        out = [(size - (k - 1) * dilation - 1) // stride + 1 for size in (h, w)]
        options = f"{{dilations = dense<{dilation}> : vector<2xi64>, strides = dense<{stride}> : vector<2xi64>}}"
        kind = self.rng.randrange(4)
        if kind == 0:
            return self.named(f"pooling_nchw_max {options}", [x, self.init([k, k])], [n, c, *out])
        if kind == 1:
            return self.named(f"depthwise_conv_2d_nchw_chw {options}", [x, self.argument([c, k, k])], [n, c, *out])
        f = self.rng.choice((3, 5, 18, 33))
        return self.named(f"conv_2d_nchw_fchw {options}", [x, self.argument([f, c, k, k])], [n, f, *out])

    def dense(self, x):
        shape = self.shapes[x]
        flat, width = [math.prod(shape[:3]), shape[3]], self.rng.choice((7, 20, 45))
        x = self.value(flat, f"tensor.collapse_shape {x} [[0, 1, 2], [3]] : {_type(shape)} into {_type(flat)}")
        y = self.named("matmul", [x, self.argument([shape[3], width])], [flat[0], width])
        wide = [*shape[:3], width]
        return self.value(
            wide,
            f"tensor.expand_shape {y} [[0, 1, 2], [3]] output_shape {wide} : {_type(self.shapes[y])} into {_type(wide)}",
        )

    def transpose(self, x):
        order = [0, *self.rng.sample((1, 2, 3), 3)]
        shape = [self.shapes[x][d] for d in order]
        return self.value(
            shape, f"linalg.transpose ins({self.typed(x)}) outs({self.typed(self.init(shape))}) permutation = {order}"
        )

    def concat(self, x):
        d, shape = self.rng.randint(1, 3), list(self.shapes[x])
        other = self.rng.choice(
            [v for v in self.stages if all(i == d or a == b for i, (a, b) in enumerate(zip(self.shapes[v], shape)))]
        )
        shape[d] += self.shapes[other][d]
        return self.value(
            shape,
            f"tensor.concat dim({d}) {x}, {other} : ({_type(self.shapes[x])}, {_type(self.shapes[other])}) -> {_type(shape)}",
        )

    def slice(self, x):
        shape = [self.rng.randint((n + 1) // 2, n) for n in self.shapes[x]]
        starts = [self.rng.randint(0, n - m) for n, m in zip(self.shapes[x], shape)]
        return self.value(
            shape, f"tensor.extract_slice {x}{starts} {shape} [1, 1, 1, 1] : {_type(self.shapes[x])} to {_type(shape)}"
        )


def generate(seed):
    """The text of a program, and its inputs."""
    chain = Chain(seed)
    rng = chain.rng
    chain.stages = [chain.argument([rng.choice((1, 1, 2)), rng.randint(2, 9), rng.randint(9, 37), rng.randint(9, 37)])]
    steps = (
        [chain.elementwise] * 3
        + [chain.window] * 3
        + [chain.normalize, chain.dense, chain.transpose, chain.concat, chain.slice]
    )
    for _ in range(rng.randint(4, 10)):
        chain.stages.append(rng.choice(steps)(chain.stages[-1]))
    last = chain.stages[-1]
    total = chain.generic(
        [last], [range(4), [0, rng.choice((1, 2, 3))]], chain.shapes[last], "%r = arith.addf %a, %out : f32", "%zero"
    )
    results = [total, *rng.sample(chain.stages, rng.choice((0, 0, 1)))]
    arguments = ", ".join(f"%arg{i}: {_type(array.shape)}" for i, array in enumerate(chain.inputs))
    head = f"func.func @main({arguments}) -> ({', '.join(_type(chain.shapes[v]) for v in results)}) {{"
    constants = ["%zero = arith.constant 0.0 : f32", "%half = arith.constant 0.5 : f32"]
    return "\n".join([head, *constants, *chain.lines, f"return {chain.typed(*results)}", "}"]), chain.inputs
