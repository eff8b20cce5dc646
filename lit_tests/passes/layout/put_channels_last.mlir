// RUN: bufplan-opt %s --put-channels-last | FileCheck %s
// RUN: %check_results put-channels-last
!x = tensor<1x2x5xf32>
!y = tensor<1x3x4xf32>
!w = tensor<3x2x2xf32>

// The argument and the result keep their order.
// CHECK-LABEL: @inside
// CHECK: ins(%arg0, %{{.*}} : tensor<1x2x5xf32>, tensor<2x2x3xf32>) outs(%{{.*}} : tensor<1x4x3xf32>)
// CHECK: ins(%{{.*}} : tensor<1x4x3xf32>) outs(%{{.*}} : tensor<1x3x4xf32>)
func.func @inside(%x: !x) -> !y {
  %w = arith.constant dense<[[[1.0, 2.0], [3.0, 4.0]], [[5.0, 6.0], [7.0, 8.0]], [[9.0, 0.0], [1.0, 3.0]]]> : !w
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !y
  %start = linalg.fill ins(%zero : f32) outs(%empty : !y) -> !y
  %y = linalg.conv_1d_ncw_fcw ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  %z = linalg.abs ins(%y : !y) outs(%empty : !y) -> !y
  return %z : !y
}

// CHECK-LABEL: @onto_an_argument
// CHECK-NOT: tensor<1x4x3xf32>
func.func @onto_an_argument(%x: !x, %start: !y) -> !y {
  %w = arith.constant dense<2.0> : !w
  %empty = tensor.empty() : !y
  %y = linalg.conv_1d_ncw_fcw ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  %z = linalg.abs ins(%y : !y) outs(%empty : !y) -> !y
  return %z : !y
}

// CHECK-LABEL: @looked_into
// CHECK-NOT: tensor<1x4x3xf32>
func.func @looked_into(%x: !x) -> !y {
  %w = arith.constant dense<2.0> : !w
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %empty = tensor.empty() : !y
  %start = linalg.fill ins(%zero : f32) outs(%empty : !y) -> !y
  %y = linalg.conv_1d_ncw_fcw ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  %z = linalg.map ins(%y : !y) outs(%empty : !y) (%own: f32, %unused: f32) {
    %other = tensor.extract %y[%c0, %c0, %c2] : !y
    %sum = arith.addf %own, %other : f32
    linalg.yield %sum : f32
  }
  return %z : !y
}
