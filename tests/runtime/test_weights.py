"""Weights that are mapped or paged, in the JIT and in C, and what can go wrong with their files."""

import ctypes
import os
import re
import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from native import PLATFORMS, Native, build
from support import assert_close, require, threads_for_any_work, tool

from bufplan.runtime import BufplanError, jit

RNG = np.random.default_rng(0)
TABLE, FIRST, SECOND = (RNG.normal(size=shape).astype(np.float32) for shape in ((4000, 64), (64, 2048), (2048, 64)))
IDS = np.array([5, 3999, 0, 77], np.int32)


def constant(name, array):
    return (
        f'%{name} = arith.constant dense<"0x{array.tobytes().hex()}"> : tensor<{"x".join(map(str, array.shape))}xf32>'
    )


def product(name, x, w, terms, columns):
    result = f"tensor<4x{columns}xf32>"
    return f"""%empty_{name} = tensor.empty() : {result}
      %zeros_{name} = linalg.fill ins(%zero : f32) outs(%empty_{name} : {result}) -> {result}
      %{name} = linalg.matmul ins(%{x}, %{w} : tensor<4x{terms}xf32>, tensor<{terms}x{columns}xf32>)
        outs(%zeros_{name} : {result}) -> {result}"""


MODEL = f"""func.func @main(%ids: tensor<4xi32>) -> tensor<4x64xf32> {{
  {constant("second", SECOND)}
  {constant("first", FIRST)}
  {constant("table", TABLE)}
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<4x64xf32>
  %rows = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}} ins(%ids : tensor<4xi32>) outs(%empty : tensor<4x64xf32>) {{
  ^bb0(%id: i32, %out: f32):
    %row = arith.index_cast %id : i32 to index
    %j = linalg.index 1 : index
    %element = tensor.extract %table[%row, %j] : tensor<4000x64xf32>
    %twice = arith.addf %element, %element : f32
    linalg.yield %twice : f32
  }} -> tensor<4x64xf32>
  {product("hidden", "rows", "first", 64, 2048)}
  {product("y", "hidden", "second", 2048, 64)}
  return %y : tensor<4x64xf32>
}}"""
EXPECTED = 2 * TABLE[IDS] @ FIRST @ SECOND


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.mlir").write_text(MODEL)
    return tmp_path / "model.mlir"


@pytest.mark.parametrize("page_weights", [False, True])
def test_the_model_may_be_overwritten_afterwards(path, page_weights):
    main = jit(path, page_weights=page_weights)
    path.write_text("gone")
    assert_close(main(IDS), EXPECTED)
    with pytest.raises(BufplanError, match="reaches outside a size of 4000"):
        main(IDS + 1)


def test_weights_are_mapped_in_the_order_of_their_first_use():
    main = jit(MODEL, pipeline="bufferize")
    _, region = main._code.regions
    assert re.search(rf"^0*{region.address:x}-\w+ r--p", Path("/proc/self/maps").read_text(), re.MULTILINE)
    assert ctypes.string_at(region.address, region.size) == TABLE.tobytes() + FIRST.tobytes() + SECOND.tobytes()


def test_a_global_that_is_written_belongs_to_its_function():
    text = f"""memref.global "private" @counts : memref<2048xi32> = dense<"0x{np.arange(2048, dtype="<i4").tobytes().hex()}">
    func.func @main() -> i32 {{
      %counts = memref.get_global @counts : memref<2048xi32>
      %c7 = arith.constant 7 : index
      %old = memref.load %counts[%c7] : memref<2048xi32>
      %new = arith.addi %old, %old : i32
      memref.store %new, %counts[%c7] : memref<2048xi32>
      return %new : i32
    }}"""
    first, second = jit(text), jit(text, page_weights=True)
    assert [first(), first(), second()] == [14, 28, 14]


@pytest.mark.parametrize("threads", [1, 3])
def test_paged_weights_count_towards_the_limit(threads):
    with threads_for_any_work():
        main = jit(MODEL, pipeline="bufplan-optimize{memory-limit=48KiB}", page_weights=True, threads=threads)
    assert_close(main(IDS), EXPECTED)
    assert main.last_call.peak_bytes <= 48 << 10 and len(main._code.regions) == 1
    with pytest.raises(BufplanError, match="cannot fit 49152 bytes: the least found is 5[0-9]{5} bytes"):
        jit(MODEL, pipeline="bufplan-optimize{memory-limit=48KiB split=false}", page_weights=True)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"page_weights": "yes"}, "takes True or False"),
        ({"page_weights": True, "pipeline": ""}, "needs 'read-weights'"),
    ],
)
def test_paging_that_cannot_be(options, said):
    with pytest.raises(BufplanError, match=said):
        jit(MODEL, **options)


UPDATES = f"""func.func @main(%state: tensor<64xf32>) -> (tensor<64xf32>, tensor<2048xf32>) {{
  {constant("w", SECOND)}
  %new = linalg.add ins(%state, %state : tensor<64xf32>, tensor<64xf32>) outs(%state : tensor<64xf32>) -> tensor<64xf32>
  %zeros = arith.constant dense<0.0> : tensor<2048xf32>
  %y = linalg.matvec ins(%w, %new : tensor<2048x64xf32>, tensor<64xf32>) outs(%zeros : tensor<2048xf32>) -> tensor<2048xf32>
  return %new, %y : tensor<64xf32>, tensor<2048xf32>
}}"""


def test_a_read_that_comes_short_fails_the_call_and_keeps_the_state():
    main, state = jit(UPDATES, page_weights=True, donate=[0]), np.ones(64, np.float32)
    assert_close(main(state)[1], 2 * SECOND.sum(1))
    os.ftruncate(main._code.source.context, SECOND.nbytes - 4)
    with pytest.raises(BufplanError, match="the paged weights cannot be read"):
        main(state)
    assert (state == 2).all()


@pytest.mark.parametrize(
    ("accident", "said"), [(os.unlink, "vanished"), (lambda p: p.write_text(MODEL + " "), "changed")]
)
def test_a_source_that_goes_during_the_compile(path, accident, said):
    with pytest.raises(BufplanError, match=f"model.mlir: error: the file {said} while it was being compiled"):
        jit(path, progress=lambda stage: stage == "optimizing" and accident(path))


@pytest.fixture
def small_disk(path):
    """The tools inherit the limit."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("options", [[], ["--page-weights"]])
def test_a_full_disk_leaves_nothing(path, small_disk, options):
    (out := path.with_name("out")).mkdir()
    settings = {"status": 1, "env": os.environ | {"TMPDIR": str(out)}}
    said = tool("compile", path, "--out-dir", out, *options, **settings).stderr
    assert f"net.{'weights' if options else 'o'}: error: cannot write the file: File too large" in said
    said = tool("run", path, "--random-inputs", *options, **settings).stderr
    assert f"{out}: error: cannot write the weights: File too large" in said and not [*out.iterdir()]


def test_a_program_without_weights_needs_no_disk(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/nowhere")
    assert jit("func.func @main(%x: i32) -> i32 { return %x : i32 }")(3) == 3


def test_the_tools_count_them(path):
    mapped, paged = (
        tool("run", path, "--input", str(IDS.tolist()), *flags).stdout for flags in ([], ["--page-weights"])
    )
    assert "mapped memory: 2,072,576 bytes (weights 2,072,576)" in mapped
    assert "1,024,000 bytes of the weights are tables" in mapped
    assert "mapped memory: 0 bytes" in paged and "2,072,576 bytes of paged weights pass through the arena" in paged
    assert "2,072,576 bytes of paged weights" in tool("report", path, "--page-weights", "--no-advice").stdout


@pytest.mark.parametrize("platform", ["host", "aarch64", "x87", "cortex-m4"])
def test_an_object_has_them_in_read_only_data(platform, tmp_path):
    native = Native(MODEL, platform, tmp_path)
    assert_close(native([IDS], [EXPECTED])[0], EXPECTED)
    assert "constants: 2,07" in native.said
    require("nm")
    assert " R net.constants" in subprocess.check_output(["nm", tmp_path / "net.o"], text=True)


MAIN = r"""
#include <stdio.h>
#include "net.h"
static int32_t ids[4] = {5, 3999, 0, 77};
static float y[4][64];
static unsigned char arena[NET_ARENA_BYTES] __attribute__((aligned(NET_ARENA_ALIGNMENT)));
static size_t total;
#ifdef NET_WEIGHTS_ARG
static int from_file(void *file, size_t offset, size_t bytes, void *into) {
  total += bytes;
  if (!bytes || (unsigned char *)into + bytes > arena + sizeof arena && bytes != 4) return 1;
  return fseek(file, (long)offset, SEEK_SET) || fread(into, 1, bytes, file) != bytes;
}
#endif
int main(int count, char **words) {
  void *args[2] = {ids, NULL}, *results[] = {y};
#ifdef NET_WEIGHTS_ARG
  net_source source = {from_file, count > 1 ? fopen(words[1], "rb") : NULL};
  args[NET_WEIGHTS_ARG] = count > 1 ? &source : NULL;
#endif
  int code = net_run(args, results, arena);
  code ? printf("%s", net_error(code)) : printf("%zu %f", total, y[1][3]);
  return 0;
}
"""


def linked(folder, platform, *files):
    compiler, emulator = PLATFORMS[platform].compiler.split(), PLATFORMS[platform].emulator.split()
    require(compiler[0], *emulator)
    (folder / "main.c").write_text(MAIN)
    subprocess.run([*compiler, "-w", "main.c", *files, "-lm", "-o", "main"], cwd=folder, check=True)
    return lambda *words: subprocess.check_output([*emulator, "./main", *words], cwd=folder, text=True)


@pytest.mark.parametrize("platform", ["host", "neon"])
def test_c_reads_them_by_the_callers_function(path, platform):
    folder, options = path.parent, PLATFORMS[platform].options.split()
    tool("compile", path, "--out-dir", folder, "--page-weights", *options)
    run, weights = linked(folder, platform, "net.o"), (folder / "net.weights").read_bytes()
    total, number = run("net.weights").split()
    assert (
        int(total) == 4 + 4 * TABLE[0].nbytes + FIRST.nbytes + SECOND.nbytes
        and (folder / "net.o").stat().st_size < 50_000
    )
    assert float(number) == pytest.approx(EXPECTED[1, 3], rel=1e-4)
    (folder / "short").write_bytes(weights[:-1])
    assert run().endswith("the paged weights cannot be read") and run("short").endswith("cannot be read")
    path.write_text(MODEL.replace(TABLE[9].tobytes().hex(), TABLE[8].tobytes().hex()))
    tool("compile", path, "--out-dir", folder, "--page-weights", *options)
    assert run("net.weights").endswith("are not those that were compiled with this code")


def test_each_form_that_is_emitted_has_them(path):
    folder = path.parent
    tool("compile", path, "--out-dir", folder, *(f"--emit={kind}" for kind in ("asm", "llvm", "shared")))
    for file in ("net.s", folder / "net.so"):
        assert float(linked(folder, "host", file)().split()[1]) == pytest.approx(EXPECTED[1, 3], rel=1e-4)
    assert '@net.constants = hidden constant [2072576 x i8] c"' in (folder / "net.ll").read_text()
    tool("compile", path, "--out-dir", folder / "mac", "--target", "arm64-apple-macosx")
    assert TABLE.tobytes() in (folder / "mac" / "net.o").read_bytes()


def test_two_objects_and_the_class_and_the_test_program(path):
    require("c++")
    folder = path.parent
    tool("compile", path, "--out-dir", folder, "--name", "other")
    tool("compile", path, "--out-dir", folder, "--name", "third")
    tool("compile", path, "--out-dir", folder, "--page-weights", "--test-program")
    source = """#include <stdio.h>
    #include "net.h"
    #include "other.h"
    static int from_file(void *file, size_t offset, size_t bytes, void *into) {
      return fseek((FILE *)file, (long)offset, SEEK_SET) || fread(into, 1, bytes, (FILE *)file) != bytes;
    }
    int main() {
      Net paged; Other mapped;
      net_source source = {from_file, fopen("net.weights", "rb")};
      if (paged.Run()) return 1;
      paged.set_weights(&source);
      if (!paged.Run() || !mapped.Run()) return 2;
      float difference = paged.result0(2, 9) - mapped.result0(2, 9);
      return difference * difference > 0.01f || !paged.result0(2, 9);
    }"""
    subprocess.run([build(folder, "c++", source)], cwd=folder, check=True)
    program = build(folder, "cc", (folder / "net_test.c").read_text())
    assert "PASS" in subprocess.check_output([program, "2"], cwd=folder, text=True)


def test_a_lookup_that_is_never_reached_reads_nothing():
    text = f"""func.func @main(%id: index, %init: tensor<?x64xf32>) -> tensor<?x64xf32> {{
      {constant("table", TABLE)}
      %y = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}}
          outs(%init : tensor<?x64xf32>) {{
      ^bb0(%out: f32):
        %j = linalg.index 1 : index
        %element = tensor.extract %table[%id, %j] : tensor<4000x64xf32>
        linalg.yield %element : f32
      }} -> tensor<?x64xf32>
      return %y : tensor<?x64xf32>
    }}"""
    main = jit(text, page_weights=True)
    np.testing.assert_array_equal(main(9, np.zeros((2, 64), np.float32)), TABLE[[9, 9]])
    assert main(1 << 40, np.zeros((0, 64), np.float32)).shape == (0, 64)


def test_only_the_calling_thread_reads(capsys):
    text = f"""memref.global "private" constant @w : memref<2048x64xf32> = dense<"0x{SECOND.tobytes().hex()}">
    !row = memref<64xf32, strided<[1], offset: ?>>
    func.func @main(%into: memref<2048x64xf32>) {{
      %w = memref.get_global @w : memref<2048x64xf32>
      scf.forall (%i) in (2048) {{
        %from = memref.subview %w[%i, 0] [1, 64] [1, 1] : memref<2048x64xf32> to !row
        %to = memref.subview %into[%i, 0] [1, 64] [1, 1] : memref<2048x64xf32> to !row
        memref.copy %from, %to : !row to !row
      }}
      return
    }}"""
    jit(text, page_weights=True, threads=2)(into := np.zeros_like(SECOND))
    assert "runs on one thread, since it reads paged weights" in capsys.readouterr().err and (into == SECOND).all()
