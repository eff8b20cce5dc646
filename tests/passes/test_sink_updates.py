"""A loop stacks rows, and an op on them follows. In a near miss, to run that in the loop would change the results."""

import numpy as np
import pytest
from stock import STOCK
from support import transform, without_llvm_optimization

from bufplan.runtime import jit

USUAL = {
    "weights": "linalg.add ins(%given, %given : !all, !all) outs(%given : !all) -> !all",
    "trips": "%c4",
    "row": "arith.subi %c3, %i",
    "read": "%row",
    "next": "%g[%c1] : !row",
    "behind": "",
    "rate": "%k",
    "grads": "(r, c)",
    "also": "%k",
}


def program(**changes):
    return """!all = tensor<4x4xi32>
    !row = tensor<4xi32>
    func.func private @abs(i32) -> i32
    func.func @main(%given: !all, %first: !all, %k: i32, %memory: memref<4x4xi32>) -> (!all, i32) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %c4 = arith.constant 4 : index
      %w = {weights}
      %grads, %last = scf.for %i = %c0 to {trips} step %c1 iter_args(%stack = %first, %x = %k) -> (!all, i32) {{
        %row = {row} : index
        %own = tensor.extract_slice %w[{read}, 0] [1, 4] [1, 1] : !all to !row
        %xs = linalg.fill ins(%x : i32) outs(%own : !row) -> !row
        %g = linalg.mul ins(%own, %xs : !row, !row) outs(%own : !row) -> !row
        %new = tensor.insert_slice %g into %stack[%row, 0] [1, 4] [1, 1] : !row into !all
        %next = tensor.extract {next}
        scf.yield %new, %next : !all, i32
      }}
      {behind}
      %updated = linalg.generic {{indexing_maps = [affine_map<(r, c) -> {grads}>, affine_map<(r, c) -> (r, c)>],
          iterator_types = ["parallel", "parallel"]}} ins(%grads : !all) outs(%w : !all) {{
      ^bb0(%grad: i32, %old: i32):
        %r = linalg.index 0 : index
        %n = arith.index_cast %r : index to i32
        %step = arith.muli %grad, {rate} : i32
        %moved = arith.subi %old, %step : i32
        %sum = arith.addi %moved, %n : i32
        linalg.yield %sum : i32
      }} -> !all
      return %updated, {also} : !all, i32
    }}""".format(**USUAL | changes)


SUNK = {
    "in_place": {},
    "rate_is_computed_later": {"behind": "%twice = arith.addi %k, %k : i32", "rate": "%twice"},
    "by_columns": {"grads": "(c, r)"},
    "loop_reads_another_row": {"read": "%i"},
    "old_weights_are_needed_later": {"behind": "%one = tensor.extract %w[%c2, %c2] : !all", "also": "%one"},
    "stack_is_needed_too": {"behind": "%one = tensor.extract %grads[%c2, %c2] : !all", "also": "%one"},
}
STAYS = {
    "a_row_is_left_out": {"trips": "%c3"},
    "a_row_is_written_twice": {"row": "arith.minsi %i, %c2"},
    "loop_reads_its_stack": {"next": "%stack[%c3, %c1] : !all"},
    "loop_reads_the_new_stack": {"next": "%new[%c3, %c1] : !all"},
    "rate_comes_from_the_loop": {"rate": "%last"},
    "rate_is_loaded_later": {
        "behind": "memref.store %last, %memory[%c0, %c0] : memref<4x4xi32>\n"
        "%late = memref.load %memory[%c0, %c0] : memref<4x4xi32>",
        "rate": "%late",
    },
    "rate_comes_from_a_call": {"behind": "%late = func.call @abs(%k) : (i32) -> i32", "rate": "%late"},
    "weights_change_on_the_way": {
        "weights": "bufferization.to_tensor %memory restrict : memref<4x4xi32> to !all",
        "behind": "memref.store %last, %memory[%c0, %c0] : memref<4x4xi32>",
    },
    "reads_a_diagonal": {"grads": "(r, r)"},
}


@pytest.mark.parametrize("name", [*SUNK, *STAYS])
def test_results_stay(name):
    text, rng = program(**(SUNK | STAYS)[name]), np.random.default_rng(0)
    given, first, memory = rng.integers(1, 9, (3, 4, 4), np.int32)
    with without_llvm_optimization():
        mains = [jit(text, pipeline=own) for own in (STOCK, "sink-updates,bufferize", "bufplan-optimize")]
    expected, *others = ([np.asarray(x).tolist() for x in main(given, first, 3, memory.copy())] for main in mains)
    assert others == [expected] * 2
    assert ("outs(%extracted_slice" in transform(text, "sink-updates").partition("linalg.generic")[2]) == (name in SUNK)
