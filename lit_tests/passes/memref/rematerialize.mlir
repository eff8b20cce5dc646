// RUN: bufplan-opt %s --rematerialize --remove-dead-writes | FileCheck %s
// RUN: %check_results rematerialize,remove-dead-writes
!buf = memref<16xf32>

// CHECK-LABEL: @shared_fill
// CHECK-NEXT: linalg.fill {{.*}} outs(%arg1
// CHECK-NEXT: linalg.fill {{.*}} outs(%arg2
// CHECK-NEXT: return
func.func @shared_fill(%x: f32, %one: !buf, %two: !buf) {
  %same = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%same : !buf)
  memref.copy %same, %one : !buf to !buf
  memref.copy %same, %two : !buf to !buf
  memref.dealloc %same : !buf
  return
}

// Bufferization lets the last user accumulate in the shared fill itself.
// CHECK-LABEL: @last_user_accumulates
// CHECK-NOT: memref.copy
func.func @last_user_accumulates(%x: f32, %one: !buf, %two: !buf) {
  %same = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%same : !buf)
  memref.copy %same, %one : !buf to !buf
  linalg.add ins(%two, %same : !buf, !buf) outs(%same : !buf)
  linalg.add ins(%same, %two : !buf, !buf) outs(%two : !buf)
  return
}

// CHECK-LABEL: @changed_in_the_iteration_before
// CHECK: memref.copy
func.func @changed_in_the_iteration_before(%n: index, %x: f32, %out: !buf) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  scf.for %i = %c0 to %n step %c1 {
    memref.copy %a, %out : !buf to !buf
    linalg.add ins(%out, %a : !buf, !buf) outs(%a : !buf)
  }
  return
}

// CHECK-LABEL: @changed_after_the_fill
// CHECK: memref.copy
func.func @changed_after_the_fill(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.add ins(%out, %a : !buf, !buf) outs(%a : !buf)
  memref.copy %a, %out : !buf to !buf
  return
}

// CHECK-LABEL: @source_of_broadcast_changes
// CHECK: memref.copy
func.func @source_of_broadcast_changes(%x: f32, %row: !buf, %out: memref<2x16xf32>) {
  %a = memref.alloc() : memref<2x16xf32>
  linalg.broadcast ins(%row : !buf) outs(%a : memref<2x16xf32>) dimensions = [0]
  linalg.fill ins(%x : f32) outs(%row : !buf)
  memref.copy %a, %out : memref<2x16xf32> to memref<2x16xf32>
  return
}

// CHECK-LABEL: @on_tensors
// CHECK: linalg.fill
// CHECK-NEXT: linalg.matmul
// CHECK: linalg.fill
// CHECK-NEXT: linalg.matmul
!t = tensor<4x4xf32>
func.func @on_tensors(%x: f32, %a: !t) -> !t {
  %empty = tensor.empty() : !t
  %init = linalg.fill ins(%x : f32) outs(%empty : !t) -> !t
  %b = linalg.matmul ins(%a, %a : !t, !t) outs(%init : !t) -> !t
  %c = linalg.matmul ins(%b, %a : !t, !t) outs(%init : !t) -> !t
  return %c : !t
}
