// RUN: bufplan-opt %s --legalize-layouts | FileCheck %s
// RUN: %check_results legalize-layouts
// RUN: echo 'func.func private @outside(memref<4xf32, affine_map<(i) -> (i floordiv 2, i mod 2)>>)' > %t
// RUN: cat %s %t | not bufplan-opt --legalize-layouts 2>&1 | FileCheck %s --check-prefix=SHARED
// SHARED: cannot pass to or from other code, since it has no strides
!gaps = memref<2x3xf32, strided<[8, 1], offset: 4>>
!symbols = memref<2x3xf32, affine_map<(i, j)[pitch] -> (i * pitch + j)>>
!tiled = memref<4xf32, affine_map<(i) -> (i floordiv 2, i mod 2)>>

// CHECK-LABEL: @with_gaps
// CHECK: %[[FLAT:.*]] = memref.alloc() : memref<15xf32>
// CHECK: memref.reinterpret_cast %[[FLAT]] to offset: [4], sizes: [2, 3], strides: [8, 1]
// CHECK: memref.dealloc %[[FLAT]]
func.func @with_gaps(%in: memref<2x3xf32>, %out: memref<2x3xf32>) {
  %a = memref.alloc() : !gaps
  linalg.square ins(%in : memref<2x3xf32>) outs(%a : !gaps)
  linalg.square ins(%a : !gaps) outs(%out : memref<2x3xf32>)
  memref.dealloc %a : !gaps
  return
}

// CHECK-LABEL: @with_a_symbol
// CHECK: %[[FLAT:.*]] = memref.alloc(%{{.*}}) : memref<?xf32>
// CHECK: memref.reinterpret_cast %[[FLAT]]
func.func @with_a_symbol(%in: memref<2x3xf32>, %out: memref<2x3xf32>, %n: index) {
  %c3 = arith.constant 3 : index
  %pitch = arith.addi %n, %c3 : index
  %a = memref.alloc()[%pitch] : !symbols
  linalg.square ins(%in : memref<2x3xf32>) outs(%a : !symbols)
  linalg.square ins(%a : !symbols) outs(%out : memref<2x3xf32>)
  memref.dealloc %a : !symbols
  return
}

// CHECK-LABEL: @without_strides
// CHECK: memref.alloc() : memref<4xf32>
func.func @without_strides(%x: f32) -> f32 {
  %c3 = arith.constant 3 : index
  %a = memref.alloc() : !tiled
  memref.store %x, %a[%c3] : !tiled
  %v = memref.load %a[%c3] : !tiled
  memref.dealloc %a : !tiled
  return %v : f32
}
