// RUN: bufplan-opt %s --donate-arguments | FileCheck %s
// RUN: bufplan-opt %s --bufplan-optimize=donate | FileCheck %s --check-prefix=IN-PLACE --implicit-check-not=memref.alloc
// RUN: bufplan-opt %s --bufplan-optimize=donate=1 | FileCheck %s --check-prefix=KEPT
// RUN: bufplan-opt %s --bufplan-optimize | FileCheck %s --check-prefix=KEPT
// RUN: not bufplan-opt %s --bufplan-optimize=donate=x 2>&1 | FileCheck %s --check-prefix=BAD
!t = tensor<8xf32>

// CHECK: %arg0: {{.*}} {bufplan.donated = 0 : i64, tf.aliasing_output = 0 : i32}, %arg1: tensor<8xf32>)
// IN-PLACE: outs(%arg0 :
// IN-PLACE: return %arg0
// KEPT-NOT: outs(%arg0 :
// BAD: error: arguments are donated by position
func.func @main(%state: !t {tf.aliasing_output = 0 : i32}, %step: !t) -> !t {
  %new = arith.addf %state, %step : !t
  return %new : !t
}
