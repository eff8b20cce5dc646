"""State stays in place: in the shapes that frameworks emit, and in arguments that are donated."""

import re
import subprocess

import numpy as np
import pytest
from native import build
from support import INPUTS, ROOT, listed, tool

from bufplan.runtime import BufplanError, jit

T = "tensor<64x8xf32>"
ROW = "[%at, 0] [1, 8] [1, 1]"


def step(body, marks=("tf.aliasing_output = 0 : i32", ""), results=("%new",)):
    first, second = (f"{{{mark}}}" for mark in marks)
    types = ", ".join([T] * len(results))
    return f"""func.func @main(%a: {T} {first}, %b: {T} {second}, %row: tensor<8xf32>, %at: index) -> ({types}) {{
      %e = tensor.empty() : {T}
      {body}
      return {", ".join(results)} : {types}
    }}"""


INSERT = f"%new = tensor.insert_slice %row into %a{ROW} : tensor<8xf32> into {T}"
ADD = f"%new = linalg.add ins(%a, %b : {T}, {T}) outs(%e : {T}) -> {T}"
OLD_TIMES_B = f"%old = linalg.mul ins(%a, %b : {T}, {T}) outs(%e : {T}) -> {T}"
FLIP = f"""%new = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (63 - i, j)>, affine_map<(i, j) -> (i, j)>],
    iterator_types = ["parallel", "parallel"]}} ins(%a : {T}) outs(%e : {T}) {{
  ^bb0(%x: f32, %y: f32):
    linalg.yield %x : f32
  }} -> {T}"""


def arguments():
    rng = np.random.default_rng(0)
    return [*(rng.normal(size=shape).astype(np.float32) for shape in ((64, 8), (64, 8), 8)), 5]


def check(text, donate=True):
    """The function, and for each result the argument that it lies in. The results are those without donation."""
    main, given, untouched = jit(text, donate=donate), arguments(), arguments()
    results, expected = (r if isinstance(r, tuple) else (r,) for r in (main(*given), jit(text)(*untouched)))
    np.testing.assert_array_equal(results, expected)
    np.testing.assert_array_equal(untouched[:2], arguments()[:2])
    return main, [next((i for i in range(2) if np.shares_memory(result, given[i])), None) for result in results]


@pytest.mark.parametrize("path", sorted((ROOT / "tests" / "state").glob("*.mlir")), ids=lambda path: path.stem)
def test_no_second_copy(path):
    main, text = jit(path), path.read_text()
    for inputs, expected in zip(INPUTS, listed(text), strict=True):
        assert main(*inputs) == expected
        assert main.last_call.peak_bytes <= int(re.search(r"max-bytes: (\d+)", text)[1])


@pytest.mark.parametrize("update", [INSERT, ADD], ids=["row", "elementwise"])
def test_an_update_runs_in_its_argument_after_the_old_value_is_read(update, capfd):
    main, homes = check(step(f"{update}\n{OLD_TIMES_B}", results=("%new", "%old")))
    assert homes == [0, None] and main.last_call.peak_bytes == 0 and not capfd.readouterr().err


@pytest.mark.parametrize(
    ("marks", "donate", "home"),
    [
        (("jax.buffer_donor = true", ""), True, 0),
        (("bufferization.writable = true", ""), True, 0),
        (("bufferization.writable = false", ""), True, None),
        (("", ""), True, None),
        (("", ""), [0], 0),
        (('bufplan.name = "cache"', ""), ["cache"], 0),
        (("tf.aliasing_output = 0 : i32", ""), [1], None),
        (("", "tf.aliasing_output = 0 : i32"), True, 1),
    ],
)
def test_what_is_donated(marks, donate, home):
    assert check(step(INSERT, marks), donate)[1] == [home]


def test_results_may_swap_their_arguments():
    marks = ("tf.aliasing_output = 0 : i32", "tf.aliasing_output = 1 : i32")
    assert check(step("", marks, ("%b", "%a", "%a")))[1] == [0, 1, None]


@pytest.mark.parametrize(
    ("text", "remark", "homes"),
    [
        (step(FLIP), r"<string>:3:\d+: remark: result 0 is made in a second buffer.*still read at <string>:3", [0]),
        (step(INSERT, ("tf.aliasing_output = 3 : i32", "")), "there is no such result", [None]),
        (step(INSERT, ("tf.aliasing_output = 0 : i32",) * 2), "another argument is that result already", [0]),
    ],
)
def test_a_donation_that_is_not_honoured_says_why(text, remark, homes, capfd):
    assert check(text)[1] == homes
    assert re.search(remark, capfd.readouterr().err)


def test_a_result_that_grows_gets_its_own_buffer(capfd):
    text = """func.func @main(%a: tensor<?xf32> {tf.aliasing_output = 0 : i32}) -> tensor<?xf32> {
      %r = tensor.concat dim(0) %a, %a : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
      return %r : tensor<?xf32>
    }"""
    assert jit(text, donate=True)(np.float32([1, 2])).tolist() == [1, 2, 1, 2]
    assert "may differ from that of the argument" in capfd.readouterr().err


def test_bad_donations():
    main, (a, b, row, at) = jit(step(ADD), donate=True), arguments()
    both = np.zeros((65, 8), np.float32)
    for given, problem in [((a, a, row), "overlaps argument 1"), ((both[1:], b, both[1]), "overlaps argument 2")]:
        with pytest.raises(BufplanError, match=f"argument 0 of @main: it is donated, but it {problem}"):
            main(*given, at)
    assert main(both[1:], b, both[0], at).base is both
    a.flags.writeable = False
    with pytest.raises(BufplanError, match="read-only"):
        main(a, b, row, at)
    for donate, problem in [([3], "is not a ranked tensor"), ([9], "has no argument 9"), (0, "a list of positions")]:
        with pytest.raises(BufplanError, match=problem):
            jit(step(ADD), donate=donate)


def test_a_donated_array_of_another_layout_gets_the_update():
    a, b, row, at = arguments()
    given = np.asfortranarray(a)
    assert jit(step(ADD), donate=True)(given, b, row, at) is given
    np.testing.assert_array_equal(given, a + b)


def test_donation_in_c_and_cpp(tmp_path):
    (source := tmp_path / "step.mlir").write_text(step(INSERT))
    tool("compile", "--donate", source, "--out-dir", tmp_path)
    program = """#include "net.h"
    static float a[512], b[512], row[8] = {7}, copy[512];
    int main() {
      size_t at = 2;
      void *args[] = {a, b, row, &at}, *wanted[][1] = {{a}, {NULL}, {copy}};
      for (int i = 0; i != 3; ++i, ++at)
        if (net_run(args, wanted[i], NULL) || a[8 * at] != 7) return 1;
      Net net;
      net.arg2(0) = 3;
      bool shares = net.result0_data() == net.arg0_data() && Net::BlockBytes() < 3 * sizeof a;
      if (!shares || !net.Run() || net.result0(0, 0) != 3) return 2;
      net.set_arg0_data(a);
      return NET_RESULT0_IN_ARG != 0 || !NET_ARG0_DONATED || copy[32] != 7 || net.result0_data() != a;
    }"""
    subprocess.run([build(tmp_path, "c++", program)], check=True)
    tool("compile", source, "--out-dir", tmp_path)
    assert "DONATED" not in (tmp_path / "net.h").read_text()
