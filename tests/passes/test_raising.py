"""Each nest would change its results if it were raised, or each buffer if it were shrunk, but for one condition."""

import json
import re

import numpy as np
import pytest
from nests import RAISED
from stock import STOCK
from support import tool, transform, without_llvm_optimization

from bufplan.analysis import Program
from bufplan.analysis.explain.unraised import unraised_in
from bufplan.importers.source import load
from bufplan.pipelines.manager import run_pipeline
from bufplan.runtime import BufplanError, jit

MARKED = " {llvm.noalias}"


def program(body, mark=MARKED):
    """On `%a` and `%b`, of 8 by 8. `a[i, j]` loads, `a[i, j] = v;` stores, `v = x + y;` adds, and `for i` loops."""
    body = re.sub(r"\b(\w)\[([^]]*)\] = (\w+);", r"affine.store %\3, %\1[\2] : !m", body)
    body = re.sub(r"\b(\w+) = (\w)\[([^]]*)\];", r"%\1 = affine.load %\2[\3] : !m", body)
    body = re.sub(r"\b(\w+) = (\w+) \+ (\w+);", r"%\1 = func.mix %\2, %\3", body)
    body = re.sub(
        r"%(\w+) = func.mix (\S+), (%\w+)", r"%\1_ = arith.muli \2, %three : i32\n%\1 = arith.addi %\1_, \3 : i32", body
    )
    body = re.sub(r"\bfor (\w) in (\S+)\.\.(\S+) ", r"affine.for %\1 = \2 to \3 ", body)
    body = re.sub(r"\bfor (\w) ", r"affine.for %\1 = 0 to 8 ", body)
    body = re.sub(r"(?<![%\w.(])([ijk])\b(?=[^\[\n]*\] :)", r"%\1", body)
    return f"""!m = memref<8x8xi32>
    #same = affine_map<(d) -> (d)>
    #low = affine_set<(d) : (3 - d >= 0)>
    func.func private @abs(i32) -> i32
    func.func @main(%a: !m{mark}, %b: !m{mark}) {{
      %zero = arith.constant 0 : i32
      %three = arith.constant 3 : i32
      {body}
      return
    }}"""


def memory_after(text, pipeline, overlap):
    memory = np.random.default_rng(0).integers(0, 9, 128, np.int32)
    with without_llvm_optimization():
        main = jit(text, pipeline=pipeline)
    main(memory[:64].reshape(8, 8), memory[64 - overlap : 128 - overlap].reshape(8, 8))
    return memory.tolist()


def assert_right(text, pipeline, overlap=0):
    assert memory_after(text, pipeline, overlap) == memory_after(text, STOCK, overlap)


def reasons(text):
    module = load(text)
    run_pipeline(module.operation, "bufplan-plan")
    return " ".join(nest.reason for nest in unraised_in(Program(module.operation)))


DIFFERENT_TRIPS = "may meet in different trips"
STAYS = {
    "carried": ("for i in 1..8 { for j { x = a[i - 1, j]; y = x + x; a[i, j] = y; } }", DIFFERENT_TRIPS),
    "mirrored": ("for i { for j { x = a[7 - i, j]; a[i, j] = x; } }", DIFFERENT_TRIPS),
    "transposed": ("for i { for j { x = a[j, i]; y = x + x; a[i, j] = y; } }", DIFFERENT_TRIPS),
    "read_before_a_later_trip_writes": (
        "for i in 1..8 { for j { x = b[i - 1, j]; a[i, j] = x; } for j { y = a[i, j]; z = y + y; b[i, j] = z; } }",
        DIFFERENT_TRIPS,
    ),
    "row_reused_by_each_trip": (
        "for i { for j { x = a[i, j]; y = b[0, j]; z = x + y; b[0, j] = z; } for j { w = b[0, j]; a[i, j] = w; } }",
        DIFFERENT_TRIPS,
    ),
    "old_value_used_behind_an_inner_loop": (
        "for i { x = a[i, 0]; for j { y = b[i, j]; a[i, j] = y; } b[i, 0] = x; }",
        DIFFERENT_TRIPS,
    ),
    "two_stores_meet": ("for i in 0..7 { x = b[i, 0]; a[i, 0] = x; a[i + 1, 0] = zero; }", DIFFERENT_TRIPS),
    "two_stores_of_one_statement": (
        "for i { x = a[i, 0]; y = b[i, 0]; a[i, 0] = y; z = x + y; a[i, 0] = z; b[i, 0] = x; }",
        DIFFERENT_TRIPS,
    ),
    "border_of_what_it_writes": (
        """for i { for j { x = b[i, j]; a[i, j] = x; }
          for j { %y = affine.if affine_set<(d) : (d - 1 >= 0)>(%j) -> i32 { z = a[i, j - 1]; affine.yield %z : i32 }
            else { affine.yield %zero : i32 }
            b[i, j] = y; } }""",
        DIFFERENT_TRIPS,
    ),
    "sum_of_two_loops": (
        "for i in 0..4 { for j in 0..4 { x = b[i, j]; y = a[i + j, 0]; z = y + x; a[i + j, 0] = z; } }",
        "does not have a dimension for each of its loops",
    ),
    "diagonal": ("for i { x = b[i, 0]; a[i, i] = x; }", "does not have a dimension for each of its loops"),
    "last_trip_wins": ("for i { for j { x = b[i, j]; a[0, j] = x; } }", "each trip overwrites"),
    "triangle": ("for i { for j in 0..#same(%i) { x = b[i, j]; a[i, j] = x; } }", "differ from trip to trip"),
    "backwards": ("for i { x = b[i, 0]; a[7 - i, 0] = x; }", "does not move forwards"),
    "call": ("for i { x = b[i, 0]; %y = func.call @abs(%x) : (i32) -> i32\na[i, 0] = y; }", "it holds 'func.call'"),
    "store_to_an_argument_under_a_condition": (
        "for i { affine.if #low(%i) { x = b[i, 0]; a[i, 0] = x; } }",
        "it stores under a condition",
    ),
    "arm_reads_its_own_store": (
        "for i { affine.if #low(%i) { a[i, 0] = three; x = a[i, 0]; b[i, 0] = x; } else { a[i, 0] = zero; b[i, 0] = zero; } }",
        "reads what it has just written",
    ),
    "arms_store_at_two_places": (
        "for i { affine.if #low(%i) { a[i, 0] = three; } else { a[i, 1] = zero; } }",
        "stores at two places",
    ),
    "guarded_division": (
        """for i { for j { x = b[i, j]; %some = arith.cmpi ne, %x, %zero : i32
          %y = scf.if %some -> i32 { %q = arith.divsi %three, %x : i32 scf.yield %q : i32 } else { scf.yield %x : i32 }
          a[i, j] = y; } }""",
        "a condition guards its 'arith.divsi'",
    ),
    "assertion_alone": (
        '''for i { x = b[i, 0]; %ok = arith.cmpi sge, %x, %zero : i32 cf.assert %ok, "negative" }''',
        "it asserts what no store",
    ),
    "own_attribute": ("for i { x = b[i, 0]; a[i, 0] = x; } {hls.pipeline}", "has attributes of its own"),
}  # fmt: skip


@pytest.mark.parametrize("name", STAYS)
def test_a_nest_stays_as_it_is(name):
    body, reason = STAYS[name]
    text = program(body)
    assert_right(text, f"{RAISED},bufplan-optimize")
    assert transform(text, "raise-loops") == transform(text, "")
    assert reason in reasons(text)


RAISES = {
    "in_place": "for i { for j { x = a[i, j]; y = x + x; a[i, j] = y; } }",
    "halves": "for i in 0..4 { for j { x = a[i + 4, j]; a[i, j] = x; } }",
    "odd_from_even": "for i in 0..4 { for j { x = a[2 * i, j]; a[2 * i + 1, j] = x; } }",
    "imperfect": "for i { a[i, 0] = zero; for j { x = b[i, j]; y = a[i, 0]; z = y + x; a[i, 0] = z; } }",
    "swap": "for i { for j { x = a[i, j]; y = b[i, j]; a[i, j] = y; b[i, j] = x; } }",
    "gather": "for i { for j { x = b[7 - i, j]; a[i, j] = x; } }",
    "both_arms": "for i { affine.if #low(%i) { x = b[i, 0]; a[i, 0] = x; } else { a[i, 0] = zero; } }",
}


@pytest.mark.parametrize("name", RAISES)
def test_its_neighbour_is_raised(name):
    text = program(RAISES[name])
    assert "affine.for" not in transform(text, "raise-loops")
    assert_right(text, f"{RAISED},bufplan-optimize")


THROUGH_A_TEMPORARY = """%t = memref.alloc() : !m
    for i { for j { x = a[i, j]; y = x + x; t[i, j] = y; } }
    for i { for j { x = t[i, j]; y = x + three; b[i, j] = y; } }
    memref.dealloc %t : !m"""


def test_arguments_may_overlap_unless_they_are_marked():
    text = program("for i { for j { x = a[i, j]; b[i, j] = x; } }", mark="")
    assert "llvm.noalias" in reasons(text)
    assert_right(text, "bufplan-optimize", overlap=63)


@pytest.mark.parametrize("overlap", [0, 1, 55, 63, 64])
@pytest.mark.parametrize("pipeline", ["bufplan-optimize", "bufplan-reuse", "bufplan-optimize{memory-limit=1KiB}"])
def test_a_call_whose_arguments_overlap_runs_as_written(pipeline, overlap):
    assert_right(program(THROUGH_A_TEMPORARY, mark=""), pipeline, overlap)


def test_the_other_calls_need_no_temporary():
    main = jit(program(THROUGH_A_TEMPORARY, mark=""))
    main(*np.ones((2, 8, 8), np.int32))
    assert main.last_call.peak_bytes == 0


HELD_UP = f"""%t = memref.alloc() : !m
    for i {{ for j {{ x = a[i, j]; t[i, j] = x; }} }}
    {STAYS["transposed"][0].replace("a[", "t[")}
    for i {{ for j {{ x = t[i, j]; y = a[i, j]; z = x + y; b[i, j] = z; }} }}"""


@pytest.mark.parametrize("pipeline", ["bufplan-optimize", "bufplan-reuse"])
def test_a_memory_limit_names_the_nest_that_holds_it_up(pipeline):
    with pytest.raises(BufplanError, match=r":10:\d+: note: this nest does not run in tiles, .* in different trips"):
        jit(program(HELD_UP), pipeline=f"{pipeline}{{memory-limit=100}}")


def test_so_does_each_form_of_the_report():
    text = program(HELD_UP)
    (nest,) = json.loads(tool("report", "-", "--json", stdin=text).stdout)["not_raised"]
    assert ":10:" in nest["place"] and DIFFERENT_TRIPS in nest["reason"]
    for flags in ([], ["--html"]):
        assert "this nest does not run in tiles" in tool("report", "-", *flags, stdin=text).stdout


FILL = "for i { for j { x = a[i, j]; t[i, j] = x; } }"
WHOLE = {
    "read_behind_the_loop": "for i { for j { x = a[i, j]; t[i, j] = x; y = t[i, j]; a[i, j] = y; } } for i { z = t[i, i]; b[i, 0] = z; }",
    "written_ahead_of_the_loop": f"{FILL} for i {{ x = t[i, i]; t[i, i] = zero; y = t[i, 7 - i]; z = x + y; b[i, 0] = z; }}",
    "two_paces": "for i in 0..4 { for j { x = a[i, j]; t[2 * i, j] = x; t[2 * i + 1, j] = x; } for j { y = t[i, 7 - j]; z = t[2 * i + 1, j]; w = y + z; b[i, j] = w; } }",
    "kept_for_the_next_round": f"{FILL} for k {{ for i {{ for j {{ x = t[i, j]; y = x + x; t[i, j] = y; b[i, j] = y; }} }} }}",
    "filled_in_the_first_round": """for k { for i { for j {
        %x = affine.if affine_set<(d) : (d - 1 >= 0)>(%k) -> i32 { w = t[i, j]; affine.yield %w : i32 }
          else { v = a[i, j]; affine.yield %v : i32 }
        y = x + three; t[i, j] = y; b[i, j] = y; } } }""",
    "passed_to_another_op": "for i { for j { x = a[i, j]; t[i, j] = x; } } memref.copy %t, %b : !m to !m",
    "table_of_loaded_values": f"{FILL} a[0, 0] = three; for i {{ for j {{ x = t[j, i]; b[i, j] = x; }} }}",
}  # fmt: skip


@pytest.mark.parametrize("name", WHOLE)
def test_a_buffer_stays_whole(name):
    text, pipeline = program(f"%t = memref.alloc() : !m\n{WHOLE[name]}"), "recompute-elements,shrink-buffers"
    assert_right(text, pipeline)
    assert "memref.alloc() : memref<8x8xi32>" in transform(text, pipeline)


def stencil(source, target, margin):
    return f"""for i in {margin}..{8 - margin} {{ for j in {margin}..{8 - margin} {{ x = {source}[i - 1, j];
        y = {source}[i + 1, j + 1]; z = x + y; {target}[i, j] = z; }} }}"""


def assert_right_in_bands(text):
    """The least of these schedules are nested."""
    for target in (1, 100):
        split = f"split-peak{{slack=30 target={target}}}"
        assert_right(text, f"{RAISED},{split},bufplan-optimize{{raise-loops=false split=false}}")


STRAIGHT = {
    "inside_another_argument": f"{stencil('a', 't', 1)} {stencil('t', 'b', 2)}",
    "behind_what_is_read": f"{stencil('a', 't', 1)} {stencil('t', 'a', 2)}",
    "in_each_step": f"for k {{ {stencil('a', 't', 1)} {stencil('t', 'a', 2)} }}",
}


@pytest.mark.parametrize("name", STRAIGHT)
def test_a_band_writes_straight_into_an_argument(name):
    text = program(f"%t = memref.alloc() : !m\n{STRAIGHT[name]}")
    assert_right_in_bands(text)
    large = re.sub(r"(to )([67])\b", lambda found: f"to {int(found[2]) + 248}", text).replace("8x8", "256x256")
    first = np.random.default_rng(0).integers(0, 9, (2, 256, 256), np.int32)
    jit(large, pipeline=STOCK)(*(expected := first.copy()))
    for pipeline in (f"{RAISED},split-peak{{slack=3 target=1}},bufplan-optimize{{split=false}}", "bufplan-optimize"):
        (ours := jit(large, pipeline=pipeline))(*(got := first.copy()))
        assert np.array_equal(got, expected)
    assert ours.last_call.peak_bytes < got[0].nbytes / 10


def copy(source, target, rows="0..8", read="i", written="i"):
    return f"for i in {rows} {{ for j {{ x = {source}[{read}, j]; y = x + x; {target}[{written}, j] = y; }} }}"


NOT_STRAIGHT = {
    "ahead_of_what_is_read": f"{copy('a', 't', '0..6')} {copy('t', 'a', '0..6', written='i + 2')}",
    "the_old_rows_are_read_later": f"""%u = memref.alloc() : !m
        %w = memref.alloc() : !m
        {copy("a", "t")} {copy("t", "u")} {copy("b", "w")}
        for i {{ for j {{ x = a[j, i]; y = w[i, j]; z = x + y; b[i, j] = z; }} }} memref.copy %u, %a : !m to !m""",
    "another_tensor_stands_for_it": """%old = bufferization.to_tensor %a restrict : !m to tensor<8x8xi32>
        %e = tensor.empty() : tensor<8x8xi32>
        c = b[0, 0];
        %flag = arith.cmpi sge, %c, %zero : i32
        %other = arith.constant dense<1> : tensor<8x8xi32>
        %same = scf.if %flag -> tensor<8x8xi32> { scf.yield %old : tensor<8x8xi32> } else { scf.yield %other : tensor<8x8xi32> }
        %x = linalg.mul ins(%old, %old : tensor<8x8xi32>, tensor<8x8xi32>) outs(%e : tensor<8x8xi32>) -> tensor<8x8xi32>
        %f = tensor.empty() : tensor<8x8xi32>
        %y = linalg.mul ins(%x, %x : tensor<8x8xi32>, tensor<8x8xi32>) outs(%f : tensor<8x8xi32>) -> tensor<8x8xi32>
        bufferization.materialize_in_destination %same in writable %b : (tensor<8x8xi32>, !m) -> ()
        bufferization.materialize_in_destination %y in writable %a : (tensor<8x8xi32>, !m) -> ()""",
    "a_loop_reads_it_in_between": f"""%u = memref.alloc() : !m
        {copy("a", "t")} {copy("t", "u")} {STAYS["mirrored"][0].replace("a[7", "b[7").replace("a[i, j] = x", "b[7 - i, j] = zero; a[7 - i, j] = x")}
        memref.copy %u, %b : !m to !m""",
}


@pytest.mark.parametrize("name", NOT_STRAIGHT)
def test_but_not_while_its_old_contents_matter(name):
    assert_right_in_bands(program(f"%t = memref.alloc() : !m\n{NOT_STRAIGHT[name]}"))


LEFT_OVER = {
    "a_wider_read": f"{stencil('a', 't', 2)} {stencil('t', 'a', 2)}",
    "every_other_row": f"{copy('a', 't', '0..4', written='2 * i')} {copy('t', 'a', '0..7')}",
    "under_a_condition": f"affine.if #low(%k) {{ {copy('a', 't', '0..7')} }} {copy('t', 'a', '0..7')}",
}


@pytest.mark.parametrize("name", LEFT_OVER)
def test_a_step_may_read_what_the_last_has_left(name):
    """The first step fills the buffer, by a loop that is not seen to."""
    first = f"affine.if affine_set<(d) : (d == 0)>(%k) {{ {FILL} }}"
    text = program(f"%t = memref.alloc() : !m\nfor k {{ {first} {LEFT_OVER[name]} }}")
    assert_right(text, f"{RAISED},bufplan-optimize")
    raised = transform(text, "raise-loops")
    assert raised.index("memref.alloc") < raised.index("affine.for")


POINTERS = """func.func @main(%in: memref<?xi32>, %out: memref<?xi32>, %height: i32, %width: i32) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %h = arith.index_cast %height : i32 to index
  %w = arith.index_cast %width : i32 to index
  %area = arith.muli %h, %w : index
  %t = memref.alloc(%area) : memref<?xi32>
  scf.for %y = %c0 to %h step %c1 { scf.for %x = %c1 to %w step %c1 {
    %row = arith.muli %y, %w : index
    %at = arith.addi %row, %x : index
    %left = arith.subi %at, %c1 : index
    %a = memref.load %in[%left] : memref<?xi32>
    %b = memref.load %in[%at] : memref<?xi32>
    %sum = arith.subi %a, %b : i32
    memref.store %sum, %t[%at] : memref<?xi32> } }
  scf.for %y = %c1 to %h step %c1 { scf.for %x = %c1 to %w step %c1 {
    %row = arith.muli %y, %w : index
    %at = arith.addi %row, %x : index
    %above = arith.subi %at, %w : index
    %a = memref.load %t[%above] : memref<?xi32>
    %b = memref.load %t[%at] : memref<?xi32>
    %sum = arith.muli %a, %b : i32
    memref.store %sum, %out[%at] : memref<?xi32> } }
  memref.dealloc %t : memref<?xi32>
  %size = memref.dim %out, %c0 : memref<?xi32>
  return %size : index
}"""


@pytest.mark.parametrize("bounds", [None, {0: (60007,), 1: (60007,)}])
def test_the_pointers_of_c_run_in_bands(bounds):
    ours, stock = jit(POINTERS, max_shapes=bounds), jit(POINTERS, pipeline=STOCK)
    image = np.random.default_rng(0).integers(0, 99, 300 * 200 + 7, np.int32)
    for height, width in ((0, 5), (1, 1), (7, 0), (2, 9), (300, 200)):
        got, expected = np.zeros((2, image.size), np.int32)
        assert ours(image, got, height, width) == stock(image, expected, height, width) == image.size
        np.testing.assert_array_equal(got, expected)
    assert ours.last_call.peak_bytes < image.nbytes / 10
    with pytest.raises(BufplanError, match="outside"):
        ours(image, got, 301, 200)


def test_a_parallel_loop_is_raised_only_for_one_thread():
    nest = "affine.parallel (%i, %j) = (0, 0) to (8, 8) {{ x = {}[i, j]; y = x + x; {}[i, j] = y; }}"
    text = program(f"%t = memref.alloc() : !m\n{nest.format('a', 't')} {nest.format('t', 'b')}")
    assert_right(text, "bufplan-optimize")
    assert "may get threads" in reasons(text)
    assert [jit(text, threads=threads).arena_bytes for threads in (1, 2)] == [0, 256]


def both_mirrored(first, second):
    """A nest that stays."""
    return f"for i {{ for j {{ x = {first}[i, j]; y = {second}[i, j]; z = x + y; w = b[7 - i, j]; v = w + z; b[i, j] = v; }} }}"


SHOWN = {
    "again_after_an_update": f"""{copy("a", "t")} {both_mirrored("t", "t")}
        %s = memref.alloc() : !m
        {copy("t", "s")} for i {{ for j {{ x = s[i, j]; y = s[i, 0]; z = x + y; u[i, j] = z; }} }}
        {both_mirrored("u", "t")}""",
    "beside_an_updated_copy": f"""{copy("a", "t")} memref.copy %t, %u : !m to !m
        {copy("a", "u", "0..1", written="i + 3")} {both_mirrored("t", "u")}""",
}


@pytest.mark.parametrize("name", SHOWN)
def test_a_nest_that_stays_reads_a_tensor_before_that_is_overwritten(name):
    text = program(f"%t = memref.alloc() : !m\n%u = memref.alloc() : !m\n{SHOWN[name]}")
    assert_right(
        text, f"{RAISED},fuse-elementwise,split-peak{{slack=30 target=1}},bufplan-optimize{{raise-loops=false}}"
    )
    assert_right(text, f"{RAISED},bufplan-optimize{{raise-loops=false}}")
