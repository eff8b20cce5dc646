// RUN: bufplan-opt %s --sink-updates | FileCheck %s
// RUN: %check_results sink-updates,bufplan-optimize
!all = tensor<4x8xf32>
!row = tensor<8xf32>

// CHECK-LABEL: @descend
// CHECK: %[[WEIGHTS:.*]] = linalg.sqrt
// CHECK: %[[NEW:.*]] = scf.for {{.*}} iter_args(%[[STATE:[a-z0-9]*]] = %[[WEIGHTS]])
// CHECK: tensor.extract_slice %[[STATE]]
// CHECK: arith.subf
// CHECK: tensor.insert_slice {{.*}} into %[[STATE]]
// CHECK: return %[[NEW]]
func.func @descend(%x: !all) -> !all {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %none = tensor.empty() : !all
  %weights = linalg.sqrt ins(%x : !all) outs(%none : !all) -> !all
  %grads = scf.for %i = %c0 to %c4 step %c1 iter_args(%stack = %none) -> !all {
    %row = tensor.extract_slice %weights[%i, 0] [1, 8] [1, 1] : !all to !row
    %grad = linalg.exp ins(%row : !row) outs(%row : !row) -> !row
    %more = tensor.insert_slice %grad into %stack[%i, 0] [1, 8] [1, 1] : !row into !all
    scf.yield %more : !all
  }
  %new = linalg.sub ins(%weights, %grads : !all, !all) outs(%none : !all) -> !all
  return %new : !all
}
