// RUN: bufplan-opt %s --emit-loops | FileCheck %s
// RUN: %check_results emit-loops
#lookup = {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}

// CHECK-LABEL: @an_index_is_read_once_for_its_row
// CHECK: memref.load
// CHECK-NEXT: scf.for {{.*}} to %c8
func.func @an_index_is_read_once_for_its_row(%table: memref<16x8xi32>) -> memref<4x8xi32> {
  %one = arith.constant 1 : i32
  %c0 = arith.constant 0 : index
  %y = memref.alloc() : memref<4x8xi32>
  %rows = memref.alloc() : memref<4xi32>
  linalg.fill ins(%one : i32) outs(%rows : memref<4xi32>)
  linalg.generic #lookup ins(%rows : memref<4xi32>) outs(%y : memref<4x8xi32>) {
  ^bb0(%number: i32, %out: i32):
    %row = arith.index_cast %number : i32 to index
    %column = linalg.index 1 : index
    %found = memref.load %table[%row, %column] : memref<16x8xi32>
    linalg.yield %found : i32
  }
  memref.dealloc %rows : memref<4xi32>
  return %y : memref<4x8xi32>
}

// CHECK-LABEL: @indices_in_the_result
// CHECK: scf.for {{.*}} to %c8
// CHECK-NEXT: memref.load
func.func @indices_in_the_result(%table: memref<16x8xi32>) -> memref<4x8xi32> {
  %one = arith.constant 1 : i32
  %c0 = arith.constant 0 : index
  %y = memref.alloc() : memref<4x8xi32>
  %rows = memref.subview %y[0, 0] [4, 1] [1, 1] : memref<4x8xi32> to memref<4xi32, strided<[8]>>
  linalg.fill ins(%one : i32) outs(%rows : memref<4xi32, strided<[8]>>)
  linalg.generic #lookup ins(%rows : memref<4xi32, strided<[8]>>) outs(%y : memref<4x8xi32>) {
  ^bb0(%number: i32, %out: i32):
    %row = arith.index_cast %number : i32 to index
    %column = linalg.index 1 : index
    %found = memref.load %table[%row, %column] : memref<16x8xi32>
    linalg.yield %found : i32
  }
  return %y : memref<4x8xi32>
}

// CHECK-LABEL: @a_body_that_writes_them
// CHECK: scf.for {{.*}} to %c8
// CHECK-NEXT: memref.load
func.func @a_body_that_writes_them(%table: memref<16x8xi32>) -> memref<4x8xi32> {
  %one = arith.constant 1 : i32
  %c0 = arith.constant 0 : index
  %y = memref.alloc() : memref<4x8xi32>
  %rows = memref.alloc() : memref<4xi32>
  linalg.fill ins(%one : i32) outs(%rows : memref<4xi32>)
  linalg.generic #lookup ins(%rows : memref<4xi32>) outs(%y : memref<4x8xi32>) {
  ^bb0(%number: i32, %out: i32):
    %row = arith.index_cast %number : i32 to index
    %column = linalg.index 1 : index
    %found = memref.load %table[%row, %column] : memref<16x8xi32>
    memref.store %found, %rows[%c0] : memref<4xi32>
    linalg.yield %found : i32
  }
  memref.dealloc %rows : memref<4xi32>
  return %y : memref<4x8xi32>
}
