// RUN: bufplan-opt %s --spill-allocas | FileCheck %s
// RUN: %check_results spill-allocas
!half = memref<10000xf32>

// CHECK-LABEL: @a_small_one_stays
// CHECK: memref.alloca
func.func @a_small_one_stays(%x: f32, %i: index) -> f32 {
  %a = memref.alloca() : memref<16xf32>
  linalg.fill ins(%x : f32) outs(%a : memref<16xf32>)
  %v = memref.load %a[%i] : memref<16xf32>
  return %v : f32
}

// CHECK-LABEL: @two_that_do_not_fit_together
// CHECK: memref.alloca()
// CHECK: %[[B:.*]] = memref.alloc()
// CHECK: memref.dealloc %[[B]]
// CHECK-NEXT: return
func.func @two_that_do_not_fit_together(%x: f32, %i: index) -> f32 {
  %a = memref.alloca() : !half
  %b = memref.alloca() : !half
  linalg.fill ins(%x : f32) outs(%a : !half)
  linalg.square ins(%a : !half) outs(%b : !half)
  %v = memref.load %b[%i] : !half
  return %v : f32
}

// CHECK-LABEL: @of_a_run_time_size_in_a_loop
// CHECK: scf.for
// CHECK: %[[A:.*]] = memref.alloc(%
// CHECK: memref.dealloc %[[A]]
// CHECK-NEXT: scf.yield
func.func @of_a_run_time_size_in_a_loop(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> f32 {
    %a = memref.alloca(%n) : memref<?xf32>
    linalg.fill ins(%sum : f32) outs(%a : memref<?xf32>)
    %v = memref.load %a[%i] : memref<?xf32>
    %next = arith.addf %v, %x : f32
    scf.yield %next : f32
  }
  return %r : f32
}

// One place in the frame cannot hold both this trip's and the last one's.
// CHECK-LABEL: @the_last_one_is_still_read
// CHECK: scf.while
// CHECK-NOT: memref.alloca
// CHECK: memref.alloc()
func.func @the_last_one_is_still_read(%first: memref<f32>, %x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.while (%i = %c0, %old = %first) : (index, memref<f32>) -> (index, memref<f32>) {
    %more = arith.cmpi slt, %i, %n : index
    scf.condition(%more) %i, %old : index, memref<f32>
  } do {
  ^bb0(%i: index, %old: memref<f32>):
    %new = memref.alloca() : memref<f32>
    memref.store %x, %new[] : memref<f32>
    linalg.add ins(%old, %new : memref<f32>, memref<f32>) outs(%new : memref<f32>)
    %next = arith.addi %i, %c1 : index
    scf.yield %next, %new : index, memref<f32>
  }
  %v = memref.load %r#1[] : memref<f32>
  return %v : f32
}
