// RUN: bufplan-opt %s --pack-weights=core=vnni | FileCheck %s
// RUN: %check_results 'pack-weights{core=vnni}'
#product = {
  indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
  iterator_types = ["parallel", "parallel", "reduction"]
}

// Zeros fill the group of three terms, and twelve columns are one panel.
// CHECK-LABEL: @sum
// CHECK: arith.constant dense<{{.*}}[0, 12, 24, 0], [1, 13, 25, 0], {{.*}} : tensor<1x1x12x4xi8>
// CHECK: tensor.pad %arg0 low[0, 0] high[0, 1]
func.func @sum(%x: tensor<16x3xi8>, %start: tensor<16x12xi32>) -> tensor<16x12xi32> {
  %w = arith.constant dense<[[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11], [12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23], [24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35]]> : tensor<3x12xi8>
  %y = linalg.generic #product ins(%x, %w : tensor<16x3xi8>, tensor<3x12xi8>) outs(%start : tensor<16x12xi32>) {
  ^bb0(%a: i8, %b: i8, %sum: i32):
    %p = arith.extui %a : i8 to i32
    %q = arith.extsi %b : i8 to i32
    %term = arith.muli %p, %q : i32
    %new = arith.addi %sum, %term : i32
    linalg.yield %new : i32
  } -> tensor<16x12xi32>
  return %y : tensor<16x12xi32>
}

// Here a term of zero would count.
// CHECK-LABEL: @least
// CHECK-NOT: tensor.pad
func.func @least(%x: tensor<16x3xi8>, %start: tensor<16x12xi32>) -> tensor<16x12xi32> {
  %w = arith.constant dense<[[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11], [12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23], [24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35]]> : tensor<3x12xi8>
  %y = linalg.generic #product ins(%x, %w : tensor<16x3xi8>, tensor<3x12xi8>) outs(%start : tensor<16x12xi32>) {
  ^bb0(%a: i8, %b: i8, %sum: i32):
    %p = arith.extui %a : i8 to i32
    %q = arith.extsi %b : i8 to i32
    %term = arith.muli %p, %q : i32
    %new = arith.minsi %sum, %term : i32
    linalg.yield %new : i32
  } -> tensor<16x12xi32>
  return %y : tensor<16x12xi32>
}
