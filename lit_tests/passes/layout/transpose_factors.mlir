// RUN: bufplan-opt %s --transpose-factors | FileCheck %s
// RUN: %check_results transpose-factors
!rows = tensor<128x16xf32>
!scores = tensor<128x128xf32>
#left = affine_map<(i, j, k) -> (i, k)>
#right = affine_map<(i, j, k) -> (j, k)>
#result = affine_map<(i, j, k) -> (i, j)>

// CHECK-LABEL: @keys
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<16x128xf32>)
// CHECK: linalg.generic {{.*}} tensor<128x16xf32>, tensor<16x128xf32>) outs
func.func @keys(%q: !rows, %k: !rows, %start: !scores) -> (!scores) {
  %empty = tensor.empty() : !rows
  %keys = linalg.square ins(%k : !rows) outs(%empty : !rows) -> !rows
  %s = linalg.matmul indexing_maps = [#left, #right, #result] ins(%q, %keys : !rows, !rows) outs(%start : !scores) -> !scores
  return %s : !scores
}

// CHECK-LABEL: @through_a_reshape
// CHECK: tensor.collapse_shape {{.*}} tensor<2x8x128xf32> into tensor<16x128xf32>
func.func @through_a_reshape(%q: !rows, %k: !rows, %start: !scores, %split: tensor<128x2x8xf32>) -> (!scores) {
  %empty = tensor.empty() : !rows
  %blank = tensor.empty() : tensor<128x2x8xf32>
  %heads = linalg.square ins(%split : tensor<128x2x8xf32>) outs(%blank : tensor<128x2x8xf32>) -> tensor<128x2x8xf32>
  %keys = tensor.collapse_shape %heads [[0], [1, 2]] : tensor<128x2x8xf32> into !rows
  %s = linalg.matmul indexing_maps = [#left, #right, #result] ins(%q, %keys : !rows, !rows) outs(%start : !scores) -> !scores
  return %s : !scores
}

// CHECK-LABEL: @a_reshape_that_cuts_the_rows
// CHECK: linalg.matmul
func.func @a_reshape_that_cuts_the_rows(%q: !rows, %k: !rows, %start: !scores, %split: tensor<2x64x16xf32>) -> (!scores) {
  %empty = tensor.empty() : !rows
  %blank = tensor.empty() : tensor<2x64x16xf32>
  %halves = linalg.square ins(%split : tensor<2x64x16xf32>) outs(%blank : tensor<2x64x16xf32>) -> tensor<2x64x16xf32>
  %keys = tensor.collapse_shape %halves [[0, 1], [2]] : tensor<2x64x16xf32> into !rows
  %s = linalg.matmul indexing_maps = [#left, #right, #result] ins(%q, %keys : !rows, !rows) outs(%start : !scores) -> !scores
  return %s : !scores
}

// CHECK-LABEL: @an_argument
// CHECK: linalg.matmul
func.func @an_argument(%q: !rows, %k: !rows, %start: !scores) -> (!scores) {
  %empty = tensor.empty() : !rows
  %s = linalg.matmul indexing_maps = [#left, #right, #result] ins(%q, %k : !rows, !rows) outs(%start : !scores) -> !scores
  return %s : !scores
}

// CHECK-LABEL: @a_result
// CHECK: linalg.matmul
func.func @a_result(%q: !rows, %k: !rows, %start: !scores) -> (!scores, !rows) {
  %empty = tensor.empty() : !rows
  %keys = linalg.square ins(%k : !rows) outs(%empty : !rows) -> !rows
  %s = linalg.matmul indexing_maps = [#left, #right, #result] ins(%q, %keys : !rows, !rows) outs(%start : !scores) -> !scores
  return %s, %keys : !scores, !rows
}
