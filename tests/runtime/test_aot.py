import subprocess

import models
import numpy as np
import pytest
from native import build
from support import ROOT, require, tool

from bufplan.runtime import BufferInfo, BufferKind, BufferTable, BufplanError

MLP, CASES = ROOT / "examples" / "mlp.mlir", ROOT / "tests" / "cases"
STREAMING = """
#include <stdio.h>
#include <stdlib.h>
#include "net.h"
int main(void) {
  void *args[NET_NUM_ARGS], *results[NET_NUM_RESULTS], *arena;
  int i;
  if (posix_memalign(&arena, NET_ARENA_ALIGNMENT, NET_ARENA_BYTES)) return 2;
  for (i = 0; i < NET_NUM_ARGS; ++i)
    if (!fread(args[i] = malloc(net_arg_size(i)), net_arg_size(i), 1, stdin)) return 3;
  for (i = 0; i < NET_NUM_RESULTS; ++i) results[i] = malloc(net_result_size(i));
  if (net_run(args, results, arena)) return 4;
  for (i = 0; i < NET_NUM_RESULTS; ++i) fwrite(results[i], net_result_size(i), 1, stdout);
  return 0;
}
"""


def run_mlp(command):
    rng = np.random.default_rng(0)
    x, w1, w2, w3 = arrays = [
        rng.normal(size=s).astype(np.float32) for s in ((32, 16), (16, 256), (256, 256), (256, 4))
    ]
    output = subprocess.run(
        command, input=b"".join(a.tobytes() for a in arrays), stdout=subprocess.PIPE, check=True
    ).stdout
    np.testing.assert_allclose(
        np.frombuffer(output, np.float32), (np.maximum(np.maximum(x @ w1, 0) @ w2, 0) @ w3).ravel(), atol=0.02
    )


def test_the_golden_table_of_tfcompile():
    temp, parameter = BufferKind.TEMP, BufferKind.ENTRY_PARAMETER
    infos = [
        BufferInfo(*row)
        for row in ((temp, 1), (parameter, 8, 0), (temp, 2), (parameter, 96, 1), (temp, 3), (temp, 120))
    ]
    table, none = BufferTable(infos, [5]), 2**64 - 1
    assert [info.encode() for info in infos] == [(5, none), (34, 0), (9, none), (386, 1), (13, none), (481, none)]
    assert [BufferInfo.decode(*info.encode()) for info in infos] == infos
    assert (table.arg_indices, table.arg_sizes) == ([1, 3], [8, 96])
    assert [count(kind) for kind in (parameter, temp) for count in (table.total_bytes, table.aligned_bytes)] == [
        104,
        192,
        126,
        320,
    ]
    with pytest.raises(BufplanError, match="outside the table"):
        BufferTable(infos, [6])


@pytest.mark.parametrize("name", ["resnet18", "bert", "train_step"])
def test_models(name, tmp_path):
    folder = ROOT / "examples" / "models" / name
    tool("compile", folder / "model.mlir", "--out-dir", tmp_path)
    undefined = subprocess.check_output(["nm", "-u", tmp_path / "net.o"], text=True).split()[1::2]
    assert set(undefined) <= {"memcpy", "memmove", "memset", "_GLOBAL_OFFSET_TABLE_"}
    expected = list(np.load(folder / "expected.npz").values())
    for compiler in ("cc", "c++"):
        output = subprocess.check_output(
            [build(tmp_path, compiler, STREAMING)], input=b"".join(a.tobytes() for a in models.inputs(folder))
        )
        parts = np.split(np.frombuffer(output, np.float32), np.cumsum([e.size for e in expected])[:-1])
        assert models.error(folder, [part.reshape(e.shape) for part, e in zip(parts, expected)]) <= 1e-4


def test_clean_under_valgrind(tmp_path):
    require("valgrind")
    tool("compile", MLP, "--out-dir", tmp_path, "--cpu", "generic")
    run_mlp(["valgrind", "-q", "--error-exitcode=9", build(tmp_path, "cc", STREAMING)])


def test_aarch64(tmp_path):
    require("qemu-aarch64", "aarch64-linux-gnu-gcc")
    tool("compile", MLP, "--out-dir", tmp_path, "--target", "aarch64-linux-gnu")
    run_mlp(["qemu-aarch64", build(tmp_path, "aarch64-linux-gnu-gcc", STREAMING, "-static")])


def test_cortex_m_has_32_bit_sizes(tmp_path):
    target = [
        "--out-dir",
        tmp_path,
        "--target",
        "thumbv7em-none-eabihf",
        "--cpu",
        "cortex-m4",
        "--emit",
        "asm",
        "--emit",
        "llvm",
    ]
    tool("compile", CASES / "loop_carried_alloc.mlir", *target)
    code = (tmp_path / "net.o").read_bytes()
    assert (code[:5], code[18]) == (b"\x7fELF\x01", 40)
    assert f"{{{4 << 2 | 2}ULL, 1ULL}}" in (tmp_path / "net.h").read_text()
    assert "net_run:" in (tmp_path / "net.s").read_text() and "p:32:32" in (tmp_path / "net.ll").read_text()


def test_two_models_two_threads_and_the_class(tmp_path):
    tool("compile", MLP, "--name", "mlp", "--class-name", "app::nets::Mlp", "--out-dir", tmp_path)
    tool("compile", CASES / "loop_local.mlir", "--name", "loop_local", "--out-dir", tmp_path)
    source = """
    #include <cassert>
    #include <thread>
    #include "loop_local.h"
    #include "mlp.h"
    using app::nets::Mlp;
    static void work(float x) {
      Mlp net;
      net.arg_x(3, 0) = x;
      net.arg1(0, 7) = 3, net.arg2(7, 200) = 5, net.arg3(200, 1) = 7;
      for (int i = 0; i < 500; ++i) assert(net.Run() && net.result_y(3, 1) == 105 * x);
    }
    int main() {
      std::thread one(work, 1), two(work, 2);
      one.join(), two.join();
      assert(Mlp::kNumArgs == 4 && Mlp::ArgSize(0) == 2048 && Mlp::LookupArgIndex("x") == 0 && Mlp::LookupResultIndex("x") == -1);
      alignas(64) static unsigned char block[1 << 14];
      assert(LoopLocal::BlockBytes() <= sizeof block);
      LoopLocal loop(block);
      loop.arg0() = true, loop.arg1() = 5;
      assert(loop.Run() && loop.result0() == -4042249308282178560);
    }"""
    subprocess.run([build(tmp_path, "c++", source, "-pthread")], check=True)


@pytest.mark.parametrize("bound", ["", "{bufplan.max_shape = array<i64: 6, 6>}"])
def test_dynamic_shapes(bound, tmp_path):
    text = f"""!t = tensor<?x?xf32>
    func.func @main(%a: !t {bound}) -> !t {{
      %b = linalg.matmul ins(%a, %a : !t, !t) outs(%a : !t) -> !t
      %c = linalg.matmul ins(%b, %b : !t, !t) outs(%a : !t) -> !t
      return %c : !t
    }}"""
    tool("compile", "-", "--out-dir", tmp_path, stdin=text)
    source = """
    #include <assert.h>
    #include <string.h>
    #include "net.h"
    int main(void) {
      static char arena[4096] __attribute__((aligned(64)));
      float a[4] = {1, 1, 1, 1}, c[4];
      int64_t dims[2] = {2, 2}, out[2];
      void *args[2] = {a, dims}, *results[2] = {c, out};
      size_t bytes;
      assert(!net_arena_bytes(args, &bytes) && bytes >= 16 && bytes <= 144);
      assert(!net_result_bytes(args, &bytes) && bytes == 16);
      assert(!net_run(args, results, arena) && c[3] == 19 && out[0] == 2 && out[1] == 2);
    #ifdef NET_ARENA_BYTES
      dims[0] = 7;
      assert(NET_ARENA_BYTES == 144 && strstr(net_error(net_run(args, results, arena)), "declared bound"));
    #endif
      return 0;
    }"""
    for compiler in ("cc", "c++"):
        subprocess.run([build(tmp_path, compiler, source)], check=True)
    assert ("define NET_ARENA_BYTES" in (tmp_path / "net.h").read_text()) == bool(bound)


def test_embedded_weights(tmp_path):
    weights = np.arange(2048, dtype=np.float32)
    text = f"""func.func @main(%x: tensor<2048xf32>) -> tensor<2048xf32> {{
      %w = arith.constant dense_resource<w> : tensor<2048xf32>
      %y = arith.mulf %x, %w : tensor<2048xf32>
      return %y : tensor<2048xf32>
    }}
    {{-# dialect_resources: {{ builtin: {{ w: "0x04000000{weights.tobytes().hex()}" }} }} #-}}"""
    tool("compile", "-", "--out-dir", tmp_path, stdin=text)
    assert f"{{{8192 << 2}ULL, ~0ULL}}" in (tmp_path / "net.h").read_text()
    output = subprocess.check_output([build(tmp_path, "cc", STREAMING)], input=weights.tobytes())
    assert output == (weights * weights).tobytes()


def test_the_heap_needs_permission(tmp_path):
    error = tool("compile", CASES / "stored_in_memory.mlir", "--out-dir", tmp_path, status=1).stderr
    assert "stored_in_memory.mlir:13:8: error: this memref<1024xi64> needs the heap, because 'memref.store'" in error
    assert not list(tmp_path.iterdir())
    tool(
        "compile", CASES / "recursion.mlir", "--out-dir", tmp_path, "--allow-heap", "--test-program", "--emit", "shared"
    )
    assert (tmp_path / "net.so").read_bytes().startswith(b"\x7fELF")
    assert subprocess.check_output([build(tmp_path, "cc", (tmp_path / "net_test.c").read_text())]).startswith(b"PASS")


def test_names_stay_text(tmp_path):
    text = r"""func.func @"*/ f"(%a: f32 {bufplan.name = "*/ \"\0A#error ??/"}, %c: i1 {bufplan.name = "data"}) {
      cf.assert %c, "\" */ \\"
      return
    }"""
    tool("compile", "-", "--entry", "*/ f", "--out-dir", tmp_path, stdin=text)
    source = r"""#include "net.h"
    int main() { Net net; return Net::LookupArgIndex("*/ \"\n#error ?\?/") || net.Run() || !strstr(net.error(), "\" */ \\"); }"""
    subprocess.run([build(tmp_path, "c++", source)], check=True)


@pytest.mark.parametrize(
    "option",
    ["--name=../net", "--name=a b", "--class-name=a::class", "--class-name=A;", "--target=nonsense", "--cpu=nonsense"],
)
def test_bad_options(option, tmp_path):
    assert "error:" in tool("compile", MLP, "--out-dir", tmp_path, option, status=1).stderr
    assert not list(tmp_path.iterdir())
