// RUN: bufplan-opt %s --lower-teams --split-input-file --verify-diagnostics

func.func @each_thread_counts(%count: memref<i32>, %one: i32, %threads: i32) {
  // expected-error @below {{its team will have one}}
  omp.parallel num_threads(%threads : i32) {
    omp.critical {
      %old = memref.load %count[] : memref<i32>
      %new = arith.addi %old, %one : i32
      memref.store %new, %count[] : memref<i32>
      omp.terminator
    }
    omp.terminator
  }
  return
}

// -----

omp.private {type = private} @own : i32
func.func @private(%x: !llvm.ptr) {
  // expected-error @below {{it has private or linear variables}}
  omp.parallel private(@own %x -> %mine : !llvm.ptr) {
    omp.terminator
  }
  return
}
