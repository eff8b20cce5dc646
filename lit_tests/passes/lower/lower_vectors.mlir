// RUN: bufplan-opt %s --bufplan-to-llvm=pointer-width=32 | FileCheck %s --implicit-check-not=unrealized
// RUN: %check_results lower-vectors

// CHECK-LABEL: llvm.func @sum
// CHECK: llvm.load {{.*}} -> vector<4xi32>
func.func @sum(%a: memref<8xindex>, %i: index) -> index {
  %v = vector.load %a[%i] : memref<8xindex>, vector<4xindex>
  %s = vector.reduction <add>, %v : vector<4xindex> into index
  return %s : index
}
