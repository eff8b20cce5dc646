// RUN: bufplan-opt %s --split-peak='slack=4 target=1' | FileCheck %s --strict-whitespace --implicit-check-not=4096xf32
// RUN: %check_results 'split-peak{slack=4 target=1},bufplan-optimize{split=false}'
!x = tensor<32x64x16xf32>
!y = tensor<32x64x1xf32>
!scores = tensor<32x64x64xf32>

// Attention on a batch. Samples run outside, and a few rows or columns of their scores inside.
// CHECK: {{^}}    scf.for %{{.*}} to %c32 step
// CHECK: {{^}}      scf.for
// CHECK: {{^}}        %{{.*}} = memref.alloc()
func.func @main(%x: !x, %values: !y) -> !y {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : !x
  %keys = linalg.sqrt ins(%x : !x) outs(%e : !x) -> !x
  %s = tensor.empty() : !scores
  %no_scores = linalg.fill ins(%zero : f32) outs(%s : !scores) -> !scores
  %scores = linalg.batch_matmul
      indexing_maps = [affine_map<(b, i, j, k) -> (b, i, k)>, affine_map<(b, i, j, k) -> (b, j, k)>, affine_map<(b, i, j, k) -> (b, i, j)>]
      ins(%x, %keys : !x, !x) outs(%no_scores : !scores) -> !scores
  %t = tensor.empty() : tensor<32x64xf32>
  %no_sums = linalg.fill ins(%zero : f32) outs(%t : tensor<32x64xf32>) -> tensor<32x64xf32>
  %sums = linalg.reduce { arith.addf } ins(%scores : !scores) outs(%no_sums : tensor<32x64xf32>) dimensions = [2]
  %spread = linalg.broadcast ins(%sums : tensor<32x64xf32>) outs(%s : !scores) dimensions = [2]
  %shares = linalg.div ins(%scores, %spread : !scores, !scores) outs(%s : !scores) -> !scores
  %o = tensor.empty() : !y
  %zeros = linalg.fill ins(%zero : f32) outs(%o : !y) -> !y
  %y = linalg.batch_matmul ins(%shares, %values : !scores, !y) outs(%zeros : !y) -> !y
  return %y : !y
}
