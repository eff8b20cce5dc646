// No rewrite touches a pinned buffer, though nothing reads it.
// RUN: bufplan-opt %s --bufplan-optimize=arena=arg | grep -E 'linalg.fill|memref.store'

func.func @main(%x: f32) {
  %mailbox = memref.alloc() {bufplan.offset = 256} : memref<16xf32>
  linalg.fill ins(%x : f32) outs(%mailbox : memref<16xf32>)
  memref.dealloc %mailbox : memref<16xf32>
  return
}
