// An op that writes only a diagonal is not cut into tiles.
// RUN: bufplan-run %s --random-inputs --sanitize
// RUN: python -c "import numpy as np; np.save('want', np.diag(np.full(256, 256 * 64 * 6, np.int32)))"
// RUN: bufplan-run %s --input 2 --input 3 --expect want.npy

!t = tensor<256x256xi32>
func.func @main(%a: tensor<256x64xi32>, %b: tensor<64x256xi32>) -> !t {
  %z = arith.constant 0 : i32
  %e = tensor.empty() : !t
  %f = linalg.fill ins(%z : i32) outs(%e : !t) -> !t
  %m = linalg.matmul ins(%a, %b : tensor<256x64xi32>, tensor<64x256xi32>) outs(%f : !t) -> !t
  %degrees = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, i)>], iterator_types = ["parallel", "reduction"]}
      ins(%m : !t) outs(%f : !t) {
  ^bb0(%x: i32, %o: i32):
    %r = arith.addi %x, %o : i32
    linalg.yield %r : i32
  } -> !t
  return %degrees : !t
}
