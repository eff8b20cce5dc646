// Which accesses need a check, and where it stands. `tests/test_checks.py` makes them fail.
// RUN: bufplan-opt %s --check-shapes | FileCheck %s
// RUN: %check_results check-shapes
!m = memref<?xf32>

// CHECK-LABEL: @a_loop_over_its_own_size
// CHECK-NOT: cf.assert
func.func @a_loop_over_its_own_size(%a: !m, %x: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %a, %c0 : !m
  scf.for %i = %c0 to %n step %c1 {
    memref.store %x, %a[%i] : !m
  }
  return
}

// CHECK-LABEL: @a_loop_over_another_size
// CHECK: cf.assert
// CHECK: scf.for
// CHECK-NOT: cf.assert
func.func @a_loop_over_another_size(%a: !m, %x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    memref.store %x, %a[%i] : !m
  }
  return
}

// CHECK-LABEL: @a_remainder
// CHECK-NOT: cf.assert
func.func @a_remainder(%a: memref<8xf32>, %n: index) -> f32 {
  %c8 = arith.constant 8 : index
  %i = arith.remui %n, %c8 : index
  %v = memref.load %a[%i] : memref<8xf32>
  return %v : f32
}

// CHECK-LABEL: @a_remainder_that_may_be_negative
// CHECK: cf.assert
func.func @a_remainder_that_may_be_negative(%a: memref<8xf32>, %n: index) -> f32 {
  %c8 = arith.constant 8 : index
  %i = arith.remsi %n, %c8 : index
  %v = memref.load %a[%i] : memref<8xf32>
  return %v : f32
}

// CHECK-LABEL: @behind_its_own_test
// CHECK-NOT: cf.assert
func.func @behind_its_own_test(%a: !m, %x: f32, %i: index) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %a, %c0 : !m
  %inside = arith.cmpi ult, %i, %n : index
  scf.if %inside {
    memref.store %x, %a[%i] : !m
  }
  return
}

// CHECK-LABEL: @behind_half_a_test
// CHECK: scf.if
// CHECK: cf.assert
func.func @behind_half_a_test(%a: !m, %x: f32, %i: index) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %a, %c0 : !m
  %below = arith.cmpi slt, %i, %n : index
  scf.if %below {
    memref.store %x, %a[%i] : !m
  }
  return
}

// CHECK-LABEL: @divisors
// CHECK-NOT: cf.assert
// CHECK: arith.divsi
// CHECK: cf.assert {{.*}} divides by zero
func.func @divisors(%a: memref<2xi32>) -> (i32, i32) {
  %three = arith.constant 3 : i32
  %x = affine.load %a[0] : memref<2xi32>
  %y = affine.load %a[1] : memref<2xi32>
  %safe = arith.divsi %x, %three : i32
  %unsafe = arith.divui %x, %y : i32
  return %safe, %unsafe : i32, i32
}
