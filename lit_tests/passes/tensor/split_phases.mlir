// RUN: bufplan-opt %s --split-phases | FileCheck %s
// RUN: %check_results split-phases
!x = tensor<1x1x4xf32>
!spread = tensor<1x1x13xf32>
!w = tensor<1x1x4xf32>
!y = tensor<1x1x10xf32>

// CHECK-LABEL: @transposed
// CHECK: arith.constant dense<{{.}}{{.}}[2.000000e+00, 4.000000e+00]], {{.}}[1.000000e+00, 3.000000e+00]]]>
// CHECK-NOT: tensor.insert_slice
// CHECK: return
func.func @transposed(%x: !x) -> !y {
  %w = arith.constant dense<[[[1.0, 2.0, 3.0, 4.0]]]> : !w
  %zero = arith.constant 0.0 : f32
  %room = tensor.empty() : !spread
  %blank = linalg.fill ins(%zero : f32) outs(%room : !spread) -> !spread
  %spread = tensor.insert_slice %x into %blank[0, 0, 3] [1, 1, 4] [1, 1, 2] : !x into !spread
  %empty = tensor.empty() : !y
  %start = linalg.fill ins(%zero : f32) outs(%empty : !y) -> !y
  %y = linalg.conv_1d_ncw_fcw ins(%spread, %w : !spread, !w) outs(%start : !y) -> !y
  return %y : !y
}

// The taps between the elements would meet something.
// CHECK-LABEL: @into_other_numbers
// CHECK: tensor.insert_slice
func.func @into_other_numbers(%x: !x, %w: !w, %others: !spread) -> !y {
  %zero = arith.constant 0.0 : f32
  %spread = tensor.insert_slice %x into %others[0, 0, 3] [1, 1, 4] [1, 1, 2] : !x into !spread
  %empty = tensor.empty() : !y
  %start = linalg.fill ins(%zero : f32) outs(%empty : !y) -> !y
  %y = linalg.conv_1d_ncw_fcw ins(%spread, %w : !spread, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CHECK-LABEL: @onto_other_numbers
// CHECK: tensor.insert_slice
func.func @onto_other_numbers(%x: !x, %w: !w, %start: !y) -> !y {
  %zero = arith.constant 0.0 : f32
  %room = tensor.empty() : !spread
  %blank = linalg.fill ins(%zero : f32) outs(%room : !spread) -> !spread
  %spread = tensor.insert_slice %x into %blank[0, 0, 3] [1, 1, 4] [1, 1, 2] : !x into !spread
  %y = linalg.conv_1d_ncw_fcw ins(%spread, %w : !spread, !w) outs(%start : !y) -> !y
  return %y : !y
}
