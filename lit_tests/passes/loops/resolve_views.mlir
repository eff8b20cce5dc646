// RUN: bufplan-opt %s --resolve-views | FileCheck %s
// RUN: %check_results resolve-views

// CHECK-LABEL: @reshape
// CHECK-NOT: memref.reshape
// CHECK: memref.reinterpret_cast {{.*}} strides: [2, 1]
func.func @reshape(%in: memref<?x4xf32>) -> memref<?x2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %rows = memref.dim %in, %c0 : memref<?x4xf32>
  %twice = arith.muli %rows, %c2 : index
  %shape = memref.alloc() : memref<2xindex>
  memref.store %twice, %shape[%c0] : memref<2xindex>
  memref.store %c2, %shape[%c1] : memref<2xindex>
  %pairs = memref.reshape %in(%shape) : (memref<?x4xf32>, memref<2xindex>) -> memref<?x2xf32>
  %out = memref.alloc(%twice) : memref<?x2xf32>
  linalg.sqrt ins(%pairs : memref<?x2xf32>) outs(%out : memref<?x2xf32>)
  return %out : memref<?x2xf32>
}

// CHECK-LABEL: @shape_changes_on_the_way
// CHECK: memref.reshape
func.func @shape_changes_on_the_way(%in: memref<?x4xf32>, %flag: i1) -> memref<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %rows = memref.dim %in, %c0 : memref<?x4xf32>
  %shape = memref.alloc() : memref<2xindex>
  memref.store %rows, %shape[%c0] : memref<2xindex>
  memref.store %c4, %shape[%c1] : memref<2xindex>
  scf.if %flag {
    memref.store %c4, %shape[%c0] : memref<2xindex>
    memref.store %rows, %shape[%c1] : memref<2xindex>
  }
  %view = memref.reshape %in(%shape) : (memref<?x4xf32>, memref<2xindex>) -> memref<?x?xf32>
  %height = memref.dim %view, %c0 : memref<?x?xf32>
  %width = memref.dim %view, %c1 : memref<?x?xf32>
  %out = memref.alloc(%height, %width) : memref<?x?xf32>
  linalg.sqrt ins(%view : memref<?x?xf32>) outs(%out : memref<?x?xf32>)
  return %out : memref<?x?xf32>
}
