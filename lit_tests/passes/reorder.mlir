// RUN: bufplan-opt %s --reorder | FileCheck %s
// RUN: %check_results reorder
!buf = memref<16xf32>

// CHECK-LABEL: @one_at_a_time
// CHECK: linalg.fill
// CHECK: linalg.add
// CHECK: linalg.fill
// CHECK: linalg.add
func.func @one_at_a_time(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.fill ins(%x : f32) outs(%b : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  return
}

// CHECK-LABEL: @load_stays_behind_its_guard
// CHECK: cf.assert
// CHECK: memref.load
func.func @load_stays_behind_its_guard(%i: index, %x: f32, %out: !buf) -> f32 {
  %size = arith.constant 16 : index
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.fill ins(%x : f32) outs(%b : !buf)
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  %inside = arith.cmpi ult, %i, %size : index
  cf.assert %inside, "out of bounds"
  %v = memref.load %a[%i] : !buf
  return %v : f32
}

// %b must be read from %out before that changes.
// CHECK-LABEL: @memory_keeps_its_order
// CHECK-COUNT-2: linalg.square
// CHECK-COUNT-2: linalg.add
func.func @memory_keeps_its_order(%out: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.square ins(%out : !buf) outs(%a : !buf)
  linalg.square ins(%out : !buf) outs(%b : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  return
}
