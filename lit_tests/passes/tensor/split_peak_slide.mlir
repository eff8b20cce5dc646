// RUN: bufplan-opt %s --split-peak='slack=4 target=4000' | FileCheck %s
// RUN: %check_results 'split-peak{slack=4 target=1},bufplan-optimize{split=false}'
!in = tensor<258x130xf32>
!out = tensor<256x128xf32>

// Each row of the square is computed once. Two are kept for the next trip, which makes three more.
// CHECK-LABEL: @slides
// CHECK: %[[KEPT:.*]] = memref.alloc() {{.*}} memref<1x260xf32>
// CHECK: scf.for
// CHECK: memref.alloc() {{.*}} memref<1x650xf32>
// CHECK: memref.copy %[[KEPT]],
// CHECK: outs({{.*}} memref<3x130xf32
// CHECK: memref.copy %{{.*}}, %[[KEPT]]
func.func @slides(%x: !in, %w: tensor<3x3xf32>) -> !out {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : !in
  %squares = linalg.square ins(%x : !in) outs(%e : !in) -> !in
  %o = tensor.empty() : !out
  %zeros = linalg.fill ins(%zero : f32) outs(%o : !out) -> !out
  %y = linalg.conv_2d ins(%squares, %w : !in, tensor<3x3xf32>) outs(%zeros : !out) -> !out
  return %y : !out
}

// A user that reads its input across the cut keeps that input whole.
// CHECK-LABEL: @transposed_user
// CHECK: linalg.square {{.*}} -> tensor<64x64xf32>
func.func @transposed_user(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<64x64xf32>
  %squares = linalg.square ins(%x : tensor<64x64xf32>) outs(%e : tensor<64x64xf32>) -> tensor<64x64xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%e : tensor<64x64xf32>) -> tensor<64x64xf32>
  %y = linalg.matmul ins(%squares, %squares : tensor<64x64xf32>, tensor<64x64xf32>) outs(%zeros : tensor<64x64xf32>) -> tensor<64x64xf32>
  return %y : tensor<64x64xf32>
}

// A product that is only read in halves is never whole.
// CHECK-LABEL: @columns
// CHECK-NOT: 32x128xf32
// CHECK: return
func.func @columns(%x: tensor<32x8xf32>, %w: tensor<8x128xf32>) -> tensor<32x64xf32> {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<32x128xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%e : tensor<32x128xf32>) -> tensor<32x128xf32>
  %both = linalg.matmul ins(%x, %w : tensor<32x8xf32>, tensor<8x128xf32>) outs(%zeros : tensor<32x128xf32>) -> tensor<32x128xf32>
  %left = tensor.extract_slice %both[0, 0] [32, 64] [1, 1] : tensor<32x128xf32> to tensor<32x64xf32>
  %right = tensor.extract_slice %both[0, 64] [32, 64] [1, 1] : tensor<32x128xf32> to tensor<32x64xf32>
  %o = tensor.empty() : tensor<32x64xf32>
  %y = linalg.mul ins(%left, %right : tensor<32x64xf32>, tensor<32x64xf32>) outs(%o : tensor<32x64xf32>) -> tensor<32x64xf32>
  return %y : tensor<32x64xf32>
}
