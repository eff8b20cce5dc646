// `y += x` runs once, though its user reads each element twice.
// RUN: bufplan-run %s --expect '[11,11,22,22]'

#id = affine_map<(i) -> (i)>
func.func @main() -> tensor<4xi64> {
  %x = arith.constant dense<[1, 2]> : tensor<2xi64>
  %y = arith.constant dense<[10, 20]> : tensor<2xi64>
  %sum = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]} ins(%x : tensor<2xi64>) outs(%y : tensor<2xi64>) {
  ^bb0(%a: i64, %o: i64):
    %r = arith.addi %o, %a : i64
    linalg.yield %r : i64
  } -> tensor<2xi64>
  %e = tensor.empty() : tensor<4xi64>
  %up = linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 2)>, #id], iterator_types = ["parallel"]}
      ins(%sum : tensor<2xi64>) outs(%e : tensor<4xi64>) {
  ^bb0(%a: i64, %o: i64):
    linalg.yield %a : i64
  } -> tensor<4xi64>
  return %up : tensor<4xi64>
}
