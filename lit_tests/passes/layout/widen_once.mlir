// RUN: bufplan-opt %s --widen-once | FileCheck %s
// RUN: %check_results widen-once
#product = {
  indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (j)>, affine_map<(i, j, k) -> (i, j)>],
  iterator_types = ["parallel", "parallel", "reduction"]
}

// CHECK-LABEL: @many_rows
// CHECK: [[FLOATS:%.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<32x16xf32>)
// CHECK: arith.sitofp
// CHECK: linalg.generic {{.*}} ins(%arg0, [[FLOATS]] :
// CHECK-NOT: arith.sitofp
func.func @many_rows(%x: tensor<200x32xf32>, %w: tensor<32x16xi8>, %scales: tensor<16xf32>, %start: tensor<200x16xf32>) -> tensor<200x16xf32> {
  %y = linalg.generic #product ins(%x, %w, %scales : tensor<200x32xf32>, tensor<32x16xi8>, tensor<16xf32>) outs(%start : tensor<200x16xf32>) {
  ^bb0(%a: f32, %byte: i8, %s: f32, %sum: f32):
    %number = arith.sitofp %byte : i8 to f32
    %weight = arith.mulf %number, %s : f32
    %term = arith.mulf %a, %weight : f32
    %new = arith.addf %sum, %term : f32
    linalg.yield %new : f32
  } -> tensor<200x16xf32>
  return %y : tensor<200x16xf32>
}

// CHECK-LABEL: @one_row
// CHECK: linalg.generic
// CHECK-NOT: linalg.generic
func.func @one_row(%x: tensor<1x32xf32>, %w: tensor<32x16xi8>, %scales: tensor<16xf32>, %start: tensor<1x16xf32>) -> tensor<1x16xf32> {
  %y = linalg.generic #product ins(%x, %w, %scales : tensor<1x32xf32>, tensor<32x16xi8>, tensor<16xf32>) outs(%start : tensor<1x16xf32>) {
  ^bb0(%a: f32, %byte: i8, %s: f32, %sum: f32):
    %number = arith.sitofp %byte : i8 to f32
    %weight = arith.mulf %number, %s : f32
    %term = arith.mulf %a, %weight : f32
    %new = arith.addf %sum, %term : f32
    linalg.yield %new : f32
  } -> tensor<1x16xf32>
  return %y : tensor<1x16xf32>
}

// CHECK-LABEL: @a_factor_that_depends_on_the_sum
// CHECK: linalg.generic
// CHECK-NOT: linalg.generic
func.func @a_factor_that_depends_on_the_sum(%x: tensor<200x32xf32>, %w: tensor<32x64xi8>, %scales: tensor<64xf32>, %start: tensor<64xf32>) -> tensor<64xf32> {
  %y = linalg.generic {indexing_maps = [affine_map<(j, i, k) -> (i, k)>, affine_map<(j, i, k) -> (k, j)>, affine_map<(j, i, k) -> (j)>, affine_map<(j, i, k) -> (j)>], iterator_types = ["parallel", "reduction", "reduction"]}
      ins(%x, %w, %scales : tensor<200x32xf32>, tensor<32x64xi8>, tensor<64xf32>) outs(%start : tensor<64xf32>) {
  ^bb0(%a: f32, %byte: i8, %s: f32, %sum: f32):
    %number = arith.sitofp %byte : i8 to f32
    %weight = arith.minimumf %number, %sum : f32
    %term = arith.mulf %a, %weight : f32
    %new = arith.addf %sum, %term : f32
    linalg.yield %new : f32
  } -> tensor<64xf32>
  return %y : tensor<64xf32>
}
