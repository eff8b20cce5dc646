// RUN: bufplan-opt %s --eliminate-copies | FileCheck %s
// RUN: %check_results eliminate-copies,in-place

!m = memref<4x4xf32>

// CHECK-LABEL: @a_choice_is_still_read
// CHECK: memref.copy
func.func @a_choice_is_still_read(%c: i1, %x: !m, %out: !m) {
  %a = memref.alloc() : !m
  %b = memref.alloc() : !m
  linalg.exp ins(%x : !m) outs(%a : !m)
  linalg.negf ins(%x : !m) outs(%b : !m)
  %s = arith.select %c, %a, %b : !m
  %d = memref.alloc() : !m
  memref.copy %s, %d : !m to !m
  linalg.add ins(%d, %x : !m, !m) outs(%d : !m)
  linalg.mul ins(%d, %a : !m, !m) outs(%out : !m)
  return
}

// CHECK-LABEL: @a_choice_changes
// CHECK: memref.copy
func.func @a_choice_changes(%c: i1, %x: !m, %out: !m) {
  %a = memref.alloc() : !m
  %b = memref.alloc() : !m
  linalg.exp ins(%x : !m) outs(%a : !m)
  linalg.negf ins(%x : !m) outs(%b : !m)
  %s = arith.select %c, %a, %b : !m
  %d = memref.alloc() : !m
  memref.copy %s, %d : !m to !m
  linalg.add ins(%a, %x : !m, !m) outs(%a : !m)
  linalg.mul ins(%d, %a : !m, !m) outs(%out : !m)
  return
}

// CHECK-LABEL: @written_through_the_select
// CHECK: memref.copy
func.func @written_through_the_select(%c: i1, %x: !m, %out: !m) {
  %a = memref.alloc() : !m
  %b = memref.alloc() : !m
  linalg.exp ins(%x : !m) outs(%a : !m)
  memref.copy %a, %b : !m to !m
  %s = arith.select %c, %b, %out : !m
  linalg.negf ins(%x : !m) outs(%s : !m)
  linalg.mul ins(%a, %x : !m, !m) outs(%out : !m)
  return
}

// The first copy outlives its select. A second select of the same buffers then seems free to overwrite them.
// CHECK-LABEL: @two_selects
// CHECK: memref.copy
func.func @two_selects(%c: i1, %x: !m, %out: !m) {
  %a = memref.alloc() : !m
  %b = memref.alloc() : !m
  linalg.exp ins(%x : !m) outs(%a : !m)
  linalg.negf ins(%x : !m) outs(%b : !m)
  %s = arith.select %c, %a, %b : !m
  %d = memref.alloc() : !m
  %room = memref.alloc() : memref<64xf32>
  %i = arith.constant 0 : index
  %first = memref.load %x[%i, %i] : !m
  linalg.fill ins(%first : f32) outs(%room : memref<64xf32>)
  memref.copy %s, %d : !m to !m
  %again = memref.load %room[%i] : memref<64xf32>
  memref.store %again, %out[%i, %i] : !m
  %t = arith.select %c, %a, %b : !m
  %e = memref.alloc() : !m
  memref.copy %t, %e : !m to !m
  linalg.add ins(%e, %x : !m, !m) outs(%e : !m)
  linalg.sub ins(%d, %e : !m, !m) outs(%out : !m)
  return
}

func.func private @turned(%m: memref<4x4xf32, strided<[?, ?]>>) -> memref<4x4xf32, strided<[?, ?]>> {
  %t = memref.transpose %m (i, j) -> (j, i) : memref<4x4xf32, strided<[?, ?]>> to memref<4x4xf32, strided<[?, ?]>>
  return %t : memref<4x4xf32, strided<[?, ?]>>
}

// CHECK-LABEL: @a_call_returns_a_view
// CHECK: call @turned
func.func @a_call_returns_a_view(%x: !m, %out: !m) {
  %a = memref.alloc() : !m
  linalg.exp ins(%x : !m) outs(%a : !m)
  %any = memref.cast %a : !m to memref<4x4xf32, strided<[?, ?]>>
  %t = call @turned(%any) : (memref<4x4xf32, strided<[?, ?]>>) -> memref<4x4xf32, strided<[?, ?]>>
  memref.copy %t, %out : memref<4x4xf32, strided<[?, ?]>> to !m
  return
}

// CHECK-LABEL: @a_loop_swaps
// CHECK: iter_args
func.func @a_loop_swaps(%n: index, %x: !m, %out: !m) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : !m
  linalg.exp ins(%x : !m) outs(%a : !m)
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a, %q = %x) -> (!m, !m) {
    scf.yield %q, %p : !m, !m
  }
  memref.copy %r#0, %out : !m to !m
  return
}

// CHECK-LABEL: @made_inside_a_region
// CHECK: scf.execute_region
func.func @made_inside_a_region(%x: !m, %out: !m) {
  %r = scf.execute_region -> !m {
    %a = memref.alloc() : !m
    linalg.exp ins(%x : !m) outs(%a : !m)
    scf.yield %a : !m
  }
  memref.copy %r, %out : !m to !m
  return
}
