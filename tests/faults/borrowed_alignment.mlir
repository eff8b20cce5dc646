// A temporary that relies on its alignment stays out of a result, whose alignment the caller never promised.
// RUN: bufplan-compile %s --cpu x86-64-v3 --out-dir . --test-program
// RUN: cc net_test.c net.o -lm -o test && ./test
// RUN: python -c "import numpy as np; np.save('want', np.full(4096, 2.5))"
// RUN: bufplan-run %s --input 2.5 --input 1023 --expect want.npy

func.func @main(%x: f32, %k: index) -> memref<4096xf32> {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %n = arith.constant 1024 : index
  %t = memref.alloc() {alignment = 64} : memref<1024xf32>
  %ta = memref.assume_alignment %t, 64 : memref<1024xf32>
  %v = vector.broadcast %x : f32 to vector<8xf32>
  scf.for %i = %c0 to %n step %c8 {
    vector.store %v, %ta[%i] : memref<1024xf32>, vector<8xf32>
  }
  %s = memref.load %ta[%k] : memref<1024xf32>
  memref.dealloc %t : memref<1024xf32>
  %r = memref.alloc() : memref<4096xf32>
  linalg.fill ins(%s : f32) outs(%r : memref<4096xf32>)
  return %r : memref<4096xf32>
}
