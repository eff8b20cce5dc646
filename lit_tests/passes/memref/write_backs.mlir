// RUN: bufplan-opt %s --eliminate-copies | FileCheck %s
// RUN: %check_results eliminate-copies
// RUN: %check_results bufplan-optimize
!buf = memref<4x4xf32>

// CHECK-LABEL: @state_stays_in_its_buffer
// CHECK: %[[STATE:.*]] = memref.alloc
// CHECK: scf.for
// CHECK-NEXT: linalg.add ins(%[[STATE]], {{.*}} outs(%[[STATE]] :
// CHECK-NEXT: }
func.func @state_stays_in_its_buffer(%x: !buf, %out: !buf, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc() : !buf
  linalg.sqrt ins(%x : !buf) outs(%first : !buf)
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%state = %first) -> !buf {
    %new = memref.alloc() : !buf
    linalg.add ins(%state, %x : !buf, !buf) outs(%new : !buf)
    scf.yield %new : !buf
  }
  linalg.sqrt ins(%last : !buf) outs(%out : !buf)
  return
}

// The copy back would stay, so two buffers take turns.
// CHECK-LABEL: @old_state_is_read_across
// CHECK: scf.for
// CHECK-NEXT: %[[NEW:.*]] = memref.alloc
// CHECK-NEXT: linalg.transpose
// CHECK-NEXT: scf.yield %[[NEW]]
func.func @old_state_is_read_across(%x: !buf, %out: !buf, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc() : !buf
  linalg.sqrt ins(%x : !buf) outs(%first : !buf)
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%state = %first) -> !buf {
    %new = memref.alloc() : !buf
    linalg.transpose ins(%state : !buf) outs(%new : !buf) permutation = [1, 0]
    scf.yield %new : !buf
  }
  linalg.sqrt ins(%last : !buf) outs(%out : !buf)
  return
}

func.func @old_state_is_handed_on(%x: !buf, %out: !buf, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc() : !buf
  linalg.sqrt ins(%x : !buf) outs(%first : !buf)
  %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%state = %first, %before = %x) -> (!buf, !buf) {
    %new = memref.alloc() : !buf
    linalg.add ins(%state, %x : !buf, !buf) outs(%new : !buf)
    scf.yield %new, %state : !buf, !buf
  }
  linalg.div ins(%last#0, %last#1 : !buf, !buf) outs(%out : !buf)
  return
}

func.func @old_state_may_be_handed_on(%x: !buf, %out: !buf, %n: index, %flag: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc() : !buf
  linalg.sqrt ins(%x : !buf) outs(%first : !buf)
  %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%state = %first, %before = %x) -> (!buf, !buf) {
    %new = memref.alloc() : !buf
    linalg.add ins(%state, %x : !buf, !buf) outs(%new : !buf)
    %either = arith.select %flag, %state, %x : !buf
    scf.yield %new, %either : !buf, !buf
  }
  linalg.div ins(%last#0, %last#1 : !buf, !buf) outs(%out : !buf)
  return
}

// A write to the one shows in the other.
func.func @new_state_is_handed_on_twice(%x: !buf, %out: !buf, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.sqrt ins(%x : !buf) outs(%a : !buf)
  linalg.square ins(%x : !buf) outs(%b : !buf)
  %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%left = %a, %right = %b) -> (!buf, !buf) {
    %new = memref.alloc() : !buf
    linalg.add ins(%left, %right : !buf, !buf) outs(%new : !buf)
    scf.yield %new, %new : !buf, !buf
  }
  linalg.square ins(%x : !buf) outs(%last#0 : !buf)
  linalg.sqrt ins(%last#1 : !buf) outs(%out : !buf)
  return
}

func.func @first_state_is_read_after_the_loop(%x: !buf, %out: !buf, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc() : !buf
  linalg.sqrt ins(%x : !buf) outs(%first : !buf)
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%state = %first) -> !buf {
    %new = memref.alloc() : !buf
    linalg.add ins(%state, %x : !buf, !buf) outs(%new : !buf)
    scf.yield %new : !buf
  }
  linalg.div ins(%last, %first : !buf, !buf) outs(%out : !buf)
  return
}

func.func @first_state_is_read_in_the_loop(%x: !buf, %out: !buf, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc() : !buf
  linalg.sqrt ins(%x : !buf) outs(%first : !buf)
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%state = %first) -> !buf {
    %new = memref.alloc() : !buf
    linalg.add ins(%state, %first : !buf, !buf) outs(%new : !buf)
    scf.yield %new : !buf
  }
  linalg.sqrt ins(%last : !buf) outs(%out : !buf)
  return
}

func.func @first_state_is_the_callers(%x: !buf, %out: !buf, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%state = %x) -> !buf {
    %new = memref.alloc() : !buf
    linalg.sqrt ins(%state : !buf) outs(%new : !buf)
    scf.yield %new : !buf
  }
  linalg.sqrt ins(%last : !buf) outs(%out : !buf)
  return
}

// What the loop hands on is not a copy: the write after the loop must reach it.
func.func @state_becomes_an_outer_buffer(%x: !buf, %out: !buf, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc() : !buf
  %outer = memref.alloc() : !buf
  linalg.sqrt ins(%x : !buf) outs(%first : !buf)
  linalg.square ins(%x : !buf) outs(%outer : !buf)
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%state = %first) -> !buf {
    linalg.add ins(%state, %x : !buf, !buf) outs(%out : !buf)
    scf.yield %outer : !buf
  }
  linalg.exp ins(%x : !buf) outs(%outer : !buf)
  linalg.add ins(%last, %out : !buf, !buf) outs(%out : !buf)
  return
}

func.func @state_grows(%x: f32, %n: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc(%n) : memref<?xf32>
  linalg.fill ins(%x : f32) outs(%first : memref<?xf32>)
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%state = %first) -> memref<?xf32> {
    %size = memref.dim %state, %c0 : memref<?xf32>
    %more = arith.addi %size, %c1 : index
    %new = memref.alloc(%more) : memref<?xf32>
    linalg.fill ins(%x : f32) outs(%new : memref<?xf32>)
    scf.yield %new : memref<?xf32>
  }
  %size = memref.dim %last, %c0 : memref<?xf32>
  return %size : index
}
