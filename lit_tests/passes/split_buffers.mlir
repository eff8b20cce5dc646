// RUN: bufplan-opt %s --split-buffers | FileCheck %s --implicit-check-not=memref.alloc
// RUN: %check_results split-buffers
!buf = memref<16xf32>

// CHECK-LABEL: @two_lives
// CHECK: %[[A:.*]] = memref.alloc
// CHECK: memref.dealloc %[[A]]
// CHECK: %[[B:.*]] = memref.alloc
// CHECK: linalg.square {{.*}} outs(%[[B]] :
// CHECK: memref.dealloc %[[B]]
func.func @two_lives(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  linalg.square ins(%out : !buf) outs(%a : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  memref.dealloc %a : !buf
  return
}

// CHECK-LABEL: @partial_or_conditional_write
// CHECK: memref.alloc
func.func @partial_or_conditional_write(%c: i1, %x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  memref.copy %out, %a : !buf to !buf
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  %half = memref.subview %a[0] [8] [1] : !buf to memref<8xf32, strided<[1]>>
  linalg.fill ins(%x : f32) outs(%half : memref<8xf32, strided<[1]>>)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  scf.if %c {
    linalg.fill ins(%x : f32) outs(%a : !buf)
  }
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  return
}

// CHECK-LABEL: @read_in_the_next_iteration
// CHECK: memref.alloc
func.func @read_in_the_next_iteration(%n: index, %x: f32, %out: !buf) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  scf.for %i = %c0 to %n step %c1 {
    linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
    memref.copy %out, %a : !buf to !buf
  }
  return
}
