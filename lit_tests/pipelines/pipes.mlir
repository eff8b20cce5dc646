// RUN: mlir-opt %s --mlir-print-debuginfo --mlir-print-op-generic | bufplan-opt --bufplan-optimize --mlir-print-debuginfo \
// RUN:   | mlir-opt --mlir-print-debuginfo | FileCheck %s
// RUN: bufplan-opt %s --bufplan-optimize --bufplan-to-llvm | mlir-translate --mlir-to-llvmir | FileCheck %s --check-prefix=LLVM

// CHECK: func.func @main(%arg0: memref<4x4xf32> {mine.role = "input"} {{.*}} attributes {mine.tag = 7 : i64}
// CHECK: memref.view
// CHECK: loc("model.py":12:3)
// LLVM: define {{.*}} @main(
!t = tensor<4x4xf32>
func.func @main(%a: !t {mine.role = "input"}) -> !t attributes {mine.tag = 7} {
  %b = linalg.matmul ins(%a, %a : !t, !t) outs(%a : !t) -> !t loc("model.py":12:3)
  %c = linalg.matmul ins(%b, %b : !t, !t) outs(%a : !t) -> !t
  return %c : !t
}
