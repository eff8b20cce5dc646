// RUN: bufplan-opt %s --print-userange | FileCheck %s
!buf = memref<16xf32>

// CHECK-LABEL: userange of @gap
// CHECK-NEXT: %alloc: [2, 3], [6, 6]
// CHECK-NEXT: %alloc_0: [4, 4]
func.func @gap(%c: i1, %x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  scf.if %c {
    linalg.fill ins(%x : f32) outs(%b : !buf)
  } else {
    linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  }
  return
}
