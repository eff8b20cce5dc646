// RUN: bufplan-opt %s --resolve-sizes | FileCheck %s
// RUN: %check_results resolve-sizes
!rows = tensor<?x6xf32>
!dyn = tensor<?xf32>
#id = affine_map<(i) -> (i)>

// PyTorch's way to write `x.view(n, -1, 2)`.
// CHECK-LABEL: @an_inferred_dimension
// CHECK-NOT: arith.divsi
// CHECK: tensor.expand_shape {{.*}} into tensor<?x3x2xf32>
// CHECK: linalg.square {{.*}} -> tensor<?x3x2xf32>
func.func @an_inferred_dimension(%x: !rows) -> tensor<?x?x2xf32> {
  %c0 = arith.constant 0 : index
  %0 = arith.constant 0 : i64
  %1 = arith.constant 1 : i64
  %2 = arith.constant 2 : i64
  %6 = arith.constant 6 : i64
  %dim = tensor.dim %x, %c0 : !rows
  %n = arith.index_cast %dim : index to i64
  %negative = arith.cmpi slt, %n, %0 : i64
  %given = arith.select %negative, %1, %n : i64
  %all = arith.muli %n, %6 : i64
  %known = arith.muli %given, %2 : i64
  %rest = arith.divsi %all, %known : i64
  %shape = tensor.from_elements %n, %rest, %2 : tensor<3xi64>
  %r = tensor.reshape %x(%shape) : (!rows, tensor<3xi64>) -> tensor<?x?x2xf32>
  %middle = arith.index_cast %rest : i64 to index
  %e = tensor.empty(%dim, %middle) : tensor<?x?x2xf32>
  %y = linalg.square ins(%r : tensor<?x?x2xf32>) outs(%e : tensor<?x?x2xf32>) -> tensor<?x?x2xf32>
  return %y : tensor<?x?x2xf32>
}

// CHECK-LABEL: @sizes_that_must_agree_are_one
// CHECK: cf.assert {{.*}} to agree
// CHECK: tensor.empty(%[[N:.*]])
// CHECK: tensor.empty(%[[N]])
func.func @sizes_that_must_agree_are_one(%a: !dyn, %b: !dyn) -> !dyn {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %a, %c0 : !dyn
  %m = tensor.dim %b, %c0 : !dyn
  %e = tensor.empty(%n) : !dyn
  %x = linalg.square ins(%a : !dyn) outs(%e : !dyn) -> !dyn
  %f = tensor.empty(%m) : !dyn
  %y = linalg.add ins(%x, %b : !dyn, !dyn) outs(%f : !dyn) -> !dyn
  return %y : !dyn
}

// CHECK-LABEL: @sizes_that_agree_only_in_a_branch
// CHECK-NOT: cf.assert
// CHECK: return
func.func @sizes_that_agree_only_in_a_branch(%c: i1, %a: !dyn, %b: !dyn) -> !dyn {
  %r = scf.if %c -> !dyn {
    %y = linalg.add ins(%a, %b : !dyn, !dyn) outs(%a : !dyn) -> !dyn
    scf.yield %y : !dyn
  } else {
    scf.yield %b : !dyn
  }
  return %r : !dyn
}

// CHECK-LABEL: @a_write_comes_before_the_assertion
// CHECK: memref.store
// CHECK: cf.assert
func.func @a_write_comes_before_the_assertion(%a: !dyn, %log: memref<f32>, %x: f32) -> !dyn {
  %c0 = arith.constant 0 : index
  memref.store %x, %log[] : memref<f32>
  %n = tensor.dim %a, %c0 : !dyn
  %some = arith.cmpi sgt, %n, %c0 : index
  cf.assert %some, "empty"
  %r = tensor.splat %x[%n] : !dyn
  return %r : !dyn
}

// CHECK-LABEL: @a_broadcast_that_is_none
// CHECK: linalg.generic {{.*}} ["parallel"]} ins(%arg0 :
// CHECK-NOT: tensor.extract
func.func @a_broadcast_that_is_none(%a: !dyn) -> !dyn {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %a, %c0 : !dyn
  %e = tensor.empty(%n) : !dyn
  %r = linalg.generic {indexing_maps = [#id], iterator_types = ["parallel"]} outs(%e : !dyn) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %one = arith.cmpi eq, %n, %c1 : index
    %j = arith.select %one, %c0, %i : index
    %v = tensor.extract %a[%j] : !dyn
    linalg.yield %v : f32
  } -> !dyn
  return %r : !dyn
}

// CHECK-LABEL: @the_test_is_of_another_number
// CHECK: tensor.extract
func.func @the_test_is_of_another_number(%a: !dyn, %k: index) -> !dyn {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = linalg.generic {indexing_maps = [#id], iterator_types = ["parallel"]} outs(%a : !dyn) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %one = arith.cmpi eq, %k, %c1 : index
    %j = arith.select %one, %c0, %i : index
    %v = tensor.extract %a[%j] : !dyn
    linalg.yield %v : f32
  } -> !dyn
  return %r : !dyn
}

// The product is larger than any tensor here, and wraps around.
// CHECK-LABEL: @a_product_that_may_wrap
// CHECK: arith.cmpi sge
func.func @a_product_that_may_wrap(%a: !dyn, %x: f32) -> !dyn {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %large = arith.constant 2147483647 : index
  %n = tensor.dim %a, %c0 : !dyn
  %once = arith.muli %n, %large : index
  %square = arith.muli %once, %n : index
  %natural = arith.cmpi sge, %square, %c0 : index
  %size = arith.select %natural, %n, %c1 : index
  %r = tensor.splat %x[%size] : !dyn
  return %r : !dyn
}

// CHECK-LABEL: @a_carried_size_that_changes
// CHECK: scf.for {{.*}} iter_args(%[[T:[a-z0-9]*]] =
// CHECK: tensor.dim %[[T]]
func.func @a_carried_size_that_changes(%a: !dyn, %x: f32, %k: index) -> !dyn {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %k step %c1 iter_args(%t = %a) -> !dyn {
    %n = tensor.dim %t, %c0 : !dyn
    %more = arith.addi %n, %c1 : index
    %new = tensor.splat %x[%more] : !dyn
    scf.yield %new : !dyn
  }
  return %r : !dyn
}

// The product is the size of a tensor, so it has not wrapped, even if there are no columns.
// CHECK-LABEL: @heads
// CHECK-NOT: arith.divsi
// CHECK: return
func.func @heads(%x: tensor<?x?xf32>) -> tensor<?x12x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c12 = arith.constant 12 : index
  %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
  %columns = tensor.dim %x, %c1 : tensor<?x?xf32>
  %empty = tensor.empty(%rows, %columns) : tensor<?x12x?xf32>
  %heads = linalg.broadcast ins(%x : tensor<?x?xf32>) outs(%empty : tensor<?x12x?xf32>) dimensions = [1]
  %joined = tensor.collapse_shape %heads [[0, 1], [2]] : tensor<?x12x?xf32> into tensor<?x?xf32>
  %squares = arith.mulf %joined, %joined : tensor<?x?xf32>
  %all = arith.muli %rows, %c12 : index
  %again = arith.divsi %all, %c12 : index
  %y = tensor.expand_shape %squares [[0, 1], [2]] output_shape [%again, 12, %columns] : tensor<?x?xf32> into tensor<?x12x?xf32>
  return %y : tensor<?x12x?xf32>
}

// The rows stay a dimension of their own.
// CHECK-LABEL: @a_reshape_through_one_dimension
// CHECK: tensor.expand_shape %arg0 {{.}}[0], [1, 2]]
func.func @a_reshape_through_one_dimension(%x: !rows) -> tensor<?x2x3xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !rows
  %flat = tensor.collapse_shape %x [[0, 1]] : !rows into !dyn
  %y = tensor.expand_shape %flat [[0, 1, 2]] output_shape [%n, 2, 3] : !dyn into tensor<?x2x3xf32>
  return %y : tensor<?x2x3xf32>
}
