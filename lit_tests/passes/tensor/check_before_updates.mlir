// RUN: bufplan-opt %s --donate-arguments --check-before-updates | FileCheck %s
// RUN: bufplan-opt %s --donate-arguments -o %t
// RUN: %python %S/../../check_results.py %t check-before-updates --our-bufferization
!t = tensor<8xf32>

// CHECK-LABEL: @a_loop_and_a_later_check
// CHECK: scf.for
// CHECK: cf.assert {{.*}} "each"
// CHECK: cf.assert {{.*}} "later"
// CHECK: scf.for
// CHECK-NOT: cf.assert
// CHECK: tensor.insert
// CHECK-NOT: cf.assert
func.func @a_loop_and_a_later_check(%state: !t {tf.aliasing_output = 0 : i32}, %new: !t, %x: f32, %n: index) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%old = %state) -> !t {
    %v = tensor.extract %new[%i] : !t
    %fine = arith.cmpf oeq, %v, %v : f32
    cf.assert %fine, "each"
    %next = tensor.insert %v into %old[%i] : !t
    scf.yield %next : !t
  }
  %fine = arith.cmpf oeq, %x, %x : f32
  cf.assert %fine, "later"
  return %r : !t
}

// CHECK-LABEL: @it_reads_the_update
// CHECK: tensor.insert
// CHECK: cf.assert
func.func @it_reads_the_update(%state: !t {tf.aliasing_output = 0 : i32}, %x: f32, %i: index, %j: index) -> !t {
  %r = tensor.insert %x into %state[%i] : !t
  %v = tensor.extract %r[%j] : !t
  %fine = arith.cmpf oeq, %v, %v : f32
  cf.assert %fine, "of the new state"
  return %r : !t
}

// CHECK-LABEL: @it_reads_what_the_loop_carries
// CHECK: scf.for
// CHECK-NOT: scf.for
// CHECK: cf.assert
// CHECK-NEXT: tensor.insert
func.func @it_reads_what_the_loop_carries(%state: !t {tf.aliasing_output = 0 : i32}, %x: f32, %n: index) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%old = %state) -> !t {
    %v = tensor.extract %old[%c0] : !t
    %fine = arith.cmpf oeq, %v, %v : f32
    cf.assert %fine, "of the last trip"
    %next = tensor.insert %x into %old[%i] : !t
    scf.yield %next : !t
  }
  return %r : !t
}

// CHECK-LABEL: @a_write_stays_before_it
// CHECK: tensor.insert
// CHECK: memref.store
// CHECK: cf.assert
func.func @a_write_stays_before_it(%state: !t {tf.aliasing_output = 0 : i32}, %log: memref<f32>, %x: f32, %i: index) -> !t {
  %r = tensor.insert %x into %state[%i] : !t
  memref.store %x, %log[] : memref<f32>
  %fine = arith.cmpf oeq, %x, %x : f32
  cf.assert %fine, "after the write"
  return %r : !t
}
