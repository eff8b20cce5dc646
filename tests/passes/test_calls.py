"""A bad call gets an error, and a good one does not."""

import array

import numpy as np
import pytest

from bufplan.runtime import BufplanError, jit

T, M = "tensor<?xf32>", "memref<?xf32>"
WINDOW = f"%r = linalg.conv_1d ins(%a, %w : {T}, tensor<3xf32>) outs(%b : {T}) -> {T}"
HALVES = """%r = linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 2)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
  ins(%a : tensor<?xf32>) outs(%b : tensor<?xf32>) { ^bb0(%x: f32, %o: f32): linalg.yield %x : f32 } -> tensor<?xf32>"""
ROWS = f"%p = tensor.expand_shape %a [[0, 1]] output_shape [%n, 2] : {T} into tensor<?x2xf32>"
RESHAPE = f"%s = tensor.from_elements %n : tensor<1xindex>\n%r = tensor.reshape %a(%s) : ({T}, tensor<1xindex>) -> {T}"
COLUMNS = "\n".join(
    f"%{x}2 = tensor.expand_shape %{x} [[0, 1]] output_shape [%n{x}, 1] : {T} into tensor<?x1xf32>" for x in "ab"
)
CASES = {  # Each with sizes of a and b and a value of n that are right, and some that are wrong.
    "elementwise": (f"%r = arith.addf %a, %b : {T}", (3, 3, 0), (3, 4, 0)),
    "window": (f"%w = arith.constant dense<1.0> : tensor<3xf32>\n{WINDOW}", (6, 4, 0), (6, 5, 0)),
    "empty window": (f"%w = arith.constant dense<1.0> : tensor<3xf32>\n{WINDOW}", (0, 0, 0), (2, 1, 0)),
    "unread map": (HALVES, (2, 4, 0), (2, 5, 0)),
    "cast": (
        f"%s = tensor.cast %a : {T} to tensor<3xf32>\n%r = tensor.cast %s : tensor<3xf32> to {T}",
        (3, 0, 0),
        (2, 0, 0),
    ),
    "slice": (f"%r = tensor.extract_slice %a[1] [%n] [2] : {T} to {T}", (6, 0, 3), (5, 0, 3)),
    "empty slice": (f"%r = tensor.extract_slice %a[%n] [%nb] [1] : {T} to {T}", (2, 0, 2), (2, 1, -1)),
    "insertion": (f"%r = tensor.insert_slice %a into %b[0] [%n] [1] : {T} into {T}", (2, 5, 2), (3, 5, 2)),
    "expansion": (f"{ROWS}\n%r = tensor.collapse_shape %p [[0, 1]] : tensor<?x2xf32> into {T}", (6, 0, 3), (7, 0, 3)),
    "reshape": (RESHAPE, (6, 0, 6), (6, 0, 7)),
    "concat": (
        f"""{COLUMNS}\n%p = tensor.concat dim(1) %a2, %b2 : (tensor<?x1xf32>, tensor<?x1xf32>) -> tensor<?x2xf32>
        %r = tensor.collapse_shape %p [[0, 1]] : tensor<?x2xf32> into {T}""",
        (3, 3, 0),
        (3, 2, 0),
    ),
    "negative size": (f"%r = tensor.empty(%n) : {T}", (0, 0, 0), (0, 0, -1)),
    "in a callee": (f"%r = func.call @add(%a, %b) : ({T}, {T}) -> {T}", (3, 3, 0), (4, 3, 0)),
    "in a loop": (
        f"""%c1 = arith.constant 1 : index
        %r = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a) -> {T} {{
          %y = arith.addf %x, %b : {T}
          %z = tensor.concat dim(0) %y, %y : ({T}, {T}) -> {T}
          scf.yield %z : {T} }}""",
        (3, 3, 1),
        (3, 3, 2),
    ),
}


@pytest.mark.parametrize(("body", "right", "wrong"), CASES.values(), ids=CASES)
def test_sizes_that_must_agree(body, right, wrong):
    main = jit(f"""
    func.func private @add(%a: {T}, %b: {T}) -> {T} {{ %r = arith.addf %a, %b : {T}\nreturn %r : {T} }}
    func.func @main(%a: {T}, %b: {T}, %n: index) -> {T} {{
      %c0 = arith.constant 0 : index
      %na = tensor.dim %a, %c0 : {T}
      %nb = tensor.dim %b, %c0 : {T}
      {body}
      return %r : {T}
    }}""")

    def call(a, b, n):
        return main(np.ones(a, np.float32), np.ones(b, np.float32), n)

    assert call(*right).dtype == np.float32
    with pytest.raises(BufplanError, match=r"<string>:\d+:\d+: error: .*(to agree|reaches outside|negative size)"):
        call(*wrong)


def test_nothing_is_written_before_the_error():
    main = jit(f"""func.func @main(%a: {M}, %b: {M}, %x: f32) {{
      linalg.fill ins(%x : f32) outs(%a : {M})
      memref.copy %a, %b : {M} to {M}
      return }}""")
    a, b = np.zeros(3, np.float32), np.zeros(2, np.float32)
    with pytest.raises(BufplanError, match="dimension 0 of argument 0 and dimension 0 of argument 1 to agree"):
        main(a, b, 1)
    assert not a.any()


@pytest.mark.parametrize("sizes", [(2**61, 1), (2**32, 2**32), (2**60, 1)])
def test_sizes_whose_product_or_sum_overflows(sizes):
    main = jit(
        """!m = memref<?x?xi32>
    func.func @main(%n: index, %m: index, %x: i32) -> i32 {
      %c0 = arith.constant 0 : index
      %a = memref.alloc(%n, %m) : !m
      %b = memref.alloc(%n, %m) : !m
      %c = memref.alloc(%n, %m) : !m
      %d = memref.alloc(%n, %m) : !m
      linalg.fill ins(%x : i32) outs(%a : !m)
      linalg.add ins(%a, %a : !m, !m) outs(%b : !m)
      linalg.add ins(%a, %b : !m, !m) outs(%c : !m)
      linalg.add ins(%a, %b : !m, !m) outs(%d : !m)
      linalg.add ins(%c, %d : !m, !m) outs(%d : !m)
      %v = memref.load %d[%c0, %c0] : !m
      return %v : i32 }""",
        pipeline="plan-memory",
    )
    assert main(2, 3, 1) == 6
    with pytest.raises(BufplanError, match="out of memory"):
        main(*sizes, 1)


FILL = "func.func @main(%a: memref<3xf64>, %x: f64) { linalg.fill ins(%x : f64) outs(%a : memref<3xf64>)\nreturn }"


def test_a_written_argument_that_is_no_ndarray_gets_its_writes():
    main, spaced, packed = jit(FILL), np.zeros(6), array.array("d", [0, 0, 0])
    main(memoryview(spaced[::2]), 1)
    main(packed, 2)
    assert (spaced.tolist(), packed.tolist()) == ([1, 0] * 3, [2] * 3)


@pytest.mark.parametrize(
    ("value", "reason"), [([0.0] * 3, "a list can only be copied"), (memoryview(bytes(24)).cast("d"), "read-only")]
)
def test_or_is_refused(value, reason):
    with pytest.raises(BufplanError, match=f"argument 0 of @main: the function writes to it, but .*{reason}"):
        jit(FILL)(value, 1)


def test_an_argument_that_may_be_written_is_refused_once_it_is():
    main = jit("""func.func @main(%a: memref<1xf64>, %x: f64) {
      %cell = memref.alloca() : memref<memref<1xf64>>
      memref.store %a, %cell[] : memref<memref<1xf64>>
      %same = memref.load %cell[] : memref<memref<1xf64>>
      linalg.fill ins(%x : f64) outs(%same : memref<1xf64>)
      return }""")
    main([5.0], 5)
    with pytest.raises(BufplanError, match="the function wrote to it, but a list can only be copied"):
        main([5.0], 6)


def test_arguments_that_overlap_get_the_written_order():
    main = jit(f"func.func @main(%a: {M}, %b: {M}) {{ linalg.add ins(%a, %b : {M}, {M}) outs(%b : {M})\nreturn }}")
    ones = np.ones(100, np.float32)
    main(ones[:-1], ones[1:])
    assert ones.tolist() == list(range(1, 101))
