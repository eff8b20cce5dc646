// RUN: bufplan-opt %s --inline-calls | FileCheck %s --implicit-check-not=@square --implicit-check-not=@twice
// RUN: bufplan-opt %s --inline-calls=most-ops=0 -o /dev/null 2>&1 | FileCheck %s --check-prefix=FULL
// RUN: %check_results inline-calls --our-bufferization
!t = tensor<4xf32>

// FULL: remark: @square is not inlined: that would add {{[0-9]+}} ops
func.func private @square(%x: !t) -> !t {
  %y = arith.mulf %x, %x : !t
  return %y : !t
}

func.func private @twice(%x: !t) -> !t {
  %y = call @square(%x) : (!t) -> !t
  %z = call @square(%y) : (!t) -> !t
  return %z : !t
}

func.func private @apart(%x: !t) -> !t attributes {no_inline} {
  return %x : !t
}

func.func private @recursive(%x: !t, %again: i1) -> !t {
  %no = arith.constant false
  %r = scf.if %again -> !t {
    %y = func.call @recursive(%x, %no) : (!t, i1) -> !t
    scf.yield %y : !t
  } else {
    scf.yield %x : !t
  }
  return %r : !t
}

// CHECK-LABEL: @main
// CHECK-COUNT-2: arith.mulf
// CHECK: call @apart
// CHECK: call @recursive
func.func @main(%x: !t, %c: i1) -> !t {
  %a = call @twice(%x) : (!t) -> !t
  %b = call @apart(%a) : (!t) -> !t
  %r = call @recursive(%b, %c) : (!t, i1) -> !t
  return %r : !t
}
