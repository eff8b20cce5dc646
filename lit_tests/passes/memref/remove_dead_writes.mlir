// RUN: bufplan-opt %s --remove-dead-writes | FileCheck %s
// RUN: %check_results remove-dead-writes
!buf = memref<16xf32>

// CHECK-LABEL: @never_read
// CHECK-NEXT: return
func.func @never_read(%x: f32) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.square ins(%a : !buf) outs(%b : !buf)
  return
}

// CHECK-LABEL: @read_through_an_alias
// CHECK-COUNT-2: linalg.fill
func.func @read_through_an_alias(%c: i1, %x: f32, %other: !buf, %out: !buf) {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.fill ins(%x : f32) outs(%other : !buf)
  %either = arith.select %c, %a, %other : !buf
  linalg.add ins(%either, %out : !buf, !buf) outs(%out : !buf)
  return
}
