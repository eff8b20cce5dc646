// RUN: bufplan-opt %s --shrink-buffers | FileCheck %s
// RUN: %check_results shrink-buffers
!image = memref<16x4xf32>

// CHECK-LABEL: @two_rows_are_live
// CHECK: memref.alloc() : memref<2x4xf32>
// CHECK: arith.remui
func.func @two_rows_are_live(%in: !image, %out: !image) {
  %t = memref.alloc() : !image
  affine.for %j = 0 to 4 {
    %x = affine.load %in[0, %j] : !image
    affine.store %x, %t[0, %j] : !image
  }
  affine.for %i = 1 to 16 {
    affine.for %j = 0 to 4 {
      %x = affine.load %in[%i, %j] : !image
      %above = affine.load %t[%i - 1, %j] : !image
      %sum = arith.addf %x, %above : f32
      affine.store %sum, %t[%i, %j] : !image
      affine.store %sum, %out[%i, %j] : !image
    }
  }
  memref.dealloc %t : !image
  return
}

// CHECK-LABEL: @one_column_is_read
// CHECK: memref.alloc() : memref<16x1xf32>
// CHECK: scf.if
// CHECK-NEXT: memref.store
func.func @one_column_is_read(%in: !image, %out: memref<16xf32>) {
  %t = memref.alloc() : !image
  affine.for %i = 0 to 16 {
    affine.for %j = 0 to 4 {
      %x = affine.load %in[%i, %j] : !image
      affine.store %x, %t[%i, %j] : !image
    }
  }
  affine.for %i = 0 to 16 {
    %x = affine.load %t[15 - %i, 2] : !image
    affine.store %x, %out[%i] : memref<16xf32>
  }
  memref.dealloc %t : !image
  return
}
