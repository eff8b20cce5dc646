// RUN: bufplan-opt %s --fuse-elementwise --mlir-print-local-scope | FileCheck %s
// RUN: %check_results fuse-elementwise

// The root's loop is split to meet the transpose, which becomes an indexing map.
// CHECK-LABEL: @through_a_collapse
// CHECK: affine_map<(d0, d1) -> (d1, d0)>
// CHECK: math.exp
// CHECK-NOT: linalg.{{generic|transpose}}
// CHECK: tensor.collapse_shape
func.func @through_a_collapse(%a: tensor<?x3xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %a, %c0 : tensor<?x3xf32>
  %e = tensor.empty(%n) : tensor<3x?xf32>
  %t = linalg.transpose ins(%a : tensor<?x3xf32>) outs(%e : tensor<3x?xf32>) permutation = [1, 0]
  %flat = tensor.collapse_shape %t [[0, 1]] : tensor<3x?xf32> into tensor<?xf32>
  %r = math.exp %flat : tensor<?xf32>
  return %r : tensor<?xf32>
}

// The producer's one index is made of the root's two.
// CHECK-LABEL: @index_through_an_expansion
// CHECK: linalg.index 0
// CHECK: linalg.index 1
// CHECK: arith.muli {{.*}} : i32
// CHECK-NOT: linalg.generic
func.func @index_through_an_expansion(%a: tensor<2x3xi32>) -> tensor<2x3xi32> {
  %e = tensor.empty() : tensor<6xi32>
  %iota = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%e : tensor<6xi32>) {
  ^bb0(%o: i32):
    %i = linalg.index 0 : index
    %v = arith.index_cast %i : index to i32
    linalg.yield %v : i32
  } -> tensor<6xi32>
  %wide = tensor.expand_shape %iota [[0, 1]] output_shape [2, 3] : tensor<6xi32> into tensor<2x3xi32>
  %r = arith.muli %wide, %a : tensor<2x3xi32>
  return %r : tensor<2x3xi32>
}

// No split of loops of 3 and 2 gives dimensions of 2 and 3.
// CHECK-LABEL: @shapes_that_do_not_nest
// CHECK: math.sqrt
// CHECK-NEXT: linalg.yield
// CHECK: math.exp
func.func @shapes_that_do_not_nest(%a: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %b = math.sqrt %a : tensor<2x3xf32>
  %flat = tensor.collapse_shape %b [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
  %c = tensor.expand_shape %flat [[0, 1]] output_shape [3, 2] : tensor<6xf32> into tensor<3x2xf32>
  %r = math.exp %c : tensor<3x2xf32>
  return %r : tensor<3x2xf32>
}

// A loop that is part of a window cannot be split for the weights' sake.
// CHECK-LABEL: @window_loop_stays_whole
// CHECK: linalg.transpose
// CHECK: linalg.conv_1d
func.func @window_loop_stays_whole(%x: tensor<9xf32>, %w: tensor<2x3xf32>, %init: tensor<4xf32>) -> tensor<4xf32> {
  %e = tensor.empty() : tensor<3x2xf32>
  %t = linalg.transpose ins(%w : tensor<2x3xf32>) outs(%e : tensor<3x2xf32>) permutation = [1, 0]
  %taps = tensor.collapse_shape %t [[0, 1]] : tensor<3x2xf32> into tensor<6xf32>
  %r = linalg.conv_1d ins(%x, %taps : tensor<9xf32>, tensor<6xf32>) outs(%init : tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// With one output, the window is a plain loop, and the input is cut to its length.
// CHECK-LABEL: @window_with_one_loop_left
// CHECK: tensor.extract_slice %arg0[0] [2] [1]
func.func @window_with_one_loop_left(%x: tensor<3xf32>, %init: tensor<1xf32>) -> tensor<1xf32> {
  %w = arith.constant dense<2.0> : tensor<2xf32>
  %r = linalg.conv_1d ins(%x, %w : tensor<3xf32>, tensor<2xf32>) outs(%init : tensor<1xf32>) -> tensor<1xf32>
  return %r : tensor<1xf32>
}

// CHECK-LABEL: @static_through_a_cast
// CHECK: outs(%{{.*}} : tensor<4xf32>)
func.func @static_through_a_cast(%a: tensor<4xf32>) -> tensor<?xf32> {
  %loose = tensor.cast %a : tensor<4xf32> to tensor<?xf32>
  %r = math.exp %loose : tensor<?xf32>
  return %r : tensor<?xf32>
}
