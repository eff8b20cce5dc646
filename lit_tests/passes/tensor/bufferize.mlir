// RUN: bufplan-opt %s --bufferize | FileCheck %s
// RUN: %check_results bufplan-optimize --our-bufferization
!t = tensor<4xf32>

// CHECK-LABEL: @argument_is_neither_written_nor_returned(%arg0: memref<4xf32>, %arg1: f32)
// CHECK-NOT: memref.store {{.*}} %arg0
// CHECK: return %alloc{{.*}}, %alloc
func.func @argument_is_neither_written_nor_returned(%a: !t, %x: f32) -> (!t, !t) {
  %c0 = arith.constant 0 : index
  %b = tensor.insert %x into %a[%c0] : !t
  return %a, %b : !t, !t
}

// No plan can know these sizes, so the buffers get frees.
// CHECK-LABEL: @grows
// CHECK: memref.dealloc
func.func @grows(%n: index, %a: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%old = %a) -> tensor<?xf32> {
    %new = tensor.concat dim(0) %old, %a : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %new : tensor<?xf32>
  }
  return %r : tensor<?xf32>
}

func.func @softmax(%a: !t) -> !t {
  %r = linalg.softmax dimension(0) ins(%a : !t) outs(%a : !t) -> !t
  return %r : !t
}

func.func @recursive(%n: index, %a: !t) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %more = arith.cmpi ugt, %n, %c0 : index
  %r = scf.if %more -> !t {
    %m = arith.subi %n, %c1 : index
    %b = arith.addf %a, %a : !t
    %c = func.call @recursive(%m, %b) : (index, !t) -> !t
    scf.yield %c : !t
  } else {
    scf.yield %a : !t
  }
  return %r : !t
}
