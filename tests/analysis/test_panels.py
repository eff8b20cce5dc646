"""Constant weights in panels."""

import numpy as np
import pytest
from images import check_images
from stock import STOCK
from support import assert_close, transform
from weighted import tensor

from bufplan.runtime import jit


def numbers(*shape):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape).astype(np.float32)


def program(x, w, y, body, is_resource=False):
    """`%x` is the argument, `%w` the weights, `%zeros` a start for the result, and `%y` that."""
    data = numbers(*w).tobytes().hex()
    contents = "dense_resource<w>" if is_resource else f'dense<"0x{data}">'
    rows = "%rows" * ("?" in y)
    return (
        f"""!x = {tensor(x)}\n!w = {tensor(w)}\n!y = {tensor(y)}
    func.func @main(%x: !x) -> !y {{
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0.0 : f32
      %rows = tensor.dim %x, %c0 : !x
      %w = arith.constant {contents} : !w
      %empty = tensor.empty({rows}) : !y
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : !y) -> !y
      {body}
      return %y : !y
    }}"""
        + f'\n{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{data}" }} }} #-}}' * is_resource
    )


def product(result="%y", left="%x", start="%zeros", weights="%w"):
    return f"{result} = linalg.matmul ins({left}, {weights} : !x, !w) outs({start} : !y) -> !y\n"


def convolution(stride):
    return f"%y = linalg.conv_2d_nchw_fchw {{strides = dense<{stride}> : vector<2xi64>}} ins(%x, %w : !x, !w) outs(%zeros : !y) -> !y"


SQUARE = (12, 48), (48, 48), (12, 48)
BIAS = """%row = tensor.extract_slice %x[0, 0] [1, 48] [1, 1] : !x to tensor<48xf32>
    %bias = linalg.broadcast ins(%row : tensor<48xf32>) outs(%empty : !y) dimensions = [0]\n"""
PACKED = {
    "a product": (*SQUARE, product()),
    "a resource": (*SQUARE, product(), True),
    "a bias": (*SQUARE, BIAS + product(start="%bias")),
    "an argument as its start": (*SQUARE, product(start="%x")),
    "two uses": (*SQUARE, product("%h") + product(left="%h", start="%h")),
    "any number of rows": (("?", 40), (40, 32), ("?", 32), product()),
    "a small image": ((1, 256, 9, 9), (24, 256, 3, 3), (1, 24, 7, 7), convolution(1)),
    "a window of one": ((1, 256, 9, 9), (24, 256, 1, 1), (1, 24, 5, 5), convolution(2)),
}
TRANSPOSED = "%e = tensor.empty() : !w\n%t = linalg.transpose ins(%w : !w) outs(%e : !w) permutation = [1, 0]\n"
LEFT_ALONE = {
    "columns that fill no whole vectors": ((12, 48), (48, 44), (12, 44), product()),
    "a use of another kind": (*SQUARE, product("%h") + "%p = tensor.extract_slice %w[0, 0] [12, 48] [1, 1] : !w to !y\n%y = arith.addf %h, %p : !y"),
    "uses in two directions": (*SQUARE, TRANSPOSED + product("%h") + product(left="%h", weights="%t")),
    "a wide image": ((1, 64, 4, 96), (16, 64, 1, 1), (1, 16, 4, 96), convolution(1)),
    "an input for each column": ((1, 128, 9, 9), (128, 3, 3), (1, 128, 7, 7), convolution(1).replace("conv_2d_nchw_fchw", "depthwise_conv_2d_nchw_chw")),
    "a body that asks for its column": (*SQUARE, """%y = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%x, %w : !x, !w) outs(%zeros : !y) {
      ^bb0(%a: f32, %b: f32, %sum: f32):
        %j = linalg.index 1 : index
        %is_first = arith.cmpi eq, %j, %c0 : index
        %term = arith.select %is_first, %a, %b : f32
        %new = arith.addf %sum, %term : f32
        linalg.yield %new : f32
      } -> !y"""),
}  # fmt: skip


def check(case):
    """Returns the packed program. Each sum keeps its order, so strict results are exact."""
    text, x = program(*case), numbers(*(13 if size == "?" else size for size in case[0]))
    assert_close(
        jit(text, pipeline="fuse-elementwise,pack-weights,bufplan-optimize", strict_fp=True)(x),
        jit(text, pipeline=STOCK)(x),
        0,
    )
    return transform(text, "fuse-elementwise,pack-weights")


@pytest.mark.parametrize("case", PACKED.values(), ids=PACKED)
def test_weights_are_stored_once_in_panels(case):
    (constant,) = (line for line in check(case).splitlines() if "arith.constant dense" in line)
    assert constant.endswith("x8xf32>") and f": tensor<{case[2][1] // 8}x" in constant


@pytest.mark.parametrize("case", LEFT_ALONE.values(), ids=LEFT_ALONE)
def test_but_not_these(case):
    assert "x8xf32>" not in check(case)


def test_panels_cost_no_temporary_memory():
    assert jit(program(*PACKED["a bias"])).arena_bytes == 0


def test_images_with_their_channels_last_are_exact():
    assert sum(map(check_images, range(6))) >= 3
