// RUN: bufplan-opt %s --bufplan-to-llvm | FileCheck %s --implicit-check-not=llvm.alloca

// An alloca in a loop would grow the stack on every trip.
// CHECK: llvm.func @size_in_a_loop
func.func @size_in_a_loop(%n: index, %a: memref<?xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %size = memref.dim %a, %c0 : memref<?xindex>
    memref.store %size, %a[%i] : memref<?xindex>
  }
  return
}
