// RUN: bufplan-opt %s --bufplan-optimize=donate -o /dev/null 2>&1 | FileCheck %s
!t = tensor<8x8xf32>

func.func @main(%state: !t {tf.aliasing_output = 0 : i32}, %other: !t {tf.aliasing_output = 1 : i32}) -> (!t, !t) {
  %e = tensor.empty() : !t
  // CHECK: :[[@LINE+2]]:10: remark: result 0 is made in a second buffer, {{.*}} still read at {{.*}}:[[@LINE+2]]:10
  // CHECK-NOT: remark
  %new = linalg.transpose ins(%state : !t) outs(%e : !t) permutation = [1, 0]
  %squares = arith.mulf %other, %other : !t
  return %new, %squares : !t, !t
}
