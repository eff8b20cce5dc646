// RUN: bufplan-opt %s --buffer-deallocation-pipeline --normalize-frees | FileCheck %s --implicit-check-not=memref.dealloc
// RUN: %check_results buffer-deallocation-pipeline,normalize-frees,plan-memory
!buf = memref<16xf32>

// CHECK-LABEL: @ownership_tests_go
// CHECK-NOT: extract_aligned_pointer_as_index
// CHECK: return
func.func @ownership_tests_go(%c: i1, %n: index, %out: !buf) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %out) -> !buf {
    %new = memref.alloc() : !buf
    linalg.square ins(%out : !buf) outs(%new : !buf)
    %next = arith.select %c, %new, %old : !buf
    scf.yield %next : !buf
  }
  linalg.add ins(%last, %out : !buf, !buf) outs(%out : !buf)
  return
}
