// RUN: bufplan-opt %s --widen-sub-byte | FileCheck %s
// RUN: %check_results widen-sub-byte

// CHECK: memref.store {{.*}} memref<8xi8>
// CHECK: memref.load {{.*}} memref<8xi8>
// CHECK-NEXT: arith.trunci
func.func @f(%c: i1, %i: index, %mask: memref<8xi1>) -> i1 {
  %c2 = arith.constant 2 : index
  memref.store %c, %mask[%i] : memref<8xi1>
  %bit = memref.load %mask[%c2] : memref<8xi1>
  return %bit : i1
}

// CHECK: vector.load {{.*}} memref<8xi8>, vector<4xi8>
func.func @vectors(%i: index, %mask: memref<8xi1>) -> i1 {
  %bits = vector.load %mask[%i] : memref<8xi1>, vector<4xi1>
  %all = vector.reduction <and>, %bits : vector<4xi1> into i1
  return %all : i1
}
