// RUN: bufplan-opt %s --resolve-sizes --split-peak='slack=4 target=1' | FileCheck %s
// RUN: %check_results 'resolve-sizes,split-peak{slack=4 target=1},bufplan-optimize{split=false}'
!rows = tensor<?x64xf32>
!sums = tensor<?xf32>

// The number of trips is computed, and the last tile is clamped to the rows that are left.
// CHECK-LABEL: @any_number_of_rows
// CHECK: %[[TRIPS:.*]] = arith.ceildivsi
// CHECK: scf.for %{{.*}} to %[[TRIPS]]
// CHECK: %[[ROWS:.*]] = arith.minsi
// CHECK: memref.reinterpret_cast {{.*}} sizes: [%[[ROWS]]]
// CHECK: linalg.generic {{.*}} ["parallel", "reduction"]
// CHECK-NOT: linalg.square
func.func @any_number_of_rows(%x: !rows) -> !sums {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : !rows
  %e = tensor.empty(%n) : !rows
  %squares = linalg.square ins(%x : !rows) outs(%e : !rows) -> !rows
  %o = tensor.empty(%n) : !sums
  %zeros = linalg.fill ins(%zero : f32) outs(%o : !sums) -> !sums
  %sums = linalg.reduce { arith.addf } ins(%squares : !rows) outs(%zeros : !sums) dimensions = [1]
  return %sums : !sums
}

// The product runs once on the past and once on the new row, so the two are never joined.
// CHECK-LABEL: @past_joined_with_a_new_row
// CHECK-NOT: tensor.concat
// CHECK-NOT: memref.copy
// CHECK: linalg.generic {{.*}} ins({{.*}} : memref<?x64xf32>, memref<64xf32>)
// CHECK: linalg.generic {{.*}} ins({{.*}} : memref<1x64xf32>, memref<64xf32>)
func.func @past_joined_with_a_new_row(%past: !rows, %row: tensor<1x64xf32>, %query: tensor<64xf32>) -> !sums {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %keys = tensor.concat dim(0) %past, %row : (!rows, tensor<1x64xf32>) -> !rows
  %n = tensor.dim %keys, %c0 : !rows
  %o = tensor.empty(%n) : !sums
  %zeros = linalg.fill ins(%zero : f32) outs(%o : !sums) -> !sums
  %scores = linalg.matvec ins(%keys, %query : !rows, tensor<64xf32>) outs(%zeros : !sums) -> !sums
  return %scores : !sums
}
