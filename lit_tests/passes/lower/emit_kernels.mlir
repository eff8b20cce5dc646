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
// STRICT-NOT: {{(fastmath|vector.reduction).*f32}}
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

// Seven lanes hold elements. An idle eighth would divide by zero.
// CHECK: arith.divsi {{.*}} vector<7xi32>
// CHECK-LABEL: @no_idle_lane_divides
func.func @no_idle_lane_divides(%a: memref<40x7xi32>, %out: memref<7xi32>) {
  %k = arith.constant 100 : i32
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>], iterator_types = ["reduction", "parallel"]}
      ins(%a : memref<40x7xi32>) outs(%out : memref<7xi32>) {
  ^bb0(%x: i32, %s: i32):
    %q = arith.divsi %k, %x : i32
    %r = arith.subi %q, %s : i32
    linalg.yield %r : i32
  }
  return
}

// A sum in another order may overflow on its way.
// CHECK-NOT: overflow<nsw>
// CHECK-LABEL: @no_promise_survives_reassociation
func.func @no_promise_survives_reassociation(%a: memref<64xi32>, %out: memref<i32>) {
  linalg.reduce ins(%a : memref<64xi32>) outs(%out : memref<i32>) dimensions = [0] (%x: i32, %s: i32) {
    %r = arith.addi %x, %s overflow<nsw> : i32
    linalg.yield %r : i32
  }
  return
}
