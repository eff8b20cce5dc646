"""`split-peak` moves assertions out of bodies. They must fail exactly when they did."""

import numpy as np
import pytest
from stock import STOCK
from support import transform

from bufplan.runtime import BufplanError, jit

SOURCE = """
!out = tensor<{rows}x{columns}xi32>
func.func @main(%numbers: tensor<{rows}xi32>, %old: !out) -> (!out, tensor<1xi32>) {{
  %limit = arith.constant 9 : i32
  %new = linalg.generic {{
    indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
    iterator_types = ["parallel", "parallel"]
  }} ins(%numbers : tensor<{rows}xi32>) outs(%old : !out) {{
  ^bb0(%number: i32, %out: i32):
    %i = linalg.index 0 : index
    %row = arith.index_cast %i : index to i32
    %sum = arith.addi %number, %row : i32
    %ok = arith.cmpi slt, {checked}, %limit : i32
    cf.assert %ok, "too large"
    linalg.yield %sum : i32
  }} -> !out
  %temporary = tensor.empty() : tensor<1xi32>
  %filled = linalg.fill ins(%limit : i32) outs(%temporary : tensor<1xi32>) -> tensor<1xi32>
  return %new, %filled : !out, tensor<1xi32>
}}"""
RUNNING_SUM = """
func.func @main(%terms: tensor<5x7xi32>) -> tensor<5xi32> {
  %zero = arith.constant 0 : i32
  %limit = arith.constant 9 : i32
  %empty = tensor.empty() : tensor<5xi32>
  %zeros = linalg.fill ins(%zero : i32) outs(%empty : tensor<5xi32>) -> tensor<5xi32>
  %sums = linalg.reduce ins(%terms : tensor<5x7xi32>) outs(%zeros : tensor<5xi32>) dimensions = [1] (%x: i32, %sum: i32) {
    %ok = arith.cmpi slt, %sum, %limit : i32
    cf.assert %ok, "too large"
    %new = arith.addi %x, %sum : i32
    linalg.yield %new : i32
  }
  return %sums : tensor<5xi32>
}"""


def fails(text, pipeline, *arguments):
    try:
        jit(text, pipeline=pipeline)(*arguments)
    except BufplanError as error:
        assert "too large" in str(error)
        return True
    return False


@pytest.mark.parametrize("checked", ["%number", "%sum"])
@pytest.mark.parametrize(("shape", "columns"), [("57", 7), ("50", 0), ("5?", 0), ("??", 7)])
def test_assertions_fail_when_they_did(checked, shape, columns):
    text, moves = SOURCE.format(rows=shape[0], columns=shape[1], checked=checked), shape != "50"
    split = transform(text, "split-peak")
    assert (split.index("cf.assert") < split.index("linalg.generic")) == moves
    for last in (4, 5, 9):
        arguments = np.array([1, 2, 3, 4, last], np.int32), np.zeros((5, columns), np.int32)
        expected = columns > 0 and last + 4 * (checked == "%sum") >= 9
        assert fails(text, STOCK, *arguments) == fails(text, "bufplan-optimize", *arguments) == expected


@pytest.mark.parametrize("term", [1, 2])
def test_an_assertion_on_a_running_sum_stays(term):
    assert fails(RUNNING_SUM, "bufplan-optimize", np.full((5, 7), term, np.int32)) == (term == 2)
