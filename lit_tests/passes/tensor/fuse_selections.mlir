// RUN: bufplan-opt %s --fuse-elementwise | FileCheck %s
// RUN: %check_results fuse-elementwise
!table = tensor<9x9xf32>
!picks = tensor<9xf32>
#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}

// CHECK-LABEL: @one_of_each_row
// CHECK: "reduction"
// CHECK: math.sqrt
// CHECK: arith.select
// CHECK-NOT: tensor.extract
func.func @one_of_each_row(%a: !table, %labels: tensor<9xi32>) -> !picks {
  %t = math.sqrt %a : !table
  %e = tensor.empty() : !picks
  %r = linalg.generic #each ins(%labels : tensor<9xi32>) outs(%e : !picks) {
  ^bb0(%label: i32, %out: f32):
    %i = linalg.index 0 : index
    %j = arith.index_cast %label : i32 to index
    %v = tensor.extract %t[%i, %j] : !table
    linalg.yield %v : f32
  } -> !picks
  return %r : !picks
}

// CHECK-LABEL: @one_of_each_column
// CHECK: "reduction"
// CHECK: math.sqrt
// CHECK: arith.select
// CHECK-NOT: tensor.extract
func.func @one_of_each_column(%a: !table, %labels: tensor<9xi32>) -> !picks {
  %t = math.sqrt %a : !table
  %e = tensor.empty() : !picks
  %r = linalg.generic #each ins(%labels : tensor<9xi32>) outs(%e : !picks) {
  ^bb0(%label: i32, %out: f32):
    %i = linalg.index 0 : index
    %j = arith.index_cast %label : i32 to index
    %v = tensor.extract %t[%j, %i] : !table
    linalg.yield %v : f32
  } -> !picks
  return %r : !picks
}

// It is whole anyway.
// CHECK-LABEL: @from_an_argument
// CHECK-NOT: "reduction"
// CHECK: tensor.extract
func.func @from_an_argument(%a: !table, %labels: tensor<9xi32>) -> !picks {
  %t = math.sqrt %a : !table
  %e = tensor.empty() : !picks
  %r = linalg.generic #each ins(%labels : tensor<9xi32>) outs(%e : !picks) {
  ^bb0(%label: i32, %out: f32):
    %i = linalg.index 0 : index
    %j = arith.index_cast %label : i32 to index
    %v = tensor.extract %a[%i, %j] : !table
    linalg.yield %v : f32
  } -> !picks
  return %r : !picks
}

// CHECK-LABEL: @returned_too
// CHECK-NOT: "reduction"
// CHECK: tensor.extract
func.func @returned_too(%a: !table, %labels: tensor<9xi32>) -> (!picks, !table) {
  %t = math.sqrt %a : !table
  %e = tensor.empty() : !picks
  %r = linalg.generic #each ins(%labels : tensor<9xi32>) outs(%e : !picks) {
  ^bb0(%label: i32, %out: f32):
    %i = linalg.index 0 : index
    %j = arith.index_cast %label : i32 to index
    %v = tensor.extract %t[%i, %j] : !table
    linalg.yield %v : f32
  } -> !picks
  return %r, %t : !picks, !table
}

// CHECK-LABEL: @two_indices_from_data
// CHECK-NOT: "reduction"
// CHECK: tensor.extract
func.func @two_indices_from_data(%a: !table, %labels: tensor<9xi32>) -> !picks {
  %t = math.sqrt %a : !table
  %e = tensor.empty() : !picks
  %r = linalg.generic #each ins(%labels : tensor<9xi32>) outs(%e : !picks) {
  ^bb0(%label: i32, %out: f32):
    %i = linalg.index 0 : index
    %j = arith.index_cast %label : i32 to index
    %v = tensor.extract %t[%j, %j] : !table
    linalg.yield %v : f32
  } -> !picks
  return %r : !picks
}

// Each label would take a pass over the whole table.
// CHECK-LABEL: @many_of_one_row
// CHECK-NOT: "reduction"
// CHECK: tensor.extract
func.func @many_of_one_row(%a: !picks, %labels: tensor<9xi32>) -> !picks {
  %t = math.sqrt %a : !picks
  %e = tensor.empty() : !picks
  %r = linalg.generic #each ins(%labels : tensor<9xi32>) outs(%e : !picks) {
  ^bb0(%label: i32, %out: f32):
    %j = arith.index_cast %label : i32 to index
    %v = tensor.extract %t[%j] : !picks
    linalg.yield %v : f32
  } -> !picks
  return %r : !picks
}
