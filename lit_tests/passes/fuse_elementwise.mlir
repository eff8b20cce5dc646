// RUN: bufplan-opt %s --fuse-elementwise | FileCheck %s
// RUN: %check_results fuse-elementwise
!t = tensor<4x4xf32>

// CHECK-LABEL: @chain
// CHECK: math.sqrt
// CHECK-NEXT: math.exp
func.func @chain(%a: !t) -> !t {
  %b = math.sqrt %a : !t
  %c = math.exp %b : !t
  return %c : !t
}

// The transpose becomes an indexing map; the root would be taken four times over, so it stays apart.
// CHECK-LABEL: @before_a_matmul
// CHECK: math.sqrt
// CHECK-NEXT: linalg.yield
// CHECK-NOT: linalg.yield %in
// CHECK: "reduction"
func.func @before_a_matmul(%a: !t, %init: !t) -> !t {
  %b = math.sqrt %a : !t
  %empty = tensor.empty() : !t
  %c = linalg.transpose ins(%b : !t) outs(%empty : !t) permutation = [1, 0]
  %d = linalg.matmul ins(%a, %c : !t, !t) outs(%init : !t) -> !t
  return %d : !t
}
