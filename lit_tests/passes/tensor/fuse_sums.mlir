// RUN: bufplan-opt %s --fuse-sums | FileCheck %s
// RUN: bufplan-opt %s --fuse-sums --bufferize --lower-plan | FileCheck %s --check-prefix=LOOPS
// RUN: bufplan-opt %s --fuse-sums --bufferize --lower-plan --emit-kernels | FileCheck %s --check-prefix=KERNELS
// RUN: %check_results fuse-sums
// RUN: %check_results fuse-sums,bufferize,lower-plan,convert-linalg-to-loops
// RUN: %check_results bufplan-optimize
!x = tensor<6x5xi8>
!w = tensor<5x4xi8>
!wide = tensor<6x4xi32>
!narrow = tensor<6x4xi8>
#all = affine_map<(i, j, k) -> (i, j)>
#product = {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, #all], iterator_types = ["parallel", "parallel", "reduction"]}

// CHECK-LABEL: @bias_product_shift_and_clamp
// CHECK-NOT: tensor<6x4xi32>
// CHECK: linalg.generic {{.*}} "reduction"]} {{.*}} outs(%{{.*}} : tensor<6x4xi8>)
// CHECK: "bufplan.sum"
// CHECK: arith.trunci
// CHECK: arith.maxsi
// CHECK-NOT: linalg.generic
// LOOPS-LABEL: @bias_product_shift_and_clamp
// LOOPS: iterator_types = ["parallel", "parallel"]
// LOOPS: scf.for
// LOOPS-COUNT-2: memref.load
// LOOPS: arith.trunci
// KERNELS-LABEL: func.func @bias_product_shift_and_clamp
// KERNELS-NOT: linalg.generic
// KERNELS: call @generic_kernel
// KERNELS-NEXT: return
func.func @bias_product_shift_and_clamp(%x: !x, %w: !w, %bias: tensor<4xi32>) -> !narrow {
  %e = tensor.empty() : !wide
  %start = linalg.broadcast ins(%bias : tensor<4xi32>) outs(%e : !wide) dimensions = [0]
  %sums = linalg.matmul ins(%x, %w : !x, !w) outs(%start : !wide) -> !wide
  %one = arith.constant dense<1> : !wide
  %half = arith.shrsi %sums, %one : !wide
  %bytes = arith.trunci %half : !wide to !narrow
  %least = arith.constant dense<50> : !narrow
  %y = arith.maxsi %bytes, %least : !narrow
  return %y : !narrow
}

// CHECK-LABEL: @a_window_behind_a_reshape
// CHECK: "bufplan.sum"
// CHECK-NOT: linalg.generic
func.func @a_window_behind_a_reshape(%x: tensor<1x7x7x2xi8>) -> tensor<18xi8> {
  %zero = arith.constant 0 : i32
  %e = tensor.empty() : tensor<1x3x3x2xi32>
  %window = tensor.empty() : tensor<3x2xi32>
  %start = linalg.fill ins(%zero : i32) outs(%e : tensor<1x3x3x2xi32>) -> tensor<1x3x3x2xi32>
  %sums = linalg.pooling_nhwc_sum {strides = dense<2> : vector<2xi64>, dilations = dense<1> : vector<2xi64>} ins(%x, %window : tensor<1x7x7x2xi8>, tensor<3x2xi32>) outs(%start : tensor<1x3x3x2xi32>) -> tensor<1x3x3x2xi32>
  %flat = tensor.collapse_shape %sums [[0, 1, 2, 3]] : tensor<1x3x3x2xi32> into tensor<18xi32>
  %y = arith.trunci %flat : tensor<18xi32> to tensor<18xi8>
  return %y : tensor<18xi8>
}

// One sum for an op: the other stays wide.
// CHECK-LABEL: @two_sums
// CHECK: linalg.matmul
// CHECK: "bufplan.sum"
// CHECK-NOT: "bufplan.sum"
func.func @two_sums(%x: !x, %v: !w, %w: !w, %start: !wide) -> !narrow {
  %a = linalg.matmul ins(%x, %v : !x, !w) outs(%start : !wide) -> !wide
  %b = linalg.matmul ins(%x, %w : !x, !w) outs(%start : !wide) -> !wide
  %both = arith.subi %a, %b : !wide
  %y = arith.trunci %both : !wide to !narrow
  return %y : !narrow
}

// CHECK-LABEL: @a_sum_of_narrowed_sums
// CHECK-COUNT-2: "bufplan.sum"
func.func @a_sum_of_narrowed_sums(%x: !x, %w: !w, %start: !wide, %totals: tensor<6xi32>) -> tensor<6xi8> {
  %sums = linalg.matmul ins(%x, %w : !x, !w) outs(%start : !wide) -> !wide
  %bytes = arith.trunci %sums : !wide to !narrow
  %again = arith.extsi %bytes : !narrow to !wide
  %rows = linalg.reduce { arith.addi } ins(%again : !wide) outs(%totals : tensor<6xi32>) dimensions = [1]
  %y = arith.trunci %rows : tensor<6xi32> to tensor<6xi8>
  return %y : tensor<6xi8>
}

// CHECK-LABEL: @the_sums_are_needed_too
// CHECK-NOT: "bufplan.sum"
func.func @the_sums_are_needed_too(%x: !x, %w: !w, %start: !wide) -> (!narrow, !wide) {
  %sums = linalg.matmul ins(%x, %w : !x, !w) outs(%start : !wide) -> !wide
  %y = arith.trunci %sums : !wide to !narrow
  return %y, %sums : !narrow, !wide
}

// CHECK-LABEL: @a_term_that_depends_on_the_sum
// CHECK-NOT: "bufplan.sum"
func.func @a_term_that_depends_on_the_sum(%x: tensor<6x5xi32>, %start: !wide) -> !narrow {
  %sums = linalg.generic #product ins(%x : tensor<6x5xi32>) outs(%start : !wide) {
  ^bb0(%in: i32, %out: i32):
    %term = arith.xori %in, %out : i32
    %sum = arith.addi %out, %term : i32
    linalg.yield %sum : i32
  } -> !wide
  %y = arith.trunci %sums : !wide to !narrow
  return %y : !narrow
}

// CHECK-LABEL: @no_sum_but_a_product
// CHECK-NOT: "bufplan.sum"
func.func @no_sum_but_a_product(%x: tensor<6x5xi32>, %start: !wide) -> !narrow {
  %products = linalg.generic #product ins(%x : tensor<6x5xi32>) outs(%start : !wide) {
  ^bb0(%in: i32, %out: i32):
    %product = arith.muli %out, %in : i32
    linalg.yield %product : i32
  } -> !wide
  %y = arith.trunci %products : !wide to !narrow
  return %y : !narrow
}

// With no terms the fused op would not run, and so not write its start.
// CHECK-LABEL: @there_may_be_no_terms
// CHECK-NOT: "bufplan.sum"
func.func @there_may_be_no_terms(%x: tensor<6x?xi8>, %w: tensor<?x4xi8>, %start: !wide) -> !narrow {
  %sums = linalg.matmul ins(%x, %w : tensor<6x?xi8>, tensor<?x4xi8>) outs(%start : !wide) -> !wide
  %y = arith.trunci %sums : !wide to !narrow
  return %y : !narrow
}

// A band can accumulate these, and so make what they read in pieces.
// CHECK-LABEL: @few_sums_of_much
// CHECK-NOT: "bufplan.sum"
func.func @few_sums_of_much(%x: tensor<1x512xi8>, %w: tensor<512x4xi8>, %start: tensor<1x4xi32>) -> tensor<1x4xi8> {
  %sums = linalg.matmul ins(%x, %w : tensor<1x512xi8>, tensor<512x4xi8>) outs(%start : tensor<1x4xi32>) -> tensor<1x4xi32>
  %y = arith.trunci %sums : tensor<1x4xi32> to tensor<1x4xi8>
  return %y : tensor<1x4xi8>
}
