// RUN: bufplan-opt %s --size-reallocs | FileCheck %s
// RUN: %check_results size-reallocs
!list = memref<?xindex>

// The program still sees the capacity that it asked for.
// CHECK-LABEL: @grows
// CHECK: memref.alloc
// CHECK-NOT: memref.realloc
// CHECK: memref.dealloc
func.func @grows(%n: index, %flag: i1) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc(%c1) : !list
  %list = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first) -> !list {
    %room = memref.dim %old, %c0 : !list
    %more = arith.addi %room, %room : index
    %new = memref.realloc %old(%more) : !list to !list
    memref.store %room, %new[%i] : !list
    scf.yield %new : !list
  }
  %result = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %c0) -> index {
    %x = memref.load %list[%i] : !list
    %more = arith.addi %sum, %x : index
    scf.yield %more : index
  }
  memref.dealloc %list : !list
  return %result : index
}

// CHECK-LABEL: @reaches_as_far_as_its_capacity
// CHECK: memref.realloc
func.func @reaches_as_far_as_its_capacity(%n: index, %flag: i1) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc(%c1) : !list
  %list = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first) -> !list {
    %room = memref.dim %old, %c0 : !list
    %more = arith.addi %room, %room : index
    %new = memref.realloc %old(%more) : !list to !list
    memref.store %i, %new[%room] : !list
    scf.yield %new : !list
  }
  %result = memref.load %list[%c1] : !list
  memref.dealloc %list : !list
  return %result : index
}

// It may never need that much.
// CHECK-LABEL: @filled_under_a_condition
// CHECK: memref.realloc
func.func @filled_under_a_condition(%n: index, %flag: i1) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc(%c1) : !list
  %list = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first) -> !list {
    %room = memref.dim %old, %c0 : !list
    %more = arith.addi %room, %room : index
    %new = memref.realloc %old(%more) : !list to !list
    scf.if %flag { memref.store %room, %new[%i] : !list }
    scf.yield %new : !list
  }
  %result = memref.dim %list, %c0 : !list
  memref.dealloc %list : !list
  return %result : index
}

// CHECK-LABEL: @used_whole
// CHECK: memref.realloc
func.func @used_whole(%n: index, %flag: i1) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc(%c1) : !list
  %list = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first) -> !list {
    %room = memref.dim %old, %c0 : !list
    %more = arith.addi %room, %room : index
    %new = memref.realloc %old(%more) : !list to !list
    memref.store %room, %new[%i] : !list
    scf.yield %new : !list
  }
  linalg.fill ins(%n : index) outs(%list : !list)
  %result = memref.dim %list, %c0 : !list
  memref.dealloc %list : !list
  return %result : index
}
