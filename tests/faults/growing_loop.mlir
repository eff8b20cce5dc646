// A loop-carried tensor grows on each trip. `canonicalize` gives it the type of its first value.
// RUN: bufplan-run %s --input true --input 3 --expect '10'

func.func @main(%flag: i1, %n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i64
  %first = tensor.from_elements %one : tensor<1xi64>
  %start = tensor.cast %first : tensor<1xi64> to tensor<?xi64>
  %all = scf.for %i = %c0 to %n step %c1 iter_args(%x = %start) -> tensor<?xi64> {
    %longer = tensor.pad %x low[0] high[%n] { ^bb0(%j: index): tensor.yield %one : i64 } : tensor<?xi64> to tensor<?xi64>
    scf.yield %longer : tensor<?xi64>
  }
  %zero = arith.constant dense<0> : tensor<i64>
  %sum = linalg.reduce { arith.addi } ins(%all : tensor<?xi64>) outs(%zero : tensor<i64>) dimensions = [0]
  %r = tensor.extract %sum[] : tensor<i64>
  return %r : i64
}
