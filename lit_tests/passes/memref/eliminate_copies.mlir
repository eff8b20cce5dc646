// RUN: bufplan-opt %s --eliminate-copies | FileCheck %s
// RUN: %check_results eliminate-copies
!buf = memref<16xf32>
!padded = memref<18xf32>
!inner = memref<16xf32, strided<[1], offset: 1>>

// CHECK-LABEL: @padding
// CHECK: linalg.fill
// CHECK-NEXT: linalg.square {{.*}} outs(%{{.*}} : memref<16xf32, strided<[1], offset: 1>>)
// CHECK-NEXT: return
func.func @padding(%x: f32, %in: !buf) -> !padded {
  %a = memref.alloc() : !buf
  linalg.square ins(%in : !buf) outs(%a : !buf)
  %p = memref.alloc() : !padded
  linalg.fill ins(%x : f32) outs(%p : !padded)
  %inner = memref.subview %p[1] [16] [1] : !padded to !inner
  memref.copy %a, %inner : !buf to !inner
  return %p : !padded
}

// CHECK-LABEL: @destination_is_read_meanwhile
// CHECK: memref.copy
// CHECK: memref.copy
func.func @destination_is_read_meanwhile(%in: !buf) -> !buf {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  memref.copy %in, %b : !buf to !buf
  linalg.square ins(%in : !buf) outs(%a : !buf)
  linalg.add ins(%b, %in : !buf, !buf) outs(%in : !buf)
  memref.copy %a, %b : !buf to !buf
  return %b : !buf
}

// CHECK-LABEL: @source_changes_later
// CHECK: memref.copy
func.func @source_changes_later(%in: !buf) -> !buf {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.square ins(%in : !buf) outs(%a : !buf)
  memref.copy %a, %b : !buf to !buf
  linalg.add ins(%in, %a : !buf, !buf) outs(%a : !buf)
  linalg.add ins(%a, %in : !buf, !buf) outs(%in : !buf)
  return %b : !buf
}

// CHECK-LABEL: @dynamic_copy_of_a_dying_buffer
// CHECK: %[[A:.*]] = memref.alloc
// CHECK-NOT: memref.copy
// CHECK: linalg.add ins(%[[A]], %{{.*}}) outs(%[[A]] :
!dyn = memref<?xf32>
func.func @dynamic_copy_of_a_dying_buffer(%io: !dyn) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %io, %c0 : !dyn
  %a = memref.alloc(%n) : !dyn
  %b = memref.alloc(%n) : !dyn
  linalg.square ins(%io : !dyn) outs(%a : !dyn)
  memref.copy %a, %b : !dyn to !dyn
  linalg.add ins(%b, %io : !dyn, !dyn) outs(%b : !dyn)
  linalg.negf ins(%b : !dyn) outs(%io : !dyn)
  return
}
