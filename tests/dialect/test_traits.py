"""An op that a user declares gets what a built-in op with the same traits gets, and without them does not.

Each program has an op `mine.op` in one place. A built-in op of the same meaning then takes that place, so that it can run.
"""

import json

import numpy as np
import pytest
from stock import STOCK
from support import tool

from bufplan.analysis import Program
from bufplan.analysis.aliases.dependences import effects_of
from bufplan.dialect import BufplanError, OpSemantics, declare_op
from bufplan.importers.source import load
from bufplan.runtime import jit

HEAD = """!row = memref<4xf32>
!table = memref<4x4xf32>
#id = affine_map<(i) -> (i)>
func.func @main(%io: !table, %x: f32, %flag: i1, %n: i32) {
  %c1 = arith.constant 1 : index
"""

CASES = {
    "any_layout": (
        {"reads": [0], "any_layout": True},
        "memref.load",
        "assign-layouts",
        """%a = memref.alloc() : !table
        %b = memref.alloc() : !table
        linalg.square ins(%io : !table) outs(%a : !table)
        %c0 = arith.constant 0 : index
        %before = "mine.op"(%a, %c1, %c0) : (!table, index, index) -> f32
        linalg.transpose ins(%a : !table) outs(%b : !table) permutation = [1, 0]
        %after = "mine.op"(%b, %c1, %c0) : (!table, index, index) -> f32
        %both = arith.subf %before, %after : f32
        memref.store %both, %io[%c1, %c1] : !table""",
        lambda text: "linalg.transpose" not in text,
    ),
    "view": (
        {"aliases": {"0": [0]}, "view": "whole"},
        "memref.cast",
        "split-buffers",
        """%a = memref.alloc() : !table
        %v = "mine.op"(%a) : (!table) -> memref<?x4xf32>
        linalg.fill ins(%x : f32) outs(%v : memref<?x4xf32>)
        linalg.add ins(%a, %io : !table, !table) outs(%io : !table)
        linalg.square ins(%io : !table) outs(%v : memref<?x4xf32>)
        linalg.add ins(%a, %io : !table, !table) outs(%io : !table)""",
        lambda text: text.count("memref.alloc") == 2,
    ),
    "pure": (
        {"pure": True},
        "math.absf",
        "in-place",
        """%a = memref.alloc() : !table
        %b = memref.alloc() : !table
        linalg.negf ins(%io : !table) outs(%a : !table)
        linalg.map ins(%a : !table) outs(%b : !table) (%in: f32, %out: f32) {
          %size = "mine.op"(%in) : (f32) -> f32
          %sum = arith.addf %size, %x : f32
          linalg.yield %sum : f32
        }
        memref.copy %b, %io : !table to !table""",
        lambda text: text.count("memref.alloc") == 1,
    ),
    "open_regions": (
        {"regions": "once", "open_regions": True},
        "scf.execute_region",
        "split-buffers",
        """%a = memref.alloc() : !table
        "mine.op"() ({
          linalg.square ins(%io : !table) outs(%a : !table)
          linalg.add ins(%a, %io : !table, !table) outs(%io : !table)
          linalg.negf ins(%io : !table) outs(%a : !table)
          linalg.mul ins(%a, %io : !table, !table) outs(%io : !table)
          "mine.end"() : () -> ()
        }) : () -> ()""",
        lambda text: text.count("memref.alloc") == 2,
    ),
    "cheap": (
        {"overwrites": [1], "any_layout": True, "cheap": True},
        None,
        "rematerialize",
        """%a = memref.alloc() : !table
        "mine.op"(%x, %a) : (f32, !table) -> ()
        memref.copy %a, %io : !table to !table""",
        lambda text: '"mine.op"(%arg1, %arg0)' in text and "memref.copy" not in text,
    ),
}


def optimized(program, entry, pipeline, folder):
    (folder / "ops.json").write_text(json.dumps({"mine.op": entry, "mine.end": {}}))
    flags = "--allow-unregistered-dialect", "--op-semantics", folder / "ops.json", f"--pass-pipeline={pipeline}"
    return tool("opt", *flags, stdin=program).stdout


def result(text, twin):
    main = jit(text.replace("mine.op", twin).replace("mine.end", "scf.yield"), pipeline=STOCK)
    main(table := np.arange(16, dtype=np.float32).reshape(4, 4), 3.0, True, 2)
    return table


@pytest.mark.parametrize("trait", CASES)
def test_a_trait_lets_a_pass_act(trait, tmp_path):
    entry, twin, pipeline, body, has_acted = CASES[trait]
    program = f"{HEAD}{body}\nreturn\n}}"
    without = {key: value for key, value in entry.items() if key != trait}
    assert not has_acted(optimized(program, without, pipeline, tmp_path))
    assert has_acted(text := optimized(program, entry, pipeline, tmp_path))
    if twin:
        np.testing.assert_array_equal(result(text, twin), result(program, twin))


def test_an_op_that_reads_what_it_aliases_is_an_access(tmp_path):
    program = f"""{HEAD}%a = memref.alloc() : !table
    %b = memref.alloc() : !table
    linalg.square ins(%a : !table) outs(%b : !table)
    %same = "mine.op"(%a) : (!table) -> !table
    memref.copy %b, %io : !table to !table
    return\n}}"""
    for entry, allocs in (({"aliases": {"0": [0]}}, 1), ({"aliases": {"0": [0]}, "reads": [0]}, 2)):
        assert optimized(program, entry, "in-place", tmp_path).count("memref.alloc") == allocs


@pytest.mark.parametrize("may_trap", [True, False])
def test_only_what_may_trap_waits_for_an_assertion(may_trap):
    declare_op(name := f"mine.divide_{may_trap}", OpSemantics(), may_trap=may_trap)
    module = load(
        f'{HEAD}cf.assert %flag, "stop"\n%q = "{name}"(%n) : (i32) -> i32\nreturn\n}}', allow_unregistered=True
    )
    with module.context:
        main = Program(module.operation)["main"]
        _, _, needs, _ = effects_of(main).dependences(main.snapshot.blocks[0])
    assert needs == ({1} if may_trap else set())


@pytest.mark.parametrize(
    ("semantics", "traits", "problem"),
    [
        (OpSemantics(), {"fresh": True}, "unknown key 'fresh'"),
        (OpSemantics(), {"pure": 1}, "'pure' takes true or false"),
        (OpSemantics(reads="all"), {"pure": True}, "'pure' goes with no effect"),
        (OpSemantics(overwrites=[0], side_effects=True), {"cheap": True}, "'cheap' goes with overwrites"),
        (lambda op: OpSemantics(), {"pure": True}, "'pure' goes with no effect"),
        (OpSemantics(), {"view": "part"}, "'view' goes with aliases"),
        (OpSemantics(aliases={0: [1]}), {"view": "part"}, "aliases operand 0"),
    ],
)
def test_a_trait_that_contradicts_the_effects_is_refused(semantics, traits, problem):
    with pytest.raises(BufplanError, match=f"op 'mine.bad': .*{problem}"):
        declare_op("mine.bad", semantics, **traits)
