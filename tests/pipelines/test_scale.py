"""Large programs are right, and the work on them is linear. `benchmarks/scale.py` has the times."""

import cProfile
import pstats
from itertools import product

import fuzz
import numpy as np
import pytest
from flow_programs import ONE, made, peak, program
from shapes import SHAPES
from stock import STOCK
from support import ROOT, assert_close, tool, transform, without_llvm_optimization

from bufplan.analysis.aliases import points_to
from bufplan.analysis.flow.call_graph import call_depths
from bufplan.base.errors import collecting
from bufplan.planning.bands import limits
from bufplan.planning.packing import model
from bufplan.planning.packing.greedy import by_size_class
from bufplan.planning.packing.model import Buffer, height_of, validate
from bufplan.runtime import jit


def calls(text):
    profile = cProfile.Profile()
    profile.runcall(transform, text, "bufplan-optimize")
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("shape", ["freed_at_the_end", "memref_users", "nesting", "recurrence", "backward_pass"])
def test_six_times_the_ops_take_at_most_seven_times_the_calls(shape, monkeypatch):
    monkeypatch.setattr(limits, "MOST_EFFORT", 0)  # That fixed cost would hide what grows.
    transform(SHAPES[shape](50), "bufplan-optimize")
    assert calls(SHAPES[shape](600)) <= 7 * calls(SHAPES[shape](100))


@pytest.mark.parametrize("shape", ["updates", "freed_updates"])
def test_a_row_of_updates_is_linear_once_its_allocs_are_twins(shape, monkeypatch):
    monkeypatch.setattr(points_to, "_MOST_TOLD_APART", 8)
    assert calls(SHAPES[shape](900)) <= 7 * calls(SHAPES[shape](150))
    with without_llvm_optimization():
        stock, *ours = (jit(SHAPES[shape](150), pipeline=p) for p in (STOCK, "bufplan-optimize", "bufplan-reuse"))
    for main, flag in product(ours, (False, True)):
        assert main(0.5, 1, flag, numbers(64)) == pytest.approx(stock(0.5, 1, flag, numbers(64)), rel=1e-5)
        assert main.last_call.peak_bytes <= 2 * 256 and not main.last_call.leaked_bytes


@pytest.mark.parametrize(("kind", "seed"), [("tensor", 14), *product(["memref"], (2, 4, 5, 11, 17, 20))])
def test_generated_programs_are_right_when_any_two_allocs_may_be_twins(kind, seed, monkeypatch):
    monkeypatch.setattr(points_to, "_MOST_TOLD_APART", 1)
    fuzz.CHECKS[kind](seed)


def test_a_result_that_is_one_of_several_twins_is_not_lifted(monkeypatch):
    monkeypatch.setattr(points_to, "_MOST_TOLD_APART", 1)
    either = f"""func.func private @either(%c: i1, %x: i64, %y: i64) -> !m {{
      %s = scf.if %c -> !m {{ {made("%a", "%x")} scf.yield %a : !m }} else {{ {made("%a", "%y")} scf.yield %a : !m }}
      return %s : !m }}"""
    text = program("%s = func.call @either(%c, %k, %l) : (i1, i64, i64) -> !m\n%r = HASH %s %k", either)
    assert peak(text, "lift-results,plan-memory{heap}") == ONE


def numbers(*shape):
    return np.random.default_rng(len(shape)).uniform(-0.02, 0.02, shape).astype(np.float32)


def test_a_search_that_has_used_up_its_effort_still_finds_bands(monkeypatch):
    monkeypatch.setattr(limits, "MOST_EFFORT", 0)
    x, w = numbers(64, 64), np.eye(64, dtype=np.float32)[::-1].copy()
    with collecting() as said:
        main, expected = jit(SHAPES["layers"](120), pipeline="bufplan-optimize{roll=false}"), x
    assert "has used up its effort on 120 linalg ops" in said[0].message
    for _ in range(60):
        expected = np.tanh(expected @ w)
    assert_close(main(x, w), expected)
    assert main.arena_bytes < x.nbytes


def test_layers_that_repeat_are_searched_once_however_many():
    x, w = numbers(64, 64), np.eye(64, dtype=np.float32)
    with collecting() as said:
        deep, shallow = (jit(SHAPES["layers"](ops)) for ops in (5200, 120))
    expected = x
    for _ in range(2600):
        expected = np.tanh(expected)
    assert_close(deep(x, w), expected, 1e-3)
    assert not said and deep.arena_bytes == shallow.arena_bytes < x.nbytes


def test_a_program_too_large_for_bands_says_so():
    done = tool("opt", "--fuse-elementwise", "--split-peak=most-ops=9", stdin=SHAPES["layers"](10))
    assert "remark: no op runs in tiles: 10 linalg ops" in done.stderr and "scf.for" not in done.stdout


def test_a_program_too_large_to_raise_says_so():
    text = (ROOT / "tests/wasteful/cnn_linalg_memrefs.mlir").read_text()
    left, raised = (tool("opt", flag, stdin=text) for flag in ("--raise=most-ops=2", "--raise"))
    assert "remark: nothing is raised" in left.stderr and "tensor.empty" not in left.stdout
    assert "tensor.empty" in raised.stdout


def with_many_readers(before, after):
    """A hundred ops read `%shared`."""
    reads = "".join(f"%s{i + 1} = linalg.add ins(%s{i}, %shared : !t, !t) outs(%s{i} : !t) -> !t\n" for i in range(100))
    return f"""!t = tensor<4xi32>
    func.func @main(%s0: !t, %i: index, %x: i32) -> (!t, !t) {{
      %shared = tensor.insert %x into %s0[%i] : !t
      {before}{reads}{after}
      return %s100, %updated : !t, !t
    }}"""


UPDATE = "%zero = arith.constant 0 : i32\n%updated = linalg.fill ins(%zero : i32) outs(%shared : !t) -> !t\n"


@pytest.mark.parametrize("pipeline", ["bufferize", "bufferize,bufplan-optimize"])
@pytest.mark.parametrize(
    "text", [with_many_readers(UPDATE, ""), with_many_readers("", UPDATE)], ids=["before", "after"]
)
def test_an_update_does_not_reach_the_many_readers_of_a_tensor(text, pipeline):
    with without_llvm_optimization():
        sums, updated = jit(text, pipeline=pipeline)(np.arange(4, dtype=np.int32), 1, 7)
    assert sums.tolist() == [0, 701, 202, 303] and not updated.any()


def test_the_copies_that_cut_a_long_run_of_updates_go_again():
    text = with_many_readers("", UPDATE)
    assert transform(text, "bufferize").count("memref.alloc") > 6
    assert transform(text, "bufferize,eliminate-copies").count("memref.alloc") <= 3


@pytest.mark.parametrize("shape", ["freed_at_the_end", "memref_users", "blocks", "branches", "functions"])
def test_shapes_on_memrefs_keep_their_results(shape):
    with without_llvm_optimization():
        stock, ours = (jit(SHAPES[shape](90), pipeline=pipeline) for pipeline in (STOCK, "bufplan-optimize"))
    for flag in (False, True):
        assert stock(0.5, 1, flag, numbers(64)) == pytest.approx(ours(0.5, 1, flag, numbers(64)), rel=1e-5)


def test_callees_come_first_and_cycles_have_no_depth():
    callees = {"main": ["a", "leaf"], "a": ["b"], "b": ["c", "leaf"], "c": ["a"], "leaf": [], "self": ["self"]}
    depths = call_depths(callees)
    assert depths == {"leaf": 0, "a": None, "b": None, "c": None, "main": 1, "self": None}
    assert list(depths).index("leaf") < list(depths).index("b") < list(depths).index("main")
    assert call_depths({f"f{i}": [f"f{i + 1}"] * (i < 5000) for i in range(5001)})["f0"] == 5000


def test_buffers_of_one_size_are_packed_at_the_bound():
    rng = np.random.default_rng(0)
    buffers = [Buffer.live(64, (start, start + length)) for start, length in rng.integers(1, 99, (500, 2)).tolist()]
    validate(buffers, offsets := by_size_class(buffers))
    assert height_of(buffers, offsets) == model.peak(buffers)[0]


def test_a_long_run_of_updates_stays_in_the_users_buffer():
    adds = "".join(f"%s{i + 1} = linalg.add ins(%s{i}, %x : !t, !t) outs(%s{i} : !t) -> !t\n" for i in range(70))
    text = f"""!t = tensor<4xi32>
    func.func @main(%buffer: memref<4xi32>, %x: !t) -> !t {{
      %s0 = bufferization.to_tensor %buffer restrict writable : memref<4xi32> to !t
      {adds}return %s70 : !t
    }}"""
    with without_llvm_optimization():
        jit(text, pipeline="bufferize")(buffer := np.zeros(4, np.int32), np.arange(4, dtype=np.int32))
    assert buffer.tolist() == [0, 70, 140, 210]
