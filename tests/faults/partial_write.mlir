// An op that writes only the diagonal keeps the rest of its init.
// RUN: bufplan-run %s --input true --input 3 --expect '7'

func.func @main(%flag: i1, %n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : i64
  %seven = arith.constant 7 : i64
  %e = tensor.empty() : tensor<4x4xi64>
  %f = linalg.fill ins(%seven : i64) outs(%e : tensor<4x4xi64>) -> tensor<4x4xi64>
  %eye = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]} outs(%f : tensor<4x4xi64>) {
  ^bb0(%o: i64):
    linalg.yield %one : i64
  } -> tensor<4x4xi64>
  %r = tensor.extract %eye[%c0, %n] : tensor<4x4xi64>
  return %r : i64
}
