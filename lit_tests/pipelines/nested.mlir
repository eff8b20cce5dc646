// RUN: bufplan-opt %s --bufplan-optimize | FileCheck %s
// RUN: bufplan-opt %s --pass-pipeline='builtin.module(builtin.module(bufplan-optimize))' | FileCheck %s

// CHECK: module @inner
// CHECK: @f(%arg0: memref<4x4xf32>)
// CHECK: memref.view
!t = tensor<4x4xf32>
module {
  module @inner {
    func.func @f(%a: !t) -> !t {
      %b = linalg.matmul ins(%a, %a : !t, !t) outs(%a : !t) -> !t
      %c = linalg.matmul ins(%b, %b : !t, !t) outs(%a : !t) -> !t
      return %c : !t
    }
  }
}
