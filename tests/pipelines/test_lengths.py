"""Sizes that only the run tells: bands over them, shapes and bounds from outside, and entries that share an arena."""

import re
import subprocess

import ml_dtypes
import numpy as np
import pytest
from native import PLATFORMS, Native, build
from support import assert_close, tool, transform

from bufplan.runtime import BufplanError, jit

X, W, SCORES = "tensor<?x16xf32>", "tensor<16x16xf32>", "tensor<?x?xf32>"
BY_ROWS = "[affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (i, j)>]"


def attention(name="main"):
    return f"""func.func @{name}(%x: {X} {{bufplan.name = "x=1"}}, %w: {W}) -> {X} {{
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0.0 : f32
      %n = tensor.dim %x, %c0 : {X}
      %e = tensor.empty(%n) : {X}
      %rows = linalg.fill ins(%zero : f32) outs(%e : {X}) -> {X}
      %k = linalg.matmul ins(%x, %w : {X}, {W}) outs(%rows : {X}) -> {X}
      %square = tensor.empty(%n, %n) : {SCORES}
      %table = linalg.fill ins(%zero : f32) outs(%square : {SCORES}) -> {SCORES}
      %s = linalg.matmul indexing_maps = {BY_ROWS} ins(%x, %k : {X}, {X}) outs(%table : {SCORES}) -> {SCORES}
      %p = linalg.tanh ins(%s : {SCORES}) outs(%square : {SCORES}) -> {SCORES}
      %r = linalg.matmul ins(%p, %k : {SCORES}, {X}) outs(%rows : {X}) -> {X}
      return %r : {X}
    }}"""


def inputs(length):
    rng = np.random.default_rng(length)
    return [rng.normal(size=(rows, 16)).astype(np.float32) / 4 for rows in (length, 16)]


def expected(x, w):
    return np.tanh(x @ (x @ w).T) @ (x @ w)


@pytest.mark.parametrize("bounds", [{}, {0: (1000, 16)}], ids=["any", "bounded"])
def test_each_length_is_right_and_memory_grows_in_step(bounds, capfd):
    main = jit(attention(), max_shapes=bounds)
    for length in (0, 1, 3, 16, 17, 250, 1000):
        assert_close(main(*inputs(length)), expected(*inputs(length)))
    assert main.last_call.peak_bytes < 1000 * 1000 * 4 / 16
    assert "unchecked" not in capfd.readouterr().err


def test_kernels_on_one_arena_need_no_test_of_their_addresses():
    bounded = attention().replace('bufplan.name = "x=1"', "bufplan.max_shape = array<i64: 256, 16>")
    for text in (attention(), bounded):
        lowered = transform(text, "bufplan-optimize,emit-kernels")
        assert "vector<" in lowered and "linalg." not in lowered and "ptrtoint" not in lowered


def test_a_fixed_shape_is_as_good_as_a_static_one():
    static = attention().replace("?", "40").replace("empty(%n)", "empty()").replace("empty(%n, %n)", "empty()")
    for key in (0, "x=1"):
        main = jit(attention(), shapes={key: (40, None)})
        assert main.arena_bytes == jit(static).arena_bytes
        assert_close(main(*inputs(40)), expected(*inputs(40)))
    with pytest.raises(BufplanError, match="expected the shape of memref<40x16xf32>"):
        main(*inputs(41))


@pytest.mark.parametrize(
    "text", [attention(), f"func.func @main(%x: {X}, %w: {W}) {{\nreturn\n}}"], ids=["arena", "none"]
)
def test_a_call_past_its_bound_fails(text):
    main = jit(text, max_shapes={0: (8, 16)})
    assert main.arena_bytes is not None
    with pytest.raises(BufplanError, match="dimension 0 of argument 0 is above its declared bound of 8"):
        main(*inputs(9))


@pytest.mark.parametrize(
    ("option", "problem"),
    [
        ("--shape=2=4x16", "@main has no argument 2"),
        ("--shape=y=4x16", "has no argument 'y'; the names are 'x=1'"),
        ("--shape=0=4", "the ranks differ"),
        ("--shape=0=4x15", "a static dimension differs"),
        ("--max-shape=0=?x16", "each dimension needs one"),
        ("--max-shape=0=4x15", "no less than its static size"),
        (f"--shape=0={1 << 63}x16", "too large"),
    ],
)
def test_a_shape_that_does_not_fit(option, problem):
    assert problem in tool("opt", option, stdin=attention(), status=1).stderr


def test_shapes_on_the_command_line(tmp_path):
    assert "float32[5, 16]" in tool("run", "--shape", "x=1=5x16", "--random-inputs", stdin=attention()).stdout
    assert "as in 0=1x128" in tool("run", "--shape", "5x16", stdin=attention(), status=2).stderr
    assert (
        "dynamic size" not in tool("report", "-", "--max-shape", "0=64x16", stdin=attention()).stdout.split("after")[1]
    )
    tool("compile", "-", "--shape", "0=5x16", "--out-dir", tmp_path, stdin=attention())
    assert "result 0: memref<5x16xf32>" in (tmp_path / "net.h").read_text()
    bounded = Native(attention(), "host", tmp_path, "--max-shape", "0=64x16")
    assert "#define NET_ARENA_BYTES" in (tmp_path / "net.h").read_text()
    assert_close(bounded(inputs(37), [expected(*inputs(37))], [37])[0], expected(*inputs(37)))


def test_a_dynamic_result_is_lent_in_c_too(tmp_path):
    text = attention().replace(
        f"return %r : {X}",
        "".join(
            f"%r{i + 1} = linalg.matmul ins(%r{i or ''}, %w : {X}, {W}) outs(%rows : {X}) -> {X}\n" for i in range(2)
        )
        + f"return %r2 : {X}",
    )
    assert re.search(r'"bufplan.arena"\(%\w+\) \{[^}]*result', transform(text, "bufplan-plan{split=false}"))
    x, w = inputs(21)
    assert_close(Native(text, "host", tmp_path, "--no-split")([x, w], [x], [21])[0], expected(x, w) @ w @ w)


TWO_ENTRIES = attention("prefill") + attention("decode").replace("linalg.tanh", "linalg.square")


def test_entries_share_one_arena():
    entries = jit(TWO_ENTRIES, ["prefill", "decode"], max_shapes={0: (64, 16)})
    x, w = inputs(50)
    assert_close(entries["prefill"](x, w), expected(x, w))
    (arena,) = entries["prefill"]._code.thread.arenas.values()
    assert_close(entries["decode"](x, w), (x @ (x @ w).T) ** 2 @ (x @ w))
    (larger,) = entries["decode"]._code.thread.arenas.values()
    assert larger is arena or entries["decode"].arena_bytes > entries["prefill"].arena_bytes
    with pytest.raises(BufplanError, match="name each entry function once"):
        jit(TWO_ENTRIES, ["decode", "decode"])


def test_entries_in_c(tmp_path):
    options = "-", "-e", "prefill", "-e", "decode", "--shape", "0=8x16", "--no-split", "--out-dir", tmp_path
    size = int(re.search(r"arena: ([\d,]+)", tool("compile", *options, stdin=TWO_ENTRIES).stdout)[1].replace(",", ""))
    tool("compile", *options, "--memory-limit", size, stdin=TWO_ENTRIES)
    program = """#include "net.h"
    alignas(NET_ARENA_ALIGNMENT) static char arena[NET_ARENA_BYTES];
    static float x[128] = {1}, w[256] = {2}, y[128];
    int main() {
      void *args[] = {x, w}, *results[] = {y};
      if (net_prefill_run(args, results, arena) || y[0] < 1.92 || y[0] > 1.93) return 1;
      return net_decode_run(args, results, arena) || y[0] != 8 || NET_ARENA_BYTES != NET_DECODE_ARENA_BYTES || !NetDecode().Run();
    }"""
    subprocess.run([build(tmp_path, "c++", program)], check=True)


BF16 = """func.func @main(%a: tensor<?x37xbf16>, %w: tensor<37x29xbf16>, %s: bf16) -> (tensor<?x29xf32>, tensor<?x29xbf16>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %a, %c0 : tensor<?x37xbf16>
  %e = tensor.empty(%n) : tensor<?x29xf32>
  %f = linalg.fill ins(%zero : f32) outs(%e : tensor<?x29xf32>) -> tensor<?x29xf32>
  %p = linalg.matmul ins(%a, %w : tensor<?x37xbf16>, tensor<37x29xbf16>) outs(%f : tensor<?x29xf32>) -> tensor<?x29xf32>
  %narrow = arith.truncf %p : tensor<?x29xf32> to tensor<?x29xbf16>
  %scales = tensor.splat %s[%n] : tensor<?x29xbf16>
  %bias = arith.constant dense<1.5> : tensor<5x29xbf16>
  %any = tensor.cast %bias : tensor<5x29xbf16> to tensor<?x29xbf16>
  %scaled = arith.mulf %narrow, %scales : tensor<?x29xbf16>
  %r = arith.addf %scaled, %any : tensor<?x29xbf16>
  return %p, %r : tensor<?x29xf32>, tensor<?x29xbf16>
}"""


@pytest.mark.parametrize("platform", ["jit", *PLATFORMS])
def test_bf16(platform, tmp_path):
    """Small integers, so that the sums are exact in any order."""
    bf16, rng = ml_dtypes.bfloat16, np.random.default_rng(0)
    a, w = (rng.integers(-20, 20, shape).astype(bf16) for shape in ((5, 37), (37, 29)))
    product = a.astype(np.float32) @ w.astype(np.float32)
    wanted = [product, product.astype(bf16) * bf16(0.3) + bf16(1.5)]
    got = (
        jit(BF16)(a, w, 0.3) if platform == "jit" else Native(BF16, platform, tmp_path)([a, w, bf16(0.3)], wanted, [5])
    )
    assert [(result.dtype, result.tobytes()) for result in got] == [
        (result.dtype, result.tobytes()) for result in wanted
    ]


def test_bf16_kernels_are_vectors():
    assert re.search(r"arith.extf %\w+ : vector<8xbf16>", transform(BF16, "bufplan-optimize,emit-kernels"))
