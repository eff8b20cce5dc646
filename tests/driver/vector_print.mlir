// vector.print has a runtime.
// RUN: bufplan-run %s | grep -F '( 1.5, 1.5, 1.5, 1.5 )'

func.func @main() {
  %x = arith.constant 1.5 : f32
  %m = memref.alloc() : memref<4xf32>
  linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)
  %c0 = arith.constant 0 : index
  %v = vector.transfer_read %m[%c0], %x : memref<4xf32>, vector<4xf32>
  vector.print %v : vector<4xf32>
  vector.print %x : f32
  memref.dealloc %m : memref<4xf32>
  return
}
