"""Compiled code on several threads."""

import gc
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import fuzz
import numpy as np
import pytest
from support import require, threads_for_any_work, tool, transform

from bufplan.dialect import BufplanError
from bufplan.runtime import jit
from bufplan.runtime.host import heap


def layer(rows="256"):
    """A product, and a check of each element that fails in the last rows alone."""
    return f"""!x = tensor<{rows}x67xf32>
    #all = affine_map<(i, j) -> (i, j)>
    func.func @main(%x: !x, %w: tensor<67x67xf32>) -> !x {{
      %limit = arith.constant 1000.0 : f32
      %y = linalg.matmul ins(%x, %w : !x, tensor<67x67xf32>) outs(%x : !x) -> !x
      %z = linalg.generic {{indexing_maps = [#all], iterator_types = ["parallel", "parallel"]}} outs(%y : !x) {{
      ^bb0(%v: f32):
        %ok = arith.cmpf olt, %v, %limit : f32
        cf.assert %ok, "too large"
        %t = math.tanh %v : f32
        linalg.yield %t : f32
      }} -> !x
      return %z : !x
    }}"""


def numbers(*shape):
    return np.random.default_rng(shape[0]).uniform(-0.2, 0.2, shape).astype(np.float32)


X, W = numbers(256, 67), numbers(67, 67)


@pytest.fixture(scope="module")
def main():
    return jit(layer(), threads=3)


def test_large_kernels_are_divided_and_small_ones_are_not():
    assert transform(layer(), "bufplan-optimize,emit-kernels{threads=3}").count("scf.parallel") == 2
    assert "scf.parallel" not in transform(layer("1"), "bufplan-optimize,emit-kernels{threads=3}")


@pytest.mark.parametrize("rows", ["256", "?"])
def test_results_do_not_depend_on_the_number_of_threads(rows):
    one, *others = (jit(layer(rows), threads=count, strict_fp=True) for count in (1, 2, 6))
    for x in [X] if rows == "256" else [numbers(count, 67) for count in (0, 1, 7, 301)]:
        assert all(np.array_equal(other(x, W), one(x, W)) for other in others)
        np.testing.assert_allclose(one(x, W), np.tanh(x + x @ W), atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_generated_programs_are_right_when_every_kernel_is_divided(seed):
    fuzz.check_threads_seed(seed)


def test_operands_that_overlap_keep_their_written_order():
    text = """func.func @main(%a: memref<999xi32>, %b: memref<999xi32>) {
      linalg.add ins(%a, %a : memref<999xi32>, memref<999xi32>) outs(%b : memref<999xi32>)
      return }"""
    with threads_for_any_work():
        ones, expected = np.ones(1000, np.int32), 2 ** np.arange(1000, dtype=object) % 2**32
        jit(text, threads=2)(ones[:-1], ones[1:])
    assert ones.view(np.uint32).tolist() == expected.tolist()


def test_many_calls_from_many_threads_with_some_that_fail(main):
    gc.collect()  # Results of earlier tests would otherwise be freed during this one.
    expected, bad, before = main(X, W), X.copy(), len(heap._live)
    bad[-1, -1] = 1e9

    def call(number):
        if number % 7:
            return np.array_equal(main(X, W), expected) and not main.last_call.leaked_bytes
        with pytest.raises(BufplanError, match="assertion failed: too large"):
            main(bad, W)
        return True

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(call, range(10_000), timeout=300))
    assert len(heap._live) == before


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_call_and_so_can_its_parent(main):
    def call():
        is_right = np.array_equal(main(X, W), expected)
        sys.exit(not (is_right and len(os.listdir("/proc/self/task")) == 3))

    expected, child = main(X, W), multiprocessing.get_context("fork").Process(target=call, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0 and np.array_equal(main(X, W), expected)


def with_thread_numbers(body):
    return f"""func.func private @omp_get_thread_num() -> i32
    func.func @main(%out: memref<6xi32>, %n: index) {{
      scf.forall (%i) in (6) {{
        %thread = func.call @omp_get_thread_num() : () -> i32
        {body}
        memref.store %thread, %out[%i] : memref<6xi32>
      }}
      return }}"""


def test_a_parallel_loop_runs_on_the_threads_unless_it_uses_the_heap(capsys):
    jit(with_thread_numbers(""), threads=3)(out := np.zeros(6, np.int32), 1)
    assert out.tolist() == [0, 0, 1, 1, 2, 2]
    on_the_heap = "%a = memref.alloc(%i) : memref<?xi32>\nmemref.dealloc %a : memref<?xi32>"
    jit(with_thread_numbers(on_the_heap).replace("omp_get_thread_num", "gettid"), pipeline="", threads=3)(out, 1)
    assert (
        len(set(out)) == 1
        and "remark: this loop runs on one thread, since it may use the heap" in capsys.readouterr().err
    )


@pytest.mark.parametrize("threads", [0, -1, 2.0, "2", True, 1 << 20])
def test_a_bad_number_of_threads(threads):
    with pytest.raises(BufplanError, match="the number of threads must be from 1 to 1024"):
        jit(layer(), threads=threads)


CALLER = """
#include <stdio.h>
#include "net.h"
static float x[256 * 67], w[67 * 67], y[256 * 67];
static _Alignas(NET_ARENA_ALIGNMENT) char arena[NET_ARENA_BYTES + 1];
static int loops;
#ifdef OWN
void backwards(void (*task)(void *, int32_t), void *context, int32_t parts) {
  for (loops++; parts--;) task(context, parts);
}
#endif
int main(void) {
  void *args[] = {x, w}, *results[] = {y};
  for (int i = 0; i < 256 * 67; i++) x[i] = 50;
  int status = net_run(args, results, arena);
  float sum = 0;
  for (int i = 0; i < 256 * 67; i++) sum += y[i];
  printf("%d %g %d %d ", status, sum, NET_THREADS, loops);
  x[0] = 1e9f;
  printf("%s", net_error(net_run(args, results, arena)));
}"""


@pytest.mark.parametrize(
    ("flags", "link", "loops"), [([], "-fopenmp", 0), (["--parallel-for", "backwards"], "-DOWN", 2)]
)
def test_an_object_runs_on_openmp_or_on_its_callers_threads(tmp_path, flags, link, loops):
    require("cc")
    said = tool("compile", "-", "--out-dir", tmp_path, "--threads", 2, *flags, stdin=layer()).stdout
    assert ("link with -fopenmp" in said) == (not flags) == (b"GOMP" in (tmp_path / "net.o").read_bytes())
    (tmp_path / "main.c").write_text(CALLER)
    subprocess.run(["cc", "-Wall", "-Werror", "main.c", "net.o", "-lm", link], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, timeout=60).stdout
    assert printed.startswith(f"0 17152 2 {loops} ") and printed.endswith("too large")


def test_bufplan_run_takes_threads():
    assert "same results" in tool("run", "--threads=2", "--random-inputs", "--sanitize", stdin=layer()).stdout
