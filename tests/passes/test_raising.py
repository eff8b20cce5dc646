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
