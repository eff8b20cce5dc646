// Six layers in a loop take no more than they would unrolled.
// RUN: bufplan-report %s --memory-limit 384KiB
// RUN: %check_results bufplan-optimize

func.func @main(%x: tensor<512x64xf32>, %ws: tensor<6x64x1024xf32>, %vs: tensor<6x1024x64xf32>) -> tensor<512x64xf32> {
  %z = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %r = scf.for %i = %c0 to %c6 step %c1 iter_args(%in = %x) -> tensor<512x64xf32> {
    %w = tensor.extract_slice %ws[%i, 0, 0] [1, 64, 1024] [1, 1, 1] : tensor<6x64x1024xf32> to tensor<64x1024xf32>
    %v = tensor.extract_slice %vs[%i, 0, 0] [1, 1024, 64] [1, 1, 1] : tensor<6x1024x64xf32> to tensor<1024x64xf32>
    %e = tensor.empty() : tensor<512x1024xf32>
    %f = linalg.fill ins(%z : f32) outs(%e : tensor<512x1024xf32>) -> tensor<512x1024xf32>
    %p = linalg.matmul ins(%in, %w : tensor<512x64xf32>, tensor<64x1024xf32>) outs(%f : tensor<512x1024xf32>) -> tensor<512x1024xf32>
    %t = linalg.tanh ins(%p : tensor<512x1024xf32>) outs(%e : tensor<512x1024xf32>) -> tensor<512x1024xf32>
    %h = linalg.matmul ins(%t, %v : tensor<512x1024xf32>, tensor<1024x64xf32>) outs(%in : tensor<512x64xf32>) -> tensor<512x64xf32>
    scf.yield %h : tensor<512x64xf32>
  }
  return %r : tensor<512x64xf32>
}
