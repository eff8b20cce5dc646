// RUN: bufplan-opt %s --emit-kernels | FileCheck %s
// RUN: bufplan-opt %s --emit-kernels=strict-fp | FileCheck %s --check-prefix=STRICT
// RUN: %check_results emit-kernels
!buf = memref<16xf32>

// CHECK: func.func private @square_kernel0
// CHECK: arith.mulf {{.*}} vector<8xf32>
// CHECK-LABEL: @equal_ops_share
// CHECK-COUNT-2: call @square_kernel0
func.func @equal_ops_share(%a: !buf, %b: !buf) {
  linalg.square ins(%a : !buf) outs(%b : !buf)
  linalg.square ins(%b : !buf) outs(%b : !buf)
  return
}

// CHECK: vector.reduction <add>
// STRICT-NOT: {{fastmath|vector.reduction}}
func.func @dot(%a: memref<100xf32>, %out: memref<f32>) {
  linalg.dot ins(%a, %a : memref<100xf32>, memref<100xf32>) outs(%out : memref<f32>)
  return
}

// Each element feeds the next, which only scalar loops get right.
// CHECK-LABEL: @overlap
// CHECK: linalg.add
!low = memref<15xf32, strided<[1]>>
!high = memref<15xf32, strided<[1], offset: 1>>
func.func @overlap(%a: !buf) {
  %low = memref.subview %a[0] [15] [1] : !buf to !low
  %high = memref.subview %a[1] [15] [1] : !buf to !high
  linalg.add ins(%low, %high : !low, !high) outs(%high : !high)
  return
}
