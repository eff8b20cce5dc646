// RUN: bufplan-opt %s --roll-layers=least-ops=6 | FileCheck %s
// RUN: bufplan-opt %s --roll-layers | FileCheck %s --check-prefix=FEW
// FEW-NOT: scf.for
!t = tensor<2x2xi32>

// CHECK-LABEL: @constants_are_stacked
// CHECK: %[[STACK:.*]] = arith.constant {{.*}} : tensor<3x2x2xi32>
// CHECK: scf.for %[[I:.*]] = %c0 to %c3 {{.*}} iter_args(%[[X:.*]] =
// CHECK: tensor.extract_slice %[[STACK]][%[[I]], 0, 0]
// CHECK: linalg.matmul ins(%[[X]], %[[X]]
// CHECK: bufplan.layers = 3
// CHECK-NOT: linalg.matmul
func.func @constants_are_stacked(%x0: !t) -> (!t) {
  %e = tensor.empty() : !t
  %w1 = arith.constant dense<[[1, 2], [3, 4]]> : !t
  %w2 = arith.constant dense<[[2, 2], [3, 4]]> : !t
  %w3 = arith.constant dense<[[3, 2], [3, 4]]> : !t
  %x1 = linalg.add ins(%x0, %x0 : !t, !t) outs(%e : !t) -> !t
  %a1 = linalg.matmul ins(%x1, %x1 : !t, !t) outs(%w1 : !t) -> !t
  %x2 = linalg.sub ins(%a1, %x1 : !t, !t) outs(%a1 : !t) -> !t
  %a2 = linalg.matmul ins(%x2, %x2 : !t, !t) outs(%w2 : !t) -> !t
  %x3 = linalg.sub ins(%a2, %x2 : !t, !t) outs(%a2 : !t) -> !t
  %a3 = linalg.matmul ins(%x3, %x3 : !t, !t) outs(%w3 : !t) -> !t
  %x4 = linalg.sub ins(%a3, %x3 : !t, !t) outs(%a3 : !t) -> !t
  return %x4 : !t
}

// CHECK-LABEL: @arguments_are_picked
// CHECK: scf.for
// CHECK: scf.index_switch
// CHECK: scf.yield %arg2
// CHECK: scf.yield %arg3
// CHECK: default
// CHECK: scf.yield %arg1
func.func @arguments_are_picked(%x0: !t, %w1: !t, %w2: !t, %w3: !t) -> (!t) {
  %e = tensor.empty() : !t
  %x1 = linalg.add ins(%x0, %x0 : !t, !t) outs(%e : !t) -> !t
  %a1 = linalg.matmul ins(%x1, %x1 : !t, !t) outs(%w1 : !t) -> !t
  %x2 = linalg.sub ins(%a1, %x1 : !t, !t) outs(%a1 : !t) -> !t
  %a2 = linalg.matmul ins(%x2, %x2 : !t, !t) outs(%w2 : !t) -> !t
  %x3 = linalg.sub ins(%a2, %x2 : !t, !t) outs(%a2 : !t) -> !t
  %a3 = linalg.matmul ins(%x3, %x3 : !t, !t) outs(%w3 : !t) -> !t
  %x4 = linalg.sub ins(%a3, %x3 : !t, !t) outs(%a3 : !t) -> !t
  return %x4 : !t
}

// CHECK-LABEL: @a_constant_with_another_use_is_not_stored_twice
// CHECK-NOT: tensor<3x2x2xi32>
// CHECK: scf.index_switch
func.func @a_constant_with_another_use_is_not_stored_twice(%x0: !t) -> (!t, !t) {
  %e = tensor.empty() : !t
  %w1 = arith.constant dense<[[1, 2], [3, 4]]> : !t
  %w2 = arith.constant dense<[[2, 2], [3, 4]]> : !t
  %w3 = arith.constant dense<[[3, 2], [3, 4]]> : !t
  %x1 = linalg.add ins(%x0, %x0 : !t, !t) outs(%e : !t) -> !t
  %a1 = linalg.matmul ins(%x1, %x1 : !t, !t) outs(%w1 : !t) -> !t
  %x2 = linalg.sub ins(%a1, %x1 : !t, !t) outs(%a1 : !t) -> !t
  %a2 = linalg.matmul ins(%x2, %x2 : !t, !t) outs(%w2 : !t) -> !t
  %x3 = linalg.sub ins(%a2, %x2 : !t, !t) outs(%a2 : !t) -> !t
  %a3 = linalg.matmul ins(%x3, %x3 : !t, !t) outs(%w3 : !t) -> !t
  %x4 = linalg.sub ins(%a3, %x3 : !t, !t) outs(%a3 : !t) -> !t
  return %x4, %w2 : !t, !t
}

// CHECK-LABEL: @an_inner_value_leaves
// CHECK-NOT: scf.for
func.func @an_inner_value_leaves(%x0: !t, %w1: !t, %w2: !t, %w3: !t) -> (!t, !t) {
  %e = tensor.empty() : !t
  %x1 = linalg.add ins(%x0, %x0 : !t, !t) outs(%e : !t) -> !t
  %a1 = linalg.matmul ins(%x1, %x1 : !t, !t) outs(%w1 : !t) -> !t
  %x2 = linalg.sub ins(%a1, %x1 : !t, !t) outs(%a1 : !t) -> !t
  %a2 = linalg.matmul ins(%x2, %x2 : !t, !t) outs(%w2 : !t) -> !t
  %x3 = linalg.sub ins(%a2, %x2 : !t, !t) outs(%a2 : !t) -> !t
  %a3 = linalg.matmul ins(%x3, %x3 : !t, !t) outs(%w3 : !t) -> !t
  %x4 = linalg.sub ins(%a3, %x3 : !t, !t) outs(%a3 : !t) -> !t
  return %x4, %a2 : !t, !t
}

// CHECK-LABEL: @one_layer_is_wired_otherwise
// CHECK-NOT: scf.for
func.func @one_layer_is_wired_otherwise(%x0: !t, %w1: !t, %w2: !t, %w3: !t) -> (!t) {
  %e = tensor.empty() : !t
  %x1 = linalg.add ins(%x0, %x0 : !t, !t) outs(%e : !t) -> !t
  %a1 = linalg.matmul ins(%x1, %x1 : !t, !t) outs(%w1 : !t) -> !t
  %x2 = linalg.sub ins(%a1, %x1 : !t, !t) outs(%a1 : !t) -> !t
  %a2 = linalg.matmul ins(%x2, %x2 : !t, !t) outs(%w2 : !t) -> !t
  %x3 = linalg.sub ins(%a2, %x2 : !t, !t) outs(%a2 : !t) -> !t
  %a3 = linalg.matmul ins(%x3, %x3 : !t, !t) outs(%a1 : !t) -> !t
  %x4 = linalg.sub ins(%a3, %x3 : !t, !t) outs(%a3 : !t) -> !t
  return %x4 : !t
}

// CHECK-LABEL: @the_first_input_is_read_by_all
// CHECK-NOT: scf.for
func.func @the_first_input_is_read_by_all(%x0: !t, %w1: !t, %w2: !t, %w3: !t) -> (!t) {
  %e = tensor.empty() : !t
  %x1 = linalg.add ins(%x0, %x0 : !t, !t) outs(%e : !t) -> !t
  %a1 = linalg.matmul ins(%x1, %x1 : !t, !t) outs(%w1 : !t) -> !t
  %x2 = linalg.sub ins(%a1, %x1 : !t, !t) outs(%a1 : !t) -> !t
  %a2 = linalg.matmul ins(%x2, %x2 : !t, !t) outs(%w2 : !t) -> !t
  %x3 = linalg.sub ins(%a2, %x1 : !t, !t) outs(%a2 : !t) -> !t
  %a3 = linalg.matmul ins(%x3, %x3 : !t, !t) outs(%w3 : !t) -> !t
  %x4 = linalg.sub ins(%a3, %x1 : !t, !t) outs(%a3 : !t) -> !t
  return %x4 : !t
}

// CHECK-LABEL: @a_band_could_run_through_them
// CHECK-NOT: scf.for
// CHECK: return
func.func @a_band_could_run_through_them(%x0: tensor<64xf32>) -> f32 {
  %x1 = linalg.abs ins(%x0 : tensor<64xf32>) outs(%x0 : tensor<64xf32>) -> tensor<64xf32>
  %x2 = linalg.exp ins(%x1 : tensor<64xf32>) outs(%x1 : tensor<64xf32>) -> tensor<64xf32>
  %x3 = linalg.abs ins(%x2 : tensor<64xf32>) outs(%x2 : tensor<64xf32>) -> tensor<64xf32>
  %x4 = linalg.exp ins(%x3 : tensor<64xf32>) outs(%x3 : tensor<64xf32>) -> tensor<64xf32>
  %x5 = linalg.abs ins(%x4 : tensor<64xf32>) outs(%x4 : tensor<64xf32>) -> tensor<64xf32>
  %x6 = linalg.exp ins(%x5 : tensor<64xf32>) outs(%x5 : tensor<64xf32>) -> tensor<64xf32>
  %x7 = linalg.abs ins(%x6 : tensor<64xf32>) outs(%x6 : tensor<64xf32>) -> tensor<64xf32>
  %x8 = linalg.exp ins(%x7 : tensor<64xf32>) outs(%x7 : tensor<64xf32>) -> tensor<64xf32>
  %c0 = arith.constant 0 : index
  %r = tensor.extract %x8[%c0] : tensor<64xf32>
  return %r : f32
}

// CHECK-LABEL: @the_last_layer_is_needed_in_part
// CHECK: bufplan.layers = 3
// CHECK: linalg.matmul
func.func @the_last_layer_is_needed_in_part(%x0: !t, %w: !t) -> tensor<1x2xi32> {
  %x1 = linalg.add ins(%x0, %x0 : !t, !t) outs(%x0 : !t) -> !t
  %a1 = linalg.matmul ins(%x1, %x1 : !t, !t) outs(%w : !t) -> !t
  %x2 = linalg.sub ins(%a1, %x1 : !t, !t) outs(%a1 : !t) -> !t
  %a2 = linalg.matmul ins(%x2, %x2 : !t, !t) outs(%w : !t) -> !t
  %x3 = linalg.sub ins(%a2, %x2 : !t, !t) outs(%a2 : !t) -> !t
  %a3 = linalg.matmul ins(%x3, %x3 : !t, !t) outs(%w : !t) -> !t
  %x4 = linalg.sub ins(%a3, %x3 : !t, !t) outs(%a3 : !t) -> !t
  %a4 = linalg.matmul ins(%x4, %x4 : !t, !t) outs(%w : !t) -> !t
  %x5 = linalg.sub ins(%a4, %x4 : !t, !t) outs(%a4 : !t) -> !t
  %row = tensor.extract_slice %x5[1, 0] [1, 2] [1, 1] : !t to tensor<1x2xi32>
  return %row : tensor<1x2xi32>
}

!cache = tensor<8x2xi32>

// CHECK-LABEL: @caches_are_written_in_their_buffers
// CHECK: scf.for
// CHECK: %[[CACHE:.*]] = scf.index_switch {{.*}} -> memref<8x2xi32>
// CHECK: memref.subview %[[CACHE]]
// CHECK: bufferization.materialize_in_destination
// CHECK: bufferization.to_tensor %[[CACHE]]
// CHECK: bufplan.layers = 3
func.func @caches_are_written_in_their_buffers(%x0: !t, %ok: i1, %c1: !cache {bufplan.donated = 1}, %c2: !cache {bufplan.donated = 2}, %c3: !cache {bufplan.donated = 3})
    -> (!t, !cache, !cache, !cache) {
  %n1 = tensor.insert_slice %x0 into %c1[4, 0] [2, 2] [1, 1] : !t into !cache
  %r1 = tensor.extract_slice %n1[3, 0] [2, 2] [1, 1] : !cache to !t
  %x1 = linalg.matmul ins(%r1, %r1 : !t, !t) outs(%x0 : !t) -> !t
  %n2 = tensor.insert_slice %x1 into %c2[4, 0] [2, 2] [1, 1] : !t into !cache
  %r2 = tensor.extract_slice %n2[3, 0] [2, 2] [1, 1] : !cache to !t
  %x2 = linalg.matmul ins(%r2, %r2 : !t, !t) outs(%x1 : !t) -> !t
  %n3 = tensor.insert_slice %x2 into %c3[4, 0] [2, 2] [1, 1] : !t into !cache
  %r3 = tensor.extract_slice %n3[3, 0] [2, 2] [1, 1] : !cache to !t
  %x3 = linalg.matmul ins(%r3, %r3 : !t, !t) outs(%x2 : !t) -> !t
  return %x3, %n1, %n2, %n3 : !t, !cache, !cache, !cache
}

// CHECK-LABEL: @the_old_cache_is_read
// CHECK-NOT: scf.for
func.func @the_old_cache_is_read(%x0: !t, %ok: i1, %c1: !cache {bufplan.donated = 1}, %c2: !cache {bufplan.donated = 2}, %c3: !cache {bufplan.donated = 3})
    -> (!t, !cache, !cache, !cache) {
  %n1 = tensor.insert_slice %x0 into %c1[4, 0] [2, 2] [1, 1] : !t into !cache
  %r1 = tensor.extract_slice %c1[3, 0] [2, 2] [1, 1] : !cache to !t
  %x1 = linalg.matmul ins(%r1, %r1 : !t, !t) outs(%x0 : !t) -> !t
  %n2 = tensor.insert_slice %x1 into %c2[4, 0] [2, 2] [1, 1] : !t into !cache
  %r2 = tensor.extract_slice %c2[3, 0] [2, 2] [1, 1] : !cache to !t
  %x2 = linalg.matmul ins(%r2, %r2 : !t, !t) outs(%x1 : !t) -> !t
  %n3 = tensor.insert_slice %x2 into %c3[4, 0] [2, 2] [1, 1] : !t into !cache
  %r3 = tensor.extract_slice %c3[3, 0] [2, 2] [1, 1] : !cache to !t
  %x3 = linalg.matmul ins(%r3, %r3 : !t, !t) outs(%x2 : !t) -> !t
  return %x3, %n1, %n2, %n3 : !t, !cache, !cache, !cache
}

// CHECK-LABEL: @the_call_may_still_fail
// CHECK-NOT: scf.for
func.func @the_call_may_still_fail(%x0: !t, %ok: i1, %c1: !cache {bufplan.donated = 1}, %c2: !cache {bufplan.donated = 2}, %c3: !cache {bufplan.donated = 3})
    -> (!t, !cache, !cache, !cache) {
  %n1 = tensor.insert_slice %x0 into %c1[4, 0] [2, 2] [1, 1] : !t into !cache
  %r1 = tensor.extract_slice %n1[3, 0] [2, 2] [1, 1] : !cache to !t
  %x1 = linalg.matmul ins(%r1, %r1 : !t, !t) outs(%x0 : !t) -> !t
  %n2 = tensor.insert_slice %x1 into %c2[4, 0] [2, 2] [1, 1] : !t into !cache
  %r2 = tensor.extract_slice %n2[3, 0] [2, 2] [1, 1] : !cache to !t
  %x2 = linalg.matmul ins(%r2, %r2 : !t, !t) outs(%x1 : !t) -> !t
  %n3 = tensor.insert_slice %x2 into %c3[4, 0] [2, 2] [1, 1] : !t into !cache
  %r3 = tensor.extract_slice %n3[3, 0] [2, 2] [1, 1] : !cache to !t
  %x3 = linalg.matmul ins(%r3, %r3 : !t, !t) outs(%x2 : !t) -> !t
  cf.assert %ok, "late"
  return %x3, %n1, %n2, %n3 : !t, !cache, !cache, !cache
}
