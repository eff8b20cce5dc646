// RUN: bufplan-opt %s --version-functions | FileCheck %s
// RUN: %check_results version-functions
!buf = memref<8xf32>

// CHECK: func.func private @two.usual(%arg0: memref<8xf32> {llvm.noalias}, %arg1: memref<8xf32> {llvm.noalias})
// CHECK: func.func private @two.as_written({{.*}} attributes {bufplan.fallback
// CHECK-LABEL: func.func @two(
// CHECK: memref.extract_aligned_pointer_as_index
// CHECK: scf.if
// CHECK-NEXT: call @two.usual
// CHECK-NEXT: else
// CHECK-NEXT: call @two.as_written
func.func @two(%in: !buf, %out: !buf) {
  %t = memref.alloc() : !buf
  linalg.sqrt ins(%in : !buf) outs(%t : !buf)
  linalg.sqrt ins(%t : !buf) outs(%out : !buf)
  memref.dealloc %t : !buf
  return
}

// An argument may overlap the global, which the test would not show.
// CHECK-NOT: .usual
memref.global "private" @state : !buf = dense<4.0>
func.func @with_a_global(%in: !buf, %out: !buf) {
  %t = memref.alloc() : !buf
  %state = memref.get_global @state : !buf
  linalg.add ins(%in, %state : !buf, !buf) outs(%t : !buf)
  linalg.sqrt ins(%t : !buf) outs(%out : !buf)
  memref.dealloc %t : !buf
  return
}
