"""Generates chains of linalg ops on tensors, with odd sizes, strides, padding, reshapes and several users.

The elements are floats or integers, which wrap around. Half of the programs have sizes that only the run tells.
"""

import math
import random

import numpy as np

DTYPES = {"f32": np.float32, "i32": np.int32, "i8": np.int8}
FLOAT_OPS = {"add": "arith.addf", "sub": "arith.subf", "max": "arith.maximumf", "mul": "arith.mulf"}
INTEGER_OPS = {"add": "arith.addi", "sub": "arith.subi", "max": "arith.maxsi", "mul": "arith.muli"}


CALLS = 3


class Run:
    """A dynamic size: its name in the program, and its value in each call. Arithmetic on it writes ops."""

    def __init__(self, chain, values, text=None):
        self.chain, self.values = chain, np.array(values)
        self.name = text and chain.value((), text)

    def _apply(self, op, other, compute):
        text = f"arith.{op} {self.name}, {self.chain.index(other)} : index"
        return Run(self.chain, compute(self.values, values_of(other)), text)

    def __add__(self, other):
        return self._apply("addi", other, np.add)

    def __sub__(self, other):
        return self._apply("subi", other, np.subtract)

    def __mul__(self, other):
        return self._apply("muli", other, np.multiply)

    def __floordiv__(self, other):
        return self._apply("floordivsi", other, np.floor_divide)

    __radd__, __rmul__ = __add__, __mul__

    def __eq__(self, other):
        return isinstance(other, Run) and (self.values == other.values).all()

    def __repr__(self):
        return self.name


def values_of(size):
    return size.values if isinstance(size, Run) else np.full(CALLS, size)


def least(size):
    return values_of(size).min()


class Chain:
    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.lines, self.inputs, self.shapes, self.stages = [], [], {}, []
        self.element = self.rng.choice(("f32", "f32", "i32", "i8"))
        self.is_float = self.element == "f32"

    def type(self, shape):
        return f"tensor<{''.join(('?x' if isinstance(n, Run) else f'{n}x') for n in shape)}{self.element}>"

    def index(self, size):
        return size.name if isinstance(size, Run) else self.value((), f"arith.constant {size} : index")

    def first_size(self, low, high, is_dynamic):
        """A dynamic one is also tried shorter than any tile."""
        size, other = (self.rng.randint(low, high) for _ in range(2))
        return Run(self, [size, other, self.rng.choice((0, 1, 1, 2, 3))]) if is_dynamic else size

    def binary(self, name, a, b, result="%r"):
        return f"{result} = {(FLOAT_OPS if self.is_float else INTEGER_OPS)[name]} {a}, {b} : {self.element}"

    def argument(self, shape, low=-100, high=100):
        arrays = (self.numbers.integers(low, high, sizes) for sizes in zip(*map(values_of, shape)))
        self.inputs.append([(a / 101 if self.is_float and low < 0 else a).astype(DTYPES[self.element]) for a in arrays])
        name = f"%arg{len(self.inputs) - 1}"
        self.shapes[name] = tuple(
            Run(self, n.values, f"tensor.dim {name}, {self.index(d)} : {self.type(shape)}") if isinstance(n, Run) else n
            for d, n in enumerate(shape)
        )
        return name

    def value(self, shape, text):
        self.shapes[name := f"%v{len(self.lines)}"] = tuple(shape)
        self.lines.append(f"{name} = {text}")
        return name

    def typed(self, *values):
        return f"{', '.join(values)} : {', '.join(self.type(self.shapes[v]) for v in values)}"

    def init(self, shape, fill=None):
        sizes = ", ".join(n.name for n in shape if isinstance(n, Run))
        empty = self.value(shape, f"tensor.empty({sizes}) : {self.type(shape)}")
        return (
            self.value(
                shape, f"linalg.fill ins({fill} : {self.element}) outs({self.typed(empty)}) -> {self.type(shape)}"
            )
            if fill
            else empty
        )

    def named(self, op, inputs, shape, fill="%zero"):
        return self.value(
            shape,
            f"linalg.{op} ins({self.typed(*inputs)}) outs({self.typed(self.init(shape, fill))}) -> {self.type(shape)}",
        )

    def generic(self, inputs, maps, sizes, body, fill=None):
        loops = ", ".join(f"d{d}" for d in range(len(sizes)))
        text = ", ".join(f"affine_map<({loops}) -> ({', '.join(f'd{d}' for d in m)})>" for m in maps)
        kinds = ", ".join('"parallel"' if d in maps[-1] else '"reduction"' for d in range(len(sizes)))
        shape = [sizes[d] for d in maps[-1]]
        arguments = ", ".join(f"%{name}: {self.element}" for name in [*"ab"[: len(inputs)], "out"])
        op = f"generic {{indexing_maps = [{text}], iterator_types = [{kinds}]}} ins({self.typed(*inputs)}) outs({self.typed(self.init(shape, fill))})"
        return self.value(
            shape,
            f"linalg.{op} {{\n^bb0({arguments}):\n{body}\nlinalg.yield %r : {self.element}\n}} -> {self.type(shape)}",
        )

    def elementwise(self, x):
        shape = self.shapes[x]
        loops = list(range(len(shape)))
        other = self.rng.choice([v for v, s in self.shapes.items() if s == shape and v in (x, *self.stages)])
        index = f"%i = linalg.index {self.rng.choice(loops)} : index\n"
        if self.is_float:
            index += (
                "%j = arith.index_cast %i : index to i32\n%f = arith.sitofp %j : i32 to f32\n%t = math.sin %f : f32"
            )
        else:
            index += f"%t = arith.index_cast %i : index to {self.element}"
        bent = "%t = math.tanh %b : f32" if self.is_float else self.binary("mul", "%b", "%b", "%t")
        body = self.rng.choice(
            [self.binary("add", "%a", "%b"), *(f"{t}\n{self.binary('sub', '%a', '%t')}" for t in (bent, index))]
        )
        return self.generic([x, other], [loops] * 3, shape, body)

    def normalize(self, x):
        shape = self.shapes[x]
        loops = list(range(len(shape)))
        kept = [d for d in loops if d != self.rng.choice(loops[1:])][: len(loops) - 1]
        most = self.generic([x], [loops, kept], shape, self.binary("max", "%a", "%out"), "%zero")
        return self.generic([x, most], [loops, kept, loops], shape, self.binary("sub", "%a", "%b"))

    def pad(self, x, margin=None):
        low, high = ([0, 0, *(margin or self.rng.randint(0, 2) for _ in range(2))] for _ in range(2))
        shape = [n + a + b for n, a, b in zip(self.shapes[x], low, high)]
        region = f"{{\n^bb0(%i0: index, %i1: index, %i2: index, %i3: index):\ntensor.yield %border : {self.element}\n}}"
        return self.value(
            shape, f"tensor.pad {x} low{low} high{high} {region} : {self.type(self.shapes[x])} to {self.type(shape)}"
        )

    def window(self, x):
        x = self.pad(x) if self.rng.random() < 0.7 else x
        n, c, h, w = self.shapes[x]
        k, stride, dilation = self.rng.choice((1, 2, 3)), self.rng.choice((1, 1, 2, 3)), self.rng.choice((1, 1, 2))
        if any(least(size) < (k - 1) * dilation or values_of(size).max() < 8 for size in (h, w)):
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

    def residual(self, x):
        """A skip connection round a wider tensor."""
        shape = n, c, h, w = self.shapes[x]
        if self.rng.random() < 0.5:
            y = self.dense(self.elementwise(self.dense(x)), w)
        else:
            y = x
            for given, f in ((c, 2 * c + 1), (2 * c + 1, c)):
                y = self.named("conv_2d_nchw_fchw", [self.pad(y, 1), self.argument([f, given, 3, 3])], [n, f, h, w])
        return self.generic([x, y], [range(4)] * 3, shape, self.binary("add", "%a", "%b"))

    def gather(self, x):
        """Adds rows of a table, with an assertion on their numbers, as an embedding does."""
        shape, d = self.shapes[x], self.rng.randint(1, 2)
        table, numbers = self.argument([11, shape[3]]), self.argument([shape[d]], 0, 11)
        body = [
            "%w = arith.fptosi %b : f32 to i32" if self.is_float else "",
            f"%n = arith.index_cast {'%w : i32' if self.is_float else f'%b : {self.element}'} to index",
            "%rows = arith.constant 11 : index",
            "%ok = arith.cmpi ult, %n, %rows : index",
            'cf.assert %ok, "no such row"',
            "%i = linalg.index 3 : index",
            f"%t = tensor.extract {table}[%n, %i] : {self.type(self.shapes[table])}",
            self.binary("add", "%a", "%t"),
        ]
        return self.generic([x, numbers], [range(4), [d], range(4)], shape, "\n".join(body))

    def dense(self, x, width=None):
        shape = self.shapes[x]
        flat, width = [math.prod(shape[:3]), shape[3]], width or self.rng.choice((7, 20, 45))
        x = self.value(flat, f"tensor.collapse_shape {x} [[0, 1, 2], [3]] : {self.type(shape)} into {self.type(flat)}")
        y = self.named("matmul", [x, self.argument([shape[3], width])], [flat[0], width])
        wide = [*shape[:3], width]
        return self.value(
            wide,
            f"tensor.expand_shape {y} [[0, 1, 2], [3]] output_shape {wide} : {self.type(self.shapes[y])} into {self.type(wide)}",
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
            f"tensor.concat dim({d}) {x}, {other} : ({self.type(self.shapes[x])}, {self.type(self.shapes[other])}) -> {self.type(shape)}",
        )

    def slice(self, x):
        dropped = [self.rng.randint(0, least(n) // 2) for n in self.shapes[x]]
        starts = [self.rng.randint(0, count) for count in dropped]
        steps = [self.rng.choice((1, 1, 1, 2)) for _ in dropped]
        shape = [(n + (step - 1 - count)) // step for n, count, step in zip(self.shapes[x], dropped, steps)]
        return self.value(
            shape,
            f"tensor.extract_slice {x}{starts} {shape} {steps} : {self.type(self.shapes[x])} to {self.type(shape)}",
        )

    def program(self, results, is_dynamic):
        arguments = ", ".join(f"%arg{i}: {self.type(self.shapes[f'%arg{i}'])}" for i in range(len(self.inputs)))
        head = f"func.func @main({arguments}) -> ({', '.join(self.type(self.shapes[v]) for v in results)}) {{"
        zero, border = ("0.0", "0.5") if self.is_float else (0, 3)
        constants = [
            f"%zero = arith.constant {zero} : {self.element}",
            f"%border = arith.constant {border} : {self.element}",
        ]
        text = "\n".join([head, *constants, *self.lines, f"return {self.typed(*results)}", "}"])
        return text, list(zip(*self.inputs))[: CALLS if is_dynamic else 1]


def generate(seed):
    """The text of a program, and the inputs of some calls."""
    chain = Chain(seed)
    rng = chain.rng
    is_dynamic = seed // 2 % 2
    ranges = ((1, rng.choice((1, 3))), (2, 9), (9, 37), (9, 37))
    chain.stages = [chain.argument([chain.first_size(*own, is_dynamic and rng.random() < 0.5) for own in ranges])]
    steps = (
        [chain.elementwise] * 3
        + [chain.window] * 3
        + [chain.normalize, chain.dense, chain.transpose, chain.concat, chain.slice, chain.residual, chain.gather]
    )
    for _ in range(rng.randint(4, 10)):
        chain.stages.append(rng.choice(steps)(chain.stages[-1]))
    last = chain.stages[-1]
    total = chain.generic(
        [last], [range(4), [0, rng.choice((1, 2, 3))]], chain.shapes[last], chain.binary("add", "%a", "%out"), "%zero"
    )
    results = [total, *rng.sample(chain.stages, rng.choice((0, 0, 1)))]
    return chain.program(results, is_dynamic)
