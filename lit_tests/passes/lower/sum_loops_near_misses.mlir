// Loops that bear the mark of a narrowed sum, but that someone has changed. Only the first is still one.
// RUN: bufplan-opt %s --emit-kernels | FileCheck %s
// RUN: %check_results emit-kernels
!x = memref<4x6xi32>
!y = memref<4xi32>
#rows = {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}

// CHECK-LABEL: func.func @as_it_was_written
// CHECK: call @generic_kernel
func.func @as_it_was_written(%x: !x, %y: !y) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %zero = arith.constant 0 : i32
  linalg.generic #rows outs(%y : !y) {
  ^bb0(%out: i32):
    %i = linalg.index 0 : index
    %total = scf.for %k = %c0 to %c6 step %c1 iter_args(%sum = %zero) -> i32 {
      %v = memref.load %x[%i, %k] : !x
      %next = arith.addi %sum, %v : i32
      scf.yield %next : i32
    } {narrowed_sum}
    linalg.yield %total : i32
  }
  return
}

// CHECK-LABEL: func.func @it_starts_later
// CHECK: scf.for {{.*}} iter_args
func.func @it_starts_later(%x: !x, %y: !y) {
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %zero = arith.constant 0 : i32
  linalg.generic #rows outs(%y : !y) {
  ^bb0(%out: i32):
    %i = linalg.index 0 : index
    %total = scf.for %k = %c1 to %c6 step %c1 iter_args(%sum = %zero) -> i32 {
      %v = memref.load %x[%i, %k] : !x
      %next = arith.addi %sum, %v : i32
      scf.yield %next : i32
    } {narrowed_sum}
    linalg.yield %total : i32
  }
  return
}

// CHECK-LABEL: func.func @it_ends_sooner
// CHECK: scf.for {{.*}} iter_args
func.func @it_ends_sooner(%x: !x, %y: !y) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %zero = arith.constant 0 : i32
  linalg.generic #rows outs(%y : !y) {
  ^bb0(%out: i32):
    %i = linalg.index 0 : index
    %total = scf.for %k = %c0 to %c5 step %c1 iter_args(%sum = %zero) -> i32 {
      %v = memref.load %x[%i, %k] : !x
      %next = arith.addi %sum, %v : i32
      scf.yield %next : i32
    } {narrowed_sum}
    linalg.yield %total : i32
  }
  return
}

// CHECK-LABEL: func.func @it_multiplies
// CHECK: scf.for {{.*}} iter_args
func.func @it_multiplies(%x: !x, %y: !y) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %zero = arith.constant 0 : i32
  linalg.generic #rows outs(%y : !y) {
  ^bb0(%out: i32):
    %i = linalg.index 0 : index
    %total = scf.for %k = %c0 to %c6 step %c1 iter_args(%sum = %zero) -> i32 {
      %v = memref.load %x[%i, %k] : !x
      %next = arith.muli %sum, %v : i32
      scf.yield %next : i32
    } {narrowed_sum}
    linalg.yield %total : i32
  }
  return
}

// CHECK-LABEL: func.func @the_term_reads_the_sum
// CHECK: scf.for {{.*}} iter_args
func.func @the_term_reads_the_sum(%x: !x, %y: !y) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %zero = arith.constant 0 : i32
  linalg.generic #rows outs(%y : !y) {
  ^bb0(%out: i32):
    %i = linalg.index 0 : index
    %total = scf.for %k = %c0 to %c6 step %c1 iter_args(%sum = %zero) -> i32 {
      %v = memref.load %x[%i, %k] : !x
      %term = arith.maxsi %sum, %v : i32
      %next = arith.addi %sum, %term : i32
      scf.yield %next : i32
    } {narrowed_sum}
    linalg.yield %total : i32
  }
  return
}

// CHECK-LABEL: func.func @it_stores
// CHECK: scf.for {{.*}} iter_args
func.func @it_stores(%x: !x, %y: !y) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %c6 = arith.constant 6 : index
  %zero = arith.constant 0 : i32
  linalg.generic #rows outs(%y : !y) {
  ^bb0(%out: i32):
    %i = linalg.index 0 : index
    %total = scf.for %k = %c0 to %c6 step %c1 iter_args(%sum = %zero) -> i32 {
      %v = memref.load %x[%i, %k] : !x
      memref.store %zero, %x[%i, %c5] : !x
      %next = arith.addi %sum, %v : i32
      scf.yield %next : i32
    } {narrowed_sum}
    linalg.yield %total : i32
  }
  return
}
