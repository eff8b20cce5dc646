// RUN: bufplan-opt %s --narrow-factors=core=vnni | FileCheck %s
// RUN: bufplan-opt %s --narrow-factors | FileCheck %s --check-prefix=HALFWORDS
// RUN: %check_results 'narrow-factors{core=vnni}'
// HALFWORDS-NOT: tensor.extract
!x = tensor<3x3xi8>
!wide = tensor<3x3xi16>
!w = tensor<3x2xi8>
!sums = tensor<3x2xi32>
#id = affine_map<(i, k) -> (i, k)>

// CHECK-LABEL: @unsigned_bytes
// CHECK: linalg.generic {{.*}} ins(%arg0, %{{.*}} : tensor<3x3xi8>, tensor<3x2xi8>)
// CHECK: arith.extui
// CHECK: arith.constant dense<[-124, 129]> : tensor<2xi32>
func.func @unsigned_bytes(%x: !x, %zero: tensor<i8>, %start: !sums) -> !sums {
  %w = arith.constant dense<[[1, -2], [3, 4], [-128, 127]]> : !w
  %empty = tensor.empty() : !wide
  %d = linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> ()>, #id], iterator_types = ["parallel", "parallel"]}
      ins(%x, %zero : !x, tensor<i8>) outs(%empty : !wide) {
  ^bb0(%a: i8, %b: i8, %out: i16):
    %p = arith.extui %a : i8 to i16
    %q = arith.extui %b : i8 to i16
    %r = arith.subi %p, %q : i16
    linalg.yield %r : i16
  } -> !wide
  %y = linalg.matmul ins(%d, %w : !wide, !w) outs(%start : !sums) -> !sums
  return %y : !sums
}

// VNNI wants one factor without a sign. The padding is the flipped zero point.
// CHECK-LABEL: @signed_bytes
// CHECK: linalg.generic {{.*}} ins(%arg0 : tensor<3x3xi8>)
// CHECK: arith.xori
// CHECK: [[ZERO:%.*]] = arith.xori
// CHECK: tensor.yield [[ZERO]] : i8
// CHECK-NOT: linalg.conv_2d
func.func @signed_bytes(%x: !x, %zero: tensor<i8>, %start: !sums) -> !sums {
  %w = arith.constant dense<[[1, -2], [3, 4], [-128, 127]]> : !w
  %empty = tensor.empty() : !wide
  %d = linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> ()>, #id], iterator_types = ["parallel", "parallel"]}
      ins(%x, %zero : !x, tensor<i8>) outs(%empty : !wide) {
  ^bb0(%a: i8, %b: i8, %out: i16):
    %p = arith.extsi %a : i8 to i16
    %q = arith.extsi %b : i8 to i16
    %r = arith.subi %p, %q : i16
    linalg.yield %r : i16
  } -> !wide
  %filler = arith.constant 0 : i16
  %padded = tensor.pad %d low[0, 0] high[0, 1] { ^bb0(%i: index, %j: index): tensor.yield %filler : i16 } : !wide to tensor<3x4xi16>
  %taps = arith.constant dense<[[1, 2, 3]]> : tensor<1x3xi8>
  %y = linalg.conv_2d ins(%padded, %taps : tensor<3x4xi16>, tensor<1x3xi8>) outs(%start : !sums) -> !sums
  return %y : !sums
}

// CHECK-LABEL: @other_padding
// CHECK: linalg.conv_2d
func.func @other_padding(%x: !x, %zero: tensor<i8>, %start: !sums) -> !sums {
  %w = arith.constant dense<[[1, -2], [3, 4], [-128, 127]]> : !w
  %empty = tensor.empty() : !wide
  %d = linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> ()>, #id], iterator_types = ["parallel", "parallel"]}
      ins(%x, %zero : !x, tensor<i8>) outs(%empty : !wide) {
  ^bb0(%a: i8, %b: i8, %out: i16):
    %p = arith.extui %a : i8 to i16
    %q = arith.extui %b : i8 to i16
    %r = arith.subi %p, %q : i16
    linalg.yield %r : i16
  } -> !wide
  %filler = arith.constant 300 : i16
  %padded = tensor.pad %d low[0, 0] high[0, 1] { ^bb0(%i: index, %j: index): tensor.yield %filler : i16 } : !wide to tensor<3x4xi16>
  %taps = arith.constant dense<[[1, 2, 3]]> : tensor<1x3xi8>
  %y = linalg.conv_2d ins(%padded, %taps : tensor<3x4xi16>, tensor<1x3xi8>) outs(%start : !sums) -> !sums
  return %y : !sums
}

// CHECK-LABEL: @two_signs
// CHECK: linalg.matmul
func.func @two_signs(%x: !x, %zero: tensor<i8>, %start: !sums) -> !sums {
  %w = arith.constant dense<[[1, -2], [3, 4], [-128, 127]]> : !w
  %empty = tensor.empty() : !wide
  %d = linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> ()>, #id], iterator_types = ["parallel", "parallel"]}
      ins(%x, %zero : !x, tensor<i8>) outs(%empty : !wide) {
  ^bb0(%a: i8, %b: i8, %out: i16):
    %p = arith.extui %a : i8 to i16
    %q = arith.extsi %b : i8 to i16
    %r = arith.subi %p, %q : i16
    linalg.yield %r : i16
  } -> !wide
  %y = linalg.matmul ins(%d, %w : !wide, !w) outs(%start : !sums) -> !sums
  return %y : !sums
}

// CHECK-LABEL: @a_zero_point_for_each_term
// CHECK: linalg.matmul
func.func @a_zero_point_for_each_term(%x: !x, %zero: tensor<3xi8>, %start: !sums) -> !sums {
  %w = arith.constant dense<[[1, -2], [3, 4], [-128, 127]]> : !w
  %empty = tensor.empty() : !wide
  %d = linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, #id], iterator_types = ["parallel", "parallel"]}
      ins(%x, %zero : !x, tensor<3xi8>) outs(%empty : !wide) {
  ^bb0(%a: i8, %b: i8, %out: i16):
    %p = arith.extui %a : i8 to i16
    %q = arith.extui %b : i8 to i16
    %r = arith.subi %p, %q : i16
    linalg.yield %r : i16
  } -> !wide
  %y = linalg.matmul ins(%d, %w : !wide, !w) outs(%start : !sums) -> !sums
  return %y : !sums
}

// CHECK-LABEL: @the_other_way_round
// CHECK: linalg.matmul
func.func @the_other_way_round(%x: !x, %zero: tensor<i8>, %start: !sums) -> !sums {
  %w = arith.constant dense<[[1, -2], [3, 4], [-128, 127]]> : !w
  %empty = tensor.empty() : !wide
  %d = linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> ()>, #id], iterator_types = ["parallel", "parallel"]}
      ins(%x, %zero : !x, tensor<i8>) outs(%empty : !wide) {
  ^bb0(%a: i8, %b: i8, %out: i16):
    %p = arith.extui %a : i8 to i16
    %q = arith.extui %b : i8 to i16
    %r = arith.subi %q, %p : i16
    linalg.yield %r : i16
  } -> !wide
  %y = linalg.matmul ins(%d, %w : !wide, !w) outs(%start : !sums) -> !sums
  return %y : !sums
}

// CHECK-LABEL: @transposed
// CHECK: linalg.matmul
func.func @transposed(%x: !x, %zero: tensor<i8>, %start: !sums) -> !sums {
  %w = arith.constant dense<[[1, -2], [3, 4], [-128, 127]]> : !w
  %empty = tensor.empty() : !wide
  %d = linalg.generic {indexing_maps = [affine_map<(i, k) -> (k, i)>, affine_map<(i, k) -> ()>, #id], iterator_types = ["parallel", "parallel"]}
      ins(%x, %zero : !x, tensor<i8>) outs(%empty : !wide) {
  ^bb0(%a: i8, %b: i8, %out: i16):
    %p = arith.extui %a : i8 to i16
    %q = arith.extui %b : i8 to i16
    %r = arith.subi %p, %q : i16
    linalg.yield %r : i16
  } -> !wide
  %y = linalg.matmul ins(%d, %w : !wide, !w) outs(%start : !sums) -> !sums
  return %y : !sums
}

// Each weight counts several times in a sum.
// CHECK-LABEL: @a_loop_that_the_weights_lack
// CHECK-NOT: arith.xori
func.func @a_loop_that_the_weights_lack(%x: !x, %start: tensor<2xi32>) -> tensor<2xi32> {
  %w = arith.constant dense<[[1, -2], [3, 4], [-128, 127]]> : !w
  %y = linalg.generic {indexing_maps = [affine_map<(j, i, k) -> (i, k)>, affine_map<(j, i, k) -> (k, j)>, affine_map<(j, i, k) -> (j)>], iterator_types = ["parallel", "reduction", "reduction"]}
      ins(%x, %w : !x, !w) outs(%start : tensor<2xi32>) {
  ^bb0(%a: i8, %b: i8, %sum: i32):
    %p = arith.extsi %a : i8 to i32
    %q = arith.extsi %b : i8 to i32
    %term = arith.muli %p, %q : i32
    %new = arith.addi %sum, %term : i32
    linalg.yield %new : i32
  } -> tensor<2xi32>
  return %y : tensor<2xi32>
}
