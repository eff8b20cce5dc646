"""A call that fails leaves donated arguments as they were, and C pointers that cannot work are refused."""

import subprocess

import numpy as np
import pytest
from native import build
from support import threads_for_any_work, tool

from bufplan.runtime import BufplanError, jit

T = "tensor<64xf32>"
DOUBLE = f"%doubled = arith.addf %state, %state : {T}"
CHECK = f"""%x = tensor.extract NEW[%at] : {T}
  %fine = arith.cmpf olt, %x, %limit : f32
  cf.assert %fine, "too large"
"""
UPDATES = {
    "whole": f"{DOUBLE}\n{CHECK.replace('NEW', '%doubled')}\nreturn %doubled : {T}",
    "two elements": f"""%v = tensor.extract %state[%at] : {T}
      %w = arith.addf %v, %v : f32
      %once = tensor.insert %limit into %state[%c0] : {T}
      %twice = tensor.insert %w into %once[%at] : {T}
      {CHECK.replace("NEW", "%twice")}
      return %twice : {T}""",
    "in a loop": f"""%r = scf.for %i = %c0 to %at step %c1 iter_args(%old = %state) -> {T} {{
        %new = arith.addf %old, %old : {T}
        {CHECK.replace("NEW", "%new")}
        scf.yield %new : {T}
      }}
      return %r : {T}""",
    "in a callee": f"{DOUBLE}\nfunc.call @check(%doubled, %at, %limit) : ({T}, index, f32) -> ()\nreturn %doubled : {T}",
}
"""Each checks what it has just written, so the check cannot come first."""


def updating(body):
    return f"""func.func private @check(%new: {T}, %at: index, %limit: f32) attributes {{no_inline}} {{
      {CHECK.replace("NEW", "%new")}
      return
    }}
    func.func @main(%state: {T} {{tf.aliasing_output = 0 : i32}}, %at: index, %limit: f32) -> {T} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {body}
    }}"""


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("body", UPDATES.values(), ids=UPDATES)
def test_a_failed_call_is_undone(body, threads):
    with threads_for_any_work():
        main = jit(updating(body), donate=True, threads=threads)
    before = np.arange(64, dtype=np.float32)
    state = before.copy()
    for at, limit, message in ((3, 5.5, "too large"), (3 if "for" in body else 64, -1, "too large|assertion")):
        with pytest.raises(BufplanError, match=message):
            main(state, at, limit)
        np.testing.assert_array_equal(state, before)
    np.testing.assert_array_equal(main(state, 3, 99), jit(updating(body))(before, 3, 99))
    assert state[3] > before[3]


def test_a_check_stays_behind_the_store_that_it_reads():
    body = f"""%cell = memref.alloc() : memref<64xf32>
      %low = arith.constant -1.0 : f32
      linalg.fill ins(%low : f32) outs(%cell : memref<64xf32>)
      {DOUBLE}
      memref.store %limit, %cell[%c1] : memref<64xf32>
      %stored = memref.load %cell[%at] : memref<64xf32>
      %fine = arith.cmpf ogt, %stored, %low : f32
      cf.assert %fine, "not stored"
      return %doubled : {T}"""
    assert jit(updating(body), donate=True)(np.ones(64, np.float32), 1, 5.0)[0] == 2


def run_c(folder, text, body, *options):
    tool("compile", "-", "--out-dir", folder, *options, stdin=text)
    source = f"""#include <stdio.h>
    #include <stdlib.h>
    #include "net.h"
    static void say(int code) {{ puts(code ? net_error(code) : "fine"); }}
    int main(void) {{
      void *arena;
      if (posix_memalign(&arena, 4096, NET_ARENA_BYTES + 8192)) return 2;
      {body}
      return 0;
    }}"""
    build(folder, "cc", source)
    return subprocess.run([folder / "main"], capture_output=True, text=True, check=True).stdout.splitlines()


@pytest.mark.parametrize(
    ("update", "options"),
    [
        *((name, []) for name in UPDATES),
        *((name, ["--io-in-arena"]) for name in ("whole", "two elements", "in a callee")),
    ],
)
def test_a_failed_call_is_undone_in_c(update, options, tmp_path):
    calls = """float state[64], limit = 5.5f, sum = 0; int64_t at = 3; int i;
      void *args[3], *results[1];
      args[0] = results[0] = state, args[1] = &at, args[2] = &limit;
      for (i = 0; i < 64; ++i) state[i] = (float)i;
      say(net_run(args, results, arena));
      for (i = 0; i < 64; ++i) sum += state[i];
      printf("%g\\n", sum);"""
    failure, total = run_c(tmp_path, updating(UPDATES[update]), calls, "--donate", *options)
    assert "too large" in failure and total == "2016"


@pytest.mark.parametrize("count", [1, 6], ids=["unrolled", "in loops"])
def test_pointers_that_overlap_or_are_misaligned(count, tmp_path):
    numbers = range(count)
    text = f"""func.func @main({", ".join(f"%a{i}: {T}" for i in numbers)}) -> ({", ".join([T] * count)}) {{
      {"".join(f"%r{i} = arith.mulf %a{i}, %a{i} : {T} " for i in numbers)}
      return {", ".join(f"%r{i}" for i in numbers)} : {", ".join([T] * count)}
    }}"""
    last = count - 1
    calls = f"""static float memory[{2 * count + 1}][64]; void *args[{count}], *results[{count}]; int i;
      for (i = 0; i < {count}; ++i) args[i] = memory[{count}], results[i] = memory[{last} - i];
      say(net_run(args, results, arena));
      args[{last}] = &memory[{last}][63];
      say(net_run(args, results, arena));
      args[{last}] = (char *)memory[{count}] + 2;
      say(net_run(args, results, arena));
      args[{last}] = NULL;
      say(net_run(args, results, arena));"""
    touching, overlapping, misaligned, null = run_c(tmp_path, text, calls)
    assert touching == "fine" and "overlaps" in overlapping and "not aligned" in misaligned and "NULL" in null
