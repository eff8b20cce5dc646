// RUN: bufplan-opt %s --plan-memory --split-input-file --verify-diagnostics

func.func @overflow() {
  // expected-error @below {{overflows 64-bit addresses}}
  %a = memref.alloc() : memref<4294967296x4294967296xf32>
  return
}

// -----

func.func @pins_collide() {
  // expected-error @+1 {{among the pinned buffers}}
  %a = memref.alloc() {bufplan.offset = 0} : memref<16xf32>
  %b = memref.alloc() {bufplan.offset = 32} : memref<16xf32>
  memref.copy %a, %b : memref<16xf32> to memref<16xf32>
  return
}
