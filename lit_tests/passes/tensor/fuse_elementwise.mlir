// RUN: bufplan-opt %s --fuse-elementwise | FileCheck %s
// RUN: %check_results fuse-elementwise --our-bufferization
!t = tensor<4x4xf32>

// CHECK-LABEL: @chain
// CHECK: math.sqrt
// CHECK-NEXT: math.exp
func.func @chain(%a: !t) -> !t {
  %b = math.sqrt %a : !t
  %c = math.exp %b : !t
  return %c : !t
}

// The transpose becomes an indexing map; the root would be taken four times over, so it stays apart.
// CHECK-LABEL: @before_a_matmul
// CHECK: math.sqrt
// CHECK-NEXT: linalg.yield
// CHECK-NOT: linalg.yield %in
// CHECK: "reduction"
func.func @before_a_matmul(%a: !t, %init: !t) -> !t {
  %b = math.sqrt %a : !t
  %empty = tensor.empty() : !t
  %c = linalg.transpose ins(%b : !t) outs(%empty : !t) permutation = [1, 0]
  %d = linalg.matmul ins(%a, %c : !t, !t) outs(%init : !t) -> !t
  return %d : !t
}

// Both uses end in one op, so the root is taken once.
// CHECK-LABEL: @diamond
// CHECK: math.sqrt
// CHECK-NOT: {{math.sqrt|linalg.generic}}
// CHECK: return
func.func @diamond(%a: !t) -> !t {
  %b = math.sqrt %a : !t
  %c = math.exp %b : !t
  %d = arith.mulf %b, %c : !t
  return %d : !t
}

// CHECK-LABEL: @needed_elsewhere
// CHECK: math.sqrt
// CHECK-NEXT: linalg.yield
// CHECK-NOT: math.sqrt
func.func @needed_elsewhere(%a: !t) -> (!t, !t) {
  %b = math.sqrt %a : !t
  %c = math.exp %b : !t
  return %b, %c : !t, !t
}

// CHECK-LABEL: @not_into_a_loop
// CHECK: math.sqrt
// CHECK: scf.for
// CHECK-NOT: math.sqrt
func.func @not_into_a_loop(%a: !t, %n: index) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %b = math.sqrt %a : !t
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %a) -> !t {
    %next = arith.addf %s, %b : !t
    scf.yield %next : !t
  }
  return %r : !t
}

// CHECK-LABEL: @widening_is_repeated
// CHECK: arith.extf
// CHECK-NEXT: math.sqrt
// CHECK: arith.extf
// CHECK-NEXT: math.exp
!wide = tensor<4x4xf64>
func.func @widening_is_repeated(%a: !t) -> (!wide, !wide) {
  %b = arith.extf %a : !t to !wide
  %c = math.sqrt %b : !wide
  %d = math.exp %b : !wide
  return %c, %d : !wide, !wide
}

// The first output stays, since the second is computed from it. The third goes.
// CHECK-LABEL: @unused_outputs
// CHECK: :2 = linalg.generic
// CHECK-NOT: arith.mulf
!row = tensor<4xf32>
#all = affine_map<(i, j) -> (i, j)>
#rows = affine_map<(i, j) -> (i)>
func.func @unused_outputs(%a: !t, %init: !row) -> !row {
  %r:3 = linalg.generic {indexing_maps = [#all, #rows, #rows, #rows], iterator_types = ["parallel", "reduction"]}
      ins(%a : !t) outs(%init, %init, %init : !row, !row, !row) {
  ^bb0(%x: f32, %sum: f32, %sums: f32, %product: f32):
    %s = arith.addf %sum, %x : f32
    %ss = arith.addf %sums, %s : f32
    %p = arith.mulf %product, %x : f32
    linalg.yield %s, %ss, %p : f32, f32, f32
  } -> (!row, !row, !row)
  return %r#1 : !row
}

// Nothing but the broadcast told the length of the sum.
// CHECK-LABEL: @a_loop_keeps_its_size
// CHECK: ins(%arg0, %{{.*}} : tensor<4xf32>, tensor<4xi8>)
func.func @a_loop_keeps_its_size(%a: !row) -> !row {
  %e = tensor.empty() : !t
  %b = linalg.broadcast ins(%a : !row) outs(%e : !t) dimensions = [1]
  %r = linalg.reduce { arith.addf } ins(%b : !t) outs(%a : !row) dimensions = [1]
  return %r : !row
}

// CHECK-LABEL: @a_plain_copy_goes
// CHECK-NEXT: return %arg0
func.func @a_plain_copy_goes(%a: !t) -> !t {
  %e = tensor.empty() : !t
  %b = linalg.copy ins(%a : !t) outs(%e : !t) -> !t
  return %b : !t
}

// The producer writes only a diagonal, and its init gives the rest.
// CHECK-LABEL: @partial_producer
// CHECK: outs(%arg0
// CHECK: math.exp
func.func @partial_producer(%a: !t, %x: f32) -> !t {
  %b = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]} outs(%a : !t) {
  ^bb0(%o: f32):
    linalg.yield %x : f32
  } -> !t
  %c = math.exp %b : !t
  return %c : !t
}

// An op that asserts stays scalar, and would keep its user so.
// CHECK-LABEL: @asserting_producer
// CHECK: cf.assert
// CHECK-NEXT: linalg.yield
// CHECK: math.exp
func.func @asserting_producer(%a: !t) -> !t {
  %zero = arith.constant 0.0 : f32
  %b = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]} ins(%a : !t) outs(%a : !t) {
  ^bb0(%x: f32, %o: f32):
    %ok = arith.cmpf ogt, %x, %zero : f32
    cf.assert %ok, "positive"
    linalg.yield %x : f32
  } -> !t
  %c = math.exp %b : !t
  return %c : !t
}

// CHECK-LABEL: @read_in_two_orders
// CHECK: math.sqrt
// CHECK-NEXT: linalg.yield
// CHECK-NOT: math.sqrt
func.func @read_in_two_orders(%a: !t) -> !t {
  %b = math.sqrt %a : !t
  %e = tensor.empty() : !t
  %c = linalg.transpose ins(%b : !t) outs(%e : !t) permutation = [1, 0]
  %d = arith.subf %b, %c : !t
  return %d : !t
}

// CHECK-LABEL: @a_sum_is_no_producer
// CHECK: linalg.reduce
// CHECK: math.exp
func.func @a_sum_is_no_producer(%a: !t, %init: !row) -> !row {
  %b = linalg.reduce { arith.addf } ins(%a : !t) outs(%init : !row) dimensions = [1]
  %c = math.sqrt %b : !row
  %d = math.exp %c : !row
  return %d : !row
}

// CHECK-LABEL: @a_producer_with_two_results
// CHECK: :2 = linalg.generic
func.func @a_producer_with_two_results(%a: tensor<4xi32>) -> (tensor<4xi32>, tensor<4xi32>) {
  %low, %high = arith.mului_extended %a, %a : tensor<4xi32>
  %r = arith.addi %high, %a : tensor<4xi32>
  return %low, %r : tensor<4xi32>, tensor<4xi32>
}

// CHECK-LABEL: @also_the_init
// CHECK: math.sqrt
// CHECK-NEXT: linalg.yield
// CHECK-NOT: math.sqrt
func.func @also_the_init(%a: !t) -> !t {
  %b = math.sqrt %a : !t
  %r = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]} ins(%b : !t) outs(%b : !t) {
  ^bb0(%x: f32, %o: f32):
    %sum = arith.addf %x, %o : f32
    linalg.yield %sum : f32
  } -> !t
  return %r : !t
}

// An assertion may use any of the body.
// CHECK-LABEL: @unused_output_of_an_op_that_asserts
// CHECK: cf.assert
func.func @unused_output_of_an_op_that_asserts(%a: !t) -> !t {
  %zero = arith.constant 0.0 : f32
  %r:2 = linalg.generic {indexing_maps = [#all, #all, #all], iterator_types = ["parallel", "parallel"]} ins(%a : !t) outs(%a, %a : !t, !t) {
  ^bb0(%x: f32, %o: f32, %p: f32):
    %ok = arith.cmpf ogt, %x, %zero : f32
    cf.assert %ok, "positive"
    linalg.yield %x, %zero : f32, f32
  } -> (!t, !t)
  return %r#0 : !t
}
