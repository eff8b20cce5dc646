// RUN: bufplan-opt %s --lower-teams | FileCheck %s --implicit-check-not=omp.
// RUN: bufplan-run %s --entry down_by_two --input '[1,1,1,1,1,1]' --expect '[1,2,1,4,1,6]' --threads 2
// RUN: bufplan-run %s --entry own_scratch --input '[1,2,3,4]' --expect '[2,4,6,8]' --threads 2
// RUN: bufplan-run %s --entry sum --input '[[1,2],[3,4]]' --expect 110

// CHECK-LABEL: @down_by_two
// CHECK: scf.parallel
func.func @down_by_two(%x: memref<6xi32>) -> memref<6xi32> {
  %one = arith.constant 1 : i32
  %five = arith.constant 5 : i32
  %down = arith.constant -2 : i32
  omp.parallel {
    omp.wsloop {
      omp.loop_nest (%n) : i32 = (%five) to (%one) inclusive step (%down) {
        %i = arith.index_cast %n : i32 to index
        %old = memref.load %x[%i] : memref<6xi32>
        %new = arith.addi %old, %n : i32
        memref.store %new, %x[%i] : memref<6xi32>
        omp.yield
      }
    }
    omp.barrier
    omp.terminator
  }
  return %x : memref<6xi32>
}

// The threads of an `scf.parallel` would share it.
// CHECK-LABEL: @own_scratch
// CHECK-NOT: scf.parallel
// CHECK: scf.for
func.func @own_scratch(%x: memref<4xi32>) -> memref<4xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  omp.parallel {
    %scratch = memref.alloca() : memref<i32>
    omp.wsloop {
      omp.simd {
        omp.loop_nest (%i) : index = (%c0) to (%c4) step (%c1) {
          %old = memref.load %x[%i] : memref<4xi32>
          memref.store %old, %scratch[] : memref<i32>
          %again = memref.load %scratch[] : memref<i32>
          %new = arith.addi %old, %again : i32
          memref.store %new, %x[%i] : memref<4xi32>
          omp.yield
        }
      } {omp.composite}
    } {omp.composite}
    omp.terminator
  }
  return %x : memref<4xi32>
}

omp.declare_reduction @add : i32 init {
^bb0(%old: i32):
  %zero = arith.constant 0 : i32
  omp.yield(%zero : i32)
} combiner {
^bb0(%a: i32, %b: i32):
  %sum = arith.addi %a, %b : i32
  omp.yield(%sum : i32)
}

// CHECK-LABEL: @sum
// CHECK-NOT: scf.parallel
// CHECK-COUNT-2: scf.for
func.func @sum(%x: memref<2x2xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %one = arith.constant 1 : i32
  %start = arith.constant 100 : i32
  %total = llvm.alloca %one x i32 : (i32) -> !llvm.ptr
  llvm.store %start, %total : i32, !llvm.ptr
  omp.parallel {
    omp.wsloop reduction(@add %total -> %own : !llvm.ptr) {
      omp.loop_nest (%i, %j) : index = (%c0, %c0) to (%c2, %c2) step (%c1, %c1) collapse(2) {
        %term = memref.load %x[%i, %j] : memref<2x2xi32>
        %old = llvm.load %own : !llvm.ptr -> i32
        %new = arith.addi %old, %term : i32
        llvm.store %new, %own : i32, !llvm.ptr
        omp.yield
      }
    }
    omp.terminator
  }
  %result = llvm.load %total : !llvm.ptr -> i32
  return %result : i32
}
