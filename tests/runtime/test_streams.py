"""Arguments that the code asks for in order, a few rows at a time."""

import subprocess

import numpy as np
import pytest
from chain_checks import check_stream
from native import build
from support import require, tool

from bufplan.runtime import jit

PROGRAM = """
func.func @main(%x: tensor<4096x16xf32>, %scale: f32) -> tensor<16xf32> {
  %zeros = arith.constant dense<0.0> : tensor<16xf32>
  %sum = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>],
      iterator_types = ["reduction", "parallel"]} ins(%x : tensor<4096x16xf32>) outs(%zeros : tensor<16xf32>) {
  ^bb0(%element: f32, %total: f32):
    %scaled = arith.mulf %element, %scale : f32
    %more = arith.addf %scaled, %total : f32
    linalg.yield %more : f32
  } -> tensor<16xf32>
  return %sum : tensor<16xf32>
}"""
READER = r"""
#include <stdio.h>
#include <stdlib.h>
#include "net.h"
static size_t asked, reads, allowed;
static int count_up(void *context, size_t offset, size_t bytes, void *into) {
  if (context != &asked || offset != asked) abort();
  for (size_t i = 0; i < bytes / 4; ++i) ((float *)into)[i] = (float)((offset / 4 + i) % 16);
  asked += bytes;
  return ++reads > allowed;
}
int main(int count, char **words) {
  net_source source = {count_up, &asked};
  float scale = 2, sums[16] = {0};
  void *args[] = {&source, &scale}, *results[] = {sums}, *arena;
  if (count != 2 || posix_memalign(&arena, NET_ARENA_ALIGNMENT, NET_ARENA_BYTES)) return 2;
  allowed = (size_t)atoi(words[1]);
  int status = net_run(args, results, arena);
  printf("%d %d %d %s", (int)NET_ARENA_BYTES, (int)reads, (int)sums[3], status ? net_error(status) : "done");
  return 0;
}
"""


def run(folder, allowed_reads):
    arena, reads, total, said = subprocess.check_output([folder / "main", str(allowed_reads)], text=True).split(" ", 3)
    return int(arena), int(reads), int(total), said


def compiled(folder, text):
    require("cc")
    said = tool("compile", "-", "--stream", 0, "--out-dir", folder, stdin=text).stderr
    build(folder, "cc", READER)
    return said


def test_the_input_is_never_whole_and_a_failed_read_ends_the_call(tmp_path):
    assert not compiled(tmp_path, PROGRAM)
    arena, reads, total, said = run(tmp_path, 10_000)
    assert (total, said) == (4096 * 3 * 2, "done") and arena <= 4096 * 64 / 4 and reads >= 4
    _, reads, _, said = run(tmp_path, 2)
    assert reads == 3 and "the streamed argument 0 cannot be read" in said


def test_only_the_schedule_that_is_taken_makes_remarks(tmp_path):
    """To fit a limit, one without bands is tried first."""
    options = "--stream", 0, "--memory-limit", "64KiB", "--out-dir", tmp_path
    assert not tool("compile", "-", *options, stdin=PROGRAM).stderr
    said = tool("compile", "-", *options, "--no-split", stdin=PROGRAM, status=1).stderr
    assert said.count("is read all at once") == 1 and "cannot fit" in said


def test_rows_that_are_used_last_first_are_read_at_once(tmp_path):
    looked_up = """%i = linalg.index 0 : index
    %row = affine.apply affine_map<(i) -> (4095 - i)>(%i)
    %j = linalg.index 1 : index
    %last = tensor.extract %x[%row, %j] : tensor<4096x16xf32>
    %scaled = arith.mulf %last"""
    said = compiled(tmp_path, PROGRAM.replace("%scaled = arith.mulf %element", looked_up))
    assert "the streamed argument 0 is read all at once" in said
    assert run(tmp_path, 1)[1:] == (1, 4096 * 3 * 2, "done")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--stream", 1], "argument 1 of @main cannot be streamed: it is no dense, ranked tensor"),
        (["--stream", 2], "argument 2"),
        (["--stream", "picture"], "picture"),
        (["--stream", 0, "--donate=0"], "cannot be streamed: it is donated"),
    ],
)
def test_what_cannot_be_streamed(options, message, tmp_path):
    assert message in tool("compile", "-", *options, "--out-dir", tmp_path, stdin=PROGRAM, status=1).stderr


def test_python_and_the_report_take_it():
    marked = PROGRAM.replace("tensor<4096x16xf32>,", "tensor<4096x16xf32> {bufplan.streamed},", 1)
    assert jit(marked)(np.ones((4096, 16), np.float32), 2.0).tolist() == [8192] * 16
    assert "262,144 bytes of streamed arguments" in tool("report", "-", "--stream", 0, stdin=PROGRAM).stdout


def test_any_schedule_reads_in_order():
    require("cc")
    for seed in range(4):
        check_stream(seed)
