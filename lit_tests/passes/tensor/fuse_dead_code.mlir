// RUN: bufplan-opt %s --fuse-elementwise | FileCheck %s

// Fused, the 4 and the 5 would meet in one op.
// CHECK-LABEL: @sizes_that_clash_in_dead_code
// CHECK: math.sqrt
// CHECK-NEXT: linalg.yield
func.func @sizes_that_clash_in_dead_code(%a: tensor<4xf32>, %b: tensor<5xf32>, %n: index) -> tensor<5xf32> {
  %c9 = arith.constant 9 : index
  %never = arith.cmpi eq, %n, %c9 : index
  %r = scf.if %never -> tensor<5xf32> {
    %loose = tensor.cast %a : tensor<4xf32> to tensor<?xf32>
    %root = math.sqrt %loose : tensor<?xf32>
    %five = tensor.cast %root : tensor<?xf32> to tensor<5xf32>
    %sum = arith.addf %five, %b : tensor<5xf32>
    scf.yield %sum : tensor<5xf32>
  } else {
    scf.yield %b : tensor<5xf32>
  }
  return %r : tensor<5xf32>
}
