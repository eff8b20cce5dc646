// x - flip(x) is not written over x: a view with no static layout is not its parent.
// RUN: bufplan-run %s --input true --input 3 --expect '15996'

!t = tensor<4xi64>
func.func @main(%flag: i1, %n: index) -> i64 {
  %m = arith.constant dense<[[1, 0, 0, 0], [0, 2, 0, 0], [0, 0, 3, 0], [0, 0, 0, 4]]> : tensor<4x4xi64>
  %w = arith.constant dense<[1, 10, 100, 1000]> : !t
  %zeros = arith.constant dense<0> : !t
  %x = linalg.matvec ins(%m, %w : tensor<4x4xi64>, !t) outs(%zeros : !t) -> !t
  %flipped = tensor.extract_slice %x[3] [4] [-1] : !t to !t
  %d = arith.subi %x, %flipped : !t
  %y = linalg.matvec ins(%m, %d : tensor<4x4xi64>, !t) outs(%zeros : !t) -> !t
  %c3 = arith.constant 3 : index
  %r = tensor.extract %y[%c3] : !t
  return %r : i64
}
