// RUN: bufplan-opt %s --back-up-donations 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=SAID < %t
// RUN: %check_results back-up-donations,plan-memory
!state = memref<8x4xf32>
!row = memref<4xf32, strided<[1], offset: ?>>

// CHECK-LABEL: @a_row_before_a_check
// CHECK: %[[ROW:.*]] = memref.subview
// CHECK: %[[BACKUP:.*]] = memref.alloc() {{.*}} memref<4xf32>
// CHECK: call @restore{{.*}}(%[[BACKUP]], %[[ROW]]) {bufplan.on_failure}
// CHECK-NEXT: linalg.fill
func.func @a_row_before_a_check(%state: !state {bufplan.donated}, %x: f32, %at: index) {
  %row = memref.subview %state[%at, 0] [1, 4] [1, 1] : !state to !row
  linalg.fill ins(%x : f32) outs(%row : !row)
  %fine = arith.cmpf oeq, %x, %x : f32
  cf.assert %fine, "is a number"
  return
}

// CHECK-LABEL: @in_a_loop
// CHECK: memref.alloc() {{.*}} memref<8x4xf32>
// CHECK: bufplan.on_failure
// CHECK-NEXT: affine.for
// SAID: all of argument 0 is saved before this write, since the call may still fail at
func.func @in_a_loop(%state: !state {bufplan.donated}, %x: f32) {
  %fine = arith.cmpf oeq, %x, %x : f32
  affine.for %i = 0 to 8 {
    cf.assert %fine, "is a number"
    affine.store %x, %state[%i, 0] : !state
  }
  return
}

// CHECK-LABEL: @after_the_last_check
// CHECK-NOT: memref.alloc
func.func @after_the_last_check(%state: !state {bufplan.donated}, %x: f32) {
  %fine = arith.cmpf oeq, %x, %x : f32
  cf.assert %fine, "is a number"
  linalg.fill ins(%x : f32) outs(%state : !state)
  return
}

// CHECK-LABEL: @not_donated
// CHECK-NOT: memref.alloc
func.func @not_donated(%out: !state, %x: f32) {
  linalg.fill ins(%x : f32) outs(%out : !state)
  %fine = arith.cmpf oeq, %x, %x : f32
  cf.assert %fine, "is a number"
  return
}
