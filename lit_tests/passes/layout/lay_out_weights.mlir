// RUN: bufplan-opt %s --lay-out-weights='core=dsp vector-bits=32' | FileCheck %s --check-prefixes=CHECK,DOTS
// RUN: bufplan-opt %s --lay-out-weights='core=helium vector-bits=128' | FileCheck %s --check-prefixes=CHECK,LANES
// RUN: %check_results 'lay-out-weights{core=dsp vector-bits=32}'
// RUN: %check_results 'lay-out-weights{core=helium vector-bits=128}'
!x = tensor<5x8xi8>
!w = tensor<8x2xi8>
!sums = tensor<5x2xi32>

// Both cores multiply runs of bytes.
// CHECK-LABEL: @product
// CHECK: arith.constant dense<{{.}}[1, 3, 5, 7, 9, 11, 13, 15], [2, 4, 6, 8, 10, 12, 14, 16]]> : tensor<2x8xi8>
// CHECK-NOT: tensor<8x2xi8>
func.func @product(%x: !x, %start: !sums) -> !sums {
  %w = arith.constant dense<[[1, 2], [3, 4], [5, 6], [7, 8], [9, 10], [11, 12], [13, 14], [15, 16]]> : !w
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%start : !sums) -> !sums
  return %y : !sums
}

// Here the input has no runs to sum, and a vector holds several channels.
// CHECK-LABEL: @depthwise
// DOTS: arith.constant {{.*}} : tensor<4x3xi8>
// LANES: arith.constant {{.*}} : tensor<3x4xi8>
func.func @depthwise(%x: tensor<1x9x4xi8>, %start: tensor<1x7x4xi32>) -> tensor<1x7x4xi32> {
  %w = arith.constant dense<[[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12]]> : tensor<3x4xi8>
  %y = linalg.depthwise_conv_1d_nwc_wc ins(%x, %w : tensor<1x9x4xi8>, tensor<3x4xi8>) outs(%start : tensor<1x7x4xi32>) -> tensor<1x7x4xi32>
  return %y : tensor<1x7x4xi32>
}

// A second copy would take flash.
// CHECK-LABEL: @needed_as_it_is
// CHECK: linalg.matmul
func.func @needed_as_it_is(%x: !x, %start: !sums) -> (!sums, !w) {
  %w = arith.constant dense<[[1, 2], [3, 4], [5, 6], [7, 8], [9, 10], [11, 12], [13, 14], [15, 16]]> : !w
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%start : !sums) -> !sums
  return %y, %w : !sums, !w
}
