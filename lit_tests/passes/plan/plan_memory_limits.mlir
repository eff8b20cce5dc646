// RUN: bufplan-opt %s --plan-memory='capacity=1:64 fast-space=1' --verify-plan | FileCheck %s --check-prefix=FAST
// RUN: %check_results 'plan-memory{capacity=1:64 fast-space=1}'
// RUN: not bufplan-opt %s --plan-memory=capacity=100 2>&1 | FileCheck %s --check-prefix=FULL
// RUN: bufplan-opt %s --plan-memory=borrow-results --verify-plan | FileCheck %s --check-prefix=BORROW
// RUN: %check_results 'plan-memory{borrow-results}'
!buf = memref<16xf32>

// FAST: "bufplan.slot"{{.*}} -> memref<16xf32>
// FAST: "bufplan.slot"{{.*}} -> memref<16xf32, 1>
// FAST-NEXT: memref.memory_space_cast
// FULL: error: cannot pack memory space 0 of @f: impossible: 128 bytes are live at once, and the capacity is 100
// FULL-COUNT-2: note: a buffer of 64 bytes
// BORROW: "bufplan.arena"() {{.*}} result, {{.*}} memref<64xi8>
// BORROW: "bufplan.arena"() {{.*}} memref<64xi8>
// BORROW-NOT: memref.alloc
func.func @f(%n: index, %x: f32, %out: !buf) -> !buf {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %cold = memref.alloc() : !buf
  %hot = memref.alloc() : !buf
  %result = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%cold : !buf)
  linalg.fill ins(%x : f32) outs(%hot : !buf)
  scf.for %i = %c0 to %n step %c1 {
    linalg.add ins(%out, %hot : !buf, !buf) outs(%hot : !buf)
  }
  linalg.add ins(%cold, %hot : !buf, !buf) outs(%hot : !buf)
  memref.copy %hot, %result : !buf to !buf
  return %result : !buf
}
