// RUN: bufplan-opt %s --assign-layouts --eliminate-copies | FileCheck %s --implicit-check-not=memref.copy --implicit-check-not=linalg.transpose
// RUN: %check_results assign-layouts,eliminate-copies,in-place

!m = memref<4x4xf32>

func.func private @same(%m: !m) -> !m {
  return %m : !m
}

func.func private @doubled(%m: !m) -> !m {
  linalg.add ins(%m, %m : !m, !m) outs(%m : !m)
  return %m : !m
}

// CHECK-LABEL: @layout_through_a_call_and_a_region
func.func @layout_through_a_call_and_a_region(%c: i1, %x: !m, %out: !m) {
  %a = memref.alloc() : !m
  linalg.exp ins(%x : !m) outs(%a : !m)
  %b = call @same(%a) : (!m) -> !m
  %d = scf.if %c -> !m {
    linalg.add ins(%b, %x : !m, !m) outs(%b : !m)
    scf.yield %b : !m
  } else {
    scf.yield %a : !m
  }
  %t = memref.alloc() : !m
  linalg.transpose ins(%d : !m) outs(%t : !m) permutation = [1, 0]
  linalg.mul ins(%t, %x : !m, !m) outs(%out : !m)
  return
}

// CHECK-LABEL: @copy_after_an_updating_call
func.func @copy_after_an_updating_call(%x: !m) -> !m {
  %a = memref.alloc() : !m
  linalg.exp ins(%x : !m) outs(%a : !m)
  %b = call @doubled(%a) : (!m) -> !m
  %r = memref.alloc() : !m
  memref.copy %b, %r : !m to !m
  return %r : !m
}

// CHECK-LABEL: @arms_write_the_result
// CHECK: memref.alloc
// CHECK-NOT: memref.alloc
// CHECK: return
func.func @arms_write_the_result(%c: i1, %x: !m) -> !m {
  %s = scf.if %c -> !m {
    %a = memref.alloc() : !m
    linalg.exp ins(%x : !m) outs(%a : !m)
    scf.yield %a : !m
  } else {
    %b = memref.alloc() : !m
    linalg.negf ins(%x : !m) outs(%b : !m)
    scf.yield %b : !m
  }
  %r = memref.alloc() : !m
  memref.copy %s, %r : !m to !m
  return %r : !m
}

// CHECK-LABEL: @copy_of_a_select
func.func @copy_of_a_select(%c: i1, %x: !m, %out: !m) {
  %a = memref.alloc() : !m
  %b = memref.alloc() : !m
  linalg.exp ins(%x : !m) outs(%a : !m)
  linalg.negf ins(%x : !m) outs(%b : !m)
  %s = arith.select %c, %a, %b : !m
  %d = memref.alloc() : !m
  memref.copy %s, %d : !m to !m
  linalg.add ins(%d, %x : !m, !m) outs(%d : !m)
  linalg.mul ins(%d, %x : !m, !m) outs(%out : !m)
  return
}

// CHECK-LABEL: @copy_into_a_select
func.func @copy_into_a_select(%c: i1, %x: !m, %out: !m) {
  %a = memref.alloc() : !m
  %b = memref.alloc() : !m
  linalg.exp ins(%x : !m) outs(%a : !m)
  memref.copy %a, %b : !m to !m
  %s = arith.select %c, %b, %x : !m
  linalg.mul ins(%s, %x : !m, !m) outs(%out : !m)
  return
}
