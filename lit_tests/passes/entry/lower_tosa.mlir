// RUN: bufplan-opt %s --lower-tosa | FileCheck %s --implicit-check-not=tosa.
// RUN: bufplan-opt %s --pass-pipeline='builtin.module(func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith{include-apply-rescale=true},tosa-to-tensor))' -o %t.stock
// RUN: %check_results bufplan-optimize %t.stock
!image = tensor<1x5x5x2xi8>
!sums = tensor<1x5x5x2xi32>
!zero = tensor<1xi8>

// The weights sum to 10 and to -4. The border holds the zero point, and so adds nothing.
// CHECK-LABEL: @zero_point_in_the_bias
// CHECK-SAME: {bufplan.name = "image"}
// CHECK-SAME: {bufplan.name = "sums"}
// CHECK-DAG: arith.constant dense<[170, -228]>
// CHECK-DAG: %[[ZERO:.*]] = arith.constant -7 : i8
// CHECK: tensor.pad
// CHECK: tensor.yield %[[ZERO]]
// CHECK: linalg.conv_2d_nhwc_fhwc {
func.func @zero_point_in_the_bias(%x: !image) -> !sums attributes {tf.entry_function = {inputs = "image", outputs = "sums"}} {
  %w = "tosa.const"() <{values = dense<[[[[1, 2], [3, 4]]], [[[5, -6], [-7, 4]]]]> : tensor<2x1x2x2xi8>}> : () -> tensor<2x1x2x2xi8>
  %bias = "tosa.const"() <{values = dense<[100, -200]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %zx = "tosa.const"() <{values = dense<-7> : !zero}> : () -> !zero
  %zw = "tosa.const"() <{values = dense<0> : !zero}> : () -> !zero
  %y = tosa.conv2d %x, %w, %bias, %zx, %zw {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 1, 0>, stride = array<i64: 1, 1>} : (!image, tensor<2x1x2x2xi8>, tensor<2xi32>, !zero, !zero) -> !sums
  return %y : !sums
}

// CHECK-LABEL: @transposed_weights_with_a_zero_point
// CHECK: arith.constant dense<[-6, -33]>
func.func @transposed_weights_with_a_zero_point(%x: !image) -> !sums {
  %stored = "tosa.const"() <{values = dense<[[[[1], [2], [5]]], [[[3], [6], [8]]]]> : tensor<2x1x3x1xi8>}> : () -> tensor<2x1x3x1xi8>
  %w = tosa.transpose %stored {perms = array<i32: 2, 1, 0, 3>} : (tensor<2x1x3x1xi8>) -> tensor<3x1x2x1xi8>
  %bias = "tosa.const"() <{values = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
  %zx = "tosa.const"() <{values = dense<3> : !zero}> : () -> !zero
  %zw = "tosa.const"() <{values = dense<2> : !zero}> : () -> !zero
  %y = tosa.depthwise_conv2d %x, %w, %bias, %zx, %zw {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 1, 1, 0, 0>, stride = array<i64: 1, 1>} : (!image, tensor<3x1x2x1xi8>, tensor<1xi32>, !zero, !zero) -> !sums
  return %y : !sums
}

// CHECK-LABEL: @weights_that_are_no_constant
// CHECK: linalg.conv_2d_nhwc_fhwc_q
func.func @weights_that_are_no_constant(%x: !image, %w: tensor<2x1x2x2xi8>) -> !sums {
  %bias = "tosa.const"() <{values = dense<[100, -200]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %zx = "tosa.const"() <{values = dense<-7> : !zero}> : () -> !zero
  %zw = "tosa.const"() <{values = dense<0> : !zero}> : () -> !zero
  %y = tosa.conv2d %x, %w, %bias, %zx, %zw {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 1, 0>, stride = array<i64: 1, 1>} : (!image, tensor<2x1x2x2xi8>, tensor<2xi32>, !zero, !zero) -> !sums
  return %y : !sums
}

// CHECK-LABEL: @concatenation
// CHECK: tensor.concat dim(3)
func.func @concatenation(%a: !image, %b: !image) -> tensor<1x5x5x4xi8> {
  %y = tosa.concat %a, %b {axis = 3 : i32} : (!image, !image) -> tensor<1x5x5x4xi8>
  return %y : tensor<1x5x5x4xi8>
}

// Only the divisions of a resize round down.
// CHECK-LABEL: @division
// CHECK: arith.divsi
func.func @division(%a: !sums, %b: !sums) -> !sums {
  %y = tosa.intdiv %a, %b : (!sums, !sums) -> !sums
  return %y : !sums
}
