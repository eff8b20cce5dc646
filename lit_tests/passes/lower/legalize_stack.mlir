// RUN: bufplan-opt %s --legalize-stack | FileCheck %s
// RUN: %check_results legalize-stack

// CHECK-LABEL: @a_loop_in_a_scope
// CHECK-NEXT: memref.alloca()
// CHECK-NOT: memref.alloca
// CHECK: return
func.func @a_loop_in_a_scope(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = memref.alloca_scope -> f32 {
    %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> f32 {
      %a = memref.alloca() : memref<8xf32>
      linalg.fill ins(%sum : f32) outs(%a : memref<8xf32>)
      %v = memref.load %a[%i] : memref<8xf32>
      %next = arith.addf %v, %x : f32
      scf.yield %next : f32
    }
    memref.alloca_scope.return %total : f32
  }
  return %r : f32
}

// CHECK-LABEL: @a_large_one
// CHECK-NOT: memref.alloca
// CHECK: memref.alloc()
// CHECK: memref.dealloc
func.func @a_large_one(%x: f32, %i: index) -> f32 {
  %a = memref.alloca() : memref<20000xf32>
  linalg.fill ins(%x : f32) outs(%a : memref<20000xf32>)
  %v = memref.load %a[%i] : memref<20000xf32>
  return %v : f32
}
