"""Nothing is wasted under control flow. Each program also runs beside stock MLIR."""

import re

import fuzz
import pytest
from flow_programs import (
    ALTERNATIVES,
    CHOICE,
    FEW,
    NUMBERS,
    ONE,
    guarded,
    made,
    on_top_of_each_other,
    peak,
    program,
    turns,
)
from support import ROOT, listed, outcomes, tool, transform, verdict

from bufplan.runtime import jit

FILES = sorted((ROOT / "tests" / "flow").glob("*.mlir"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_files(path):
    text = path.read_text()
    results, uses = outcomes(text, "bufplan-optimize")
    assert results == listed(text) == outcomes(text, "bufplan-reuse")[0]
    assert max(use.peak_bytes for use in uses) <= int(re.search(r"max-bytes: (\d+)", text)[1]) + 256
    assert not any(use.leaked_bytes for use in uses)


def loop(index, stop, body, start="%c0", step="%c1"):
    return f"scf.for {index} = {start} to {stop} step {step} {{ {body} }}"


def flat(index):
    return f"memref.store %x, %flat[{index}] : memref<128xi64>"


def rows(name, first, count):
    type_ = f"memref<{count}x16xi64, strided<[16, 1], offset: {'?' if isinstance(first, str) else 16 * first}>>"
    view = f"{name} = memref.subview %a[{first}, 0] [{count}, 16] [1, 1] : !m to {type_}"
    return f"{view}\nlinalg.fill ins(%x : i64) outs({name} : {type_})\n"


STORE = "memref.store %x, %a[%i, %j] : !m"
OVERWRITES = {
    "a fill of a view": "linalg.fill ins(%x : i64) outs(%flat : memref<128xi64>)",
    "a nest": loop("%i", "%c8", loop("%j", "%c16", STORE)),
    "columns first": loop("%j", "%c16", loop("%i", "%c8", STORE)),
    "backwards": loop("%i", "%c128", f"%j = arith.subi %c127, %i : index {flat('%j')}"),
    "a computed index": loop("%i", "%c8", loop("%j", "%c16", f"%o = affine.apply affine_map<(a, b) -> (a * 16 + b)>(%i, %j) {flat('%o')}")),
    "unrolled": loop("%i", "%c128", f"{flat('%i')} %j = arith.addi %i, %c1 : index {flat('%j')}", step="%c2"),
    "peeled": flat("%c0") + " " + loop("%i", "%c128", flat("%i"), start="%c1"),
    "row by row": loop("%i", "%c8", rows("%row", "%i", 1)),
    "two pieces": rows("%top", 0, 3) + rows("%bottom", 3, 5),
    "vectors": loop("%i", "%c128", "%v = vector.broadcast %x : i64 to vector<4xi64> vector.store %v, %flat[%i] : memref<128xi64>, vector<4xi64>", step="%c4"),
    "affine": "affine.for %i = 0 to 8 { affine.for %j = 0 to 16 { affine.store %x, %a[%i, 15 - %j] : !m } }",
    "parallel": f"scf.parallel (%i, %j) = (%c0, %c0) to (%c8, %c16) step (%c1, %c1) {{ {STORE} }}",
    "forall": f"scf.forall (%i, %j) in (8, 16) {{ {STORE} }}",
    "in both arms": loop("%i", "%c128", f"scf.if %c {{ {flat('%i')} }} else {{ {flat('%i')} }}"),
    "a call": "func.call @always(%a, %x) : (!m, i64) -> ()",
}  # fmt: skip
NEAR_MISSES = {
    "one short": loop("%i", "%c127", flat("%i")),
    "a late start": loop("%i", "%c128", flat("%i"), start="%c1"),
    "every other": loop("%i", "%c128", flat("%i"), step="%c2"),
    "short rows": loop("%i", "%c8", loop("%j", "%c15", STORE)),
    "a triangle": loop("%i", "%c8", loop("%j", "%i", STORE)),
    "a square": loop("%i", "%c8", loop("%j", "%c16", f"%o = arith.muli %i, %j : index {flat('%o')}")),
    "one element": loop("%i", "%c128", flat("%c0")),
    "a loop that may not run": loop("%t", "%trip", loop("%i", "%c128", flat("%i"))),
    "a loop that never runs": loop("%t", "%c0", loop("%i", "%c128", flat("%i"))),
    "a parabola": "%c3 = arith.constant 3 : index " + loop("%i", "%c128", flat("%i"), start="%c3") + loop("%i", "%c3", f"%j = arith.subi %c2, %i : index %o = arith.muli %i, %j : index {flat('%o')}"),
    "in one arm": loop("%i", "%c128", f"scf.if %c {{ {flat('%i')} }}"),
    "arms that differ": loop("%i", "%c128", f"scf.if %c {{ {flat('%i')} }} else {{ {flat('%c0')} }}"),
    "it reads too": loop("%i", "%c128", "%e = memref.load %flat[%i] : memref<128xi64> memref.store %e, %flat[%i] : memref<128xi64>"),
    "pieces with a gap": rows("%top", 0, 4) + rows("%middle", 0, 2) + rows("%bottom", 5, 3),
    "a read between the pieces": rows("%top", 0, 3) + "%e = memref.load %a[%c7, %c0] : !m memref.store %e, %a[%c0, %c0] : !m " + rows("%bottom", 3, 5),
    "a call that may not": "func.call @maybe(%a, %x, %c) : (!m, i64, i1) -> ()",
}  # fmt: skip


@pytest.mark.parametrize("write", OVERWRITES.values(), ids=OVERWRITES)
def test_a_buffer_is_dead_until_it_is_overwritten(write):
    assert peak(turns(write)) == ONE


@pytest.mark.parametrize("write", NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_but_not_if_something_old_may_be_left(write):
    assert peak(turns(write)) == 2 * ONE and verdict(on_top_of_each_other(turns(write))) == "rejected"


def test_a_loop_overwrites_a_dynamic_buffer():
    def use(name, seed, result):
        stores = loop("%i", "%size", f"memref.store {seed}, {name}[%i] : !d")
        return f"{stores}\n{result} = memref.load {name}[%n] : !d"

    text = program(f"""%size = arith.addi %n, %c127 : index
        %a = memref.alloc(%size) : !d
        %b = memref.alloc(%size) : !d
        %r = scf.for %trip = %c0 to %c2 step %c1 iter_args(%x = %l) -> i64 {{
          {use("%a", "%x", "%y")}
          {use("%b", "%y", "%z")}
          scf.yield %z : i64
        }}""")
    assert peak(text) < 1.2 * ONE


TRIPS = {
    "a branch": """%y = scf.if %first -> i64 { FILL %a %k
          %y = HASH %a %k
          scf.yield %y : i64
        } else { FILL %b %l
          %y = HASH %b %l
          scf.yield %y : i64 }""",
    "a select": "%s = arith.select %first, %a, %b : !m\nFILL %s %k\n%y = HASH %s %k",
}


@pytest.mark.parametrize("trip", TRIPS.values(), ids=TRIPS)
def test_trips_that_run_at_once_keep_their_buffers_apart(trip):
    text = program(f"""%a = memref.alloc() : !m
        %b = memref.alloc() : !m
        %sums = memref.alloca() : memref<2xi64>
        scf.forall (%i) in (2) {{
          %first = arith.cmpi eq, %i, %c0 : index
          {trip}
          memref.store %y, %sums[%i] : memref<2xi64>
        }}
        %r = memref.load %sums[%c1] : memref<2xi64>""")
    assert peak(text) == 2 * ONE


def test_overwriting_a_part_that_was_handed_on_keeps_the_rest():
    text = program("""%a = memref.alloc() : !m
        %b = memref.alloc() : !m
        FILL %a %k
        %part = memref.reinterpret_cast %a to offset: [0], sizes: [4], strides: [1] : !m to memref<4xi64>
        %s = arith.select %c, %part, %part : memref<4xi64>
        FILL %b %l
        %y = HASH %b %l
        linalg.fill ins(%y : i64) outs(%s : memref<4xi64>)
        %all = memref.reinterpret_cast %s to offset: [0], sizes: [8, 16], strides: [16, 1] : memref<4xi64> to !m
        %r = HASH %all %y""")
    assert peak(text) == 2 * ONE


NO_ALTERNATIVES = {
    "a select of written buffers": f"{made('%a', '%k')}{made('%b', '%l')}%s = arith.select %c, %a, %b : !m\n%r = HASH %s %k",
    "one is also read directly": f"""%b = memref.alloc() : !m\n{made("%a", "%k")}%s = arith.select %c, %a, %b : !m
        FILL %s %l\n%r = HASH %a %k""",
    "two conditions": FEW + guarded("%c", "%few"),
    "one condition": guarded("%c", "%c"),
    "other bounds": f"{FEW}%many = arith.cmpi sge, %n, %c1 : index\n" + guarded("%few", "%many"),
    "a condition that changes": f"""{CHOICE}%r = scf.for %i = %c0 to %c4 step %c1 iter_args(%x = %l) -> i64 {{
        %odd = arith.index_cast %i : index to i1\n%early = arith.cmpi slt, %i, %c2 : index
        %y = scf.if %odd -> i64 {{ scf.if %early {{ FILL %a %k }} %y = HASH %a %x scf.yield %y : i64 }}
        else {{ scf.if %early {{ FILL %b %l }} %y = HASH %b %x scf.yield %y : i64 }}\nscf.yield %y : i64 }}""",
}  # fmt: skip


@pytest.mark.parametrize("body", ALTERNATIVES.values(), ids=ALTERNATIVES)
def test_alternatives_share_bytes(body):
    assert peak(program(body)) == ONE == peak(program(body), "plan-memory,lower-plan{sanitize}")


@pytest.mark.parametrize("body", NO_ALTERNATIVES.values(), ids=NO_ALTERNATIVES)
def test_but_not_buffers_that_one_call_may_need_together(body):
    assert peak(program(body)) == 2 * ONE and verdict(on_top_of_each_other(program(body))) == "rejected"


def test_one_large_alternative_holds_two_small_ones():
    text = program(f"""%s, %t = scf.if %c -> (!m, !m) {{
          {made("%a", "%k")}{made("%b", "%l")} scf.yield %a, %b : !m, !m
        }} else {{
          %both = memref.alloc() : memref<2048xi8>
          %second = arith.constant 1024 : index
          %a = memref.view %both[%c0][] : memref<2048xi8> to !m
          %b = memref.view %both[%second][] : memref<2048xi8> to !m
          FILL %a %l
          FILL %b %k
          scf.yield %a, %b : !m, !m
        }}
        %y = HASH %s %k
        %r = HASH %t %y""")
    assert peak(text) == 2 * ONE


@pytest.mark.parametrize("second_entry", ["^first", "^second"])
def test_a_cycle_with_two_entries_is_as_tight_as_a_loop(second_entry):
    def block(name, other):
        return f"""^{name}(%{name}_old: !m, %{name}_left: index):
            %{name}_x = HASH %{name}_old %k
            {made(f"%{name}_new", f"%{name}_x")}
            %{name}_y = memref.load %{name}_old[%c0, %c0] : !m
            memref.store %{name}_y, %{name}_new[%c1, %c1] : !m
            memref.dealloc %{name}_old : !m
            %{name}_less = arith.subi %{name}_left, %c1 : index
            %{name}_more = arith.cmpi sgt, %{name}_left, %c0 : index
            cf.cond_br %{name}_more, ^{other}(%{name}_new, %{name}_less : !m, index), ^end(%{name}_new : !m)"""

    text = program(f"""{made("%a", "%k")}
        cf.cond_br %c, ^first(%a, %n : !m, index), {second_entry}(%a, %n : !m, index)
        {block("first", "second")}
        {block("second", "first")}
        ^end(%last: !m):
        %r = HASH %last %k
        memref.dealloc %last : !m""")
    assert peak(text, "bufplan-optimize") == 2 * ONE == peak(text, "bufplan-reuse")


def test_conditional_updates_take_turns_in_two_places():
    def update(i):
        return f"""%go{i} = arith.cmpi sgt, %n, %c{(0, 4, 1, 2)[i % 4]} : index
            %s{i + 1} = scf.if %go{i} -> !m {{
              %new = memref.alloc() : !m
              %x = HASH %s{i} %k
              FILL %new %x
              %y = HASH %s{i} %l
              memref.store %y, %new[%c1, %c1] : !m
              scf.yield %new : !m
            }} else {{ scf.yield %s{i} : !m }}\n"""

    assert peak(program(made("%s0", "%k") + "".join(map(update, range(6))) + "%r = HASH %s6 %k")) == 2 * ONE


def beside_the_heap(use):
    """A planned buffer, and a larger one whose size comes from a loop index."""
    return program(f"""{made("%a", "%k")}%y = HASH %a %k
        %z = scf.for %i = %c1 to %c4 step %c1 iter_args(%x = %y) -> i64 {{
          %size = arith.muli %i, %c128 : index
          %d = memref.alloc(%size) : !d
          linalg.fill ins(%x : i64) outs(%d : !d)
          %e = memref.load %d[%i] : !d
          memref.dealloc %d : !d
          scf.yield %e : i64
        }}
        {use}
        memref.dealloc %a : !m""")


def as_written(options=""):
    """Raised, these programs would need no buffer at all."""
    return f"bufplan-optimize{{raise-loops=false {options}}}"


def test_no_arena_lies_idle_beside_the_heap(tmp_path):
    text = beside_the_heap("%r = arith.addi %z, %k : i64")
    assert peak(text, as_written()) == 3 * ONE and peak(text, as_written("heap=false")) == 4 * ONE
    assert "an arena would lie idle while 'memref.alloc' at" in tool("report", "-", stdin=text).stdout
    assert "its size cannot be computed" in tool("compile", "-", "--out-dir", tmp_path, stdin=text, status=1).stderr


def test_an_arena_that_is_in_use_meanwhile_stays():
    assert jit(beside_the_heap("%r = HASH %a %z"), pipeline=as_written()).arena_bytes == ONE


def test_nor_does_a_memory_limit_go_to_the_heap():
    assert (
        jit(beside_the_heap("%r = arith.addi %z, %k : i64"), pipeline=as_written("memory-limit=1MiB")).arena_bytes
        == ONE
    )


def test_no_arena_lies_idle_during_a_recursive_call():
    text = program(f"""{made("%a", "%k")}%y = HASH %a %k
        memref.dealloc %a : !m
        %more = arith.cmpi sgt, %n, %c0 : index
        %r = scf.if %more -> i64 {{
          %less = arith.subi %n, %c1 : index
          %z = func.call @main(%c, %less) : (i1, index) -> i64
          %sum = arith.addi %y, %z : i64
          scf.yield %sum : i64
        }} else {{ scf.yield %y : i64 }}""")
    assert peak(text, "bufplan-optimize") == ONE


@pytest.mark.parametrize("attributes", ["", "attributes {no_inline}"])
def test_a_result_takes_the_bytes_of_its_callees_temporaries(attributes):
    helper = (
        "func.func private @late(%x: i64) -> !m "
        + attributes
        + """{
      %scratch = memref.alloc() : !m
      linalg.fill ins(%x : i64) outs(%scratch : !m)
      %y = func.call @hash(%scratch, %x) : (!m, i64) -> i64
      memref.dealloc %scratch : !m
      %result = memref.alloc() : !m
      linalg.fill ins(%y : i64) outs(%result : !m)
      return %result : !m
    }"""
    )
    text = program("%a = func.call @late(%k) : (i64) -> !m\n%r = HASH %a %k\nmemref.dealloc %a : !m", helper)
    assert peak(text, as_written("alignment=8")) == ONE == peak(text, "bufplan-reuse{raise-loops=false}")
    assert jit(text, pipeline=as_written("heap=false")).arena_bytes == (2 * ONE if attributes else ONE)


@pytest.mark.parametrize("seed", [*range(6), 37, 87, 93, 125, 329, 365, 401, 529, 1184, 1845, 1871])
def test_generated_programs_get_no_worse(seed):
    fuzz.check_peak_seed(seed)


SHAPES = {
    "constant": ("%shape = arith.constant dense<[16, 8]> : tensor<2xi32>", "tensor<2xi32>", "tensor<16x8xi64>"),
    "constant, for an open type": ("%shape = arith.constant dense<[16, 8]> : tensor<2xindex>", "tensor<2xindex>", "tensor<?x?xi64>"),
    "listed": ("%shape = tensor.from_elements %c16, %c8 : tensor<2xindex>", "tensor<2xindex>", "tensor<?x8xi64>"),
}  # fmt: skip


@pytest.mark.parametrize(("shape", "shape_type", "type_"), SHAPES.values(), ids=SHAPES)
def test_a_reshape_and_a_splat_stop_no_fusion(shape, shape_type, type_):
    text = f"""func.func @main(%x: tensor<128xi64>, %k: i64) -> {type_} {{
      {NUMBERS}{shape}
      %ks = tensor.splat %k : tensor<128xi64>
      %y = arith.xori %x, %ks : tensor<128xi64>
      %z = tensor.reshape %y(%shape) : (tensor<128xi64>, {shape_type}) -> {type_}
      %r = arith.muli %z, %z : {type_}
      return %r : {type_}
    }}"""
    planned = transform(text, "bufplan-optimize")
    assert planned.count("linalg.generic") == planned.count("memref.alloc") == 1 and "copy" not in planned
    assert jit(text)(range(128), 9).ravel().tolist() == [(x ^ 9) ** 2 for x in range(128)]
