// RUN: bufplan-opt %s --emit-loops | FileCheck %s
// RUN: bufplan-opt %s --emit-loops=index-width=32 | FileCheck %s --check-prefix=NARROW
// RUN: %check_results 'emit-loops{index-width=32}'
!columns = memref<3x5xf32, strided<[1, 3]>>

// NARROW: scf.for {{.*}} : i32 {
// CHECK-LABEL: @layout_order_and_two_outputs
// CHECK: scf.for %{{.*}} to %c5
// CHECK: scf.for %{{.*}} to %c3
// CHECK-NOT: scf.for
// CHECK-COUNT-2: memref.store
#id = affine_map<(i, j) -> (i, j)>
func.func @layout_order_and_two_outputs(%in: !columns, %a: !columns, %b: !columns) {
  linalg.generic {indexing_maps = [#id, #id, #id], iterator_types = ["parallel", "parallel"]}
      ins(%in : !columns) outs(%a, %b : !columns, !columns) {
  ^bb0(%x: f32, %old: f32, %unused: f32):
    %sum = arith.addf %x, %old : f32
    linalg.yield %sum, %x : f32, f32
  }
  return
}

// CHECK-LABEL: @scalar
// CHECK-NEXT: memref.store
func.func @scalar(%x: f32, %out: memref<f32>) {
  linalg.fill ins(%x : f32) outs(%out : memref<f32>)
  return
}

// CHECK-LABEL: @matmul_is_ikj
// CHECK: scf.for %{{.*}} to %c2
// CHECK: scf.for %{{.*}} to %c3
// CHECK: scf.for %{{.*}} to %c4
func.func @matmul_is_ikj(%a: memref<2x3xf32>, %b: memref<3x4xf32>, %c: memref<2x4xf32>) {
  linalg.matmul ins(%a, %b : memref<2x3xf32>, memref<3x4xf32>) outs(%c : memref<2x4xf32>)
  return
}
