// RUN: %python -c "print(open(r'%s').read().replace('[NUMBERS' + ']', str([[float(row * 32 + i) for i in range(32)] for row in range(32)])))" > %t.mlir
// RUN: bufplan-opt %t.mlir --pack-weights | FileCheck %s
// RUN: bufplan-opt %t.mlir --pack-weights='core=helium vector-bits=128' | FileCheck %s --check-prefix=SMALL
!t = tensor<32x32xf32>

// Four panels of eight columns. The first holds 0 to 7, and then 32.
// CHECK: affine_map<(d0, d1, d2, d3) -> (d1, d2, d3)>
// CHECK: arith.constant dense_resource<w_panels> : tensor<4x32x8xf32>
// CHECK-NOT: linalg.fill
// CHECK: linalg.generic {{.*}} ins(%{{.*}} : f32) outs(%{{.*}} : tensor<32x4x8xf32>)
// CHECK: linalg.generic {{.*}} tensor<32x32xf32>, tensor<4x32x8xf32>) outs(%{{.*}} : tensor<32x4x8xf32>)
// CHECK: tensor.collapse_shape
// CHECK: w_panels: "0x04000000000000000000803F0000004000004040000080400000A0400000C0400000E04000000042
// SMALL: linalg.matmul
func.func @product(%x: !t) -> !t {
  %w = arith.constant dense<[NUMBERS]> : !t
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !t
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !t) -> !t
  %y = linalg.matmul ins(%x, %w : !t, !t) outs(%zeros : !t) -> !t
  return %y : !t
}
