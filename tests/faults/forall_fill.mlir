// No fill is cloned into `scf.forall.in_parallel`.
// RUN: bufplan-run %s --input true --input 3 --expect '3'

func.func @main(%flag: i1, %n: index) -> i64 {
  %k = arith.index_cast %n : index to i64
  %e = tensor.empty() : tensor<4x8xi64>
  %r = scf.forall (%i) in (4) shared_outs(%o = %e) -> tensor<4x8xi64> {
    %t = tensor.empty() : tensor<1x8xi64>
    %f = linalg.fill ins(%k : i64) outs(%t : tensor<1x8xi64>) -> tensor<1x8xi64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %f into %o[%i, 0] [1, 8] [1, 1] : tensor<1x8xi64> into tensor<4x8xi64>
    }
  }
  %v = tensor.extract %r[%n, %n] : tensor<4x8xi64>
  return %v : i64
}
