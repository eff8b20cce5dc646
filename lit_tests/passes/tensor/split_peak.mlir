// RUN: bufplan-opt %s --fuse-elementwise --split-peak | FileCheck %s
// RUN: bufplan-opt %s --bufplan-optimize=split=false | FileCheck %s --check-prefix=WHOLE
// RUN: bufplan-opt %s --bufplan-optimize=memory-limit=1MiB | FileCheck %s --check-prefix=WHOLE
// RUN: bufplan-run %s --random-inputs --memory-limit 140000 | FileCheck %s --check-prefix=FITS
// RUN: not bufplan-opt %s --bufplan-optimize='memory-limit=64KiB split=false' 2>&1 | FileCheck %s --check-prefix=TIGHT
// RUN: %check_results bufplan-optimize

// CHECK-NOT: 64x1024
// CHECK: scf.for
// CHECK-NOT: 64x1024
// CHECK: math.sqrt
// CHECK-NOT: 64x1024
// WHOLE: memref<262144xi8>
// FITS: after: 1 allocation, {{(131,072|[0-9][0-9],[0-9]+)}} bytes
// TIGHT: error: cannot fit 65536 bytes: the least found is 262144 bytes
// TIGHT-NEXT: split_peak.mlir:{{.*}}: note: memref<64x1024xf32> holds 262144 bytes at the peak
func.func @main(%x: tensor<64x32xf32>, %up: tensor<32x1024xf32>, %down: tensor<1024x32xf32>) -> tensor<64x32xf32> {
  %zero = arith.constant 0.0 : f32
  %e0 = tensor.empty() : tensor<64x1024xf32>
  %z0 = linalg.fill ins(%zero : f32) outs(%e0 : tensor<64x1024xf32>) -> tensor<64x1024xf32>
  %h = linalg.matmul ins(%x, %up : tensor<64x32xf32>, tensor<32x1024xf32>) outs(%z0 : tensor<64x1024xf32>) -> tensor<64x1024xf32>
  %g = math.sqrt %h : tensor<64x1024xf32>
  %e1 = tensor.empty() : tensor<64x32xf32>
  %z1 = linalg.fill ins(%zero : f32) outs(%e1 : tensor<64x32xf32>) -> tensor<64x32xf32>
  %y = linalg.matmul ins(%g, %down : tensor<64x1024xf32>, tensor<1024x32xf32>) outs(%z1 : tensor<64x32xf32>) -> tensor<64x32xf32>
  return %y : tensor<64x32xf32>
}
