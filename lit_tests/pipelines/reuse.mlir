// RUN: bufplan-opt %s --bufplan-reuse | FileCheck %s --implicit-check-not=bufplan. --implicit-check-not=memref.alloc
// RUN: bufplan-opt %s --buffer-reuse | FileCheck %s --check-prefix=ANY
// RUN: %check_results bufplan-reuse

!t = tensor<4x4xf32>

// Four products take turns in two buffers, one of which is the result.
// CHECK-LABEL: @products
// CHECK-COUNT-2: memref.alloc()
// CHECK: memref.dealloc
// CHECK-NOT: memref.dealloc
// CHECK: return
func.func @products(%x: !t) -> !t {
  %zero = arith.constant dense<0.0> : !t
  %a = linalg.matmul ins(%x, %x : !t, !t) outs(%zero : !t) -> !t
  %b = linalg.matmul ins(%x, %a : !t, !t) outs(%zero : !t) -> !t
  %c = linalg.matmul ins(%b, %b : !t, !t) outs(%zero : !t) -> !t
  %d = linalg.matmul ins(%c, %c : !t, !t) outs(%zero : !t) -> !t
  return %d : !t
}

// Merging the first with the last would hold it while the one between is in use.
// CHECK-LABEL: @at_the_peak
// CHECK: memref.alloc() : memref<8xf32>
// CHECK: memref.dealloc
// CHECK: memref.alloc() : memref<9xf32>
// CHECK: memref.dealloc
// CHECK: memref.alloc() : memref<8xf32>
// CHECK: memref.dealloc
// ANY-LABEL: @at_the_peak
// ANY-COUNT-2: memref.alloc()
// ANY-NOT: memref.alloc()
func.func @at_the_peak(%x: f32, %i: index) -> f32 {
  %a = memref.alloc() : memref<8xf32>
  linalg.fill ins(%x : f32) outs(%a : memref<8xf32>)
  %y = memref.load %a[%i] : memref<8xf32>
  %b = memref.alloc() : memref<9xf32>
  linalg.fill ins(%y : f32) outs(%b : memref<9xf32>)
  %z = memref.load %b[%i] : memref<9xf32>
  %c = memref.alloc() : memref<8xf32>
  linalg.fill ins(%z : f32) outs(%c : memref<8xf32>)
  %r = memref.load %c[%i] : memref<8xf32>
  return %r : f32
}
