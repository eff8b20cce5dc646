// A tensor that stands for a buffer is read before that buffer changes, under each pass that moves ops on tensors.
// RUN: bufplan-opt %s --fuse-elementwise | FileCheck %s
// RUN: %check_results fuse-elementwise --our-bufferization
// RUN: %check_results reorder --our-bufferization
// RUN: %check_results 'split-peak{slack=3}' --our-bufferization
// RUN: %check_results bufplan-optimize --our-bufferization
!t = tensor<64x64xf32>
!m = memref<64x64xf32>
!row = tensor<64xf32>

// CHECK-LABEL: @written_by_a_memref_op
// CHECK: linalg.sqrt
// CHECK: linalg.fill {{.*}} memref
// CHECK-NOT: math.sqrt
func.func @written_by_a_memref_op(%state: !m, %x: f32, %init: !row) -> !row {
  %old = bufferization.to_tensor %state restrict : !m to !t
  %e = tensor.empty() : !t
  %other = tensor.empty() : !t
  %root = linalg.sqrt ins(%old : !t) outs(%e : !t) -> !t
  linalg.fill ins(%x : f32) outs(%state : !m)
  %square = linalg.square ins(%root : !t) outs(%other : !t) -> !t
  %r = linalg.reduce { arith.addf } ins(%square : !t) outs(%init : !row) dimensions = [1]
  return %r : !row
}

func.func private @copy_then_clear(%old: !t, %state: !m, %x: f32) -> !t {
  %e = tensor.empty() : !t
  %kept = linalg.copy ins(%old : !t) outs(%e : !t) -> !t
  linalg.fill ins(%x : f32) outs(%state : !m)
  return %kept : !t
}

func.func @written_in_a_callee(%state: !m, %x: f32) -> !t {
  %old = bufferization.to_tensor %state restrict : !m to !t
  %r = call @copy_then_clear(%old, %state, %x) : (!t, !m, f32) -> !t
  return %r : !t
}

// CHECK-LABEL: @written_in_a_loop
// CHECK: linalg.transpose
// CHECK: scf.for
func.func @written_in_a_loop(%state: !m, %start: !t, %n: index) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %old = bufferization.to_tensor %state restrict : !m to !t
  %e = tensor.empty() : !t
  %flipped = linalg.transpose ins(%old : !t) outs(%e : !t) permutation = [1, 0]
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %start) -> !t {
    %next = arith.addf %sum, %flipped : !t
    bufferization.materialize_in_destination %next in writable %state : (!t, !m) -> ()
    scf.yield %next : !t
  }
  return %r : !t
}

// `%root` only waits, and would be cheap to compute again.
func.func @not_computed_again(%state: !m, %a: !t, %x: f32, %init: !row) -> !row {
  %old = bufferization.to_tensor %state restrict : !m to !t
  %e = tensor.empty() : !t
  %root = linalg.negf ins(%old : !t) outs(%e : !t) -> !t
  %first = linalg.reduce { arith.addf } ins(%root : !t) outs(%init : !row) dimensions = [0]
  linalg.fill ins(%x : f32) outs(%state : !m)
  %e2 = tensor.empty() : !t
  %zero = linalg.fill ins(%x : f32) outs(%e2 : !t) -> !t
  %big = linalg.matmul ins(%a, %a : !t, !t) outs(%zero : !t) -> !t
  %rows = linalg.reduce { arith.addf } ins(%big : !t) outs(%first : !row) dimensions = [0]
  %columns = linalg.matvec ins(%big, %rows : !t, !row) outs(%init : !row) -> !row
  %r = linalg.matvec ins(%root, %columns : !t, !row) outs(%init : !row) -> !row
  return %r : !row
}

// The init is where the user wants the result.
// CHECK-LABEL: @destination_stays
// CHECK: %[[STATE:.*]] = bufferization.to_tensor
// CHECK: outs(%[[STATE]]
func.func @destination_stays(%state: !m, %a: !t) {
  %old = bufferization.to_tensor %state restrict writable : !m to !t
  %new = linalg.exp ins(%a : !t) outs(%old : !t) -> !t
  bufferization.materialize_in_destination %new in writable %state : (!t, !m) -> ()
  return
}

// It takes no memref, and writes one.
memref.global "private" @state : !m = dense<4.0>
func.func private @advance(%x: f32) {
  %state = memref.get_global @state : !m
  linalg.fill ins(%x : f32) outs(%state : !m)
  return
}

// CHECK-LABEL: @written_behind_a_call
// CHECK: linalg.sqrt
// CHECK: call @advance
func.func @written_behind_a_call(%x: f32) -> !t {
  %state = memref.get_global @state : !m
  %old = bufferization.to_tensor %state restrict : !m to !t
  %e = tensor.empty() : !t
  %root = linalg.sqrt ins(%old : !t) outs(%e : !t) -> !t
  call @advance(%x) : (f32) -> ()
  %r = math.exp %root : !t
  return %r : !t
}
