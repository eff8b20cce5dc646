// RUN: bufplan-opt %s --print-liveness | FileCheck %s --check-prefix=SEQ
// RUN: bufplan-opt %s --print-liveness=ordering=dependency | FileCheck %s --check-prefix=DEP
!buf = memref<16xf32>

// SEQ-LABEL: liveness of @independent
// SEQ-NEXT: %alloc: color 0, interferes with %alloc_1
// SEQ-NEXT: %alloc_0: color 0, live out, interferes with %alloc_1
// SEQ-NEXT: %alloc_1: color 1, interferes with %alloc, %alloc_0
// DEP-LABEL: liveness of @independent
// DEP-NEXT: %alloc: color 0, interferes with %alloc_0, %alloc_1
func.func @independent(%x: f32) -> !buf {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  %c = memref.alloc() : memref<16xf32, 1>
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.fill ins(%x : f32) outs(%b : !buf)
  return %b : !buf
}
