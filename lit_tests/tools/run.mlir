// RUN: bufplan-run %s --input '[1, 2, 3]' --input 0 --repeat 3 --output %t.npy | FileCheck %s
// RUN: bufplan-run %s --input 1 --input 0 --pipeline buffer-reuse --strict-fp --expect '[1, 1, 1]' --tolerance 0
// RUN: bufplan-run %s --input '[1, 2, 3]' --input 0 --pipeline= --expect %t.npy --output %t.npz
// RUN: bufplan-run %s --input %t.npz --input 1 --sanitize --no-split --effort low | FileCheck %s --check-prefix=CLEAN
// RUN: bufplan-run %s -e negate --input -2.5 | FileCheck %s --check-prefix=SCALAR
// RUN: bufplan-run %s --entry negate --random-inputs
// RUN: not bufplan-run %s --input 2 --input 3 2>&1 | FileCheck %s --check-prefix=BOUNDS
// RUN: not bufplan-run %s -e spoil --input 3 --sanitize 2>&1 | FileCheck %s --check-prefix=GUARD
// RUN: not bufplan-run %s --input 2 --input 0 --expect %t.npy 2>&1 | FileCheck %s --check-prefix=WRONG
// RUN: not bufplan-run %s -e absent 2>&1 | FileCheck %s --check-prefix=ENTRY
// RUN: not bufplan-run %s --input 1 2>&1 | FileCheck %s --check-prefix=COUNT

// CHECK: result 0: float32[3] [ 1. 16. 81.]
// CHECK-NEXT: before: 1 allocation, 12 bytes; after: {{.*}} bytes
// CHECK-NEXT: time: best
// CLEAN: sanitize: same results as the unplanned run; no leaks
// SCALAR: result 0: 2.5
// BOUNDS: error: assertion failed: 'memref.store' reaches outside a size of 3
// GUARD: error: assertion failed: write past the end of the buffer from {{.*}}run.mlir
// WRONG: error: result 0 differs from --expect: 1 of 3 elements differ
// ENTRY: error: there is no func.func @absent with a body; the module has @main, @negate, @poke, @spoil
// COUNT: run.mlir:{{.*}}: error: @main takes 2 arguments, and got 1
!buf = memref<3xf32>
func.func @main(%in: !buf, %i: index) -> !buf {
  %one = arith.constant 1.0 : f32
  %a = memref.alloc() : !buf
  %out = memref.alloc() : !buf
  linalg.square ins(%in : !buf) outs(%a : !buf)
  memref.store %one, %a[%i] : !buf
  linalg.square ins(%a : !buf) outs(%out : !buf)
  linalg.max ins(%a, %out : !buf, !buf) outs(%out : !buf)
  memref.dealloc %a : !buf
  return %out : !buf
}

func.func @negate(%x: f32) -> f32 {
  %y = arith.negf %x : f32
  return %y : f32
}

// A function that takes its argument for a bare pointer cannot be checked.
func.func private @poke(%a: !buf, %i: index) {
  %one = arith.constant 1.0 : f32
  %longer = memref.reinterpret_cast %a to offset: [0], sizes: [4], strides: [1] : !buf to memref<4xf32>
  memref.store %one, %longer[%i] : memref<4xf32>
  return
}

func.func @spoil(%i: index) -> f32 {
  %c0 = arith.constant 0 : index
  %a = memref.alloc() : !buf
  call @poke(%a, %c0) : (!buf, index) -> ()
  call @poke(%a, %i) : (!buf, index) -> ()
  %first = memref.load %a[%c0] : !buf
  return %first : f32
}
