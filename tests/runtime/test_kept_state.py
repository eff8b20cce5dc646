"""State that lasts from call to call, in Python and in C."""

import subprocess
import threading

import numpy as np
import pytest
from native import build
from support import require, tool

from bufplan.runtime import BufplanError, jit, load

ROW = "tensor<2xf32>"
ROWS = '%rows: tensor<4x2xf32> {bufplan.state, bufplan.name = "rows", bufplan.donated = 1}'
COUNT = '%count: tensor<i32> {bufplan.state = dense<1> : tensor<i32>, bufplan.name = "count", bufplan.donated = 2}'
LOG = f"""
func.func @append(%row: {ROW}, {ROWS}, {COUNT}) -> (tensor<i32>, tensor<4x2xf32>, tensor<i32>) {{
  %n = tensor.extract %count[] : tensor<i32>
  %one = arith.constant 1 : i32
  %more = arith.addi %n, %one : i32
  %counted = tensor.insert %more into %count[] : tensor<i32>
  %at = arith.index_cast %n : i32 to index
  %new = tensor.insert_slice %row into %rows[%at, 0] [1, 2] [1, 1] : {ROW} into tensor<4x2xf32>
  return %count, %new, %counted : tensor<i32>, tensor<4x2xf32>, tensor<i32>
}}
func.func @total({ROWS}) -> ({ROW}, tensor<4x2xf32>) {{
  %zeros = arith.constant dense<0.0> : {ROW}
  %sum = linalg.reduce {{ arith.addf }} ins(%rows : tensor<4x2xf32>) outs(%zeros : {ROW}) dimensions = [0]
  return %sum, %rows : {ROW}, tensor<4x2xf32>
}}
"""
ONES = np.ones(2, np.float32)


def accumulator(type_, initial, add):
    marks = f'bufplan.state{initial and f" = {initial} : {type_}"}, bufplan.name = "sum", bufplan.donated = 1'
    return f"""func.func @main(%x: {type_}, %sum: {type_} {{{marks}}}) -> ({type_}, {type_}) {{
      %new = {add} %x, %sum : {type_}
      return %new, %new : {type_}, {type_}
    }}"""


@pytest.mark.parametrize(
    "options", [{}, {"pipeline": ""}, {"donate": True}, {"pipeline": "bufplan-optimize{io-in-arena}"}, {"threads": 2}]
)
def test_entries_share_it_and_a_failed_call_leaves_it(options):
    append, total = jit(LOG, ["append", "total"], **options).values()
    for _ in range(2):
        assert [append(ONES * n) for n in (1, 10, 100)] == [1, 2, 3] and total().tolist() == [111, 111]
        with pytest.raises(BufplanError, match="outside"):
            append(ONES)
        assert total.state["count"] == 4 and append.state["rows"][:, 0].tolist() == [0, 1, 10, 100]
        total.reset()


def test_each_function_object_has_its_own():
    first, second = (jit(LOG, "append") for _ in range(2))
    assert (first(ONES), first(ONES), second(ONES)) == (1, 2, 1)


@pytest.mark.parametrize(
    ("element", "dtype", "initial", "add"),
    [
        ("f32", "float32", "dense<[1.0, 2.0, 3.0]>", "arith.addf"),
        ("bf16", "bfloat16", "dense<[1.0, 2.0, 3.0]>", "arith.addf"),
        ("f16", "float16", "dense<2.0>", "arith.addf"),
        ("i8", "int8", "dense<-2>", "arith.addi"),
        ("index", "int64", "dense<[1, 2, 3]>", "arith.addi"),
        ("i1", "bool", "dense<[true, false, true]>", "arith.xori"),
        ("i1", "bool", "dense<true>", "arith.xori"),
        ("f64", "float64", "", "arith.addf"),
    ],
)
def test_each_type_starts_at_its_initial_value(element, dtype, initial, add):
    main = jit(accumulator(f"tensor<3x{element}>", initial, add))
    start = np.broadcast_to(eval(initial[6:-1].title() or "0"), 3).astype(dtype)
    x = np.ones(3, dtype)
    step = np.bitwise_xor if dtype == "bool" else np.add
    first, second = main(x), main(x)
    main.reset()
    np.testing.assert_array_equal(main.state["sum"], start)
    np.testing.assert_array_equal([first, second], [step(start, x), step(step(start, x), x)])


def test_a_view_of_the_state_is_an_argument_like_any_other():
    flipped = """func.func @main(%x: !t, %s: !t {bufplan.state = dense<[1, 2, 3, 4]> : !t, bufplan.name = "s", bufplan.donated = 0}) -> !t {
      %new = linalg.generic {indexing_maps = [affine_map<(i) -> (3 - i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
        ins(%x : !t) outs(%s : !t) { ^bb0(%a: i32, %b: i32): %c = arith.addi %a, %b : i32 linalg.yield %c : i32 } -> !t
      return %new : !t
    }"""
    main = jit(f"!t = tensor<4xi32>\n{flipped}")
    assert main(main.state["s"]) is None and main.state["s"].tolist() == [5, 5, 5, 5]


def test_threads_take_turns():
    main, x = jit(accumulator("tensor<100000xi32>", "", "arith.addi")), np.ones(100_000, np.int32)
    threads = [threading.Thread(target=lambda: [main(x) for _ in range(200)]) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        [*map(step, threads)]
    assert (main.state["sum"] == 800).all()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (", bufplan.donated = 2", "", "must give a result of its own"),
        ("bufplan.donated = 2", "bufplan.donated = 0", "those must be the last 2"),
        ('bufplan.name = "count", ', "", "a 'bufplan.name' of its own"),
        ("dense<1> : tensor<i32>", "dense<1> : tensor<i64>", "its initial value is no tensor<i32>"),
        (f"@total({ROWS})", f"@total({ROWS}, %x: i1)", "state must follow all other arguments"),
        (
            f"@total({ROWS})",
            f"@total({ROWS.replace('state', 'state = dense<1.0> : tensor<4x2xf32>')})",
            "@append and @total share",
        ),
    ],
)
def test_what_is_marked_wrongly_is_refused(old, new, said):
    with pytest.raises(BufplanError, match=said):
        jit(LOG.replace(old, new), ["append", "total"])


IN_OUT = """
func.func @main(%x: tensor<?xf32> {bufplan.in_out, bufplan.donated = 0}, %y: tensor<?xf32>) -> tensor<?xf32> {
  %new = arith.addf %y, %y : tensor<?xf32>
  return %new : tensor<?xf32>
}"""


def test_an_in_out_argument_is_updated_and_not_returned():
    main, x = jit(IN_OUT), np.zeros(4, np.float32)
    assert main(x[::2], ONES) is None and x.tolist() == [2, 0, 2, 0]
    with pytest.raises(BufplanError, match="the update of argument 0 changes its shape"):
        main(x, ONES)
    with pytest.raises(BufplanError, match="the program updates it, but it overlaps argument 1"):
        main(x, x)


STREAMS = r"""
#include <stdio.h>
#include <string.h>
#include "net.h"
static union { char bytes[NET_STATE_BYTES]; int aligned; } first, second, saved;
static char arena[NET_ARENA_BYTES + 1] __attribute__((aligned(NET_ARENA_ALIGNMENT)));
static int append(void *state, float x) {
  float row[2] = {x, x};
  int count = -1;
  void *args[] = {row}, *results[] = {&count};
  return net_append_run(args, results, arena, state) ? -1 : count;
}
static float total(void *state) {
  float sum[2];
  void *results[] = {sum};
  return net_total_run(NULL, results, arena, state) ? -1 : sum[1];
}
int main(void) {
  int i;
  memset(&first, 0x55, sizeof first);
  net_reset(&first), net_reset(&second);
  for (i = 1; i != 4; ++i) append(&first, (float)i);
  printf("%d ", append(&second, 7));
  saved = first;
  printf("%d ", append(&first, 9));
  printf("%d %g %g %g ", memcmp(&saved, &first, sizeof first), total(&saved), total(&second), total(NULL));
  net_reset(&first);
  printf("%g %d", total(&first), NET_STATE_BYTES);
  return 0;
}
"""


@pytest.mark.parametrize("options", [[], ["--io-in-arena"]])
def test_in_c_each_stream_has_a_block(tmp_path, options):
    require("cc")
    said = tool("compile", "-", "-e", "append", "-e", "total", "--out-dir", tmp_path, *options, stdin=LOG).stdout
    assert "state: 36 bytes" in said
    assert subprocess.check_output(build(tmp_path, "cc", STREAMS), text=True) == "1 -1 0 6 7 -1 0 36"


OBJECTS = r"""
#include <stdio.h>
#include "net.h"
int main() {
  NetAppend append;
  NetTotal total;
  total.set_state_data(append.state_data());
  append.arg0(1) = 5;
  bool ran = append.Run() && append.Run() && total.Run();
  printf("%d %d %g ", ran, append.result0(), total.result0(1));
  total.Reset();
  append.Run();
  printf("%d", append.result0());
}
"""


def test_the_class_the_library_and_the_tools(tmp_path):
    require("c++")
    tool("compile", "-", "-e", "append", "-e", "total", "--emit", "shared", "--out-dir", tmp_path, stdin=LOG)
    assert subprocess.check_output(build(tmp_path, "c++", OBJECTS), text=True) == "1 2 10 1"
    append, total = load(tmp_path / "net.so").values()
    assert append(ONES) == 1 and total().tolist() == [1, 1]
    said = tool("run", "-e", "append", "--input", "1", "--repeat", "9", "--sanitize", stdin=LOG).stdout
    assert "result 0: int32[] 1" in said and "state 36" in said
    tool("compile", "-", "-e", "total", "--test-program", "--out-dir", tmp_path, stdin=LOG)
    assert b"PASS" in subprocess.check_output(build(tmp_path, "cc", (tmp_path / "net_test.c").read_text()))
