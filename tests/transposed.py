"""Random transposed convolutions, written as converters do: an ordinary one on an input with zeros inserted."""

import random

import numpy as np
from chain_checks import assert_same_bits
from stock import STOCK
from support import transform, without_llvm_optimization

from bufplan.runtime import jit

TEMPLATE = """
func.func @main(%x: {x}, %given: {w}, %bias: tensor<3x{e}>) -> {y} {{
  %filler = arith.constant {filler} : {e}
  %known = arith.constant dense<{numbers}> : {w}
  {sizes}
  %empty = tensor.empty({spread_size}) : {spread}
  %blank = linalg.fill ins(%filler : {e}) outs(%empty : {spread}) -> {spread}
  %spread = tensor.insert_slice %x into %blank[0, 0, {offsets}] [1, 2, {extents}] [1, 1, {steps}] : {x} into {spread}
  %room = tensor.empty({result_size}) : {y}
  %start = linalg.broadcast ins(%bias : tensor<3x{e}>) outs(%room : {y}) dimensions = [0, 2, 3]
  %y = linalg.conv_2d_nchw_fchw ins(%spread, {weights} : {spread}, {w}) outs(%start : {y}) -> {y}
  return %y : {y}
}}"""
RUN_TIME_SIZES = "\n".join(
    [
        "%two = arith.constant 2 : index",
        "%rows = tensor.dim %x, %two : {x}",
        "%spread_rows = affine.apply affine_map<(n) -> (n * {step} + {more})>(%rows)",
        "%result_rows = affine.apply affine_map<(n) -> (n - {lost})>(%spread_rows)",
    ]
)


def generate(seed):
    """The text, and the inputs of some calls. All numbers are small and whole, so that any order of a sum is exact."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    element, is_dynamic = rng.choice(["f32", "i32"]), rng.random() < 0.4
    taps, steps, extents = ([rng.randint(*limits) for _ in range(2)] for limits in ((1, 5), (1, 4), (5, 12)))
    offsets, ends = ([rng.randint(0, count) for count in taps] for _ in range(2))
    spread = [offset + (n - 1) * step + 1 + end for offset, n, step, end in zip(offsets, extents, steps, ends)]

    def type_of(channels, rows, columns):
        return f"tensor<1x{channels}x{'?' if is_dynamic else rows}x{columns}x{element}>"

    def array(*shape):
        return numbers.integers(-9, 9, shape).astype("float32" if element == "f32" else "int32")

    x, more = type_of(2, *extents), spread[0] - extents[0] * steps[0]
    text = TEMPLATE.format(
        e=element,
        x=x,
        w=f"tensor<3x2x{taps[0]}x{taps[1]}x{element}>",
        spread=type_of(2, *spread),
        y=type_of(3, *(size - count + 1 for size, count in zip(spread, taps))),
        filler=rng.choice([0.0, 0.0, 0.0, 2.0] if element == "f32" else [0, -5]),
        numbers=array(3, 2, *taps).tolist(),
        weights=rng.choice(["%given", "%known"]),
        sizes=RUN_TIME_SIZES.format(x=x, step=steps[0], more=more, lost=taps[0] - 1) if is_dynamic else "",
        spread_size="%spread_rows" * is_dynamic,
        result_size="%result_rows" * is_dynamic,
        offsets=str(offsets)[1:-1],
        extents=f"{'%rows' if is_dynamic else extents[0]}, {extents[1]}",
        steps=str(steps)[1:-1],
    )
    lengths = [extents[0], 5, 31] if is_dynamic else extents[:1]
    return text, [(array(1, 2, rows, extents[1]), array(3, 2, *taps), array(3)) for rows in lengths]


def check_transposed(seed):
    """Returns whether the inserted zeros are gone."""
    text, calls = generate(seed)
    with without_llvm_optimization():
        assert_same_bits([jit(text), jit(text, pipeline=STOCK)], calls)
    return "conv_2d" not in transform(text, "split-phases")
