// RUN: bufplan-opt %s --place-frees | FileCheck %s --implicit-check-not=memref.dealloc
// RUN: %check_results place-frees

!m = memref<8xf32>

// CHECK-LABEL: @late_and_early
// CHECK: %[[A:.*]] = memref.alloc()
// CHECK-NEXT: linalg.fill
// CHECK-NEXT: memref.load
// CHECK-NEXT: memref.dealloc %[[A]]
// CHECK-NEXT: %[[B:.*]] = memref.alloc()
// CHECK: memref.dealloc %[[B]]
func.func @late_and_early(%x: f32, %i: index) -> f32 {
  %b = memref.alloc() : !m
  %a = memref.alloc() : !m
  linalg.fill ins(%x : f32) outs(%a : !m)
  %y = memref.load %a[%i] : !m
  linalg.fill ins(%y : f32) outs(%b : !m)
  %z = memref.load %b[%i] : !m
  memref.dealloc %a : !m
  return %z : f32
}

// The value that is handed on takes the duty to free with it.
// CHECK-LABEL: @handed_on
// CHECK: %[[FIRST:.*]] = memref.alloc()
// CHECK: %[[R:.*]] = scf.if
// CHECK-NEXT: scf.yield %[[FIRST]]
// CHECK: linalg.add
// CHECK-NEXT: memref.dealloc %[[FIRST]]
// CHECK: memref.dealloc %[[R]]
func.func @handed_on(%c: i1, %x: f32, %i: index) -> f32 {
  %first = memref.alloc() : !m
  linalg.fill ins(%x : f32) outs(%first : !m)
  %r = scf.if %c -> !m {
    scf.yield %first : !m
  } else {
    %new = memref.alloc() : !m
    linalg.add ins(%first, %first : !m, !m) outs(%new : !m)
    scf.yield %new : !m
  }
  %y = memref.load %r[%i] : !m
  return %y : f32
}

// Here the first is still read afterwards, so only the run tells what the loop may free.
// CHECK-LABEL: @held_twice
// CHECK: memref.alloca
// CHECK-COUNT-4: memref.dealloc
func.func @held_twice(%n: index, %x: f32) -> f32 {
  %c1 = arith.constant 1 : index
  %first = memref.alloc() : !m
  linalg.fill ins(%x : f32) outs(%first : !m)
  %r = scf.for %i = %c1 to %n step %c1 iter_args(%old = %first) -> !m {
    %new = memref.alloc() : !m
    linalg.add ins(%old, %first : !m, !m) outs(%new : !m)
    scf.yield %new : !m
  }
  %y = memref.load %r[%c1] : !m
  return %y : f32
}

// An argument is not ours to free.
// CHECK-LABEL: @may_be_an_argument
// CHECK: memref.alloca
// CHECK-COUNT-2: memref.dealloc
func.func @may_be_an_argument(%c: i1, %given: !m, %i: index) -> f32 {
  %r = scf.if %c -> !m {
    scf.yield %given : !m
  } else {
    %new = memref.alloc() : !m
    linalg.add ins(%given, %given : !m, !m) outs(%new : !m)
    scf.yield %new : !m
  }
  %y = memref.load %r[%i] : !m
  return %y : f32
}

func.func private @new_and_old(%given: !m) -> (!m, !m) {
  %new = memref.alloc() : !m
  memref.copy %given, %new : !m to !m
  return %new, %given : !m, !m
}

// CHECK-LABEL: @from_a_callee
// CHECK: %[[R:.*]]:2 = call
// CHECK: memref.dealloc %[[R]]#0
func.func @from_a_callee(%given: !m) {
  %new, %old = call @new_and_old(%given) : (!m) -> (!m, !m)
  linalg.add ins(%new, %new : !m, !m) outs(%old : !m)
  return
}

// CHECK-LABEL: @handed_on_and_kept
// CHECK: memref.alloca
// CHECK-COUNT-3: memref.dealloc
func.func @handed_on_and_kept(%c: i1, %given: !m) {
  %first = memref.alloc() : !m
  memref.copy %given, %first : !m to !m
  %r = scf.if %c -> !m {
    scf.yield %first : !m
  } else {
    %new = memref.alloc() : !m
    linalg.add ins(%given, %given : !m, !m) outs(%new : !m)
    scf.yield %new : !m
  }
  linalg.mul ins(%r, %first : !m, !m) outs(%given : !m)
  return
}

// It dies on one way into the last block, and sooner on the other.
// CHECK-LABEL: @dies_on_an_edge
// CHECK: memref.alloca
// CHECK-COUNT-3: memref.dealloc
func.func @dies_on_an_edge(%c: i1, %given: !m) {
  %a = memref.alloc() : !m
  memref.copy %given, %a : !m to !m
  cf.cond_br %c, ^use, ^end
^use:
  linalg.mul ins(%a, %a : !m, !m) outs(%given : !m)
  cf.br ^end
^end:
  return
}
