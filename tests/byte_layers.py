"""Generates quantized products and convolutions with constant weights, and their results by NumPy."""

import contextlib
import math
import random
from unittest import mock

import numpy as np
from support import without_llvm_optimization

from bufplan.kernels.vectors import x86
from bufplan.kernels.vectors.memory import shuffle
from bufplan.runtime import jit
from bufplan.runtime.jit import generator

_EXTENSION = {np.int8: "arith.extsi", np.uint8: "arith.extui"}


def tensor(shape, element):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def generic(inputs, output, loops, rows, body):
    """The operands are names with types. The body has their elements as `%a`, `%b` and `%c`, and gives `%r`."""
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({row})>" for row in rows)
    kinds = ", ".join('"parallel"' if loop in rows[-1] else '"reduction"' for loop in loops)
    arguments = ", ".join(f"%{x}: {type_[7:-1].split('x')[-1]}" for x, (_, type_) in zip("abc", [*inputs, output]))
    names, types = zip(*inputs)
    return f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        ins({", ".join(names)} : {", ".join(types)}) outs({output[0]} : {output[1]}) {{
      ^bb0({arguments}):
        {body}
        linalg.yield %r : {output[1][7:-1].split("x")[-1]}
      }} -> {output[1]}"""


class Layer:
    """A convolution along one axis, with its channels last. With one tap it is a product."""

    def __init__(self, seed):
        rng, self.numbers, self.name = random.Random(seed), np.random.default_rng(seed), seed
        self.x_type, self.w_type = rng.choices([np.int8, np.uint8], k=2)
        self.zero_kind = rng.choice(["none", "constant", "argument"])
        self.is_depthwise, self.taps = rng.random() < 0.15, rng.choice([1, 1, 3])
        channels, self.low = rng.choice([3, 6, 8, 33, 64]), rng.randrange(self.taps)
        columns = [] if self.is_depthwise else [rng.choice([2, 7, 16, 24, 48, 53])]
        self.x = self._bytes(self.x_type, rng.randint(self.taps, 20), channels)
        self.w = self._bytes(self.w_type, self.taps, channels, *columns)
        self.zero = self._bytes(self.x_type)
        self.filler = self._bytes(self.x_type) if self.zero_kind == "none" else 0

    def _bytes(self, dtype, *shape):
        """Half are extremes, whose products would saturate a sum of 16 bits."""
        limits = np.iinfo(dtype)
        return (
            self.numbers.integers(limits.min - 128, limits.max + 128, shape).clip(limits.min, limits.max).astype(dtype)
        )

    def expected(self):
        centered = self.x.astype(int) - (0 if self.zero_kind == "none" else self.zero)
        padded = np.pad(centered, [(self.low, 0), (0, 0)], constant_values=self.filler)
        windows = np.lib.stride_tricks.sliding_window_view(padded, self.taps, 0)
        return np.einsum("ict,tc->ic" if self.is_depthwise else "ict,tcj->ij", windows, self.w).astype(np.int32)

    def lines(self):
        """They make `%y` of `%x` and `%z`, each with the layer's name."""
        n, x, element = self.name, (f"%x{self.name}", tensor(self.x.shape, "i8")), "i8"
        widen, result = _EXTENSION[self.x_type], tensor(self.expected().shape, "i32")
        if self.zero_kind != "none":
            zero = f"%{'z' if self.zero_kind == 'argument' else 'known'}{n}", "tensor<i8>"
            element, widen, wide = "i16", "arith.extsi", tensor(self.x.shape, "i16")
            body = f"%p = {_EXTENSION[self.x_type]} %a : i8 to i16 %q = {_EXTENSION[self.x_type]} %b : i8 to i16"
            yield f"%known{n} = arith.constant dense<{self.zero}> : tensor<i8>\n%e{n} = tensor.empty() : {wide}"
            yield f"%d{n} = " + generic([x, zero], (f"%e{n}", wide), "ic", ["i, c", "", "i, c"], f"{body} %r = arith.subi %p, %q : i16")  # fmt: skip
            x = f"%d{n}", wide
        if self.low:
            padded = tensor([len(self.x) + self.low, self.x.shape[1]], element)
            yield f"%f{n} = arith.constant {self.filler} : {element}"
            yield f"%pad{n} = tensor.pad {x[0]} low[{self.low}, 0] high[0, 0] {{ ^bb0(%i: index, %j: index): tensor.yield %f{n} : {element} }} : {x[1]} to {padded}"
            x = f"%pad{n}", padded
        w = f"%w{n}", tensor(self.w.shape, "i8")
        yield f'{w[0]} = arith.constant dense<"0x{self.w.tobytes().hex()}"> : {w[1]}'
        yield f"%s{n} = arith.constant dense<0> : {result}"
        loops, rows = ("ict", ["t, c", "i, c"]) if self.is_depthwise else ("ijtc", ["t, c, j", "i, j"])
        factors = f"%p = {widen} %a : {element} to i32 %q = {_EXTENSION[self.w_type]} %b : i8 to i32"
        body = f"{factors} %t = arith.muli %p, %q : i32 %r = arith.addi %c, %t : i32"
        yield f"%y{n} = " + generic([x, w], (f"%s{n}", result), loops, ["i + t, c", *rows], body)


def generate(seed, count=6):
    """A program of so many independent layers, with its arguments and its results."""
    layers = [Layer(seed * count + i) for i in range(count)]
    expected = [layer.expected() for layer in layers]
    given = ", ".join(f"%x{own.name}: {tensor(own.x.shape, 'i8')}, %z{own.name}: tensor<i8>" for own in layers)
    types, results = ", ".join(tensor(y.shape, "i32") for y in expected), ", ".join(f"%y{own.name}" for own in layers)
    lines = [f"func.func @main({given}) -> ({types}) {{", *(line for layer in layers for line in layer.lines())]
    arguments = [np.asarray(array).view(np.int8) for layer in layers for array in (layer.x, layer.zero)]
    return "\n".join([*lines, f"return {results} : {types}", "}"]), arguments, expected


def _as_the_manual_says(b, name, operands):
    """Intel's, of `vpdpbusd`: each word gets four products of an unsigned byte and a signed one."""
    sums, unsigned, signed = operands
    assert name == f"x86.avx512.vpdpbusd.{32 * math.prod(sums.type.shape)}" and sums.type.shape[0] in (4, 8, 16)
    words = b.ir.VectorType.get(unsigned.type.shape, b.integer(32))
    products = b.binary("muli", b.value("arith.extui", [unsigned], words), b.value("arith.extsi", [signed], words))
    for first in range(4):
        sums = b.binary("addi", sums, shuffle(b, products, products, range(first, words.shape[0], 4)))
    return sums


@contextlib.contextmanager
def as_core(core, vector_bits):
    """The JIT makes the kernels of another x86. Plain arithmetic stands in for VNNI where this one has none."""
    facts = generator.host_facts()
    stand_in = contextlib.nullcontext() if facts[:2] == (vector_bits, core) else mock.patch.object(x86, "intrinsic", _as_the_manual_says)  # fmt: skip
    with (
        stand_in,
        mock.patch.object(generator, "host_facts", lambda: facts._replace(core=core, vector_bits=vector_bits)),
    ):
        yield


def check_bytes(seed):
    text, arguments, expected = generate(seed)
    core = [("vnni", 512), ("vnni", 256), ("application", 256), ("application", 512)][seed % 4]
    with as_core(*core), without_llvm_optimization() if seed % 3 else contextlib.nullcontext():
        results = jit(text)(*arguments)
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
