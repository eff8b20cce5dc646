"""`--io-in-arena`: arguments and results lie in the arena, at the offsets that the header gives."""

import re
import subprocess

import numpy as np
import pytest
from chain_checks import check_chain
from native import Native, build
from support import tool

from bufplan.runtime import jit

ROW = "tensor<64xi32>"
SEVERAL = f"""func.func @main(%a: {ROW}, %unused: {ROW}, %b: {ROW}, %k: i32) -> ({ROW}, {ROW}, tensor<8xi32>, {ROW}, i32) {{
  %ks = tensor.splat %k : {ROW}
  %sum = arith.addi %a, %ks : {ROW}
  %product = arith.muli %sum, %b : {ROW}
  %part = tensor.extract_slice %b[3] [8] [2] : {ROW} to tensor<8xi32>
  %constant = arith.constant dense<7> : {ROW}
  return %product, %b, %part, %constant, %k : {ROW}, {ROW}, tensor<8xi32>, {ROW}, i32
}}"""
CALLER = """
#include <string.h>
#include "net.h"
#define AT(offset) ((int32_t *)((char *)arena + (offset)))
static int32_t arena[NET_ARENA_BYTES / 4] __attribute__((aligned(NET_ARENA_ALIGNMENT)));
int main(void) {
  int32_t k = 5, same = 0, i, wrong = 0;
  void *args[] = {AT(NET_ARG0_OFFSET), AT(NET_ARG1_OFFSET), AT(NET_ARG2_OFFSET), NULL};
  void *results[] = {AT(NET_RESULT0_OFFSET), AT(NET_RESULT1_OFFSET), AT(NET_RESULT2_OFFSET), AT(NET_RESULT3_OFFSET), NULL};
  args[3] = &k, results[4] = &same;
  for (i = 0; i < 64; ++i) AT(NET_ARG0_OFFSET)[i] = i, AT(NET_ARG2_OFFSET)[i] = 3 * i;
  memset(args[1], 0xFF, net_arg_size(1));
  if (net_run(args, results, arena)) return 2;
  for (i = 0; i < 64; ++i) wrong |= AT(NET_RESULT0_OFFSET)[i] != (i + 5) * 3 * i || AT(NET_RESULT1_OFFSET)[i] != 3 * i;
  for (i = 0; i < 8; ++i) wrong |= AT(NET_RESULT2_OFFSET)[i] != 9 + 6 * i || AT(NET_RESULT3_OFFSET)[8 * i] != 7;
  return wrong || same != 5;
}"""
CLASS_CALLER = """
#include "net.h"
int main() {
  Net net;
  for (int i = 0; i < 64; ++i) net.arg0(i) = i, net.arg1(i) = -1, net.arg2(i) = 2;
  net.arg3() = 1;
  bool is_small = Net::BlockBytes() <= NET_ARENA_BYTES + 3 * 64;
  return !(is_small && net.Run() && net.result0(9) == 20 && net.result1(9) == 2 && net.result4() == 1);
}"""


@pytest.mark.parametrize(("compiler", "caller"), [("cc", CALLER), ("c++", CLASS_CALLER)], ids=["c", "c++"])
def test_several_arguments_and_results(compiler, caller, tmp_path):
    tool("compile", "-", "--io-in-arena", "--out-dir", tmp_path, stdin=SEVERAL)
    header = (tmp_path / "net.h").read_text()
    assert int(re.search(r"NET_ARENA_BYTES (\d+)", header)[1]) <= 3 * 256 + 64
    assert "NET_ARG3_OFFSET" not in header and "DONATED" not in header
    subprocess.run([build(tmp_path, compiler, caller)], check=True)


def test_other_addresses_get_copies(tmp_path):
    a, b, k = np.arange(64, dtype=np.int32), np.arange(64, dtype=np.int32) * 3, np.int32(5)
    expected = [(a + k) * b, b, b[3:19:2].copy(), np.full(64, 7, np.int32), np.array(k)]
    for got, wanted in zip(Native(SEVERAL, "host", tmp_path, "--io-in-arena")([a, a, b, k], expected), expected):
        np.testing.assert_array_equal(got, wanted)


def test_what_is_written_to_a_memref_argument_stays():
    text = """func.func @main(%x: memref<64xf32>, %out: memref<64xf32>, %last: memref<64xf32>) {
      %t = memref.alloc() : memref<64xf32>
      linalg.square ins(%x : memref<64xf32>) outs(%out : memref<64xf32>)
      linalg.add ins(%x, %out : memref<64xf32>, memref<64xf32>) outs(%t : memref<64xf32>)
      linalg.square ins(%t : memref<64xf32>) outs(%last : memref<64xf32>)
      return
    }"""
    x, out, last = np.arange(64, dtype=np.float32), np.zeros(64, np.float32), np.zeros(64, np.float32)
    jit(text, pipeline="bufplan-optimize{io-in-arena}")(x, out, last)
    np.testing.assert_array_equal([out, last], [x * x, (x * x + x) ** 2])


def test_a_dynamic_size_needs_a_bound(tmp_path):
    text = "func.func @main(%x: tensor<?xi32>) -> tensor<?xi32> { %y = arith.muli %x, %x : tensor<?xi32>\n return %y : tensor<?xi32> }"
    refused = tool("compile", "-", "--io-in-arena", "--out-dir", tmp_path, stdin=text, status=1)
    assert "argument 0 of @main cannot lie in the arena: some sizes have no bound" in refused.stderr
    main, x = Native(text, "host", tmp_path, "--io-in-arena", "--max-shape", "0=100"), np.arange(9, dtype=np.int32)
    assert "arena: 400 bytes" in main.said
    np.testing.assert_array_equal(main([x], [x], [9])[0], x * x)


@pytest.mark.parametrize("seed", range(8))
def test_generated_chains(seed):
    check_chain(seed)
