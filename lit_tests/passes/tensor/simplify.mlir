// RUN: bufplan-opt %s --simplify | FileCheck %s
// RUN: bufplan-opt %s --canonicalize | FileCheck %s --check-prefix=UPSTREAM
// RUN: %check_results simplify
!dyn = tensor<?xf32>

// CHECK-LABEL: @chained_casts
// CHECK-NEXT: return %arg0
func.func @chained_casts(%a: tensor<4xf32>) -> tensor<4xf32> {
  %b = tensor.cast %a : tensor<4xf32> to !dyn
  %c = tensor.cast %b : !dyn to tensor<4xf32>
  return %c : tensor<4xf32>
}

// CHECK-LABEL: @constant_size
// CHECK: tensor.empty() : tensor<4xf32>
func.func @constant_size(%x: f32) -> !dyn {
  %c4 = arith.constant 4 : index
  %e = tensor.empty(%c4) : !dyn
  %f = linalg.fill ins(%x : f32) outs(%e : !dyn) -> !dyn
  return %f : !dyn
}

// CHECK-LABEL: @self_copy
// CHECK-NEXT: return
func.func @self_copy(%a: memref<4xf32>) {
  memref.copy %a, %a : memref<4xf32> to memref<4xf32>
  return
}

// CHECK-LABEL: @carried_but_unchanged
// CHECK-NOT: iter_args
// CHECK: memref.store %arg1, %arg0
func.func @carried_but_unchanged(%a: memref<8xf32>, %x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%m = %a) -> memref<8xf32> {
    memref.store %x, %m[%i] : memref<8xf32>
    scf.yield %m : memref<8xf32>
  }
  return
}

// The size of a result is that of its init, also where the loops are shorter.
// CHECK-LABEL: @sizes
// CHECK-DAG: %[[A:.*]] = tensor.dim %arg0
// CHECK-DAG: %[[PADDED:.*]] = arith.addi %arg1, %[[A]]
// CHECK-NOT: linalg
// CHECK: return %[[PADDED]]
func.func @sizes(%a: !dyn, %n: index, %x: f32) -> index {
  %c0 = arith.constant 0 : index
  %padded = tensor.pad %a low[%n] high[0] { ^bb0(%i: index): tensor.yield %x : f32 } : !dyn to !dyn
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i + 1)>], iterator_types = ["parallel"]}
      ins(%a : !dyn) outs(%padded : !dyn) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> !dyn
  %size = tensor.dim %r, %c0 : !dyn
  return %size : index
}

// CHECK-LABEL: @constant_slice_keeps_its_dropped_dimension
// CHECK: tensor.extract_slice %arg0[1, 0, 0] [1, 3, 1] [1, 1, 1] : tensor<2x3x3xf32> to tensor<1x3xf32>
func.func @constant_slice_keeps_its_dropped_dimension(%a: tensor<2x3x3xf32>) -> tensor<1x?xf32> {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %s = tensor.extract_slice %a[%c1, 0, 0] [1, %c3, 1] [1, 1, 1] : tensor<2x3x3xf32> to tensor<1x?xf32>
  return %s : tensor<1x?xf32>
}

// As attributes, these numbers would not verify.
// CHECK-LABEL: @slice_in_dead_code
// CHECK: tensor.extract_slice %arg0[%c9]
func.func @slice_in_dead_code(%a: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %c9 = arith.constant 9 : index
  %never = arith.cmpi eq, %n, %c9 : index
  %r = scf.if %never -> tensor<4xf32> {
    %s = tensor.extract_slice %a[%c9] [4] [1] : tensor<4xf32> to tensor<4xf32>
    scf.yield %s : tensor<4xf32>
  } else {
    scf.yield %a : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @assertions_and_unreachable_blocks
// CHECK-NOT: "holds"
// CHECK: "may fail"
// CHECK-NOT: "unreachable"
func.func @assertions_and_unreachable_blocks(%n: index) {
  %true = arith.constant true
  %false = arith.constant false
  %c0 = arith.constant 0 : index
  %positive = arith.cmpi sgt, %n, %c0 : index
  cf.assert %true, "holds"
  cf.assert %positive, "may fail"
  return
^dead:
  cf.assert %false, "unreachable"
  return
}

// A pattern that we do not trust stays upstream's.
// CHECK-LABEL: @carried_cast
// CHECK: iter_args({{.*}}) -> (tensor<?xf32>)
// UPSTREAM-LABEL: @carried_cast
// UPSTREAM: iter_args({{.*}}) -> (tensor<4xf32>)
func.func @carried_cast(%a: tensor<4xf32>, %n: index, %x: f32) -> !dyn {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = tensor.cast %a : tensor<4xf32> to !dyn
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %start) -> !dyn {
    %next = tensor.insert %x into %t[%i] : !dyn
    scf.yield %next : !dyn
  }
  return %r : !dyn
}
